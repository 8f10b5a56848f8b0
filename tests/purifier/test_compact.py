import copy

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler, LCMScheduler

import robustpath
from robustpath.config.defence import Hardened
from robustpath.config.purifier import Autoencoder, Backbone, Distill, Lora, Teacher
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.diffusion.model import at
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.round_trip import RoundTrip
from robustpath.defences.diffusion.storage import save_diffusion_defence
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch
from robustpath.imaging.stains import STAIN_MATRIX
from robustpath.losses.sawr import SAWRLoss
from robustpath.training.autoencoder import train_autoencoder
from robustpath.training.distillation import Distillation, distill
from robustpath.training.hardening import harden
from robustpath.training.teacher import train_teacher


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("timestep", [19, 199, 499])
def test_consistency_function_equals_lcm_scheduler(compact, timestep):
    diffusion, noisy = compact(), torch.randn(2, 4, 8, 8)
    scheduler = LCMScheduler.from_config(diffusion.scheduler.config)
    scheduler.set_timesteps(timesteps=[timestep])
    expected = scheduler.step(diffusion.unet(noisy, timestep).sample, timestep, noisy).denoised
    torch.testing.assert_close(diffusion.consistency(noisy, at(timestep, noisy)), expected)


def test_consistency_function_is_the_identity_at_timestep_0(compact):
    noisy = torch.randn(2, 4, 8, 8)
    assert torch.equal(compact().consistency(noisy, at(0, noisy)), noisy)


@pytest.mark.parametrize("predicts_v", [True, False])
def test_ddim_step_with_an_oracle_lands_on_the_earlier_latent(compact, predicts_v):
    diffusion, (latents, noise) = compact(), 3 * torch.randn(2, 2, 4, 8, 8)
    now, earlier = torch.tensor([199, 19]), torch.tensor([179, 0])
    scheduler, diffusion.predicts_v = diffusion.scheduler, predicts_v
    truth = scheduler.get_velocity(latents, noise, now) if predicts_v else noise
    torch.testing.assert_close(diffusion.target(latents, noise, now), truth)
    diffusion.output = lambda *_: truth
    stepped = diffusion.ddim_step(scheduler.add_noise(latents, noise, now), now, earlier)
    torch.testing.assert_close(stepped, scheduler.add_noise(latents, noise, earlier))


def test_ddim_step_equals_diffusers(compact):
    diffusion, noisy = compact(), torch.randn(2, 4, 8, 8)
    scheduler = DDIMScheduler.from_config(diffusion.scheduler.config)
    scheduler.set_timesteps(50)
    expected = scheduler.step(diffusion.unet(noisy, 199).sample, 199, noisy).prev_sample
    torch.testing.assert_close(diffusion.ddim_step(noisy, at(199, noisy), at(179, noisy)), expected)


@torch.no_grad()
def test_diffpure_equals_diffusers_ddpm_sampler(compact):
    diffusion, tiles, generator = compact(), torch.rand(2, 3, 16, 16), seeded()
    scheduler, latents = DDPMScheduler.from_config(diffusion.scheduler.config), diffusion.codec.encode(tiles)
    noisy = scheduler.add_noise(latents, torch.randn(latents.shape, generator=generator), torch.tensor(9))
    for timestep in range(9, -1, -1):
        noisy = scheduler.step(diffusion.unet(noisy, timestep).sample, timestep, noisy, generator).prev_sample
    expected = diffusion.codec.decode(noisy, (16, 16)).clamp(0, 1)
    torch.testing.assert_close(DiffPure(diffusion, 9)(tiles, seeded()), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(16, 16), (28, 28), (33, 50), (1, 7)])
def test_one_differentiable_unet_call_at_any_size(compact, size):
    purifier, calls = OneStepPurifier(compact(), 119), []
    purifier.diffusion.unet.register_forward_hook(lambda *_: calls.append(1))
    tiles = torch.rand(2, 3, *size, requires_grad=True)
    purified = purifier(tiles)
    purified.sum().backward()
    assert purified.shape == tiles.shape and len(calls) == 1
    assert tiles.grad.isfinite().all() and tiles.grad.any()


