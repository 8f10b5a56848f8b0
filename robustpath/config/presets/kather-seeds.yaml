# Preset `kather-seeds`: SAWR, OSCP and the teacher's one step under the SAWR paper's attack, over three seeds.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

seed: 0
seeds: 3

classifiers:
  resnet50: {arch: resnet50.a1_in1k, pretrained: true, epochs: 10, ema: 0.98}

defences:
  teacher: {kind: teacher, timestep: 149}

hardened: {}

# No attack here knows of the purifiers, so they get no headline figure.
attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: all}

adaptive: {}

certify: {}

lab: {changes: []}

evaluation: {split: test, tiles: all, draws: 3, triage: false}
