"""Finds out which of a network's outputs is its prediction, and whether that is logits or probabilities.

Both are decided from how the output was computed, so that they do not depend on which tiles were tried.
"""

import re
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from robustpath.classifiers.model import Blueprint, TileClassifier
from robustpath.classifiers.outputs import NO_GRADIENT, Kind, Place, Reading, logits_of, tensor_at, tensors_in
from robustpath.classifiers.replay import Recording, Step
from robustpath.errors import UserError, brief, few
from robustpath.runtime.seeds import seeded_generator

PROBE_TILES = 5
PREDICTION_NAME = re.compile(
    r"((y|cls|class|main|final|pred)_?)?(logit|prob\w*|pred\w*|score|out|output|hat|y)s?", re.I
)
OTHER_NAME = re.compile(r"aux|feat|emb|hidden|latent|att(n|ention)|loss", re.I)


@dataclass(eq=False)
class _Candidate:
    place: Place
    output: Tensor
    step: Step | None

    @property
    def width(self) -> int:
        return self.output[0].numel()

    @property
    def names(self) -> list[str]:
        return [key for key in self.place if isinstance(key, str)]


def probed(net: nn.Module, blueprint: Blueprint, tiles: Tensor, count: int, exact: bool = True) -> Blueprint:
    """`blueprint` with the reading and memory layout that `net` needs. Refuses a network that attacks would flatter.

    The network has `count` classes, or at least so many unless `exact`. `tiles` are in [0, 1].
    """
    tiles = tiles[torch.arange(PROBE_TILES) % len(tiles)]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        try:
            inputs = TileClassifier(net, blueprint).prepare(tiles).detach().requires_grad_()
            recording = Recording(net, inputs.clone())  # the network may change its input in place
            found = [
                _Candidate(place, output, recording.steps.get(output)) for place, output in tensors_in(recording.output)
            ]
            reading = _reading(_prediction(found, inputs, count, exact), net, inputs)
        except UserError:
            raise
        except Exception as error:
            if blueprint.channels_last:  # `x.view(len(x), -1)` fails on channels-last maps
                return probed(net, replace(blueprint, channels_last=False), tiles, count, exact)
            side = blueprint.input_size or tiles.shape[-1]
            raise UserError(
                f"the model fails on {side} px tiles ({brief(error)}); give it the size that it was trained at, "
                "as `input_size`"
            ) from error
    return replace(blueprint, reading=reading)


def _depends(output: Tensor, earlier: Tensor) -> bool:
    if not (output.requires_grad and earlier.requires_grad):
        return False
    return torch.autograd.grad(output.sum(), earlier, retain_graph=True, allow_unused=True)[0] is not None


def _prediction(found: list[_Candidate], inputs: Tensor, count: int, exact: bool) -> _Candidate:
    rows = [one for one in found if one.output.is_floating_point() and one.output.shape[:1] == (len(inputs),)]
    rows = [one for one in rows if one.width == max(one.output.shape[1:], default=1)]
    fitting = [one for one in rows if max(one.width, 2) == count or (not exact and one.width > count)]
    fitting = [one for one in fitting if len(found) == 1 or not OTHER_NAME.search(" ".join(one.names))]
    if not fitting:
        shapes = few(["N", *one.output.shape[1:]] for one in found).replace("'", "") or "no tensor"
        raise UserError(
            f"classes: there are {count}, but for N tiles the model returns {shapes}; "
            "list one class for each output, or two for a single output"
        )
    if len(fitting) > 1:
        fitting = [one for one in fitting if _depends(one.output, inputs)] or fitting
        fitting = [one for one in fitting if one.names and PREDICTION_NAME.fullmatch(one.names[-1])] or fitting
        fitting = _last_of(_narrowest(fitting))
    first, *others = fitting
    if others:
        logits = [_logits(one, inputs, _kind(one, inputs)).log_softmax(1) for one in fitting]
        if not all(torch.allclose(other, logits[0], rtol=1e-3, atol=1e-4) for other in logits[1:]):
            places = few("output" + "".join(f"[{key!r}]" for key in one.place) for one in fitting)
            raise UserError(
                f"the model returns several tensors that could be its prediction ({places}); "
                "return only that one, or a dict that holds it under 'logits'"
            )
    return first


