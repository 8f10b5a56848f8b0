# Preset `kather`: the SAWR paper's experiment and our own defences, on real colorectal tiles, split by slide.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: kather2016
  root:
  size: 64

# The first four are one small network, trained as usual, against the worst stain, against attacks and under noise.
# Remove `window` where only part of a tile shows its class.
classifiers:
  plain:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 8
    keep: last
    lr: 3e-3
    ema: 0.98
    augment: {window: 40}
  stain:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 8
    keep: last
    lr: 3e-3
    ema: 0.98
    augment: {window: 40}
    worst_stain: {strength: 0.2}
  robust:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 45
    keep: last
    lr: 3e-3
    warmup_epochs: 4
    ema: 0.99
    augment: {window: 40, stain: 0.25}
    adversarial: {eps: 4/255, steps: 2, ramp_epochs: 4}
  noisy:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    input_size: 32
    epochs: 40
    keep: last
    lr: 3e-3
    ema: 0.98
    label_smoothing: 0
    augment: {stain: 0.1}
    noise: {sigma: 0.75, smoothadv: {radius: 1}}
  resnet50: {arch: resnet50.a1_in1k, pretrained: true, epochs: 10, ema: 0.98}
  wasa: {arch: wasa_tiny, input_size: 28, epochs: 16, batch_size: 32, ema: 0.99}
  dct: {arch: dct_tiny, epochs: 30, lr: 2e-3, ema: 0.99}
  histogram: {arch: histogram}

autoencoder: {steps: 5000, batch_size: 16}

teacher: {steps: 2000, batch_size: 16, max_timestep: 299}

distill:
  steps: 500
  batch_size: 16
  timestep: 139 # more noise removes more of an attack, and more detail
  min_timestep: 119
  max_timestep: 159
  consistency: 0.1
  guide: 0.1
  sawr: 0.3
  semantic: 1
  attack: {eps: 8/255, steps: 3, step: 4/255}

purifiers:
  sawr: {classifier: resnet50}
  oscp: {classifier: resnet50, sawr: 0, semantic: 0}

defences:
  teacher: {kind: teacher, timestep: 149}
  diffpure: {kind: diffpure, timestep: 149, steps: 6}
  jpeg: {kind: jpeg, quality: 50}
  macenko: {kind: macenko}

hardened:
  joint: {purifier: sawr, classifier: robust, joint: true, steps: 300, batch_size: 16}

attacks:
  triage: {method: Triage, eps: 4/255, classifiers: [plain, stain, robust, resnet50, wasa, dct]}
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: all, classifiers: [resnet50]}
  targeted: {method: PGD, targeted: true, eps: 16/255, steps: 40, step: 0.4/255, tiles: all, classifiers: [resnet50]}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: 128, classifiers: [resnet50]}

adaptive:
  sawr: {method: Triage, classifier: resnet50, defence: sawr, eps: 4/255}
  jpeg: {method: Triage, classifier: resnet50, defence: jpeg, eps: 4/255}
  joint: {method: Triage, classifier: robust, defence: joint, eps: 4/255}

certify:
  noisy: {classifier: noisy, defence: none, sigma: 0.75, attack_tiles: 580}

lab: {tiles: all, classifiers: [plain, stain, robust], defences: [none, macenko]}

evaluation: {split: test, tiles: all, draws: 3}
