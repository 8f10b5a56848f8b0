from dataclasses import replace

import pytest

from robustpath.analysis.summary import Analysis
from robustpath.evaluation.records import ClassifierFacts, DefenceFacts
from robustpath.report.sections import published
from robustpath.report.wording import MISSING


@pytest.fixture(scope="module")
def paper(simulate):
    run = simulate({"resnet50": ClassifierFacts("resnet50.a1_in1k")}, ["sawr"], count=7180)
    aimed = {"method": "PGD", "steps": 40, "step": 0.4 / 255}
    run.attack("resnet50", "pgd", 4)
    run.attack("resnet50", "aimed", 16, settings=aimed, measures={"target": run.evaluation.labels})
    run.attack("resnet50", "auto", 4, 128, settings={"method": "AutoAttack"})
    return replace(run.evaluation, about=replace(run.evaluation.about, source="pathmnist", size=224))


def shown(evaluation, **changes):
    return list(published.blocks(Analysis(replace(evaluation, **changes))))


def test_published_figures_stand_only_beside_the_attacks_that_match(paper):
    *_, table = shown(paper)
    ours, theirs = table.rows[-2:]
    assert [(row[0].text, row[0].detail) for row in (ours, theirs)] == [("sawr", "this run"), ("SAWR", "published")]
    assert theirs[1:5] == ["86.10", "79.75", "84.68", MISSING]
    assert "OSCP" not in str(table.rows)


@pytest.mark.parametrize("setting", [{"steps": 20}, {"step": 2 / 255}, {"random_start": False}])
def test_other_attack_settings_get_no_published_figure(paper, setting):
    trials = [
        replace(trial, attack=trial.attack and replace(trial.attack, settings=trial.attack.settings | setting))
        for trial in paper.trials
    ]
    assert not shown(paper, trials=trials)


def test_other_data_or_backbones_get_none(paper):
    compact = paper.defences["sawr"].distillation | {"backbone": {"kind": "compact", "vae": None}}
    assert not shown(paper, about=replace(paper.about, size=64))
    assert not shown(paper, about=replace(paper.about, source="pcam"))
    assert not shown(paper, defences={"sawr": DefenceFacts(distillation=compact)})
    assert not shown(paper, split="val")
