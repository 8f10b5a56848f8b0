"""Digests of what files mean, remembered for as long as the files stay untouched."""

import ast
import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from robustpath.pipeline.paths import DIGESTS
from robustpath.runtime.files import content_digest, replacing

_MEMORY = DIGESTS / "files.json"
SETTLED_SECONDS = 2  # a younger file could change again within one tick of the file system's clock


class Digests:
    """Of the files as each was when it was first asked for."""

    def __init__(self) -> None:
        self._remembered: dict[str, list[Any]] = json.loads(_MEMORY.read_bytes()) if _MEMORY.exists() else {}
        self._used: dict[str, list[Any]] = {}
        self._of = cache(self._digest)

    def of(self, files: Mapping[str, Path]) -> str:
        """One digest of these names and what their files hold."""
        return hashlib.sha256(json.dumps([(name, self._of(file)) for name, file in files.items()]).encode()).hexdigest()

    def save(self) -> None:
        with replacing(_MEMORY) as partial:
            partial.write_text(json.dumps(self._used))

    def _digest(self, file: Path) -> str:
        status, key = file.stat(), str(file)
        # `cp -p`, rsync and tar set the modification time as they like, but none can set the time of change.
        signature = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        is_settled, entry = time.time() - status.st_ctime > SETTLED_SECONDS, self._remembered.get(key, [])
        if entry[:-1] != signature:
            entry = [*signature, _meaning(file)]
        if is_settled:
            self._used[key] = entry
        return entry[-1]


def _meaning(file: Path) -> str:
    if file.suffix == ".py":
        with suppress(SyntaxError):
            return hashlib.sha256(_spelled(ast.parse(file.read_bytes())).encode()).hexdigest()
    return content_digest([file])


def _spelled(node: Any) -> str:
    """Code without comments, docstrings and layout. Unlike `ast.dump`, it omits the empty fields that Python adds."""
    if isinstance(node, list):
        return ",".join(_spelled(part) for part in node if not _is_docstring(part))
    if isinstance(node, ast.AST):
        fields = (f"{name}={text}" for name, value in ast.iter_fields(node) if (text := _spelled(value)))
        return f"{type(node).__name__}({';'.join(text for text in fields if not text.endswith('=None'))})"
    return ascii(node)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
