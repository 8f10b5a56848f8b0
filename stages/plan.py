"""Writes, for each stage, its settings and digests of its code and of the user's files. It always runs."""

from robustpath.config.loading import load_params
from robustpath.errors import explained
from robustpath.pipeline.paths import PARAMS
from robustpath.pipeline.planning import write_plans
from robustpath.pipeline.progress import clear_finished
from robustpath.pipeline.workspace import require_current

if __name__ == "__main__":
    with explained():
        require_current()
        clear_finished()  # before DVC records this stage, which would look as if it had recorded the last
        write_plans(load_params(PARAMS))
