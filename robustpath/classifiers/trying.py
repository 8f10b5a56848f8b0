"""One real batch through a classifier, so that a mistake shows before any long stage."""

import torch
from torch import Tensor

from robustpath.classifiers.model import TileClassifier, copy_of
from robustpath.errors import UserError, brief


def try_classifier(model: TileClassifier, tiles: Tensor, attacked: bool = False) -> None:
    """Raises a `UserError` unless `model` gives `tiles` (NCHW in [0, 1]) finite logits, and a gradient.

    The histogram baseline needs no gradient, and is refused if it is to be `attacked`. The model is left as it was.
    """
    arch, side = model.blueprint.arch, model.blueprint.input_size or tiles.shape[-1]
    if attacked and arch == "histogram":
        raise UserError("the histogram baseline has no gradient, so attacks would flatter it; use a network")
    tried = copy_of(model).cpu().eval()
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            tiles = tiles.detach().cpu().requires_grad_()
            logits = tried(tiles)
            if arch != "histogram":
                torch.autograd.grad(logits.sum(), tiles)
    except UserError:
        raise
    except Exception as error:
        wanted = getattr(model.net, "pretrained_cfg", {}).get("input_size", [224])[-1]
        raise UserError(
            f"{arch} fails on {side} px tiles ({brief(error)}); set `input_size` to one that it takes, such as {wanted}"
        ) from error
    if logits.shape != (len(tiles), len(model.classes)):
        raise UserError(
            f"{arch} turns {len(tiles)} tiles into outputs of shape {list(logits.shape)}, not one logit for each of "
            f"{len(model.classes)} classes; check its `options`"
        )
    if not logits.isfinite().all():
        raise UserError(f"{arch} gives outputs that are not finite on {side} px tiles; check `input_size` and weights")