def test_noise_is_fresh_unless_a_generator_is_given(compact):
    purifier, tiles, outputs = OneStepPurifier(compact(), 119), torch.rand(1, 3, 16, 16), []
    for _ in range(2):
        torch.manual_seed(0)  # as AutoAttack does
        outputs.append(purifier(tiles))
    assert not torch.equal(*outputs)
    assert torch.equal(purifier(tiles, seeded()), purifier(tiles, seeded()))


def test_draws_come_one_whole_batch_after_another(compact):
    purifier, tiles = OneStepPurifier(compact(), 119), torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(purifier.draws(tiles, 3, seeded()), purifier(torch.cat([tiles] * 3), seeded()))


@pytest.mark.parametrize("make", [lambda d: OneStepPurifier(d, 77), lambda d: DiffPure(d, 50, 3), RoundTrip])
def test_a_saved_defence_gives_the_same_tiles(compact, tmp_path, make):
    defence, tiles = make(compact()), torch.rand(2, 3, 16, 16)
    save_diffusion_defence(defence, tmp_path, 16)
    loaded = robustpath.load_purifier(tmp_path)
    assert not loaded.training and torch.equal(loaded(tiles, seeded()), defence(tiles, seeded()))
    assert {file.suffix for file in tmp_path.rglob("*.*")} == {".json", ".safetensors"}


def test_another_teacher_changes_the_distillation_loss_alone(compact, job, phantom, small_classifier):
    objective = Distillation(job, Distill(mdwt=1), phantom, compact(), small_classifier)

    def terms():
        torch.manual_seed(0)
        return {name: term.item() for name, term in objective.terms(*objective.batch([0, 1, 2])).items()}

    before = terms()
    objective.teacher.unet = compact().unet
    after = terms()
    assert set(before) == {"consistency", "guide", "mdwt", "sawr", "semantic"}
    assert [name for name in before if before[name] != after[name]] == ["consistency"]


def test_the_student_meets_the_attacked_tile_as_it_will_in_use(compact, job, phantom, small_classifier, monkeypatch):
    config = Distill(min_timestep=119, max_timestep=119, consistency=0)
    objective, seen = Distillation(job, config, phantom, compact(), small_classifier), []
    tiles, labels = objective.batch([0, 1])
    attacked = torch.rand_like(tiles)
    monkeypatch.setattr("robustpath.training.distillation.perturb", lambda *_: attacked)
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    objective.student.unet.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    objective.terms(tiles, labels)
    torch.testing.assert_close(seen[0], objective.student.alphas[119].sqrt() * objective.student.codec.encode(attacked))


@pytest.mark.parametrize("weight", ["consistency", "guide", "mdwt", "sawr", "semantic"])
@pytest.mark.parametrize("lora", [None, Lora(rank=2, alpha=4)])
def test_each_loss_moves_the_student_and_nothing_else(compact, job, phantom, small_classifier, weight, lora):
    teacher, tiles = compact(), torch.rand(1, 3, 16, 16)
    before = OneStepPurifier(teacher, 119)(tiles, seeded())
    weights = dict.fromkeys(["consistency", "guide", "sawr", "semantic"], 0) | {weight: 1}
    config = Distill(steps=1, batch_size=9, warmup_steps=0, lora=lora, attack={"steps": 0}, **weights)
    purifier, _ = distill(job, config, teacher, small_classifier, phantom)
    assert (purifier(tiles, seeded()) - before).abs().max() > 1e-5
    torch.testing.assert_close(OneStepPurifier(teacher, 119)(tiles, seeded()), before, atol=1e-6, rtol=0)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("sawr", [0, 1])
def test_the_autoencoder_trains_only_if_asked_and_only_in_the_student(
    compact, job, phantom, small_classifier, trains, sawr
):
    teacher = compact()
    before = copy.deepcopy(teacher.codec.vae)
    config = Distill(steps=1, batch_size=9, warmup_steps=0, train_autoencoder=trains, sawr=sawr, semantic=0)
    student = distill(job, config, teacher, small_classifier, phantom)[0].diffusion.codec.vae

    def moved(part, vae):
        return not all(map(torch.equal, getattr(vae, part).parameters(), getattr(before, part).parameters()))

    assert (moved("encoder", student), moved("decoder", student)) == (trains, trains)
    assert not moved("encoder", teacher.codec.vae) and not moved("decoder", teacher.codec.vae)