def _narrowest(candidates: list[_Candidate]) -> list[_Candidate]:
    """Features are wider than a prediction. A single number that comes from a softmax of several is a confidence."""
    widths = {one.width for one in candidates} - {1}
    candidates = [one for one in candidates if one.width > 1 or not widths & _squashed_widths(one)]
    width = min(max(one.width, 2) for one in candidates)
    full, single = ([one for one in candidates if one.width == wanted] for wanted in (width, 1))
    if not full:
        return single
    return full + [one for one in single if not one.step and any(_depends(one.output, two.output) for two in full)]


def _squashed_widths(one: _Candidate) -> set[int]:
    """How many logits a tile go into each saturating function behind this output."""
    widths = set()

    def note(logits: Tensor) -> Tensor:
        widths.add(logits.numel() // PROBE_TILES)
        return logits

    if one.step:
        one.step.replay(note)
    return widths


def _last_of(candidates: list[_Candidate]) -> list[_Candidate]:
    """Without those from which another is computed: features before logits, an ensemble's members before their mean."""
    return [
        one
        for one in candidates
        if not any(
            other.output is not one.output and other.width == one.width and _depends(other.output, one.output)
            for other in candidates
        )
    ]


def _logits(one: _Candidate, inputs: Tensor, kind: tuple[Kind, bool]) -> Tensor:
    return logits_of(one.output, one.step, inputs, _as_reading(one, kind))


def _as_reading(one: _Candidate, kind: tuple[Kind, bool]) -> Reading:
    return Reading(place=one.place, width=one.width, kind=kind[0], logarithm=kind[1])


def _reading(one: _Candidate, net: nn.Module, inputs: Tensor) -> Reading:
    kind = _kind(one, inputs)
    has_gradient = _depends(_logits(one, inputs, kind), inputs)
    if not has_gradient or (kind[0] in ("logits", "squashed") and _sums_to_one(one.output)):
        # Far outside any tile's range, logits would neither stay as they are nor go on summing to one.
        scales = torch.logspace(-1, 2, len(inputs)).view(-1, 1, 1, 1)
        noise = torch.randn(inputs.shape, generator=seeded_generator("probe"))
        wild = tensor_at(net((noise + noise[..., :1, :1]) * scales), one.place)
        if has_gradient:
            kind = ("probabilities", False) if _sums_to_one(wild) else kind
        elif kind[0] == "logits" and (torch.cat([one.output, wild]) == wild[:1]).all():
            kind = ("constant", False)
        else:
            raise UserError(NO_GRADIENT)
    if not _logits(one, inputs, kind).isfinite().all():
        raise UserError("the model's outputs are not finite; check that its training did not diverge")
    return _as_reading(one, kind)


def _sums_to_one(output: Tensor) -> bool:
    rows = output.flatten(1) if output.ndim > 1 else output[:, None]
    return rows.shape[1] > 1 and bool((rows >= 0).all() and ((rows.sum(1) - 1).abs() < 1e-3).all())


def _kind(one: _Candidate, inputs: Tensor) -> tuple[Kind, bool]:
    """The kind and whether it is a logarithm, from the range of the output as the saturating functions' inputs vary."""
    if one.step is None:
        return "logits", False
    # A scrambled but odd function, so that sigmoid(-z) and sigmoid(z) still sum to one.
    tried = [
        one.step.replay(lambda logits, scale=scale: scale * (1e4 * logits.detach()).sin())  # type: ignore[misc]
        for scale in (-30, -3, 3, 30)
    ]
    if _depends(tried[0], inputs):  # the tile also reaches the output by another way, as with attention over logits
        return "squashed", False
    values = torch.cat(tried).detach().reshape(-1, one.width)
    logarithm = bool((values <= 1e-2).all() and (values < 0).any())
    values = values.exp() if logarithm else values
    totals = values.sum(1)
    is_share = one.width > 1 and totals.max() - totals.min() < 1e-2 * totals.max()
    if (values < 0).any():
        return "squashed", False
    if is_share:
        return "probabilities", logarithm
    if (values <= 1 + 1e-2).all():
        return "sigmoids", logarithm
    if one.width == 1:
        raise UserError(
            "the model's single output is never negative and can exceed 1, so its threshold is unknown; "
            "return a logit or a probability"
        )
    return "squashed", False
