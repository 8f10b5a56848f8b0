import pandas as pd
import pytest

from robustpath import load_evaluation


def test_folds_test_each_tile_once_and_a_further_seed_reruns_only_itself(workspace_at, tmp_path):
    nothing = [f"{section}={{}}" for section in ("purifiers", "defences", "hardened", "attacks", "adaptive")]
    only = "classifiers={colour: {arch: histogram}}"
    workspace = workspace_at(tmp_path, *nothing, only, "lab={changes: []}", "data.folds=2")
    workspace.repro()
    first, tiles = workspace.results(), pd.read_csv(workspace / "reports/predictions.csv")
    assert sorted(tiles.id) == sorted(pd.read_csv(workspace / "data/tiles/index.csv").id)
    assert set(tiles.groupby("group").fold.nunique()) == {1} and set(tiles.fold) == {1, 2}

    workspace.set("seeds=2")
    output = workspace.run("dvc", "repro")
    own, *runs = output.split("Running seed")
    trained = {run.split()[0]: "Running stage 'classifier@colour'" in run for run in runs}
    assert trained == {"0-fold2": False, "1-fold1": True, "1-fold2": True} and "Running stage 'classifier" not in own
    pd.testing.assert_frame_equal(workspace.results(), first)
    table = pd.read_csv(workspace / "reports/tables/repeats.csv").set_index(["seed", "fold"])
    by_fold = tiles.groupby("fold").correct_draws.mean()
    assert table.accuracy[0].tolist() == pytest.approx([first.accuracy[0], *by_fold]) and len(table) == 6
    (other,) = load_evaluation(workspace / "data/evaluation").other_seeds
    assert dict(zip(other.tiles.id, other.tiles.fold, strict=True)) == dict(zip(tiles.id, tiles.fold, strict=True))
