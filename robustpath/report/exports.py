"""The files for programs: CSV tables, metrics.json and the data of `dvc plots`."""

import csv
import io
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import budget_of, is_classifier_only, is_rounded
from robustpath.analysis.certificates import certified_table, radius_table
from robustpath.analysis.changes import change_rows
from robustpath.analysis.clinical import METRICS, clinical_rows
from robustpath.analysis.curves import Curve
from robustpath.analysis.differences import difference_rows
from robustpath.analysis.fidelity import fidelity_means, fidelity_table, purified_clean
from robustpath.analysis.groups import group_table
from robustpath.analysis.headline import headline_rows
from robustpath.analysis.metrics import clean_metrics
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import CONDITION, Evaluation
from robustpath.report.opening import main_cases
from robustpath.report.render import rendered
from robustpath.report.wording import marks

FORMULA_START = r"^('*[-=+@\t\r])"
USER_TEXT = ["id", "group", "label", "target", "prediction", "actual", "predicted", "absent_classes"]
USER_TEXT += ["clean_diagnosis", "diagnosis"]
CLASSIFIER_METRICS = ["balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "macro_auc", "kappa"]

INTERVAL = ["ci_low", "ci_high", "interval"]
HEADLINE = ["classifier", "defence", "norm", "eps", "rule", "n", "accuracy", *INTERVAL, "clean_accuracy"]
HEADLINE += [
    "paper_protocol",
    "attacks",
    "limited_by",
    "doubt",
    "paper_protocol_n",
    "rounded",
    "sensitivity",
    "specificity",
]
DIFFERENCES = ["protocol", "norm", "eps", "first_classifier", "first_defence", "second_classifier", "second_defence"]
DIFFERENCES += ["n", "difference", *INTERVAL, "verdict", "rounded"]
PER_CLASS = [*CONDITION, "label", "n", "accuracy", *INTERVAL, "failed_check", "rounded"]
CASE = ["classifier", "defence", "change", "norm", "eps", "rounded"]
CHANGES = [*CASE, "n", "accuracy", *INTERVAL, "clean_accuracy", "defence_gain", "gain_low", "gain_high", "doubt"]
CLINICAL = [*CASE, "n", "missed", "positives", "false_alarms", "negatives"]
CLINICAL += [*(name + end for name in METRICS for end in ("", "_low", "_high")), "threshold", "doubt", "by_tile"]
GROUPS = [*CASE, "group", "n", "clean_accuracy", "accuracy", "label", "clean_diagnosis", "diagnosis"]
LEARNING = ["classifier", "epoch", "train_loss", "val_loss", "val_accuracy"]
BUDGETS = ["series", "eps", "accuracy", "classifier", "line", "rounded"]


def exports(analysis: Analysis) -> dict[str, bytes]:
    """Each file's content, by its path in the report's folder."""
    evaluation = analysis.evaluation
    history = [{**row, "classifier": name} for name, facts in evaluation.classifiers.items() for row in facts.history]
    bare = pd.concat(evaluation.rows_of(analysis.clean(name)) for name in evaluation.classifiers)
    main = [case for pair in analysis.pairs for case in main_cases(analysis, *pair) if analysis.group_count]
    groups = [case.columns | row for case in main for row in group_table(case).to_dict("records")]
    tables = {
        "results.csv": analysis.results(),
        "fidelity.csv": fidelity_table(evaluation),
        "tables/headline.csv": pd.DataFrame(headline_rows(analysis.headlines), columns=HEADLINE),
        "tables/differences.csv": pd.DataFrame(
            difference_rows(analysis.headlines, analysis.paper), columns=DIFFERENCES
        ),
        "tables/per_class.csv": pd.DataFrame(_class_rows(analysis), columns=PER_CLASS),
        "tables/changes.csv": pd.DataFrame(change_rows(analysis.lab_cases), columns=CHANGES),
        "tables/clinical.csv": pd.DataFrame(clinical_rows(analysis.clinical), columns=CLINICAL),
        "tables/groups.csv": pd.DataFrame(groups, columns=GROUPS),
        "tables/certified.csv": certified_table(analysis.proofs),
        "tables/radii.csv": radius_table(evaluation),
        "tables/repeats.csv": analysis.repeats,
        "tables/classifiers.csv": pd.DataFrame(_classifier_rows(analysis)),
        "plots/learning_curves.csv": pd.DataFrame(history, columns=LEARNING),
        "plots/confusion.csv": bare[["classifier", "label", "prediction"]].set_axis(
            ["classifier", "actual", "predicted"], axis=1
        ),
        "plots/budgets.csv": pd.DataFrame(_budget_rows(analysis), columns=BUDGETS),
    }
    marked = {"synthetic": evaluation.about.synthetic, "split": evaluation.split}
    return {name: _csv(table.assign(**marked)) for name, table in tables.items()} | {
        "metrics.json": (json.dumps(_metrics(analysis), indent=1, allow_nan=False) + "\n").encode(),
        # DVC's own templates tell lines apart by revision only.
        "plots/learning_curves.vl.json": rendered("lines.vl.json", colour="rev", marks=marks(evaluation)),
        "plots/budgets.vl.json": rendered("lines.vl.json", colour="line", marks=marks(evaluation)),
        "plots/confusion.vl.json": rendered("confusion.vl.json", marks=marks(evaluation)),
    }


def prediction_parts(evaluation: Evaluation) -> Iterator[bytes]:
    """predictions.csv, a condition at a time, since all of it may not fit in memory."""
    classes, positive = (
        [*_as_text(pd.Series(each, dtype=str))] for each in (evaluation.about.classes, evaluation.positive)
    )
    about = replace(evaluation.about, classes=classes)
    safe = replace(evaluation, tiles=_without_formulas(evaluation.tiles), about=about, positive=positive)
    for number, trial in enumerate(evaluation.all_trials):
        table = safe.rows_of(trial).assign(synthetic=about.synthetic, split=evaluation.split)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")  # pandas would format a constant column row by row
        writer.writerows([table.columns] * (number == 0))
        writer.writerows(zip(*(_cells(table[name].to_numpy()) for name in table), strict=True))
        yield text.getvalue().encode()


def _cells(column: np.ndarray) -> list[Any]:
    """Most columns hold one value, which is then written out only once."""
    if column.dtype.kind != "O" and (pd.isna(column).all() or (column == column[0]).all()):
        return ["" if pd.isna(column[0]) else str(column[0])] * len(column)
    return column.tolist()


def _csv(table: pd.DataFrame) -> bytes:
    return _without_formulas(table).to_csv(index=False, lineterminator="\n").encode()


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: _as_text(table[name]) for name in table.columns.intersection(USER_TEXT)})


