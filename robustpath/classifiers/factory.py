"""A network that the user's own Python function builds."""

import ast
import hashlib
import os
import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

from robustpath.classifiers.own_files import factory_parts
from robustpath.classifiers.sources import is_users_own, package_root, python_files, runs_files_by_path
from robustpath.errors import UserError, brief, few

MODULE_NAME, PACKAGE_NAME = "robustpath_factory", "robustpath_factory_package"


def build(factory: str, options: dict[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    """The network of `file.py:function`, and the origin from which `rebuild` makes it again.

    The origin holds the file's code, so that a factory in one file needs nothing else, and a digest of each helper.
    """
    written, function = factory_parts(factory)
    file, listed = written.absolute(), {path.resolve() for path in python_files(written)}
    with tokenize.open(file) as source:
        origin = {"file": str(file), "written": str(written), "function": function, "code": source.read()}
    net, helpers = _run(origin, file, options)
    if unseen := sorted(helpers - listed):
        raise UserError(
            f"factory: {written} runs {few(unseen)}, where an edit would go unseen; "
            "name its folder in a plain string in the factory's file, or put that folder on PYTHONPATH"
        )
    if any(runs_files_by_path(path) for path in (file, *helpers)):
        helpers = listed - {file.resolve()}
    digests = {os.path.relpath(path, file.resolve().parent): _digest(path) for path in sorted(helpers)}
    return net, origin | {"helpers": digests}


def rebuild(origin: dict[str, Any], options: dict[str, Any]) -> nn.Module:
    """The network that `build` gave, unless its helpers have changed. A moved workspace uses its own copy of them."""
    file, moved = Path(origin["file"]), Path(origin.get("written", origin["file"])).absolute()
    if all(path.is_file() for path in (moved, *_helpers(origin, moved))) and not _changed(origin, moved):
        file = moved
    if not (changed := _changed(origin, file)):
        net, helpers = _run(origin, file, options)
        # One of the same name may now be found first, elsewhere.
        changed = [path for path in helpers if "helpers" in origin and _digest(path) not in origin["helpers"].values()]
    if changed:
        raise UserError(f"factory: {few(changed)} changed after this classifier was saved; import it again")
    return net


def _helpers(origin: dict[str, Any], file: Path) -> dict[Path, str]:
    return {(file.resolve().parent / name).resolve(): digest for name, digest in origin.get("helpers", {}).items()}


def _changed(origin: dict[str, Any], file: Path) -> list[Path]:
    return [path for path, digest in _helpers(origin, file).items() if path.is_file() and _digest(path) != digest]


def _digest(file: Path) -> str:
    """The same after an edit to comments or layout."""
    code = file.read_bytes()
    with suppress(SyntaxError, ValueError):
        code = ast.unparse(ast.parse(code)).encode()
    return hashlib.sha256(code).hexdigest()


def _run(origin: dict[str, Any], file: Path, options: dict[str, Any]) -> tuple[nn.Module, set[Path]]:
    """The network, and the user's other files that were run for it."""
    name, module = origin["function"], ModuleType(MODULE_NAME)
    module.__file__ = str(file)
    try:
        with _running_as_script(module, file) as helpers:
            exec(compile(origin["code"], file, "exec"), vars(module))
            net = getattr(module, name)(**options)
    except (Exception, SystemExit) as error:
        raise UserError(f"factory: {file}:{name} failed ({brief(error)}); mend it, or its `options`") from error
    if not isinstance(net, nn.Module):
        raise UserError(f"factory: {file}:{name} returned a {type(net).__name__}; return a torch.nn.Module")
    # A file that is run by its path, or was imported before, is not among the new modules.
    for value in (*vars(module).values(), *(type(layer).forward for layer in net.modules())):
        code = value.__code__.co_filename if isinstance(value, FunctionType) else None
        helpers |= _own(code or _file_of(value))
    net.cpu().float()
    return net, helpers - {file.resolve()}


def _file_of(module: object) -> str | None:
    return vars(module).get("__file__") if isinstance(module, ModuleType) else None


def _own(name: str | None) -> set[Path]:
    path = Path(name or "").resolve()
    return {path} if is_users_own(path) and path.is_file() and not _is_generated(path) else set()


def _is_generated(path: Path) -> bool:
    """Torch writes this module to a temporary folder when it is first needed."""
    return path.name.startswith("_remote_module_")


@contextmanager
def _running_as_script(module: ModuleType, file: Path) -> Iterator[set[Path]]:
    """Lets the file import its neighbours, then forgets them: another factory may have its own `model.py`.

    Yields a set that holds their files afterwards.
    """
    loaded, search_path, bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    real = file.resolve()
    root, package = package_root(real), ModuleType(PACKAGE_NAME)
    package.__path__ = [str(root.parent)]
    module.__package__ = ".".join([PACKAGE_NAME, *real.parent.relative_to(root.parent).parts])
    sys.modules |= {MODULE_NAME: module, PACKAGE_NAME: package}
    sys.path.insert(0, str(file.parent))
    if (root / "__init__.py").is_file():
        sys.path.append(str(root.parent))
    sys.dont_write_bytecode = True
    invalidate_caches()
    helpers: set[Path] = set()
    try:
        yield helpers
    finally:
        new = {name: _own(_file_of(sys.modules[name])) for name in set(sys.modules) - loaded - {MODULE_NAME}}
        helpers.update(*new.values())
        own_packages = {name.partition(".")[0] for name, files in new.items() if files} | {PACKAGE_NAME}
        for name in new:
            if name.partition(".")[0] in own_packages:
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = search_path, bytecode
