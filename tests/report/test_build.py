import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from robustpath.analysis.summary import Analysis
from robustpath.errors import UserError
from robustpath.evaluation.records import ClassifierFacts, Condition
from robustpath.evaluation.storage import read_evaluation, save_evaluation
from robustpath.report.build import write_report
from robustpath.report.console import opening
from robustpath.report.document import Strip, Table
from robustpath.report.exports import exports
from robustpath.report.sections import attacks, first_screen, gallery, headline, provenance, summary


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


def test_the_summary_names_the_best_defence_and_what_is_unproven(report):
    text = (report / "report.md").read_text(encoding="utf-8").split("## Worst case")[0]
    assert "knows the defence, resnet50 + joint, which retrains the classifier, keeps" in text
    assert "clearly ahead of resnet50 + sawr" in text
    assert "no worst-case figure: oscp and jpeg" in text
    assert "2 sanity checks failed" in text and "Synthetic data" in text


def test_a_difference_within_its_interval_is_not_called_a_win(simulate):
    run = simulate(defences=["oscp", "sawr"])
    for name in ("oscp", "sawr"):
        run.adapt("model", name, 24)
    text = str(list(summary.blocks(Analysis(run.evaluation))))
    assert "is within the interval" in text and "ahead" not in text


def test_every_picture_that_the_markdown_names_is_there(report):
    named = set(re.findall(r"figures/[\w./-]+\.png", (report / "report.md").read_text(encoding="utf-8")))
    assert named == {name for name in files(report) if name.startswith("figures/")}
    assert {"figures/spectra.png", "figures/budgets.wasa.pgd.png", "figures/synthetic_tiles/tokens.wasa.0.png"} < named


def test_the_time_of_a_resumed_stage_is_a_lower_bound(evaluation):
    timings = {"fetch": {"seconds": 2}, "score": {"seconds": 5, "resumed": True}}
    *_, table, _ = provenance.blocks(Analysis(replace(evaluation, timings=timings)))
    assert [row[1].startswith("at least") for row in table.rows] == [False, True] and "at least" in table.caption


def test_the_gallery_shows_the_stored_pixels(evaluation, report):
    condition = Condition("resnet50", "sawr", "pgd", "classifier", "linf", 4 / 255)
    stored = next(trial for trial in evaluation.trials if trial.condition == condition).purified[:1][0]
    shown = np.asarray(Image.open(report / "figures/synthetic_tiles/tile_0_3.png"))
    assert np.array_equal(shown, stored.repeat(7, 0).repeat(7, 1))


def test_the_gallery_finds_a_failure(simulate):
    run = simulate(defences=["jpeg"])
    run.attack("model", "pgd", 6)
    analysis = Analysis(run.evaluation)
    votes = analysis.scores(run.evaluation.trials[-1], "vote")
    strip = next(block for block in gallery.blocks(analysis, 1) if isinstance(block, Strip))
    assert votes[0] == 1 and strip.pictures[-1].caption.tone == "bad"


@pytest.mark.parametrize("classes", [["benign", "malignant"], [f"class {number}" for number in range(40)]])
def test_a_bare_run_writes_every_output_and_nothing_of_what_was_removed(simulate, tmp_path, classes):
    run = simulate({"colour": ClassifierFacts("histogram", attackable=False)}, classes=classes, groups=0)
    write_report(replace(run.evaluation, split="val"), tmp_path, gallery_tiles=0)
    assert files(tmp_path) > {"index.html", "fidelity.csv", "tables/differences.csv", "plots/learning_curves.csv"}
    assert sorted(name for name in files(tmp_path) if name.endswith(".png")) == [
        "figures/confusion.colour.png",
        "figures/overview.png",
    ]
    assert pd.read_csv(tmp_path / "plots/budgets.csv").empty
    assert json.loads((tmp_path / "metrics.json").read_text())["split"] == "val"
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "> Validation split" in page and "intervals are by tile" in page
    assert not re.search(r"ynthetic|resnet50|pgd|\bnan\b|\binf\b", page)


def test_defences_without_attacks_show_their_clean_tiles(simulate, tmp_path):
    write_report(simulate(defences=["joint"]).evaluation, tmp_path, gallery_tiles=1)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "no robust accuracy: not attacked" in page and "After joint" in page and "Perturbation" not in page


@pytest.fixture(scope="module")
def audited(simulate):
    """One model on tiles that are not square, with an unrounded attack and smallest flips."""
    run = simulate(classes=["benign", "tumour\x1b[2J\n"], shape=(16, 24))
    run.attack("model", "triage", 0.5, rounded=False, sets_headline=True)
    flips = np.float32(np.resize([0, 1, 2, 2, np.inf, 3], 48) / 255)
    run.attack("model", "flip", 4, sets_headline=True, measures={"smallest_flip": flips})
    return replace(run.evaluation, positive=run.evaluation.about.classes[1:])


def test_one_model_reads_without_the_pipeline_or_the_paper(audited, tmp_path):
    write_report(audited, tmp_path, gallery_tiles=1)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert not re.search(r"params\.yaml|[Pp]aper|Every draw|\| \N{EM DASH} \||\bnan\b", page)
    assert "24 by 16 px" in page and "triage, L-inf 0.5/255, unrounded" in page
    assert "smallest flip of model is 2/255" in page and "figures/smallest_flip.model.flip.png" in files(tmp_path)
    curve = pd.read_csv(tmp_path / "plots/budgets.csv")
    assert list(curve["accuracy"] * 6) == pytest.approx([5, 4, 2, 1, 1])
    median = json.loads((tmp_path / "metrics.json").read_text())["smallest_flip"]["model"]["none"]
    assert median == {"median": pytest.approx(2 / 255), "largest_budget": "L-inf 4/255", "n": 40}


