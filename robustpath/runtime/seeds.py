"""Seeds derived from names, so that no result depends on what ran before it."""

import hashlib
import random

import numpy as np
import torch


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:4]) >> 1


def seed_globals(seed: int) -> None:
    """For the libraries that take no generator: torchattacks, timm and torchvision."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def seeded_generator(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))
