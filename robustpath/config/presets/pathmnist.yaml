# Preset `pathmnist`: PathMNIST at 28 px with the compact backbone, sized for a CPU.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: pathmnist
  root:
  size: 28

classifiers:
  resnet50: {arch: resnet50.a1_in1k, pretrained: true, epochs: 3, batch_size: 128, ema: 0.99}
  wasa: {arch: wasa_tiny, epochs: 3, ema: 0.99}
  dct: {arch: dct_tiny, epochs: 6, lr: 2e-3, ema: 0.99}
  histogram: {arch: histogram}

autoencoder: {steps: 5000, batch_size: 16}

teacher: {steps: 2000, batch_size: 16, max_timestep: 299}

distill:
  steps: 500
  batch_size: 16
  timestep: 159 # more noise removes more of an attack, and more detail
  min_timestep: 139
  max_timestep: 179
  consistency: 0.1
  guide: 0.1
  sawr: 0.3
  semantic: 1
  attack: {steps: 3, step: 2/255}

purifiers:
  oscp: {classifier: resnet50, sawr: 0, semantic: 0}
  sawr: {classifier: resnet50}

defences:
  autoencoder: {kind: autoencoder}
  teacher: {kind: teacher, timestep: 159}
  diffpure: {kind: diffpure, timestep: 159, steps: 6}
  jpeg: {kind: jpeg, quality: 50}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: 512}
  targeted: {method: PGD, targeted: true, eps: 16/255, steps: 40, step: 0.4/255, tiles: 512}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: 128, classifiers: [resnet50]}

adaptive:
  sawr: {classifier: resnet50, defence: sawr, eps: 4/255, steps: 40, draws: 8, tiles: 128}

lab: {tiles: 128}

evaluation: {split: test, tiles: all, draws: 3}
