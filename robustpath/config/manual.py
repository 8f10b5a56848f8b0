"""Prints docs/parameters.md from the schema: `python -m robustpath.config.manual`."""

from collections.abc import Iterator
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from robustpath.config.loading import section_in
from robustpath.config.params import Params
from robustpath.config.purifier import Distill, Purifier

INTRODUCTION = """\
# Parameters

`params.yaml` is validated before any work. A key that is left out takes the default below; presets set others.

- Every section but `seeds`, `certify`, `lab`, `report` and `runtime` must be present. Write an empty one as `{}`.
- Numbers may be written as `1e-4` or `4/255`. Budgets are on pixels in [0, 1].
- A `NAME` starts with a letter and has letters, digits, `_` or `-`. Add, rename and remove entries freely.
- An entry under `purifiers` takes every key of `distill`, and inherits the values given there.
- Paths are relative to the workspace.

`robustpath preset NAME` rewrites the file, and keeps an edited one as `params.N.bak.yaml`. It and
`robustpath init` take `--set KEY=VALUE`, and `--set '~KEY'` to remove a key.

| Preset | What it runs |
|---|---|
| `demo` | The whole pipeline on synthetic tiles, with no download |
| `smoke` | Every kind of training and attack, with tiny models; its numbers mean nothing |
| `kather-quick` | The short [reference run](results.md): a plain and a robust classifier, and the SAWR purifier |
| `kather` | The SAWR paper's experiment and our own defences, on the same tiles |
| `kather-folds` | The plain and the robust classifier over five folds by slide |
| `kather-seeds`, `kather-tuning` | SAWR against OSCP over three seeds, and the choice of their settings |
| `robust` | The [robust classifier](hardening.md) on the reference tiles, with no purifier |
| `certified` | Two [certified](certificates.md) models on the reference tiles |
| `pathmnist` | PathMNIST at 28 px with the compact backbone, for a CPU |
| `sawr-paper` | The SAWR paper's experiment with Stable Diffusion, for a GPU |
| `wasa-pathmnist`, `wasa-pcam`, `wasa-breakhis`, `dct-breakhis` | A classifier paper's recipe, then attacks |
| `own-model` | Attacks on [your own classifier](recipes.md), with no training |
| `harden` | [Hardening](hardening.md) of your own classifier, with before and after |
"""


def manual() -> str:
    lines = [INTRODUCTION]
    for name, field in Params.model_fields.items():
        is_named = get_origin(field.annotation) is dict
        lines.append(f"## `{name}{'.NAME' * is_named}`\n")
        if section := section_in(field.annotation):
            lines += ["| Key | Default | Meaning |", "|---|---|---|", *_rows(section), ""]
        else:
            lines.append(f"{field.description}\n")
    return "\n".join(lines)


def _rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if section is not Purifier or name not in Distill.model_fields:
            yield f"| `{prefix}{name}` | {_default(field)} | {field.description} |"
            if inner := section_in(field.annotation):
                yield from _rows(inner, f"{prefix}{name}.")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, BaseModel):
        return ""
    return "empty" if field.default in (None, "", (), {}) else f"`{_yaml(field.default)}`"


def _yaml(value: Any) -> str:
    if isinstance(value, tuple):
        return _yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, float):
        return f"{value * 255:g}/255" if len(repr(value)) > 12 else f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


if __name__ == "__main__":
    print(manual(), end="")
