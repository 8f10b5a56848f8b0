"""The user's Python files that a factory may run, found without running any."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from robustpath.errors import UserError

# After one of these, import statements no longer say what is run.
BY_PATH = {"spec_from_file_location", "SourceFileLoader", "run_path", "run_module", "exec"}
DYNAMIC = BY_PATH | {"import_module", "__import__", "hub", "addsitedir", "locate", "instantiate"}
GENERATED = {"__pycache__", "node_modules", "site-packages", "wandb", "mlruns", "lightning_logs"}
LEVELS_UP, MOST_ENTRIES, MOST_IN_FOLDER = 3, 50_000, 2_000


def python_files(file: Path) -> list[Path]:
    """A factory's file first, then the user's own modules that it imports, directly or not.

    Where code changes `sys.path`, the folders above it and those that it names are searched too. Where it imports by a
    computed name, every Python file below its folder and below the folders that it names counts.
    """
    if not file.is_file():
        raise UserError(f"factory: {file.absolute()} is not a file; write it as file.py:function")
    try:
        ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise UserError(f"factory: {file}, line {error.lineno}, is not valid Python ({error.msg}); mend it") from None
    start = file.resolve()
    files, roots, known = [start], [start.parent, package_root(start).parent], 0
    while known != len(files) + len(roots):  # a root found late can resolve an import read early
        known = len(files) + len(roots)
        for source in files:  # grows as imports are found
            found = dict.fromkeys(path.resolve() for path in _read_by(source, roots) if path.is_file())
            files += [path for path in found if path not in files and is_users_own(path)]
    if start != Path(os.path.normpath(file.absolute())):  # behind a link, `..` does not lead where it seems to
        return [file, *files[1:]]
    return [Path(os.path.normpath(file.parent / os.path.relpath(path, start.parent))) for path in files]


def package_root(file: Path) -> Path:
    """The outermost folder of the package that holds `file`, as far up as its relative imports reach at least."""
    levels = [node.level for node in _nodes(file) if isinstance(node, ast.ImportFrom)]
    root = file.parents[min(max([1, *levels]), len(file.parents)) - 1]
    while root != root.parent and (root.parent / "__init__.py").is_file():
        root = root.parent
    return root


def is_users_own(path: Path) -> bool:
    """Whether a file is Python code that belongs neither to Python, to an installed package nor to robustpath."""
    return path.suffix == ".py" and not any(path.is_relative_to(folder) for folder in _installed())


@cache
def _installed() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    return [Path(folder).resolve() for folder in (*folders, str(Path(__file__).parents[1]))]


def runs_files_by_path(source: Path) -> bool:
    """Whether it may run code that never shows among Python's imported modules."""
    return bool(_words(_nodes(source)) & BY_PATH)


def _words(nodes: list[ast.AST]) -> set[str | None]:
    return {getattr(node, key, None) for node in nodes for key in ("id", "attr", "name")}


def _nodes(source: Path) -> list[ast.AST]:
    try:
        return _parsed(source.read_bytes())
    except (SyntaxError, ValueError, OSError):  # it then imports nothing, and fails if it is run
        return []


@lru_cache(maxsize=512)
def _parsed(code: bytes) -> list[ast.AST]:
    return list(ast.walk(ast.parse(code)))


def _read_by(source: Path, roots: list[Path]) -> Iterator[Path]:
    """Files that `source` may run. Folders that it may put on the search path are added to `roots`."""
    nodes = _nodes(source)
    words = _words(nodes)
    is_dynamic, moves_path = bool(words & DYNAMIC), {"sys", "path"} <= words or "path" in _taken_from_sys(nodes)
    if is_dynamic or moves_path:
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        bases = [*source.parents[: LEVELS_UP + 1], Path.cwd()]
        named = _named_paths(texts, bases)
        folders = [path for path in named if path.is_dir()]
        roots += [folder for folder in dict.fromkeys([*bases, *folders]) if folder not in roots]
        yield from named
        if is_dynamic:
            for folder in [source.parent, *(folder for folder in folders if folder not in source.parents)]:
                yield from _below(folder)
            for name in texts:
                if all(part.isidentifier() for part in name.split(".")):
                    yield from _absolute(name.split("."), roots)
    if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes):
        root = package_root(source)
        yield from (folder / "__init__.py" for folder in source.parents if folder.is_relative_to(root))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                if not level:
                    yield from _absolute(parts, roots)
                elif level <= len(source.parents):
                    yield from _modules(source.parents[level - 1], parts)


def _taken_from_sys(nodes: list[ast.AST]) -> set[str]:
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module == "sys")
    return {alias.name for node in imports for alias in node.names}


def _named_paths(texts: list[str], bases: list[Path]) -> list[Path]:
    """What the strings name, also when joined, as in `HERE / "lib" / "nets"`."""
    names = [text for text in dict.fromkeys(texts) if 0 < len(text) < 250 and text.isprintable() and text.strip("/")]
    found: list[Path] = []
    for _ in range(3):
        paths = dict.fromkeys(path.resolve() for base in bases for name in names if _exists(path := base / name))
        bases = [path for path in paths if path not in found]
        found += bases
        names = [name for name in names if ".." not in name]
    return found


def _exists(path: Path) -> bool:
    return os.access(path, os.R_OK)  # never raises, whatever the string was


def _absolute(parts: list[str], roots: list[Path]) -> Iterator[Path]:
    if parts[0] in sys.builtin_module_names:
        return
    homes = [*roots, Path.cwd()]
    with suppress(ImportError, ValueError):  # PYTHONPATH and editable installs; a top-level name is not run
        if spec := find_spec(parts[0]):
            homes += [Path(place).parent for place in spec.submodule_search_locations or [spec.origin or ""]]
    for home in homes:
        yield from _modules(home, parts)


def _modules(folder: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        if part == "*":  # `__all__` may name any module of the package
            yield from sorted([*folder.glob("*.py"), *folder.glob("*/__init__.py")])
        else:
            yield from (folder / f"{part}.py", folder / part / "__init__.py")
            folder /= part


def _below(root: Path) -> Iterator[Path]:
    """Python files, outside environments, generated folders and folders of tiles."""
    folders, seen = [root], 0
    for folder in folders:  # grows, nearest first
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(folder) as listing:
            entries = [entry for entry, _ in zip(listing, range(MOST_IN_FOLDER), strict=False)]
        names = {entry.name for entry in entries}
        if (seen := seen + len(entries)) > MOST_ENTRIES:
            return
        if len(entries) < MOST_IN_FOLDER and not names & {"pyvenv.cfg", "conda-meta"}:
            yield from (folder / name for name in sorted(names) if name.endswith(".py"))
            inner = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            folders += [folder / name for name in inner if name not in GENERATED and not name.startswith(".")]
