"""Runs the steps from a network's last sigmoid or softmax to its output again, in a form that cannot saturate.

In float32 a sigmoid is exactly 1 from a logit of 17 on, and then gives an attack nothing to follow. The replay is in
float64, with large logits compressed first. It repeats what the network did, so an ensemble needs no special rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

KNEE = 12.0  # compressing logits beyond this moves a probability by about 1e-6 at most
Change = Callable[[Tensor], Tensor]


def compress(logits: Tensor) -> Tensor:
    """The identity up to `KNEE`, and logarithmic beyond it. The gradient passes through unchanged."""
    kept = logits.detach().clamp(-KNEE, KNEE)
    beyond = logits.detach() - kept
    return _with_gradient(kept + beyond.sign() * beyond.abs().log1p(), logits)


def expand(logits: Tensor) -> Tensor:
    """The inverse of `compress`, as far as a logit of 1e5."""
    kept = logits.detach().clamp(-KNEE, KNEE)
    beyond = logits.detach() - kept
    curved = beyond.abs().clamp(max=KNEE)
    return _with_gradient(kept + beyond.sign() * (curved.expm1() + beyond.abs() - curved), logits)


def _with_gradient(values: Tensor, source: Tensor) -> Tensor:
    return values + (source - source.detach()).nan_to_num()  # a masked logit is infinite


def below_best(logits: Tensor, dim: int) -> Tensor:
    return logits - logits.max(dim, keepdim=True).values


SATURATING: dict[str, Callable[[Tensor, int], Tensor]] = {
    "softmax": lambda logits, dim: compress(below_best(logits, dim)).softmax(dim),
    "log_softmax": lambda logits, dim: compress(below_best(logits, dim)).log_softmax(dim),
    "sigmoid": lambda logits, _: compress(logits).sigmoid(),
    "expit": lambda logits, _: compress(logits).sigmoid(),
    "hardsigmoid": lambda logits, _: compress(logits).sigmoid(),
    "log_sigmoid": lambda logits, _: functional.logsigmoid(compress(logits)),
    "tanh": lambda logits, _: (compress(2 * logits) / 2).tanh(),
    "exp": lambda logits, _: compress(logits).exp(),
}
CASTS = {"float", "double", "half", "bfloat16", "to", "to_copy", "type", "type_as", "cpu"}
CLAMPS = {"clamp", "clip", "clamp_min", "clamp_max"}
# A sigmoid or softmax that feeds a layer is inside the network, as a gate or as attention.
LAYERS = ("conv1d", "conv2d", "conv3d", "convolution", "linear", "addmm", "_norm", "attention", "attention_forward")
IN_PLACE_OPERATORS = {"__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__", "__setitem__"}


@dataclass(eq=False)
class Step:
    """One call. An argument that came from a saturating function is itself a `Step`."""

    function: Callable[..., Any]
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    in_place: bool
    place: int
    """Which of the call's results this is."""

    def replay(self, change: Change | None = None, done: dict["Step", Tensor] | None = None) -> Tensor:
        """The result in float64. `change` is applied to what goes into each saturating function."""
        done = {} if done is None else done
        if self not in done:
            given = tree_map_only(Tensor, precise, (self.arguments, self.keywords))
            arguments, keywords = tree_map_only(Step, lambda step: step.replay(change, done), given)
            done[self] = self._call(list(arguments), keywords, change)
        return done[self]

    def _call(self, arguments: list[Any], keywords: dict[str, Any], change: Change | None) -> Tensor:
        first: Any = arguments[0] if arguments else keywords.get("input")
        undoes_a_logarithm = self.name == "exp" and isinstance(next(iter(self.arguments), None), Step)
        if self.name in SATURATING and not undoes_a_logarithm:
            dim = arguments[1] if len(arguments) > 1 else keywords.get("dim", keywords.get("axis"))
            if dim is None:  # torch's own choice
                dim = 0 if first.ndim in (0, 1, 3) else 1
            return SATURATING[self.name](change(first) if change else first, dim)
        if self.name in CASTS:
            return first
        if self.in_place:
            arguments[0] = first.clone()
        keywords = {key: value for key, value in keywords.items() if key not in ("dtype", "inplace")}
        result = self.function(*arguments, **keywords)
        result = arguments[0] if self.in_place else tree_leaves(result)[self.place]
        if self.name in CLAMPS and result.shape == first.shape:
            # A clamp that only keeps a probability off 0 and 1 is left out.
            return torch.where((result - first).abs() < 0.011, first, result)
        return result


def precise(tensor: Tensor) -> Tensor:
    """In float64, which Apple's GPUs lack."""
    tensor = tensor.cpu() if tensor.is_mps else tensor
    return tensor.double() if tensor.is_floating_point() else tensor


class Recording:
    """Runs a network, and remembers the `Step` behind each tensor that came from a saturating function."""

    def __init__(self, net: nn.Module, inputs: Tensor) -> None:
        self.steps = WeakIdKeyDictionary()
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in net.modules()):
            with torch.jit.optimized_execution(False), _Operators(self):
                self.output = net(inputs)
        else:
            with _Functions(self):
                self.output = net(inputs)

    def call(self, function: Any, full_name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name = full_name.strip("_").removeprefix("special_")
        tensors = (leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor))
        is_followed = name in SATURATING or (len(self.steps) and any(tensor in self.steps for tensor in tensors))
        if not is_followed or name.endswith((*LAYERS, "_like")) or name.startswith("new_"):
            return function(*arguments, **keywords)
        in_place = full_name in IN_PLACE_OPERATORS or (full_name.endswith("_") and not full_name.endswith("__"))
        given, named = tree_map_only(Tensor, lambda tensor: self.steps.get(tensor, tensor), (arguments, keywords))
        if in_place and isinstance(given[0], Tensor):
            given = (given[0].clone(), *given[1:])
        result = function(*arguments, **keywords)
        for place, made in enumerate(tree_leaves(arguments[0] if in_place else result)):
            if isinstance(made, Tensor) and made.is_floating_point():
                self.steps[made] = Step(function, name, given, named, in_place, place)
        return result


class _Functions(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.recording.call(func, getattr(func, "__name__", ""), args, kwargs or {})


class _Operators(TorchDispatchMode):
    """Slower, but it also sees inside TorchScript."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.recording.call(func, func.overloadpacket.__name__, args, kwargs or {})
