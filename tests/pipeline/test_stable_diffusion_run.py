import json

import torch

import robustpath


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
