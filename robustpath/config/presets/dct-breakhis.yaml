# Preset `dct-breakhis`: DCT-HistoTransformer on BreakHis with its paper's settings, but split by patient.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: breakhis
  root:
  size: 224
  task: binary # or subtype
  magnification: 40 # 40, 100, 200, 400 or all

classifiers:
  dct:
    arch: dct
    epochs: 50
    batch_size: 32
    lr: 1e-4
    schedule: constant
    warmup_epochs: 0
    weight_decay: 0.01
    clip: 0
    label_smoothing: 0
    augment: {flips: true, stain: 0, rotation: 15, crop: 0.1}
  histogram: {arch: histogram}

evaluation: {split: test, tiles: all, chunk: 16}
