# Preset `demo`: synthetic tiles, no downloads. Edit anything, then run `dvc repro`.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

# Seeds everything.
seed: 0

# source: phantom, pathmnist, kather2016, pcam, breakhis, folder or manifest. root: your files.
data:
  source: phantom
  root:
  size: 32

# Add, rename or remove entries freely, here and in the other named sections.
classifiers:
  resnet50: {arch: resnet50, epochs: 5, label_smoothing: 0}
  wasa: {arch: wasa_tiny, epochs: 6, batch_size: 32}
  dct: {arch: dct_tiny, epochs: 6, lr: 2e-3}
  histogram: {arch: histogram}

# What purifiers are built on: compact, or stable-diffusion.
backbone:
  kind: compact

# The compact backbone's latent space.
autoencoder: {steps: 6000, batch_size: 16}

# A diffusion model of clean tissue.
teacher: {steps: 600, batch_size: 16, max_timestep: 299}

# Distillation into one step. Every purifier starts from these settings, and may change any.
distill:
  steps: 120
  batch_size: 16
  lr: 5e-4
  timestep: 119 # more noise removes more of an attack, and more detail
  min_timestep: 79
  max_timestep: 199
  guide: 1

# classifier: the one that each is trained against. sawr, semantic, mdwt: the weights of those losses.
purifiers:
  oscp: {classifier: resnet50, sawr: 0, semantic: 0}
  sawr: {classifier: resnet50, sawr: 0.1, semantic: 0.01}

# Baselines: jpeg, blur, noise, macenko, reinhard, autoencoder, teacher, diffpure, or a purifier saved earlier.
defences:
  teacher: {kind: teacher, timestep: 119}
  jpeg: {kind: jpeg, quality: 50}

# Purifiers trained further, against an attacker who knows them.
hardened: {}

# Attacks on the bare classifier, as in the SAWR paper. Budgets are on pixels in [0, 1].
attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: 32}
  targeted: {method: PGD, targeted: true, eps: 16/255, steps: 40, step: 0.4/255, tiles: 32}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: 32, classifiers: [resnet50]}
  budgets: {method: PGD, eps: [1/255, 2/255, 8/255], steps: 20, tiles: 32, classifiers: [resnet50]}

# Attacks through a defence. Only a pair listed here gets a headline figure.
adaptive:
  sawr: {classifier: resnet50, defence: sawr, eps: 4/255, steps: 40, draws: 8, tiles: 32, check_tiles: 8}

# Proofs by randomised smoothing, such as {NAME: {classifier: resnet50, defence: none, sigma: 0.25}}.
certify: {}

# Changes of stain and scanner: all of them, unless `changes` lists some. `changes: []` turns them off.
lab: {tiles: 32}

# Choose settings with split: val.
evaluation: {split: test, tiles: all, draws: 5}

# gallery_tiles: 0 keeps all tissue out of the report.
report: {gallery_tiles: 6}

# processes: one for each GPU.
runtime: {device: auto, precision: auto, processes: 1}
