"""Where the figures come from: data, the attacks' true settings, software and time."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from robustpath.analysis.intervals import MIN_GROUPS
from robustpath.data.collection import SPLITS
from robustpath.evaluation.records import CONDITION, BudgetKey, Condition
from robustpath.report.document import Block, Bullets, Cell, Heading, Paragraph, Table
from robustpath.report.findings import Findings
from robustpath.report.wording import MISSING, counted, duration, pair_name


def blocks(findings: Findings) -> Iterator[Block]:
    about = findings.about
    yield Heading("Provenance")
    facts = [f"Data: {about.title}. Licence: {about.licence}", about.citation, *about.notes, _intervals(findings)]
    yield Bullets([fact for fact in (*facts, f"Seed: {findings.params.seed}.", _versions(findings)) if fact])
    yield _splits(findings)
    if rows := list(_attack_rows(findings)):
        header: list[str | Cell] = ["Attack", "Settings", "Tiles", "Left unchanged"]
        yield Table("The attacks as they ran", header, rows, text_columns=2, folded=True)
    if timings := findings.run.timings:
        yield _stages(timings)
    yield Paragraph("For research, not for clinical use.")


def _intervals(findings: Findings) -> str:
    groups = findings.outcomes.group_count
    if groups >= MIN_GROUPS:
        return (
            f"The scored tiles come from {groups:,} slides or patients. Intervals are by group, and by tile only on a "
            f"subset with fewer than {MIN_GROUPS} groups."
        )
    source = f"come from only {counted(groups, 'group')}" if groups else "name no slide or patient"
    return f"The scored tiles {source}, so intervals are by tile: too narrow to say how another slide would do."


def _versions(findings: Findings) -> str:
    versions = defaultdict(set)
    for timing in findings.run.timings.values():
        for package, version in timing.get("versions", {}).items():
            versions[package].add(version)
    named = [f"{package} {' and '.join(sorted(versions[package]))}" for package in sorted(versions)]
    return f"Versions: {', '.join(named)}." if named else ""


def _splits(findings: Findings) -> Table:
    index, classes = findings.run.store.index, findings.about.classes
    counts = pd.crosstab(index["label"], index["split"]).reindex(index=classes, columns=SPLITS, fill_value=0)
    groups = index[index["group"] != ""].groupby("split")["group"].nunique().reindex(SPLITS, fill_value=0)
    rows: list[list[str | Cell]] = [
        [Cell(label, f"class {place}"), *(f"{count:,}" for count in counts.loc[label])]
        for place, label in enumerate(classes, 1)
    ]
    rows.append(["All", *(Cell(f"{counts[split].sum():,}", counted(groups[split], "group")) for split in SPLITS)])
    sizes = ", ".join(f"{counts[split].sum():,} {split}" for split in SPLITS)
    return Table(f"Tiles by class: {sizes}", ["Class", *SPLITS], rows, folded=True)


def _attack_rows(findings: Findings) -> Iterator[list[str | Cell]]:
    for results in findings.run.results:
        for attack in results.attacks():
            condition = Condition(**{key: attack[key] for key in CONDITION})
            outcome = findings.outcomes.by_condition[condition]
            subject = (
                f"{pair_name(condition.classifier, condition.defence)}, {BudgetKey.of(condition.norm, condition.eps)}"
            )
            settings = "; ".join(f"{key}: {_setting(value)}" for key, value in attack["settings"].items())
            yield [
                Cell(condition.attack, subject),
                settings,
                f"{outcome.n:,}",
                f"{outcome.records['unchanged'].sum():,}",
            ]


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _time(timings: Collection[dict[str, Any]]) -> str:
    """A stage that resumed knows only how long its last part took."""
    bound = "at least " if any(timing.get("resumed") for timing in timings) else ""
    return bound + duration(sum(timing["seconds"] for timing in timings))


def _stages(timings: dict[str, dict[str, Any]]) -> Table:
    keys = ("device", "precision", "processes")
    rows: list[list[str | Cell]] = [
        [stage, _time([timing]), *(str(timing.get(key, MISSING)) for key in keys)] for stage, timing in timings.items()
    ]
    devices = sorted({timing["device"] for timing in timings.values() if "device" in timing})
    caption = f"Time by stage: {_time(timings.values())}" + (f" on {', '.join(devices)}" if devices else "")
    return Table(caption, ["Stage", "Time", *map(str.capitalize, keys)], rows, folded=True)