def _as_text(names: pd.Series) -> pd.Series:
    """An apostrophe keeps a class called `=A1` from being run as a formula."""
    return names.str.replace(FORMULA_START, r"'\1", regex=True)


def _class_rows(analysis: Analysis) -> Iterator[dict[str, Any]]:
    for trial in analysis.evaluation.all_trials:
        for label, estimate in analysis.class_accuracies(analysis.scores(trial)).items():
            yield analysis.accuracy_columns(trial, estimate) | {"label": label}
    for case in analysis.headlines:
        fields = {"classifier": case.classifier, "defence": case.defence, "attack": "worst case", **case.budget_columns}
        fields["threat"] = "classifier" if case.defence == NONE else "adaptive"
        fields["failed_check"] = not analysis.failed.isdisjoint(case.attacks)
        for label, estimate in analysis.class_accuracies(case.scores["mean"]).items():
            yield {**fields, "label": label, **estimate.columns()}


def _classifier_rows(analysis: Analysis) -> Iterator[dict[str, Any]]:
    for name, metrics in clean_metrics(analysis).items():
        yield {
            "classifier": name,
            **analysis.accuracy(analysis.clean(name)).columns(),
            **{key: metrics[key] for key in CLASSIFIER_METRICS},
            "parameters": analysis.clean(name).parameters,
            "absent_classes": "; ".join(metrics["absent_classes"]),
        }


