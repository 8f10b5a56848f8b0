# Edit params.yaml, not this file: stages follow the entries named there.
#
# `plan` writes a small file for each stage: the settings that it uses, and digests of its code and of your files.
# A stage depends on its own plan, so it reruns when one of those changes, and only then.
vars:
  - certify: {} # params.yaml may leave this section out

stages:
  plan:
    cmd: python -m stages.plan
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/plan:
          cache: false
      - data/models/purifiers/none

  check:
    cmd: python -m stages.check
    deps: [data/plan/check.json]
    outs:
      - data/checks/check.txt:
          cache: false

  fetch:
    cmd: python -m stages.fetch
    deps: [data/plan/fetch.json, data/checks/check.txt]
    outs: [data/tiles]

  rehearse:
    cmd: python -m stages.rehearse
    deps: [data/plan/rehearse.json, data/tiles/tiles.npy, data/tiles/index.csv]
    outs:
      - data/checks/rehearse.txt:
          cache: false

  # DVC works from the top, after what each stage needs. So a classifier is attacked before the next one trains.
  attack:
    matrix:
      classifier: ${classifiers}
      attack: ${attacks}
    cmd: python -m stages.attack ${item.classifier} ${item.attack}
    deps:
      - data/plan/attack@${item.classifier}-${item.attack}.json
      - data/tiles/tiles.npy
      - data/tiles/index.csv
      - data/models/classifiers/${item.classifier}
    outs: ["data/attacked/${item.classifier}/${item.attack}"]

  classifier:
    foreach: ${classifiers}
    do:
      cmd: python -m stages.classifier ${key}
      deps: ["data/plan/classifier@${key}.json", data/checks/rehearse.txt, data/tiles/tiles.npy, data/tiles/index.csv]
      outs: ["data/models/classifiers/${key}"]

  score:
    cmd: python -m stages.score
    deps: [data/plan/score.json, data/tiles/tiles.npy, data/tiles/index.csv, data/models/classifiers]
    outs: [data/scores]

  triage:
    foreach: ${classifiers}
    do:
      cmd: python -m stages.triage ${key}
      deps:
        - data/plan/triage@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/classifiers/${key}
      outs: ["data/triaged/${key}"]

  autoencoder:
    cmd: python -m stages.autoencoder
    deps: [data/plan/autoencoder.json, data/checks/rehearse.txt, data/tiles/tiles.npy, data/tiles/index.csv]
    outs: [data/models/autoencoder]

  teacher:
    cmd: python -m stages.teacher
    deps: [data/plan/teacher.json, data/tiles/tiles.npy, data/tiles/index.csv, data/models/autoencoder]
    outs: [data/models/teacher]

  distill:
    foreach: ${purifiers}
    do:
      cmd: python -m stages.distill ${key}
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
      deps: ["data/plan/defence@${key}.json", data/tiles/tiles.npy, data/tiles/index.csv, data/models/teacher]
      outs: ["data/models/purifiers/${key}"]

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
      deps:
        - data/plan/adaptive@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/classifiers/${item.classifier}
        - data/models/purifiers/${item.defence}
      outs: ["data/adaptive/${key}"]

  certify:
    foreach: ${certify}
    do:
      cmd: python -m stages.certify ${key}
      deps:
        - data/plan/certify@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/classifiers/${item.classifier}
        - data/models/purifiers/${item.defence}
      outs: ["data/certified/${key}"]

  lab:
    foreach: ${classifiers}
    do:
      cmd: python -m stages.lab ${key}
      deps: ["data/plan/lab@${key}.json", data/tiles/tiles.npy, data/tiles/index.csv, "data/models/classifiers/${key}"]
      outs: ["data/lab/bare/${key}"]

  lab_behind:
    foreach: ${purifiers}
    do: &lab_behind
      cmd: python -m stages.lab_behind ${key}
      deps:
        - data/plan/lab_behind@${key}.json
        - data/tiles/tiles.npy
        - data/tiles/index.csv
        - data/models/purifiers/${key}
        - data/models/classifiers
      outs: ["data/lab/behind/${key}"]
  lab_behind-hardened:
    foreach: ${hardened}
    do: *lab_behind
  lab_behind-defence:
    foreach: ${defences}
    do: *lab_behind

  # Each further fold and seed is a workspace under data/runs, with these same stages.
  repeats:
    cmd: python -m stages.repeats
    deps: [data/plan/repeats.json, data/checks/rehearse.txt]
    outs: [data/repeats]

  report:
    cmd: python -m stages.report
    deps:
      - data/plan/report.json
      - data/tiles
      - data/models/classifiers
      - data/scores
      - data/attacked
      - data/triaged
      - data/purified
      - data/adaptive
      - data/certified
      - data/lab
      - data/repeats
    outs:
      - data/evaluation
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
