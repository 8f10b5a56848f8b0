# Preset `robust`: a classifier that holds without a purifier, on real colorectal tiles, split by slide.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: kather2016
  root:
  size: 64

# docs/hardening.md explains the recipe. Remove `window` where only part of a tile shows its class.
classifiers:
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

attacks:
  triage: {method: Triage, eps: 4/255}
