"""Stops on a mistake in params.yaml before any work, and shows DVC the package and the user's files."""

from itertools import chain
from pathlib import Path

import robustpath
from robustpath.config.loading import load_params
from robustpath.data.fetch import files_read
from robustpath.errors import explained
from stages.harness.own_models import own_models
from stages.harness.paths import PARAMS, WATCH
from stages.harness.watching import watch_files, watch_path


def main() -> None:
    params = load_params(PARAMS)
    files_read(params.data)  # refuses a missing root or file
    watch_path("package", Path(robustpath.__path__[0]).resolve())
    watch_path("root", Path(params.data.root) if params.data.root else None)
    watch_files("models", chain.from_iterable(own_models(params).values()))

    from robustpath.preflight import preflight  # last, since it waits for torch

    preflight(params)
    (WATCH / "checked").write_text("The same every time, so that checking makes no other stage stale.\n")


if __name__ == "__main__":
    with explained():
        main()
