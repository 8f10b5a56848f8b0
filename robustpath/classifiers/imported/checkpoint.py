"""Loading weights as training scripts save them, without running anything that the file holds."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from robustpath.classifiers.imported.messages import brief, mismatch
from robustpath.errors import UserError, few

State = dict[str, Tensor]

# Plain values that scripts keep beside the weights: their arguments, and the best score as a NumPy number.
_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
HARMLESS: list[Any] = [
    argparse.Namespace,
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),  # its name in NumPy 1
    np.dtype,
    np.dtypes.Float64DType,
    np.dtypes.Float32DType,
    np.dtypes.Int64DType,
]


def load_checkpoint(net: nn.Module, path: Path) -> None:
    expected = net.state_dict()
    found = {key: _unwrapped(state, expected) for key, state in _states_in(_read(path)).items()}
    if not found:
        raise UserError(f"checkpoint: {path} holds no weights; save them with torch.save(model.state_dict(), path)")
    problems = {key: _problems(state, expected) for key, state in found.items()}
    fitting = [key for key in found if not problems[key]]
    if not fitting:
        closest = max(found, key=lambda key: len(found[key].keys() & expected.keys()))
        raise UserError(
            f"checkpoint: {path} does not fit the model ({problems[closest]}); "
            "check the architecture, `options`, `input_size` and the number of `classes`"
        )
    if len(fitting) > 1:
        raise UserError(f"checkpoint: {path} holds several models ({few(fitting)}); save the one to evaluate by itself")
    net.load_state_dict(found[fitting[0]])


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(HARMLESS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # Torch's own message advises loading the file unsafely.
        pickled = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"holds a pickled {pickled[1]}, which could run code" if pickled else "is not a plain state dict"
        raise UserError(f"checkpoint: {path} {cause}; save it with torch.save(model.state_dict(), path)") from None
    except (SafetensorError, RuntimeError, OSError, EOFError, LookupError, ValueError) as error:
        cause = brief(error).split(". ")[0]
        raise UserError(f"checkpoint: {path} cannot be read ({cause}); give a state dict or safetensors") from None


def _states_in(saved: Any) -> dict[str, State]:
    """The file's own tensors, and each mapping of tensors under a key such as `state_dict` or `model`."""
    if not isinstance(saved, Mapping):
        return {}
    mappings = {"top level": saved} | {str(key): value for key, value in saved.items() if isinstance(value, Mapping)}
    states = {
        key: {str(name): value for name, value in mapping.items() if isinstance(value, Tensor)}
        for key, mapping in mappings.items()
    }
    return {key: state for key, state in states.items() if state}


def _unwrapped(state: State, expected: State) -> State:
    """Without the prefixes that wrappers add to every name, such as `module.`, `_orig_mod.` and `model.`."""
    forms = [state]
    while all("." in name for name in state) and len({name.partition(".")[0] for name in state}) == 1:
        state = {name.partition(".")[2]: tensor for name, tensor in state.items()}
        forms.append(state)
    return max(forms, key=lambda form: len(form.keys() & expected.keys()))


def _problems(state: State, expected: State) -> str:
    return mismatch(
        # Old checkpoints lack this counter, and evaluation never reads it.
        missing=(name for name in expected if name not in state and not name.endswith("num_batches_tracked")),
        unexpected=(name for name in state if name not in expected),
        misshapen=(
            f"{name} is {list(tensor.shape)}, not {list(expected[name].shape)}"
            for name, tensor in state.items()
            if name in expected and tensor.shape != expected[name].shape
        ),
    )
