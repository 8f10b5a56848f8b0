# Preset `kather-folds`: a plain and a robust classifier over five folds by slide, so that every tile is tested once.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: kather2016
  root:
  size: 64
  folds: [["09", "10"], ["01", "03"], ["02", "05"], ["04", "07"], ["06", "08"]]

# Those of `kather-quick`, with `balance`: without slide 06, only 35 training tiles are empty.
classifiers:
  plain:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 8
    keep: last
    balance: true
    lr: 3e-3
    ema: 0.98
    augment: {window: 40}
  robust:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 45
    keep: last
    balance: true
    lr: 3e-3
    warmup_epochs: 4
    ema: 0.99
    augment: {window: 40, stain: 0.25}
    adversarial: {eps: 4/255, steps: 2, ramp_epochs: 4}

attacks:
  triage: {method: Triage, eps: 4/255}

lab: {changes: []}