def test_the_console_gives_every_headline_in_a_few_printable_lines(audited):
    lines, analysis = opening(audited).split("\n"), Analysis(audited)
    assert len(lines) == 7 and all(line.isprintable() for line in lines)
    assert f"Clean tiles: {analysis.accuracy(audited.trials[0]).value:.1%} (" in lines[1]
    for line, trial in zip(lines[2:4], audited.trials[:0:-1], strict=True):
        assert trial.attack.budget in line and f": {trial.share_naming(audited.labels).mean():.1%} (" in line
    assert "Finding class tumour?[2J?, clean to attacked: sensitivity" in lines[4] and "2/255" in lines[5]


def test_a_median_past_the_largest_budget_is_a_bound(simulate):
    run = simulate()
    run.attack("model", "flip", 4, measures={"smallest_flip": np.full(48, np.inf)})
    assert "fools a tile: above 4/255" in opening(run.evaluation)
    assert (
        json.loads(exports(Analysis(run.evaluation))["metrics.json"])["smallest_flip"]["model"]["none"]["median"]
        == "above 0.0156863"
    )


def test_a_model_that_names_one_class_is_called_that_first(simulate):
    run = simulate(classes=["benign", "tumour"], synthetic=True)
    run.attack("model", "triage", 4, fails=True)
    for trial in run.evaluation.trials:
        trial.probabilities[:] = [0, 1]
    analysis = Analysis(run.evaluation)
    first = opening(run.evaluation).split("\n")[0]
    assert first.startswith("model names one class, tumour, for every clean tile") and "other class is 0" in first
    assert next(first_screen.blocks(analysis)).text == first
    metrics = json.loads(exports(analysis)["metrics.json"])
    assert metrics["one_class"] == {"model": {"none": "tumour"}}
    assert "one class" in metrics["headline"]["model"]["none"]["doubt"]


@pytest.mark.parametrize(
    ("flaw", "reason", "alert"),
    [
        ({"strong": False}, "no strong attack", "Too weak an attack"),
        (
            {"measures": {"unchanged": np.ones(48, bool)}},
            "the attack changed no tile",
            "An attack that changed no tile",
        ),
    ],
)
def test_where_there_is_no_headline_it_says_why(simulate, flaw, reason, alert):
    run = simulate()
    run.attack("model", "pgd", 4, **flaw)
    analysis, text = Analysis(run.evaluation), opening(run.evaluation)
    written = exports(analysis)
    assert text.startswith(alert) and "Attacked within" not in text
    assert json.loads(written["metrics.json"])["headline"]["model"]["none"] == reason
    rows = pd.read_csv(io.BytesIO(written["tables/per_class.csv"])).query("attack == 'pgd'")
    is_idle = "measures" in flaw
    assert {*rows["accuracy"].isna(), *rows["failed_check"]} == {is_idle}
    assert ("changed no tile" in str(list(attacks.blocks(analysis)))) == is_idle


def test_the_papers_figure_beside_a_headline_names_its_own_tiles(simulate):
    run = simulate(defences=["jpeg"])
    run.attack("model", "pgd", 4, 10)
    run.add("model", "jpeg", "triage", 4, 48, sets_headline=True)
    table = next(block for block in headline.blocks(Analysis(run.evaluation)) if isinstance(block, Table))
    (row,) = (row for row in table.rows if row[0].text == "model + jpeg")
    assert row[3].detail.endswith(", 10 tiles") and row[-1].text == "48"


def test_an_evaluation_saved_without_tissue_gives_the_same_figures_and_no_tile(audited, tmp_path):
    save_evaluation(audited, tmp_path / "saved", tissue=False)
    write_report(read_evaluation(tmp_path / "saved"), tmp_path / "out")
    assert not [name for name in files(tmp_path / "out") if "tiles/" in name or "spectra" in name]
    assert all((tmp_path / "out" / name).read_bytes() == text for name, text in exports(Analysis(audited)).items())


def test_writing_again_removes_the_earlier_report_and_nothing_else(report, simulate, tmp_path):
    out = shutil.copytree(report, tmp_path / "again")
    own = {"notes.txt", "figures/mine.png", "tables/mine.tex"}
    for name in own:
        (out / name).write_text("mine")
    for folder in (out, tmp_path / "fresh"):
        write_report(simulate().evaluation, folder, gallery_tiles=0)
    assert files(out) == files(tmp_path / "fresh") | own and {(out / name).read_text() for name in own} == {"mine"}


def test_a_file_that_is_not_the_reports_is_never_replaced(simulate, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(UserError, match=r"already holds results\.csv"):
        write_report(simulate().evaluation, tmp_path, gallery_tiles=0)
    assert files(tmp_path) == {"results.csv"} and (tmp_path / "results.csv").read_text() == "mine"


def test_figures_need_no_torch_and_the_table_and_console_no_matplotlib():
    code = "import sys, robustpath.report.console; assert 'matplotlib' not in sys.modules; "
    code += "import robustpath.report.build; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
