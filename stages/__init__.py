"""One short file for each stage of dvc.yaml: read parameters, call the library, write outputs."""

from robustpath.runtime.starting import tune_process

tune_process()
