# Preset `kather-quick`: the headline of `kather` with a smaller plain classifier, in under half an hour on two cores.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

# `robust` is the same network as `plain`, trained against the attack.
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

purifiers:
  sawr: {classifier: plain}

defences: {}

hardened: {}

attacks:
  triage: {method: Triage, eps: 4/255}

adaptive:
  sawr: {method: Triage, classifier: plain, defence: sawr, eps: 4/255}

certify: {}

lab: {changes: [stain], tiles: all, defences: [none]}
