# Preset `kather`: the reference run, on real colorectal tiles, split by slide.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: kather2016
  root:
  size: 64

classifiers:
  resnet50: {arch: resnet50.a1_in1k, pretrained: true, epochs: 10, ema: 0.98}
  wasa: {arch: wasa_tiny, input_size: 28, epochs: 16, batch_size: 32, ema: 0.99}
  dct: {arch: dct_tiny, epochs: 30, lr: 2e-3, ema: 0.99}
  histogram: {arch: histogram}
  # Adversarial training: the first is the start of `joint`; the second is its rival, at equal training time.
  resnet50_at: {arch: resnet50.a1_in1k, pretrained: true, epochs: 4, adversarial: {eps: 4/255, steps: 3}}
  resnet50_at_long: {arch: resnet50.a1_in1k, pretrained: true, epochs: 14, adversarial: {eps: 4/255, steps: 3}}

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
  mdwt: {classifier: resnet50, mdwt: 0.3, sawr: 0, semantic: 0}
  sawr_nosem: {classifier: resnet50, semantic: 0}
  sawr: {classifier: resnet50}
  sawr_j1: {classifier: resnet50, wavelet: {levels: 1}}
  sawr_ae: {classifier: resnet50, train_autoencoder: true} # our addition; the paper freezes the autoencoder

defences:
  autoencoder: {kind: autoencoder}
  teacher: {kind: teacher, timestep: 159}
  diffpure: {kind: diffpure, timestep: 159, steps: 6}
  jpeg: {kind: jpeg, quality: 50}

hardened:
  plugin: {purifier: sawr, classifier: resnet50, timestep: 279, steps: 400, batch_size: 16, lr: 1e-3}
  joint: {purifier: sawr, classifier: resnet50_at, joint: true, timestep: 279, steps: 700, batch_size: 16}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: all, classifiers: [resnet50, wasa, dct]}
  targeted:
    {method: PGD, targeted: true, eps: 16/255, steps: 40, step: 0.4/255, tiles: all, classifiers: [resnet50, wasa, dct]}
  pgd_128: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: 128, classifiers: [resnet50_at, resnet50_at_long]}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: 128, classifiers: [resnet50, wasa, dct]}

adaptive:
  sawr: {classifier: resnet50, defence: sawr, eps: 4/255, steps: 40, draws: 8, tiles: 128}
  sawr_ae: {classifier: resnet50, defence: sawr_ae, eps: 4/255, steps: 40, draws: 8, tiles: 128}
  plugin: {classifier: resnet50, defence: plugin, eps: 4/255, steps: 40, draws: 8, tiles: 128}
  joint: {classifier: resnet50_at, defence: joint, eps: 4/255, steps: 40, draws: 8, tiles: 128}
  at: {classifier: resnet50_at, defence: none, eps: 4/255, steps: 40, tiles: 128}
  at_long: {classifier: resnet50_at_long, defence: none, eps: [2/255, 4/255, 8/255], steps: 40, tiles: 128}

lab: {tiles: 128}

evaluation: {split: test, tiles: all, draws: 3}
