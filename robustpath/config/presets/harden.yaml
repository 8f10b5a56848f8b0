# Preset `harden`: fine-tune a copy of your own classifier, and set it beside the original. Set the paths and classes.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

# Instead of arch and checkpoint, give `huggingface: ID_OR_FOLDER` or `factory: file.py:function`.
# `hardened` trains against L-inf attacks and the worst stain. Remove either key to train against the other alone.
classifiers:
  mine:
    arch: resnet50
    checkpoint: model.safetensors
    classes: [normal, tumour] # in the order of the model's outputs
  hardened:
    start_from: mine
    adversarial: {eps: 4/255, steps: 2, ramp_epochs: 2}
    worst_stain: {strength: 0.2}

defences: {}

attacks:
  triage: {method: Triage, eps: 4/255}

adaptive: {}

lab: {tiles: all}
