import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from robustpath.evaluation.records import Condition
from robustpath.report.build import write_report
from robustpath.report.document import Strip
from robustpath.report.findings import Findings
from robustpath.report.sections import gallery, provenance, summary

NO_DEFENCES = {"purifiers": {}, "defences": {}, "hardened": {}, "adaptive": {}}
ONE_CLASSIFIER = {"classifiers": {"resnet50": {"arch": "resnet50"}}}


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


def test_the_summary_names_the_best_defence_and_what_is_unproven(report):
    opening = (report / "report.md").read_text(encoding="utf-8").split("## Worst case")[0]
    assert "knows the defence, resnet50 + joint, which retrains the classifier, keeps" in opening
    assert "clearly ahead of resnet50 + sawr" in opening
    assert "without a worst-case figure: oscp and jpeg" in opening
    assert "1 sanity check failed" in opening and "Synthetic data" in opening


def test_a_difference_within_its_interval_is_not_called_a_win(make_run):
    adaptive = {name: {"classifier": "resnet50", "defence": name, "tiles": 24} for name in ("oscp", "sawr")}
    text = str(list(summary.blocks(Findings(make_run(**ONE_CLASSIFIER, adaptive=adaptive, attacks={})))))
    assert "is within the interval" in text and "ahead" not in text


def test_every_picture_that_the_markdown_names_is_there(report):
    named = set(re.findall(r"figures/[\w./-]+\.png", (report / "report.md").read_text(encoding="utf-8")))
    assert named == {name for name in files(report) if name.startswith("figures/")}
    assert {"figures/spectra.png", "figures/budgets.wasa.pgd.png", "figures/synthetic_tiles/tokens.wasa.0.png"} < named


def test_the_time_of_a_resumed_stage_is_a_lower_bound(run):
    timings = {"fetch": {"seconds": 2}, "score": {"seconds": 5, "resumed": True}}
    *_, table, _ = provenance.blocks(Findings(replace(run, timings=timings)))
    assert [row[1].startswith("at least") for row in table.rows] == [False, True] and "at least" in table.caption


def test_the_gallery_shows_the_stored_pixels(run, report):
    condition = Condition("resnet50", "sawr", "pgd", "classifier", "linf", 4 / 255)
    stored = Findings(run).purified_tiles(condition)[0]
    shown = np.asarray(Image.open(report / "figures/synthetic_tiles/tile_0_3.png"))
    assert np.array_equal(shown, stored.repeat(7, 0).repeat(7, 1))


def test_the_gallery_finds_a_failure(make_run):
    sections = NO_DEFENCES | {"defences": {"jpeg": {"kind": "jpeg"}}, "report": {"gallery_tiles": 1}}
    findings = Findings(make_run(**ONE_CLASSIFIER, **sections, attacks={"pgd": {"eps": "6/255"}}))
    votes = findings.behind("jpeg", findings.example).scores["vote"]
    strip = next(block for block in gallery.blocks(findings) if isinstance(block, Strip))
    assert votes[0] == 1 and strip.pictures[-1].caption.tone == "bad"


@pytest.mark.parametrize("classes", [["benign", "malignant"], [f"class {number}" for number in range(40)]])
def test_a_bare_run_writes_every_output_and_nothing_of_what_was_removed(make_run, tmp_path, classes):
    sections = {"attacks": {}, "report": {"gallery_tiles": 0}, "evaluation": {"split": "val", "tiles": 30}}
    classifiers = {"colour": {"arch": "histogram"}}
    write_report(
        make_run(classes, groups=0, synthetic=False, classifiers=classifiers, **NO_DEFENCES, **sections), tmp_path
    )
    assert files(tmp_path) > {"index.html", "fidelity.csv", "tables/differences.csv", "plots/learning_curves.csv"}
    assert [name for name in files(tmp_path) if name.endswith(".png")] == ["figures/confusion.colour.png"]
    assert pd.read_csv(tmp_path / "plots/budgets.csv").empty
    assert json.loads((tmp_path / "metrics.json").read_text())["split"] == "val"
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "> Validation split" in page and "intervals are by tile" in page
    assert not re.search(r"ynthetic|resnet50|pgd|\bnan\b|\binf\b", page)


def test_records_that_the_run_does_not_name_stay_out(run):
    kept = [results for results in run.results if "attack-wasa" not in results.folder.name]
    findings = Findings(replace(run, results=kept))
    assert findings.headline("wasa", "none") is None and not findings.failed_checks


def test_defences_without_attacks_show_their_clean_tiles(make_run, tmp_path):
    write_report(make_run(**ONE_CLASSIFIER, attacks={}, adaptive={}), tmp_path)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "No untargeted attack was run" in page and "After joint" in page and "Perturbation" not in page
