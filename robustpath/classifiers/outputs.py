"""From what the user's network returns to one logit for each class."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, Literal, TypedDict

import torch
from torch import Tensor, nn

from robustpath.classifiers.replay import Recording, Step, below_best, expand, precise
from robustpath.errors import UserError

Place = list[str | int]
Kind = Literal["logits", "constant", "probabilities", "sigmoids", "squashed"]
NO_GRADIENT = "the model gives no gradient, so attacks would flatter it; use one without no_grad, detach or argmax"


class Reading(TypedDict):
    """Which output is the prediction, and what its numbers are."""

    place: Place
    """Keys and positions that lead to it."""
    width: int
    """Numbers for each tile. A single one is the score of the second class."""
    kind: Kind
    """Probabilities sum to one; sigmoids each lie in [0, 1]; squashed are logits behind a saturating function."""
    logarithm: bool
    """Whether the network returns the logarithm of those."""


def tensors_in(output: Any, place: tuple[str | int, ...] = ()) -> Iterator[tuple[Place, Tensor]]:
    """Every tensor in nested tuples, lists, dicts and dataclasses, with the way to it."""
    if isinstance(output, Tensor):
        yield list(place), output
        return
    parts: Mapping[Any, Any] = {}
    if isinstance(output, Mapping):
        parts = output
    elif hasattr(output, "_asdict"):
        parts = output._asdict()
    elif isinstance(output, tuple | list):
        parts = dict(enumerate(output))
    elif is_dataclass(output):
        parts = {name: getattr(output, name) for name in output.__dataclass_fields__}
    elif isinstance(output, SimpleNamespace) or hasattr(output, "logits"):
        parts = {name: getattr(output, name) for name in {*getattr(output, "__dict__", ()), "logits"} & {*dir(output)}}
    for key, part in parts.items():
        yield from tensors_in(part, (*place, key if type(key) is int else str(key)))


def tensor_at(output: Any, place: Place) -> Tensor:
    return next(tensor for found, tensor in tensors_in(output) if found == place)


def read_logits(net: nn.Module, inputs: Tensor, reading: Reading) -> Tensor:
    """Runs `net` on normalised tiles. Returns (N, classes) logits that predict what the network itself does."""
    if reading["kind"] in ("logits", "constant"):
        return logits_of(tensor_at(net(inputs), reading["place"]), None, inputs, reading)
    recording = Recording(net, inputs)
    output = tensor_at(recording.output, reading["place"])
    return logits_of(output, recording.steps.get(output), inputs, reading)


def logits_of(output: Tensor, step: Step | None, inputs: Tensor, reading: Reading) -> Tensor:
    """The logits of one pass's `output`, which `step` made if it came from a saturating function."""
    own = output.reshape(len(inputs), reading["width"])
    if reading["kind"] == "logits":
        return _two_sided(own)
    if reading["kind"] == "constant":
        if (own != own[:1]).any():
            raise UserError(NO_GRADIENT)
        return _two_sided(own) + 0 * inputs.flatten(1)[:, :1]
    is_rounded = torch.is_autocast_enabled(own.device.type)
    with torch.autocast(own.device.type, enabled=False):
        logits = _unsquashed(step.replay().reshape(own.shape), reading, True) if step else _unsquashed(own, reading)
        return (logits if is_rounded else _held_to(own.detach().to(logits.device), logits, reading)).to(own.device)


def _two_sided(scores: Tensor) -> Tensor:
    """With [0, z], cross-entropy would have no float32 gradient above z = 17."""
    return torch.cat([-scores / 2, scores / 2], 1) if scores.shape[1] == 1 else scores


def _unsquashed(scores: Tensor, reading: Reading, compressed: bool = False) -> Tensor:
    scores = precise(scores).exp() if reading["logarithm"] else precise(scores)
    if reading["kind"] == "squashed":
        return _two_sided(scores).float()
    logits = scores.clamp(min=1e-30).log()
    logits = logits - (1 - scores).clamp(min=1e-30).log() if reading["kind"] == "sigmoids" else below_best(logits, 1)
    logits = expand(logits) if compressed else logits
    if reading["kind"] == "probabilities":
        logits = logits - logits.mean(1, keepdim=True)
    return _two_sided(logits).float()


def _held_to(own: Tensor, logits: Tensor, reading: Reading) -> Tensor:
    """Where the replay strays from the network's own output, as in a float32 tie, the network's value stands."""
    plain = _unsquashed(own, reading)
    choice = (own if own.shape[1] > 1 else plain).argmax(1, keepdim=True)
    strays = (logits >= logits.gather(1, choice)).sum(1, keepdim=True) > 1
    if reading["kind"] != "sigmoids" or own.shape[1] == 1:  # saturated sigmoids no longer show how far apart they are
        strays |= (logits.softmax(1) - plain.softmax(1)).abs().amax(1, keepdim=True) > 1e-3
    decided = plain.scatter(1, choice, plain.amax(1, keepdim=True) + 1e-4)
    strays &= decided.isfinite().all(1, keepdim=True)
    return torch.where(strays, decided + (logits - logits.detach()), logits)
