"""One short file for each stage of dvc.yaml: read parameters, call the library, write outputs."""
