import pytest

from robustpath.report.findings import Findings
from robustpath.report.sections import published
from robustpath.report.wording import MISSING


@pytest.fixture(scope="module")
def paper_run(make_run):
    return make_run(
        count=7180,
        data={"source": "pathmnist", "size": 224},
        backbone={"kind": "stable-diffusion"},
        classifiers={"resnet50": {"arch": "resnet50.a1_in1k"}},
        purifiers={"full": {"classifier": "resnet50"}},
        attacks={
            "pgd": {"tiles": "all"},
            "aimed": {"tiles": "all", "targeted": True, "eps": "16/255", "steps": 40, "step": "0.4/255"},
            "auto": {"tiles": 128, "method": "AutoAttack"},
        },
        defences={},
        hardened={},
        adaptive={},
    )


@pytest.fixture(scope="module")
def findings(paper_run):
    return Findings(paper_run)


def test_published_figures_stand_only_beside_the_attacks_that_match(findings):
    *_, table = published.blocks(findings)
    ours, theirs = table.rows[-2:]
    assert [(row[0].text, row[0].detail) for row in (ours, theirs)] == [("full", "this run"), ("SAWR", "published")]
    assert theirs[1:5] == ["86.10", "79.75", "84.68", MISSING]
    assert "OSCP" not in str(table.rows)


def test_other_attack_settings_get_no_published_figure(findings, monkeypatch):
    attacks = {name: entry.model_copy(update={"steps": 20}) for name, entry in findings.params.attacks.items()}
    monkeypatch.setattr(findings, "params", findings.params.model_copy(update={"attacks": attacks}))
    assert not list(published.blocks(findings))


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("data", {"size": 64}),
        ("data", {"source": "pcam"}),
        ("backbone", {"kind": "compact"}),
        ("evaluation", {"split": "val"}),
    ],
)
def test_other_data_or_backbones_get_none(findings, monkeypatch, section, change):
    changed = getattr(findings.params, section).model_copy(update=change)
    monkeypatch.setattr(findings, "params", findings.params.model_copy(update={section: changed}))
    assert not list(published.blocks(findings))
