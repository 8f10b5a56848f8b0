"""Stops on a mistake in params.yaml before any work, and shows DVC the package and the user's files."""

from itertools import chain
from pathlib import Path

import robustpath
from robustpath.config.loading import load_params
from robustpath.data.fetch import files_read
from robustpath.errors import explained
from robustpath.pipeline.own_models import own_models
from robustpath.pipeline.paths import PARAMS, WATCH
from robustpath.pipeline.watching import list_targets, refuse_generated, watch_files, watch_path


def main() -> None:
    params = load_params(PARAMS)
    root, models = Path(params.data.root) if params.data.root else None, [*chain(*own_models(params).values())]
    refuse_generated([*files_read(params.data), *models])
    package = Path(robustpath.__path__[0]).resolve()
    package = package.relative_to(Path.cwd()) if package.is_relative_to(Path.cwd()) else package
    targets = watch_path("package", package) + watch_path("root", root) + watch_files("models", models)

    from robustpath.pipeline.preflight import preflight  # last, since it waits for torch

    preflight(params)
    list_targets(WATCH / "targets.txt", targets)


if __name__ == "__main__":
    with explained():
        main()
