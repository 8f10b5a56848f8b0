"""Where the figures come from: data, the attacks' true settings, software and time."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from robustpath.analysis.intervals import MIN_GROUPS
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.data.collection import SPLITS
from robustpath.evaluation.records import Evaluation, census_of
from robustpath.report.document import Block, Bullets, Cell, Heading, Paragraph, Table
from robustpath.report.wording import MISSING, counted, duration, pair_name


def blocks(analysis: Analysis) -> Iterator[Block]:
    about = analysis.evaluation.about
    yield Heading("Provenance")
    facts = [f"Data: {about.title}. Licence: {about.licence}", about.citation, *about.notes, _intervals(analysis)]
    yield Bullets([fact for fact in (*facts, f"Seed: {analysis.evaluation.seed}.", _versions(analysis)) if fact])
    yield _splits(analysis.evaluation)
    if rows := list(_attack_rows(analysis)):
        header: list[str | Cell] = ["Attack", "Settings", "Tiles", "Left unchanged"]
        yield Table("The attacks as they ran", header, rows, text_columns=2, folded=True)
    if timings := analysis.evaluation.timings:
        yield _stages(timings)
    yield Paragraph("For research, not for clinical use.")


def _intervals(analysis: Analysis) -> str:
    groups = analysis.group_count
    if groups >= MIN_GROUPS:
        return (
            f"The scored tiles come from {groups:,} slides or patients. Intervals are by group, and by tile only on a "
            f"subset with fewer than {MIN_GROUPS} groups."
        )
    source = f"come from only {counted(groups, 'group')}" if groups else "name no slide or patient"
    return f"The scored tiles {source}, so intervals are by tile: too narrow to say how another slide would do."


def _versions(analysis: Analysis) -> str:
    versions = defaultdict(set)
    for timing in analysis.evaluation.timings.values():
        for package, version in timing.get("versions", {}).items():
            versions[package].add(version)
    named = [f"{package} {' and '.join(sorted(versions[package]))}" for package in sorted(versions)]
    return f"Versions: {', '.join(named)}." if named else ""


def _splits(evaluation: Evaluation) -> Table:
    classes, census = (
        evaluation.about.classes,
        evaluation.census or census_of(evaluation.tiles.assign(split=""), evaluation.about.classes),
    )
    splits = {name or "in all": census[name] for name in (*SPLITS, "") if name in census}
    rows: list[list[str | Cell]] = [
        [Cell(label, f"class {place + 1}"), *(f"{split['tiles'][place]:,}" for split in splits.values())]
        for place, label in enumerate(classes)
    ]
    rows.append(["All", *(Cell(f"{sum(at['tiles']):,}", counted(at["groups"], "group")) for at in splits.values())])
    sizes = ", ".join(f"{sum(split['tiles']):,} {name}" for name, split in splits.items())
    return Table(f"Tiles by class: {sizes}", ["Class", *splits], rows, folded=True)


def _attack_rows(analysis: Analysis) -> Iterator[list[str | Cell]]:
    """Without the trials that only scored another's tiles behind a defence."""
    for trial in [*analysis.attacked, *(each for each in analysis.evaluation.lab_trials if each.is_white_box)]:
        condition, attack = trial.condition, trial.attack
        if attack and (condition.defence == NONE or not analysis.behind(NONE, trial)):
            yield [
                Cell(condition.attack, f"{pair_name(condition.classifier, condition.defence)}, {attack.budget}"),
                "; ".join(f"{key}: {_setting(value)}" for key, value in attack.settings.items()),
                f"{len(trial):,}",
                f"{np.sum(trial.measures.get('unchanged', 0)):,}",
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