def test_a_decoder_that_trains_is_held_to_the_colour_that_the_stain_loss_cannot_see(
    compact, job, phantom, small_classifier, monkeypatch
):
    config = Distill(train_autoencoder=True, reconstruction=3, consistency=0, guide=0, sawr=1, semantic=0)
    objective = Distillation(job, config, phantom, compact(), small_classifier)
    tiles = torch.rand(2, 3, 16, 16, generator=seeded()) / 2 + 0.25
    drifted = tiles * torch.tensor(np.exp(-0.2 * STAIN_MATRIX[2])).float()[:, None, None]
    monkeypatch.setattr(objective, "batch", lambda rows: (tiles, torch.tensor([0, 1])))
    monkeypatch.setattr(objective.student.codec, "decode", lambda *_: drifted)
    assert SAWRLoss()(drifted, tiles).item() == pytest.approx(0, abs=1e-5)
    expected = 3 * np.abs(drifted.numpy() - tiles.numpy()).mean()
    assert objective(np.arange(2), 0).item() == pytest.approx(expected, rel=1e-3) and expected > 0.1


def test_autoencoder_and_teacher_learn_on_latents_of_unit_variance(job, phantom):
    codec, history = train_autoencoder(job, Autoencoder(steps=120, batch_size=8, width=16), None, phantom)
    assert history.val_psnr.iloc[-1] > history.val_psnr.iloc[0] + 1
    assert codec.encode(to_batch(phantom.tiles)).square().mean().item() == pytest.approx(1, abs=0.25)
    _, history = train_teacher(job, Backbone(), Teacher(steps=40, batch_size=8, widths=(8, 16)), codec, phantom)
    assert history.train_loss.iloc[-1] < 0.8 * history.train_loss.iloc[0]


def test_a_loss_that_is_not_finite_stops_training(compact, job, phantom):
    codec = compact().codec
    torch.nn.init.constant_(codec.vae.encoder.layers[0].weight, torch.nan)
    with pytest.raises(UserError, match="teacher diverged at step 1"):
        train_teacher(job, Backbone(), Teacher(steps=2, widths=(8,)), codec, phantom)


@pytest.mark.parametrize("joint", [False, True])
def test_hardening_changes_the_classifier_only_if_joint(compact, job, phantom, small_classifier, joint):
    purifier, tiles = OneStepPurifier(compact(), 119), torch.rand(2, 3, 16, 16)
    latents, logits = purifier.diffusion.codec.encode(tiles), small_classifier(tiles)
    config = Hardened(purifier="p", classifier="c", joint=joint, steps=2, batch_size=9, timestep=150, clean=0.5)
    harden(job, config, purifier, small_classifier, phantom)
    assert purifier.timestep == 150 and (purifier.diffusion.codec.encode(tiles) - latents).abs().max() > 1e-5
    assert torch.equal(small_classifier(tiles), logits) != joint


def test_a_working_resolution_trains_on_whole_tiles(job, phantom, monkeypatch):
    sides = []
    monkeypatch.setattr("robustpath.training.objective.random_crops", lambda tiles, side: sides.append(side) or tiles)
    codec, _ = train_autoencoder(job, Autoencoder(steps=1, batch_size=2, width=8, crop=16), 24, phantom)
    train_teacher(job, Backbone(resolution=24), Teacher(steps=1, batch_size=2, widths=(8,), crop=16), codec, phantom)
    assert set(sides) == {None}


def test_a_purifier_with_pixel_noise_learns_to_undo_it_and_adds_no_other(
    compact, job, phantom, small_classifier, tmp_path
):
    config = Distill(steps=60, batch_size=8, warmup_steps=2, pixel_noise=0.25, sawr=0, semantic=0)
    purifier, history = distill(job, config, compact(), small_classifier, phantom)
    assert history.val_psnr.iloc[-1] > max(history.val_psnr.iloc[0], 12)  # the noisy tiles have 12 dB
    save_diffusion_defence(purifier, tmp_path / "saved", 16)
    loaded, tiles = robustpath.load_purifier(tmp_path / "saved"), to_batch(phantom.tiles[:2])
    noisy = tiles + 0.25 * torch.randn(tiles.shape, generator=seeded())
    torch.testing.assert_close(loaded(tiles, seeded()), purifier.denoise(noisy))
    assert not loaded.has_noise_elsewhere and OneStepPurifier(compact(), 119).has_noise_elsewhere
