"""A network that the user's own Python function builds."""

import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from robustpath.classifiers.imported.messages import brief
from robustpath.classifiers.own_files import factory_parts, python_files
from robustpath.errors import UserError

MODULE_NAME = "robustpath_factory"


def describe(factory: str) -> dict[str, Any]:
    """The code travels with the saved classifier, so that a factory in one file needs nothing else."""
    file, function = factory_parts(factory)
    with tokenize.open(file) as source:
        return {"file": str(file.absolute()), "function": function, "code": source.read()}


def build(origin: dict[str, Any], options: dict[str, Any]) -> nn.Module:
    file, name = Path(origin["file"]), origin["function"]
    module = ModuleType(MODULE_NAME)
    module.__file__ = str(file)
    try:
        with _running_as_script(module, file):
            exec(compile(origin["code"], file, "exec"), vars(module))
            net = getattr(module, name)(**options)
    except (Exception, SystemExit) as error:
        raise UserError(f"factory: {file}:{name} failed ({brief(error)}); mend it, or its `options`") from error
    if not isinstance(net, nn.Module):
        raise UserError(f"factory: {file}:{name} returned a {type(net).__name__}; return a torch.nn.Module")
    return net.cpu().float()


@contextmanager
def _running_as_script(module: ModuleType, file: Path) -> Iterator[None]:
    """Lets the file import its neighbours, then forgets them: another factory may have its own `model.py`."""
    neighbours = python_files(file)[1:] if file.is_file() else []
    names = {path.relative_to(file.parent).parts[0].removesuffix(".py") for path in neighbours}
    loaded, search_path, bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    sys.modules[MODULE_NAME] = module
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, bytecode
        for name in set(sys.modules) - loaded:
            if name.partition(".")[0] in names:
                del sys.modules[name]
