"""Finding a network's weights among all that a training script saves."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustpath.classifiers.imported.unpickling import SAVE_IT, read_checkpoint
from robustpath.classifiers.messages import mismatch
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError, few

State = dict[str, Tensor]
DEEPEST = 4
# Words in the names of what only training uses.
TRAINING_ONLY = re.compile(
    r"(^|[._])(loss(es|fn)?|criteri(on|a)|metrics?|(class|pos)_?weights?|optimi[sz]er|ema|teacher)\d*($|[._])", re.I
)
PROGRESS = re.compile(r"(^|[._])(acc(uracy)?|auc|auroc|f1|best|epochs?|steps?|lr|iter(ation)?s?|scaler)($|[._])", re.I)
AUXILIARY_HEAD = re.compile(r"(AuxLogits|aux[12])\.")  # of Inception and GoogLeNet
OUTER_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")  # of DataParallel and torch.compile
PROFILER_COUNT = re.compile(r"total_(ops|params)$")
NORMALISATION = re.compile(r"(^|[._])(mean|std)$", re.I)


class Checkpoint:
    """The sets of weights in an entry's `checkpoint`, such as those under `state_dict` or `model`."""

    def __init__(self, entry: Classifier) -> None:
        self.path, self.wanted = Path(str(entry.checkpoint)), entry.checkpoint_key
        self.is_normalised = bool(entry.mean and entry.std)
        saved, pickled = read_checkpoint(self.path)
        mappings = self._mappings = dict(_mappings_in(saved, ""))
        self.layer_names = {
            name.rpartition(".")[2] for mapping in mappings.values() for name in getattr(mapping, "_metadata", ())
        }
        """Torch also records the layers that have no weights."""
        self.states = {key: state for key, mapping in mappings.items() if (state := _tensors_of(mapping))}
        if not self.states:
            layers = [name for name in pickled if name.startswith("torch.nn.")]
            cause = f"holds a pickled {layers[0]}, which could run code" if layers else "holds no weights"
            raise UserError(f"checkpoint: {self.path} {cause}; {SAVE_IT}")

    def load_into(self, net: nn.Module) -> None:
        """Raises a `UserError` unless exactly one set of weights fits `net`, whole."""
        if misfit := self.misfit(net):
            raise misfit
        fitting = {key: weights for key, (weights, problems) in self._readings(net).items() if not problems}
        first, *others = fitting.values()
        if not all(name in other and torch.equal(first[name], other[name]) for other in others for name in first):
            raise UserError(
                f"checkpoint: {self.path} holds several models ({few(fitting)}); name one as `checkpoint_key`, "
                "or save it by itself"
            )
        net.load_state_dict(first)

    def misfit(self, net: nn.Module) -> UserError | None:
        """Why no set of weights fits `net`, if none does."""
        _, problems = min(self._readings(net).values(), key=lambda reading: (bool(reading[1]), -len(reading[0])))
        advice = "check the architecture, `options`, `input_size` and the number of `classes`"
        return UserError(f"checkpoint: {self.path} does not fit the model ({problems}); {advice}") if problems else None

    def surroundings(self, net: nn.Module) -> tuple[dict[str, str], State]:
        """For each key of the state dict that `net` was loaded from, `net`'s name for it; and the other tensors.

        Equal copies of the network all get its names, since any may be the one that predicts.
        """
        own = {name: name for name in net.state_dict()}
        fitting = [place for place, (_, problems) in self._readings(net).items() if not problems]
        for key, state in self.states.items():
            prefixes = [each for each in _prefixes(state, own) if _place(key, each) in fitting]
            if names := {prefix + name: name for prefix in prefixes for name in own if prefix + name in state}:
                written = {_plain(name): OUTER_WRAPPERS.sub("", name) for name in map(str, self._mappings[key])}
                others = {written[name]: tensor for name, tensor in state.items() if name not in names}
                return {written[name]: ours for name, ours in names.items()}, others
        return own, {}

    def shared_names(self, net: nn.Module) -> int:
        """How many of `net`'s names the closest set of weights has."""
        return max(len(weights) for weights, _ in self._readings(net).values())

    def _readings(self, net: nn.Module) -> dict[str, tuple[State, str]]:
        """For each place in the file where the weights may start: them by `net`'s names, and what does not fit."""
        expected = net.state_dict()
        # The network may have a wrapper that the weights were saved without.
        levels = zip(*(_plain(name).split(".")[:-1] for name in expected), strict=False)
        shared = list(takewhile(lambda parts: len(set(parts)) == 1, levels))
        readings: dict[str, tuple[State, str]] = {}
        for depth in range(len(shared) + 1):
            own = {_plain(name).split(".", depth)[-1]: name for name in expected}
            for key, state in self.states.items():
                for prefix in _prefixes(state, own):
                    place = _place(key, prefix)
                    if place not in readings or readings[place][1]:
                        reading = self._reading(state, prefix, own, expected)
                        if place not in readings or not reading[1] or len(reading[0]) > len(readings[place][0]):
                            readings[place] = reading
        if not self.wanted:
            return readings
        if self.wanted in readings and not readings[self.wanted][1]:
            return {self.wanted: readings[self.wanted]}
        if chosen := {place: found for place, found in readings.items() if f"{place}.".startswith(f"{self.wanted}.")}:
            return chosen
        raise UserError(
            f"checkpoint_key: {self.path} has no weights under {self.wanted}; use one of {few(readings, 8)}"
        )

    def _reading(self, state: State, prefix: str, own: dict[str, str], expected: State) -> tuple[State, str]:
        inside = {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
        weights = {own[name]: tensor for name, tensor in inside.items() if name in own}
        parts = {name.partition(".")[0] for name in own}
        # Another whole copy of the network, such as its moving average, is a choice and no misfit.
        copies = tuple(other for other in _prefixes(state, own) if _covers(state, other, own) and len(own) > 2)
        unexpected = [
            name
            for name, tensor in state.items()
            if not any(name.startswith(other) and name.removeprefix(other) in own for other in (prefix, *copies))
            and not self._is_harmless(name, tensor, prefix, parts)
        ]
        return weights, mismatch(
            missing=(name for name in expected if name not in weights and not _is_counter(name)),
            unexpected=unexpected,
            misshapen=(
                f"{name} is {list(tensor.shape)}, not {list(expected[name].shape)}"
                for name, tensor in weights.items()
                if not nn.parameter.is_lazy(expected[name]) and tensor.shape != expected[name].shape
            ),
        )

    def _is_harmless(self, name: str, tensor: Tensor, prefix: str, parts: set[str]) -> bool:
        """Whether an entry that the network lacks can have had no part in its predictions."""
        is_inside, rest = name.startswith(prefix), name.removeprefix(prefix)
        if PROFILER_COUNT.search(name) or _is_counter(name):
            return True
        if is_inside and rest.partition(".")[0] in parts:  # a deeper or another kind of network
            return False
        if TRAINING_ONLY.search(rest) or AUXILIARY_HEAD.match(rest) or (tensor.ndim <= 1 and PROGRESS.search(rest)):
            return True
        if not tensor.is_floating_point():
            return tensor.numel() == 1 or not is_inside
        if NORMALISATION.search(name) and tensor.numel() == 3:  # a wrapper's own, which the entry must repeat
            return self.is_normalised
        return not is_inside and tensor.ndim <= 1 and not name.endswith(("bias", "running_mean", "running_var"))


def _place(key: str, prefix: str) -> str:
    return f"{key}{prefix}".rstrip(".") or "top level"


def _mappings_in(saved: Any, key: str) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    if isinstance(saved, Mapping):
        yield key, saved
    if key.count(".") < DEEPEST and isinstance(saved, Mapping | list | tuple):
        for name, value in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from _mappings_in(value, f"{key}{name}.")


def _tensors_of(mapping: Mapping[Any, Any]) -> State:
    return {_plain(str(name)): value for name, value in mapping.items() if isinstance(value, Tensor)}


def _plain(name: str) -> str:
    """Without what torch.compile and activation checkpointing add, at any depth."""
    return re.sub(r"(_orig_mod|_checkpoint_wrapped_module)\.", "", name)


def _prefixes(state: State, own: dict[str, str]) -> list[str]:
    """What stands before the network's first or last name, such as `model.module.`."""
    names = [name for name in own if not _is_counter(name)]
    ends = names[:1] + names[-1:]
    found = [name.removesuffix(end) for name in state for end in ends if name.endswith(f".{end}")]
    return list(dict.fromkeys(["", *found]))


def _covers(state: State, prefix: str, own: dict[str, str]) -> bool:
    return all(prefix + name in state or _is_counter(name) for name in own)


def _is_counter(name: str) -> bool:
    """Old checkpoints lack this counter, and evaluation never reads it."""
    return name.endswith("num_batches_tracked")
