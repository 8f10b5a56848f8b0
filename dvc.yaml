# Edit params.yaml, not this file: stages follow the entries named there.
#
# `plan` writes a small file for each stage, with the settings, code and user's models that it really uses.
# A stage depends on its own plan, so it reruns when one of those changes, and only then.
# data/watch holds links to the installed package and to the user's files.
stages:
  check:
    cmd: python -m stages.check
    params:
      - params.yaml:
    outs:
      - data/watch/targets.txt:
          cache: false # DVC could restore this list, but not the links that it describes

  plan:
    cmd: python -m stages.plan
    params:
      - params.yaml:
    deps: [stages, data/watch/targets.txt, data/watch/package, data/watch/root, data/watch/models]
    outs:
      - data/plan:
          cache: false
      - data/models/purifiers/none

  fetch:
    cmd: python -m stages.fetch
    params: [seed, data]
    deps: [data/plan/fetch.json, data/watch/root, data/watch/tiles]
    outs: [data/tiles]

  classifier:
    foreach: ${classifiers}
    do:
      cmd: python -m stages.classifier ${key}
      params: [seed, "classifiers.${key}"]
      deps: ["data/plan/classifier@${key}.json", data/tiles/tiles.npy, data/tiles/index.csv]
      outs: ["data/models/classifiers/${key}"]

  score:
    cmd: python -m stages.score
    deps: [data/plan/score.json, data/tiles/tiles.npy, data/tiles/index.csv, data/models/classifiers]
    outs: [data/scores]

  autoencoder:
    cmd: python -m stages.autoencoder
    params: [seed, autoencoder]
    deps: [data/plan/autoencoder.json, data/tiles/tiles.npy, data/tiles/index.csv]
    outs: [data/models/autoencoder]

  teacher:
    cmd: python -m stages.teacher
    params: [seed, teacher]
    deps: [data/plan/teacher.json, data/tiles/tiles.npy, data/tiles/index.csv, data/models/autoencoder]
    outs: [data/models/teacher]

  distill:
    foreach: ${purifiers}
    do:
      cmd: python -m stages.distill ${key}
      params: [seed, "purifiers.${key}"]
      deps:
        - data/plan/distill@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/teacher
        - data/models/classifiers/${item.classifier}
      outs: ["data/models/purifiers/${key}"]

  harden:
    foreach: ${hardened}
    do:
      cmd: python -m stages.harden ${key}
      params: [seed, "hardened.${key}"]
      deps:
        - data/plan/harden@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/purifiers/${item.purifier}
        - data/models/classifiers/${item.classifier}
      outs: ["data/models/purifiers/${key}"]

  defence:
    foreach: ${defences}
    do:
      cmd: python -m stages.defence ${key}
      params: ["defences.${key}"]
      deps: ["data/plan/defence@${key}.json", data/models/teacher]
      outs: ["data/models/purifiers/${key}"]

  attack:
    matrix:
      classifier: ${classifiers}
      attack: ${attacks}
    cmd: python -m stages.attack ${item.classifier} ${item.attack}
    params: [seed, "attacks.${item.attack}"]
    deps:
      - data/plan/attack@${item.classifier}-${item.attack}.json
      - data/tiles/tiles.npy
      - data/tiles/index.csv
      - data/models/classifiers/${item.classifier}
    outs: ["data/attacked/${item.classifier}/${item.attack}"]

  # One stage under three names, since `foreach` takes one section.
  purify:
    foreach: ${purifiers}
    do: &purify
      cmd: python -m stages.purify ${key}
      deps:
        - data/plan/purify@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/purifiers/${key}
        - data/models/classifiers
        - data/attacked
      outs: ["data/purified/${key}"]
  purify-hardened:
    foreach: ${hardened}
    do: *purify
  purify-defence:
    foreach: ${defences}
    do: *purify

  adaptive:
    foreach: ${adaptive}
    do:
      cmd: python -m stages.adaptive ${key}
      params: [seed, "adaptive.${key}"]
      deps:
        - data/plan/adaptive@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/classifiers/${item.classifier}
        - data/models/purifiers/${item.defence}
      outs: ["data/adaptive/${key}"]

  report:
    cmd: python -m stages.report
    deps:
      - data/plan/report.json
      - data/tiles
      - data/models/classifiers
      - data/scores
      - data/attacked
      - data/purified
      - data/adaptive
    outs:
      - reports/index.html
      - reports/report.md
      - reports/results.csv
      - reports/fidelity.csv
      - reports/predictions.csv
      - reports/figures
      - reports/tables
      - reports/plots
      - reports/metrics.json

metrics:
  - reports/metrics.json

plots:
  - reports/plots/budgets.csv:
      template: reports/plots/budgets.vl.json
      title: Accuracy against budget
      x: eps
      y: accuracy
  - Validation accuracy: &curve
      template: reports/plots/learning_curves.vl.json
      x: epoch
      y: {reports/plots/learning_curves.csv: val_accuracy}
  - Training loss:
      <<: *curve
      y: {reports/plots/learning_curves.csv: train_loss}
  - Validation loss:
      <<: *curve
      y: {reports/plots/learning_curves.csv: val_loss}
  - reports/plots/confusion.csv:
      template: reports/plots/confusion.vl.json
      title: Confusion matrices
      x: predicted
      y: actual
