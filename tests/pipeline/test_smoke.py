"""The smoke preset through real `dvc repro`. The tests edit one workspace in turn, as a user would."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from dvc.repo import Repo
from networkx import descendants

import robustpath
from robustpath.config.loading import load_params
from robustpath.evaluation.storage import load_trials
from robustpath.pipeline.plans import plans

CHECKOUT = Path(__file__).parents[2]
CERTIFY = "certify.noisy={classifier: resnet50, defence: none, sigma: 0.25, eps: [1/255, 8/255], draws: 200}"
RESULT_COLUMNS = "classifier defence attack threat norm eps rule n accuracy ci_low ci_high synthetic"


@pytest.fixture(scope="module")
def smoke(workspace_at, tmp_path_factory):
    """It runs a copy of the package, so that a test can stand in for an upgrade."""
    folder = tmp_path_factory.mktemp("smoke")
    workspace = workspace_at(
        folder / "a workspace",
        "lab.classifiers=resnet50",
        "lab.defences=[none, sawr]",
        CERTIFY,
        "certify.noisy.attack_tiles=2",
    )
    for name in ("robustpath", "stages"):
        shutil.copytree(CHECKOUT / name, folder / "installed" / name)
    shutil.copy(CHECKOUT / "dvc.yaml", folder / "installed")
    workspace.env["PYTHONPATH"] = str(folder / "installed")
    workspace.first_run = workspace.repro()
    return workspace


def test_every_stage_runs_and_the_report_is_written(smoke):
    kinds = {name.partition("@")[0] for name in smoke.first_run}
    assert kinds >= {file.stem for file in (CHECKOUT / "stages").glob("[a-z]*.py")} - {"plan", "check", "rehearse"}
    results = smoke.results()
    assert " ".join(results.columns[:12]) == RESULT_COLUMNS and results.synthetic.all()
    assert set(results.classifier) == {"resnet50", "wasa", "dct"}
    assert set(results.defence) == {"none", "sawr", "jpeg", "joint"}
    assert set(results.norm) == {"none", "linf", "stain", "other_slide", "jpeg"}
    assert set(results.threat) == {"none", "classifier", "adaptive"}
    assert list(pd.read_csv(smoke / "data/tiles/index.csv").columns) == ["id", "label", "group", "split"]
    assert not list((smoke / "data/progress").glob("*"))


def test_every_accuracy_follows_from_the_predictions(smoke):
    tiles, condition = (
        pd.read_csv(smoke / "reports/predictions.csv"),
        ["classifier", "defence", "attack", "norm", "eps"],
    )
    tiles["mean"], tiles["vote"] = tiles.correct_draws / tiles.draws, tiles.prediction == tiles.label
    tiles["worst"] = tiles.correct_draws == tiles.draws
    groups = tiles.groupby(condition)
    for _, result in smoke.results().iterrows():
        own = groups.get_group(tuple(result[condition]))
        if result.accuracy == "":
            assert own.unchanged.all() and result.failed_check
        else:
            assert (result.n, float(result.accuracy)) == (len(own), pytest.approx(own[result.rule].mean(), abs=1e-4))


def test_the_saved_models_compose_and_pass_gradients(smoke):
    classifier = robustpath.load_classifier(smoke / "data/models/classifiers/wasa")
    purifier = robustpath.load_purifier(smoke / "data/models/purifiers/sawr")
    tiles = torch.rand(2, 3, 16, 16, requires_grad=True)
    classifier(purifier(tiles)).sum().backward()
    assert tiles.grad.any() and not classifier.training and not purifier.training


def test_the_certificates_reach_the_report_and_the_saved_evaluation(smoke):
    table = pd.read_csv(smoke / "reports/tables/certified.csv")
    assert (table.entry.tolist(), table.in_reach.tolist(), set(table.n)) == (["noisy"] * 2, [True, False], {18})
    assert robustpath.load_evaluation(smoke / "data/evaluation").radii().draws.between(200, 300).all()


def test_the_tiles_are_held_once_and_purified_tiles_come_back_from_their_seeds(smoke):
    assert (smoke / "data/tiles/tiles.npy").stat().st_nlink == 2
    stored = [trial for trial in load_trials(smoke / "data/purified/sawr") if trial.condition.classifier == "resnet50"]
    ids = robustpath.load_evaluation(smoke / "data/evaluation").tiles["id"].tolist()
    for trial, attack in zip(stored, ({}, {"classifier": "resnet50", "attack": "pgd"}), strict=False):
        again = dict(robustpath.purified_tiles(smoke.folder, "sawr", **attack))
        assert list(again) == ids[: len(trial)]
        assert np.abs(np.stack([*again.values()]).astype(int) - trial.purified).mean() < 0.01


def test_the_doctor_finds_no_fault_and_estimates_every_stage(smoke):
    said = smoke.run("robustpath", "doctor")
    planned = [name for name, plan in plans(load_params(smoke / "params.yaml")).items() if plan.settings]
    assert all(re.search(rf"^{name} +[\d.]+ (s|min) +[\d.]+ [MG]B +[\d.]+ MB$", said, re.MULTILINE) for name in planned)
    assert said.rstrip().endswith("No fault was found.")


def test_dvc_waits_for_every_input_that_a_stage_reads(smoke):
    with Repo(str(smoke.folder)) as repo:
        listed = {stage.cmd: [Path(dep.def_path) for dep in stage.deps] for stage in repo.index.stages}
    for name, plan in plans(load_params(smoke / "params.yaml")).items():
        deps = listed[f"python -m stages.{name.replace('@', ' ').replace('-', ' ')}"]
        assert Path(f"data/plan/{name}.json") in deps
        assert all(any(path.is_relative_to(dep) or dep.parent == path for dep in deps) for path in plan.inputs), name


def test_both_checks_come_before_every_stage_that_could_be_long(smoke):
    with Repo(str(smoke.folder)) as repo:
        graph = repo.index.graph
        before = {stage.name: {each.name for each in descendants(graph, stage)} for stage in graph}
    assert before["fetch"] == {"plan", "check"}
    assert {name for name in before if "rehearse" not in before[name]} == {"plan", "check", "fetch", "rehearse"}


def test_a_comment_or_another_chunk_size_or_deleted_bookkeeping_reruns_nothing(smoke):
    with (smoke.folder.parent / "installed/robustpath/training/loop.py").open("a") as code:
        code.write("# a comment\n")
    smoke.set("evaluation.chunk=7", "runtime.checkpoint_seconds=1")
    for folder in ("plan", "digests", "progress"):
        shutil.rmtree(smoke / "data" / folder)
    assert smoke.all_that_ran() == {"plan"}


def test_a_mistake_stops_the_run_at_once_and_leaves_the_results(smoke):
    good = (smoke / "params.yaml").read_text()
    (smoke / "params.yaml").write_text(good.replace("eps: 32/255", "eps: 8"))
    output = smoke.run("dvc", "repro", fails=True)
    (smoke / "params.yaml").write_text(good)
    assert "attacks.autoattack.eps: pixels run from 0 to 1, so write 8/255" in output and "Traceback" not in output
    assert output.count("Running stage") == 1 and (smoke / "reports/index.html").exists()


def test_an_upgrade_of_the_reports_code_reruns_the_report_alone(smoke):
    before = smoke.contents("reports/tables")
    with (smoke.folder.parent / "installed/robustpath/report/build.py").open("a") as code:
        code.write("\nRELEASE = 2\n")
    assert smoke.all_that_ran() == {"plan", "report"} and smoke.contents("reports/tables") == before


def test_removed_entries_leave_the_report(smoke):
    smoke.set("~classifiers.wasa", "~classifiers.dct", "~attacks.autoattack", "hardened={}", "defences={}")
    assert smoke.repro() == {"score", "triage@resnet50", "purify@sawr", "report"}
    assert set(smoke.results().classifier) == {"resnet50"} and "autoattack" not in set(smoke.results().attack)
    assert "wasa" not in (smoke / "reports/index.html").read_text().partition("base64")[0]


def test_an_experiment_on_one_attack_reruns_no_training_and_shows_in_the_metrics(smoke):
    smoke.run("git", "config", "user.name", "test")
    smoke.run("git", "config", "user.email", "test@example.org")
    smoke.run("git", "add", "--all")
    smoke.run("git", "commit", "--message", "Baseline")
    output = smoke.run("dvc", "exp", "run", "-S", "attacks.pgd.eps=8/255")
    ran = {line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")}
    # An experiment first clears away the classifiers removed above, and two stages read the folder that held them.
    assert ran - {"score", "lab_behind@sawr"} == {
        "plan",
        "attack@resnet50-pgd",
        "triage@resnet50",
        "purify@sawr",
        "report",
    }
    assert smoke.results().query("attack == 'pgd'").eps.tolist()[0] == pytest.approx(8 / 255)
    assert "reports/metrics.json" in json.loads(smoke.run("dvc", "metrics", "diff", "--json"))
    smoke.run("dvc", "plots", "show")
    assert "Validation accuracy" in (smoke / "dvc_plots/index.html").read_text()
