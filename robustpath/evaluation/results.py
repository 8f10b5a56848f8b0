"""The folder in which a stage leaves its records, tiles and checks for the report."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from robustpath.config.base import NONE
from robustpath.evaluation.records import Condition, read_records, write_records

Table = Literal["predictions", "fidelity"]


@dataclass(frozen=True)
class Check:
    """One sanity check. `passed` is None if it was not run; `detail` is a sentence with the figures."""

    name: str
    subject: str
    passed: bool | None
    detail: str


@dataclass(frozen=True)
class Results:
    """Row i of every stored array is tile i of the evaluation order, so shorter arrays are prefixes."""

    folder: Path

    def attacked_file(self, condition: Condition) -> Path:
        return self.folder / "attacked" / _file_name(condition)

    def purified_file(self, condition: Condition) -> Path:
        """The defence's output under the first noise draw."""
        return self.folder / "purified" / _file_name(condition)

    def write_table(self, table: Table, parts: list[pd.DataFrame]) -> None:
        if parts:
            write_records(pd.concat(parts, ignore_index=True), self.folder / f"{table}.csv")

    def table(self, table: Table) -> pd.DataFrame | None:
        """None where the stage had nothing to do, such as an attack that skips this classifier."""
        path = self.folder / f"{table}.csv"
        return read_records(path) if path.exists() else None

    def write_notes(self, checks: list[Check], attacks: list[dict[str, Any]]) -> None:
        """`attacks` holds a condition's fields and, under `settings`, what really ran."""
        notes = {"checks": [asdict(check) for check in checks], "attacks": attacks}
        (self.folder / "notes.json").write_text(json.dumps(notes, indent=1, allow_nan=False))

    def checks(self) -> list[Check]:
        return [Check(**fields) for fields in self._notes("checks")]

    def attacks(self) -> list[dict[str, Any]]:
        return self._notes("attacks")

    def _notes(self, key: str) -> list[dict[str, Any]]:
        path = self.folder / "notes.json"
        return json.loads(path.read_text())[key] if path.exists() else []


def _file_name(condition: Condition) -> str:
    if condition.attack == NONE:
        return "clean.npy"  # the same tiles for every classifier
    return f"{condition.classifier}.{condition.attack}.{condition.eps * 255:.8g}.npy"