def _budget_rows(analysis: Analysis) -> Iterator[tuple[str, float, float, str, str, bool]]:
    for curve in [curve for curve in analysis.curves if curve.has_several_budgets] or analysis.curves:
        condition, rounded = curve.largest.condition, is_rounded(curve.largest)
        kind = ["classifier-only" if is_classifier_only(curve.largest) else condition.threat, condition.norm]
        kind += ["unrounded"] * (not rounded) + ["smallest flip"] * (curve.flips is not None)
        line = f"{condition.attack} ({', '.join(kind)}), defence {condition.defence}"
        for eps, scores in curve.points.items():
            yield f"{condition.classifier}: {line}", eps, scores.mean(), condition.classifier, line, rounded


def _metrics(analysis: Analysis) -> dict[str, Any]:
    """The budget is a value, not a key, so that `dvc metrics diff` lines up two runs that differ in it."""
    evaluation = analysis.evaluation
    paper = [case for case in analysis.paper if case.budget == analysis.budget and case.defence != NONE]
    purified = {name: fidelity_means(trial) for name, trial in purified_clean(evaluation).items()}
    flips = [curve for curve in analysis.curves if curve.median_flip is not None]
    flips.sort(key=lambda curve: (budget_of(curve.largest) == analysis.budget, curve.largest.condition.eps))
    pairs = [(name, defence) for name in analysis.attackable for defence in (NONE, *analysis.defences_of(name))]
    return {
        "headline": _nested({pair: _headline(analysis, *pair) for pair in pairs}),
        "budget": analysis.budget or NONE,
        "synthetic": evaluation.about.synthetic,
        "split": evaluation.split,
        "failed_checks": len(analysis.failed_checks),
        "clean": {name: _rounded(analysis.scores(analysis.clean(name)).mean()) for name in evaluation.classifiers},
        "paper_protocol": _nested({(at.classifier, at.defence): _rounded(at.scores["mean"].mean()) for at in paper}),
        "clean_psnr": {name: _rounded(row["psnr"]) for name, row in purified.items() if row["identical"] < row["n"]},
        "commonest_class": _rounded(analysis.commonest[1]),
        "worst_stain": _nested(
            {
                case.pair: {"accuracy": _rounded(case.accuracy.value)} | ({"doubt": case.doubt} if case.doubt else {})
                for case in analysis.lab_cases
                if case.attacks[0].is_white_box
            }
        ),
        "one_class": _nested(analysis.one_class),
        "smallest_flip": _nested(dict(_smallest_flip(analysis, curve) for curve in flips)),
        "certified": {
            proof.records.name: {budget.title: _rounded(proof.accuracy(budget).value) for budget in proof.in_reach}
            | ({"doubt": proof.doubt} if proof.doubt else {})
            for proof in analysis.proofs
        },
    }


def _headline(analysis: Analysis, classifier: str, defence: str) -> dict[str, Any] | str:
    if not (case := analysis.headline(classifier, defence)):
        return analysis.why_no_headline(classifier, defence)
    estimate = analysis.accuracy(case.scores["mean"])
    return {
        "accuracy": _rounded(estimate.value),
        "ci_low": _rounded(estimate.low),
        "ci_high": _rounded(estimate.high),
        "clean": _rounded(case.clean_scores().mean()),
        "n": case.n,
        **({"doubt": case.doubt} if case.doubt else {}),
    }


def _smallest_flip(analysis: Analysis, curve: Curve) -> tuple[tuple[str, str], dict[str, Any]]:
    trial, median = curve.largest, curve.median_flip or 0
    return (trial.condition.classifier, trial.condition.defence), {
        "median": float(f"{median:.6g}") if math.isfinite(median) else f"above {trial.condition.eps:.6g}",
        "largest_budget": budget_of(trial),
        "n": int(curve.points[0].sum()),
        **({"doubt": analysis.doubts[trial]} if trial in analysis.doubts else {}),
    }


def _nested(by_pair: dict[tuple[str, str], Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for (classifier, defence), value in by_pair.items():
        nested.setdefault(classifier, {})[defence] = value
    return nested


def _rounded(value: float) -> float:
    return round(float(value), 4)
