"""The source files that a stage runs, found by following its imports."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import robustpath
import stages
from robustpath.pipeline.plans import Plan
from robustpath.runtime.files import content_digest

_ROOTS = {package.__name__: Path(package.__path__[0]) for package in (robustpath, stages)}
# These decide what runs and how it is reported, never a result. The values that they yield are in the plan.
_PLUMBING = ("robustpath.config", "robustpath.errors", "robustpath.pipeline")


def code_digest(stage: str, plan: Plan) -> str:
    return content_digest(source_files([f"stages.{stage.partition('@')[0]}", *plan.modules]) if plan.settings else [])


def source_files(modules: Iterable[str]) -> list[Path]:
    found: dict[str, Path] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in found and not module.startswith(_PLUMBING) and (file := _file_of(module)):
            found[module] = file
            pending += [module.rpartition(".")[0], *_imports(file)]
    files = [found[module] for module in sorted(found)]
    templates = sorted(
        file for source in files if source.name == "__init__.py" for file in source.parent.glob("templates/*")
    )
    return files + templates


def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package not in _ROOTS:
        return None
    path = _ROOTS[package].joinpath(*parts)
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@cache
def _imports(file: Path) -> list[str]:
    """Those inside functions too. `from a import b` may name a module, so it gives both `a` and `a.b`."""
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
