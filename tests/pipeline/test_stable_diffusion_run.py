import json

import pytest
import torch

import robustpath
from robustpath.config.loading import load_params
from robustpath.evaluation.storage import load_trials
from robustpath.pipeline.disk import disk_by_stage, peak
from robustpath.pipeline.preflight import large_weights
from robustpath.pipeline.sizes import expected_sizes


def test_the_papers_preset_runs_on_a_tiny_stable_diffusion(workspace_at, write_stable_diffusion, tmp_path):
    model, controlnet = write_stable_diffusion(tmp_path / "downloaded")
    workspace = workspace_at(
        tmp_path / "workspace",
        "data={source: phantom, size: 16, slides: 3, tiles_per_slide: 9}",
        "classifiers.resnet50={arch: dct_tiny, epochs: 1, batch_size: 9}",
        f"backbone.model={model}",
        "backbone.resolution=20",
        "teacher={steps: 2, batch_size: 4, warmup_steps: 0, lora: {rank: 2, alpha: 2}}",
        *("distill.steps=2", "distill.warmup_steps=0", "distill.accumulate=2", "distill.gradient_checkpointing=true"),
        *("distill.lora.rank=2", "distill.attack.steps=2", f"distill.edges.controlnet={controlnet}"),
        "purifiers={sawr: {classifier: resnet50, sawr: 0.01, semantic: 0.01}}",
        "defences={autoencoder: {kind: autoencoder}}",
        "attacks={pgd: {steps: 2}}",
        "adaptive={sawr: {classifier: resnet50, defence: sawr, steps: 2, draws: 2, tiles: 2, check_tiles: 0}}",
        "evaluation.triage=false",
        "runtime.device=cpu",
        "lab.changes=[]",
        preset="sawr-paper",
    )
    assert {"teacher", "distill@sawr", "purify@sawr", "adaptive@sawr", "report"} <= workspace.repro()
    assert set(workspace.results().defence) == {"none", "sawr", "autoencoder"}
    assert "published" not in (workspace / "reports/report.md").read_text().lower()
    folder = workspace / "data/models/purifiers/sawr"
    assert json.loads((folder / "purifier.json").read_text())["lora"] == {"rank": 2, "alpha": 64}
    assert robustpath.load_purifier(folder)(torch.rand(1, 3, 28, 28)).shape == (1, 3, 28, 28)

    workspace.set("purifiers.sawr.sawr=0.5")
    assert workspace.repro() == {"distill@sawr", "purify@sawr", "adaptive@sawr", "lab_behind@sawr", "report"}


@pytest.mark.slow
def test_the_whole_preset_at_224_px_takes_the_disk_that_is_estimated(
    workspace_at, write_stable_diffusion, tmp_path, monkeypatch
):
    """Every entry of the preset runs. tests/pipeline/test_preflight.py scales the same estimate to the full set."""
    model, _ = write_stable_diffusion(tmp_path / "downloaded", vae_levels=4)
    workspace = workspace_at(
        tmp_path / "workspace",
        "data={source: phantom, size: 224, slides: 3, tiles_per_slide: 63}",
        "classifiers.resnet50={arch: resnet10t, input_size: 56, options: {cut_after: 1}, epochs: 4, batch_size: 16}",
        f"backbone.model={model}",
        *("teacher.steps=2", "distill.steps=2"),
        *("distill.attack.steps=1", "distill.lora.rank=2", "attacks.autoattack.eps=64/255"),
        *(f"attacks.{name}.steps=10" for name in ("pgd", "targeted")),
        *(
            f"adaptive.{name}={{classifier: resnet50, defence: {name}, steps: 2, draws: 2, tiles: 4, check_tiles: 0}}"
            for name in ("oscp", "sawr")
        ),
        *("evaluation.triage=false", "evaluation.draws=1", "runtime.device=cpu"),
        preset="sawr-paper",
    )
    workspace.repro()
    monkeypatch.chdir(workspace.folder)
    params = load_params(workspace / "params.yaml")
    stages = disk_by_stage(params, expected_sizes(params.data), large_weights(params))
    used = sum(
        {file.stat().st_ino: file.stat().st_size for file in workspace.folder.rglob("*") if file.is_file()}.values()
    )
    print(f"{used / 1e6:.0f} MB used, and {peak(params, stages) / 1e6:.0f} MB estimated")
    assert used == pytest.approx(peak(params, stages), rel=0.3)
    assert all(len(trial.purified) == 41 for trial in load_trials(workspace / "data/purified/sawr"))
