# Preset `demo`: synthetic tiles, no downloads. Edit anything, then run `dvc repro`.
# `plain` breaks, `sawr` holds only while the attacker ignores it, and `robust` holds.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

# Seeds everything.
seed: 0

# source: phantom, pathmnist, kather2016, pcam, breakhis, folder or manifest. root: your files.
data:
  source: phantom
  root:
  size: 32
  tiles_per_slide: 36 # of the phantom

# Add, rename or remove entries freely, here and in the other named sections.
classifiers:
  plain: {arch: resnet10t, options: {cut_after: 2}, epochs: 10, batch_size: 32, lr: 3e-3, label_smoothing: 0}
  robust: # the same network, trained against the attack
    arch: resnet10t
    options: {cut_after: 2}
    epochs: 24
    batch_size: 32
    lr: 3e-3
    keep: last
    adversarial: {eps: 4/255, steps: 2, ramp_epochs: 8}

# What purifiers are built on: compact, or stable-diffusion.
backbone:
  kind: compact

# The compact backbone's latent space.
autoencoder: {steps: 3000, batch_size: 16, width: 16}

# A diffusion model of clean tissue.
teacher: {steps: 400, batch_size: 16, max_timestep: 299}

# Distillation into one step. Every purifier starts from these settings, and may change any.
distill:
  steps: 300
  batch_size: 16
  lr: 5e-4
  timestep: 119 # more noise removes more of an attack, and more detail
  min_timestep: 79
  max_timestep: 199
  guide: 1

# classifier: the one that each is trained against. sawr, semantic, mdwt: the weights of those losses.
purifiers:
  sawr: {classifier: plain, sawr: 0.1, semantic: 0.3}

# Baselines: jpeg, blur, noise, macenko, reinhard, autoencoder, teacher, diffpure, or a purifier saved earlier.
defences: {}

# Purifiers trained further, against an attacker who knows them.
hardened: {}

# Attacks on the bare classifier, as in the SAWR paper. Budgets are on pixels in [0, 1].
attacks:
  pgd: {method: PGD, eps: 4/255, steps: 40, step: 1/255, tiles: all}

# Attacks through a defence. Only a pair listed here gets a headline figure.
adaptive:
  sawr: {method: Triage, classifier: plain, defence: sawr, eps: 4/255}

# Proofs by randomised smoothing, such as {NAME: {classifier: plain, defence: none, sigma: 0.25}}.
certify: {}

# Changes of stain and scanner: all of them, unless `changes` lists some. `changes: []` turns them off.
lab: {tiles: 32}

# Choose settings with split: val.
evaluation: {split: test, tiles: all, draws: 5}

# gallery_tiles: 0 keeps all tissue out of the report.
report: {gallery_tiles: 6}

# processes: one for each GPU.
runtime: {device: auto, precision: auto, processes: 1}
