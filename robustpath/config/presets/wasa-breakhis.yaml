# Preset `wasa-breakhis`: WaSA-Net-Small on BreakHis with its paper's settings. It needs a GPU.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: breakhis
  root:
  size: 224
  task: binary
  magnification: all

classifiers:
  wasa:
    arch: wasa_small
    epochs: 60
    batch_size: 32
    lr: 1e-3
    warmup_epochs: 5
    weight_decay: 0.05
    clip: 1
    label_smoothing: 0.1
    mixup: 0.2
    cutmix: 1.0
    mix_chance: 0.5
    ema: 0.9999
    patience: 15
    augment: {flips: true, stain: 0, colour: 0.2, rotation: 15, affine: 0.1, erase: 0.25}
  histogram: {arch: histogram}

evaluation: {split: test, tiles: all, chunk: 8}
