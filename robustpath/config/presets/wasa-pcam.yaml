# Preset `wasa-pcam`: WaSA-Net-Small on PCam with its paper's settings. It needs a GPU.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: pcam
  root:
  size: 96

classifiers:
  wasa:
    arch: wasa_small
    epochs: 120
    batch_size: 128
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
    augment: {flips: true, stain: 0, colour: 0.2, rotation: 15} # no shifts or erasing: the label is the centre's
  histogram: {arch: histogram}
