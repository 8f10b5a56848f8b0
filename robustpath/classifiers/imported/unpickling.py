"""Reading a checkpoint file without running anything that it holds."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from robustpath.errors import UserError, brief

SAVE_IT = "save it with torch.save(model.state_dict(), path)"
MOST_STAND_INS = 100


def read_checkpoint(path: Path) -> tuple[Any, list[str]]:
    """What the file holds, and the pickled classes and functions that were replaced by empty stand-ins."""
    try:
        return (load_file(path), []) if path.suffix.lower() == ".safetensors" else _weights_only(path)
    except pickle.UnpicklingError as error:
        # Torch's own message advises loading the file unsafely.
        pickled = _global_in(error)
        cause = f"holds a pickled {pickled}, which could run code" if pickled else "is not a plain state dict"
        raise UserError(f"checkpoint: {path} {cause}; {SAVE_IT}") from None
    except (SafetensorError, RuntimeError, OSError, EOFError, LookupError, ValueError, TypeError) as error:
        cause = brief(error).split(". ")[0]
        raise UserError(f"checkpoint: {path} cannot be read ({cause}); give a state dict or safetensors") from None


class _StandIn(list[Any]):
    """Takes the place of a class or function that is not torch's, such as a script's settings, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class _DictStandIn:
    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()  # torch fills no other kind of mapping


def _weights_only(path: Path) -> tuple[Any, list[str]]:
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    stand_ins: dict[str, type] = {name: type(name, (_StandIn,), {}) for name in sorted(foreign)}
    while True:
        try:
            with torch.serialization.safe_globals([(stand_in, name) for name, stand_in in stand_ins.items()]):
                return torch.load(path, map_location="cpu", weights_only=True), list(stand_ins)
        except pickle.UnpicklingError as error:
            # Only an attempt shows which of them are mappings, and what a file in torch's old format names.
            mappings = [
                name for name, kind in stand_ins.items() if "SETITEM" in str(error) and repr(kind) in str(error)
            ]
            if mappings:
                stand_ins[mappings[0]] = _DictStandIn
            elif (name := _global_in(error)) and name not in stand_ins and len(stand_ins) < MOST_STAND_INS:
                stand_ins[name] = type(name, (_StandIn,), {})
            else:
                raise


def _global_in(error: Exception) -> str | None:
    found = re.search(r"GLOBAL (\S+)", str(error))
    return found and (found[1] if "." in found[1] else f"builtins.{found[1]}")
