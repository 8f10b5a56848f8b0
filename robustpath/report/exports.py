"""The files for programs: CSV tables, metrics.json and the data of `dvc plots`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from robustpath.analysis.accuracy import result_rows
from robustpath.analysis.differences import difference_rows
from robustpath.analysis.headline import headline_rows
from robustpath.config.base import NONE
from robustpath.evaluation.records import CONDITION, Condition, write_records
from robustpath.report.findings import Findings
from robustpath.report.render import write_template

FORMULA_START = r"^('*[-=+@\t\r])"
USER_TEXT = ["id", "group", "label", "target", "prediction", "actual", "predicted", "absent_classes"]
CLASSIFIER_METRICS = ["balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "macro_auc", "kappa"]
NO_HEADLINE = "not attacked adaptively"

INTERVAL = ["ci_low", "ci_high"]
RESULTS = [*CONDITION, "rule", "n", "accuracy", *INTERVAL, "synthetic", "split", "interval", "clean_accuracy"]
RESULTS += ["draws", "targeted", "target_success", "unchanged", "failed_check"]
HEADLINE = ["classifier", "defence", "norm", "eps", "rule", "n", "accuracy", *INTERVAL, "interval", "clean_accuracy"]
HEADLINE += ["paper_protocol", "attacks", "limited_by", "doubt"]
DIFFERENCES = ["protocol", "norm", "eps", "first_classifier", "first_defence", "second_classifier", "second_defence"]
DIFFERENCES += ["n", "difference", *INTERVAL, "interval", "verdict"]
LEARNING = ["classifier", "epoch", "train_loss", "val_loss", "val_accuracy"]
BUDGETS = ["series", "eps", "accuracy", "classifier", "line"]


def write_exports(findings: Findings, out: Path) -> None:
    outcomes = findings.outcomes
    history = [
        row for name, table in findings.histories.items() for row in table.assign(classifier=name).to_dict("records")
    ]
    differences = difference_rows(outcomes, findings.headlines, findings.paper)
    tables = {
        "results.csv": pd.DataFrame(result_rows(outcomes, findings.failed), columns=RESULTS),
        "fidelity.csv": findings.fidelity,
        "predictions.csv": findings.predictions,
        "tables/headline.csv": pd.DataFrame(headline_rows(outcomes, findings.headlines), columns=HEADLINE),
        "tables/differences.csv": pd.DataFrame(differences, columns=DIFFERENCES),
        "tables/per_class.csv": pd.DataFrame(_class_rows(findings)),
        "tables/classifiers.csv": pd.DataFrame(_classifier_rows(findings)),
        "plots/learning_curves.csv": pd.DataFrame(history, columns=LEARNING),
        "plots/confusion.csv": _confusion(findings),
        "plots/budgets.csv": pd.DataFrame(_budget_rows(findings), columns=BUDGETS),
    }
    for name, table in tables.items():
        marked = table.assign(synthetic=findings.about.synthetic, split=findings.params.evaluation.split)
        write_records(_safe_in_spreadsheets(marked), out / name)
    (out / "metrics.json").write_text(json.dumps(_metrics(findings), indent=1, allow_nan=False) + "\n", newline="\n")
    # DVC's own templates tell lines apart by revision only.
    write_template("lines.vl.json", out / "plots/learning_curves.vl.json", colour="rev", marks=findings.marks)
    write_template("lines.vl.json", out / "plots/budgets.vl.json", colour="line", marks=findings.marks)
    write_template("confusion.vl.json", out / "plots/confusion.vl.json", marks=findings.marks)


def _safe_in_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe keeps a class called `=A1` from being run as a formula."""
    names = table.columns.intersection(USER_TEXT)
    return table.assign(**{name: table[name].str.replace(FORMULA_START, r"'\1", regex=True) for name in names})


def _class_rows(findings: Findings) -> Iterator[dict[str, Any]]:
    series = [(outcome.condition, outcome.scores["mean"]) for outcome in findings.outcomes]
    for case in findings.headlines:
        threat = "classifier" if case.defence == NONE else "adaptive"
        series.append(
            (Condition(case.classifier, case.defence, "worst case", threat, *case.budget), case.scores["mean"])
        )
    for condition, scores in series:
        fields = asdict(condition)
        for label, estimate in findings.outcomes.class_accuracies(scores).items():
            yield {**fields, "label": label, **estimate.columns()}


def _classifier_rows(findings: Findings) -> Iterator[dict[str, Any]]:
    for name, metrics in findings.metrics.items():
        yield {
            "classifier": name,
            **findings.outcomes.accuracy(findings.outcomes.clean(name).scores["mean"]).columns(),
            **{key: metrics[key] for key in (*CLASSIFIER_METRICS, "parameters")},
            "absent_classes": "; ".join(metrics["absent_classes"]),
        }


def _confusion(findings: Findings) -> pd.DataFrame:
    records = pd.concat(findings.outcomes.clean(name).records for name in findings.params.classifiers)
    return records[["classifier", "label", "prediction"]].set_axis(["classifier", "actual", "predicted"], axis=1)


def _budget_rows(findings: Findings) -> Iterator[tuple[str, float, float, str, str]]:
    for curve in [curve for curve in findings.curves if curve.is_sweep] or findings.curves:
        condition = curve.condition
        threat = "adaptive" if condition.threat == "adaptive" else "classifier-only"
        line = f"{condition.attack} ({threat}, {condition.norm}), defence {condition.defence}"
        for eps, scores in curve.points.items():
            yield f"{condition.classifier}: {line}", eps, scores.mean(), condition.classifier, line


def _metrics(findings: Findings) -> dict[str, Any]:
    """The budget is a value, not a key, so that `dvc metrics diff` lines up two runs that differ in it."""
    params = findings.params
    paper: dict[str, dict[str, float]] = {}
    for case in findings.paper:
        if case.budget == findings.budget and case.defence != NONE:
            paper.setdefault(case.classifier, {})[case.defence] = _rounded(case.scores["mean"].mean())
    return {
        "headline": {
            name: {defence: _headline(findings, name, defence) for defence in (NONE, *findings.defences_of(name))}
            for name in params.attackable
        },
        "budget": str(findings.budget or NONE),
        "synthetic": findings.about.synthetic,
        "split": params.evaluation.split,
        "failed_checks": len(findings.failed_checks),
        "clean": {name: _rounded(findings.outcomes.clean(name).scores["mean"].mean()) for name in params.classifiers},
        "paper_protocol": paper,
        "clean_psnr": {
            condition.defence: _rounded(row.psnr)
            for condition, row in findings.fidelity_of.items()
            if condition.attack == NONE and row.identical < row.n
        },
    }


def _headline(findings: Findings, classifier: str, defence: str) -> dict[str, Any] | str:
    if not (case := findings.headline(classifier, defence)):
        return "not attacked" if defence == NONE else NO_HEADLINE
    estimate = findings.outcomes.accuracy(case.scores["mean"])
    return {
        "accuracy": _rounded(estimate.value),
        "ci_low": _rounded(estimate.low),
        "ci_high": _rounded(estimate.high),
        "clean": _rounded(case.clean_scores().mean()),
        "n": case.n,
        **({"doubt": case.doubt} if case.doubt else {}),
    }


def _rounded(value: float) -> float:
    return round(float(value), 4)
