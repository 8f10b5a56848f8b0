# Preset `own-model`: attack a classifier that you trained, and train nothing. Set the paths and classes below.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: folder
  root: tiles
  size: 224

# Instead of arch and checkpoint, give `huggingface: ID_OR_FOLDER` or `factory: file.py:function`.
classifiers:
  mine:
    arch: resnet50
    checkpoint: model.safetensors
    classes: [normal, tumour] # in the order of the model's outputs

defences:
  jpeg: {kind: jpeg, quality: 50}

adaptive:
  jpeg: {classifier: mine, defence: jpeg, eps: 4/255, steps: 40, tiles: 128}

evaluation: {split: test, tiles: all, chunk: 16}
