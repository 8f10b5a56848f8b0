"""`params.yaml` as frozen, typed sections. Nothing here imports torch."""
