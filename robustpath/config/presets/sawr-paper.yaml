# Preset `sawr-paper`: the experiment of Li and Kainz (arXiv 2606.08745), for a GPU with 20 GB.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: pathmnist
  root:
  size: 224

classifiers:
  resnet50:
    arch: resnet50.a1_in1k
    pretrained: true
    epochs: 10
    optimizer: adam
    lr: 1e-4
    schedule: constant
    warmup_epochs: 0
    weight_decay: 0
    clip: 0
    label_smoothing: 0

backbone:
  kind: stable-diffusion
  model: stable-diffusion-v1-5/stable-diffusion-v1-5
  resolution: # OSCP works at 512; the SAWR paper does not say

autoencoder: {}

# Fine-tuning on clean tissue. The paper gives no settings for it, so these are ours.
teacher: {steps: 20000, batch_size: 16, lr: 1e-5, warmup_steps: 500, schedule: constant, crop: null}

distill:
  steps: 20000
  batch_size: 4
  lr: 8e-6
  warmup_steps: 500
  schedule: constant
  timestep: 199
  min_timestep: 19
  max_timestep: 499
  skip: 20
  guide: 0.001
  lora: {rank: 64, alpha: 64}
  attack: {space: latent, eps: 0.03, steps: 10, step: 0.003}
  edges: # write {} for OSCP's Canny ControlNet

purifiers:
  oscp: {classifier: resnet50, sawr: 0, semantic: 0}
  mdwt: {classifier: resnet50, mdwt: 0.01, sawr: 0, semantic: 0}
  sawr_nosem: {classifier: resnet50, sawr: 0.01, semantic: 0}
  sawr: {classifier: resnet50, sawr: 0.01, semantic: 0.01}
  sawr_j1: {classifier: resnet50, sawr: 0.01, semantic: 0.01, wavelet: {levels: 1}}

defences:
  autoencoder: {kind: autoencoder}
  teacher: {kind: teacher, timestep: 199}
  jpeg: {kind: jpeg, quality: 50}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: all}
  targeted: {method: PGD, targeted: true, eps: 16/255, steps: 40, step: 0.4/255, tiles: all}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: all}

adaptive:
  oscp: {classifier: resnet50, defence: oscp, eps: 4/255, steps: 40, draws: 8, tiles: 128}
  sawr: {classifier: resnet50, defence: sawr, eps: 4/255, steps: 40, draws: 8, tiles: 128}

lab: {tiles: 128, defences: none}

evaluation: {split: test, tiles: all, draws: 3, chunk: 16}

# On a CPU this preset would take years, so it asks for CUDA. processes: one for each GPU.
runtime: {device: cuda, precision: auto, processes: 1}
