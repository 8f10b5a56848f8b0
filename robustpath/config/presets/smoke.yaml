# Preset `smoke`: every kind of training and attack, with tiny models and a few steps. Its numbers mean nothing.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: phantom
  root:
  size: 16
  slides: 6
  tiles_per_slide: 18

classifiers:
  resnet50: {arch: resnet50, epochs: 1, batch_size: 24, options: {layers: [1, 1, 1, 1], channels: [8, 8, 16, 16]}}
  wasa: {arch: wasa_tiny, epochs: 1, batch_size: 24}
  dct: {arch: dct_tiny, epochs: 1, batch_size: 24}

autoencoder: {steps: 8, batch_size: 4, width: 8, warmup_steps: 2}

teacher: {steps: 4, batch_size: 4, widths: [8, 16], warmup_steps: 2}

distill: {steps: 2, batch_size: 4, warmup_steps: 1}

purifiers:
  sawr: {classifier: resnet50, sawr: 0.01, semantic: 0.01}

defences:
  jpeg: {kind: jpeg, quality: 50}

hardened:
  joint: {purifier: sawr, classifier: resnet50, joint: true, steps: 2, batch_size: 4, attack_steps: 1}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 3, tiles: 9}
  autoattack: {method: AutoAttack, eps: 32/255, tiles: 4, classifiers: [resnet50]}

adaptive:
  sawr: {classifier: resnet50, defence: sawr, eps: 4/255, steps: 2, draws: 2, tiles: 4, check_tiles: 2}

lab: {changes: [stain, other_slide, jpeg], severities: 3, tiles: 4}

evaluation: {split: test, tiles: all, draws: 2}

report: {gallery_tiles: 2}
