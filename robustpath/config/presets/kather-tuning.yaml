# Preset `kather-tuning`: five settings each for SAWR, OSCP and the teacher's one step, on the validation slide.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

classifiers:
  resnet50: {arch: resnet50.a1_in1k, pretrained: true, epochs: 10, ema: 0.98}

distill:
  steps: 200
  batch_size: 16
  timestep: 139
  min_timestep: 119
  max_timestep: 159
  consistency: 0.1
  guide: 0.1
  sawr: 0.3
  semantic: 1
  attack: {steps: 3, step: 2/255}

purifiers:
  sawr: {classifier: resnet50}
  sawr_less_noise: {classifier: resnet50, timestep: 119, min_timestep: 99, max_timestep: 139}
  sawr_paper: {classifier: resnet50, consistency: 1, guide: 0.001, sawr: 0.01, semantic: 0.01}
  sawr_strong_attack: {classifier: resnet50, attack: {eps: 8/255, step: 4/255}}
  sawr_more_semantic: {classifier: resnet50, semantic: 4, timestep: 119, min_timestep: 99, max_timestep: 139}
  oscp: {classifier: resnet50, sawr: 0, semantic: 0}
  oscp_less_noise: {classifier: resnet50, sawr: 0, semantic: 0, timestep: 119, min_timestep: 99, max_timestep: 139}
  oscp_paper: {classifier: resnet50, sawr: 0, semantic: 0, consistency: 1, guide: 0.001}
  oscp_strong_attack: {classifier: resnet50, sawr: 0, semantic: 0, attack: {eps: 8/255, step: 4/255}}
  oscp_more_guide: {classifier: resnet50, sawr: 0, semantic: 0, guide: 1}

defences:
  teacher_119: {kind: teacher, timestep: 119}
  teacher_129: {kind: teacher, timestep: 129}
  teacher_139: {kind: teacher, timestep: 139}
  teacher_149: {kind: teacher, timestep: 149}
  teacher_159: {kind: teacher, timestep: 159}

hardened: {}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 30, step: 1/255, tiles: all}

adaptive: {}

certify: {}

lab: {changes: []}

evaluation: {split: val, tiles: all, draws: 3, triage: false}
