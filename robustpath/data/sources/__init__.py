"""A module for each `data.source`, with `files_read(config)` and `load(config, seed)`."""
