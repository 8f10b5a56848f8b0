import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from robustpath.cli import main
from robustpath.config.editing import customised

PREPARING = {"plan", "check", "rehearse"}


class Workspace:
    """A folder made by `robustpath init`, and real DVC run inside it."""

    def __init__(self, folder, *changes, preset="smoke"):
        self.folder = folder
        self.env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        if not (folder / "dvc.yaml").exists():
            main(["init", str(folder), "--preset", preset, *(f"--set={change}" for change in changes)])

    def __truediv__(self, path):
        return self.folder / path

    def set(self, *changes):
        (self / "params.yaml").write_text(customised((self / "params.yaml").read_text(), changes))

    def run(self, *command, fails=False):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, env=self.env, check=False, **streams)
        assert bool(done.returncode) == fails, done.stdout[-4000:]
        return done.stdout

    def repro(self, *targets):
        """The stages that ran or came from the run cache, apart from those that only check and plan."""
        return self.all_that_ran(*targets) - PREPARING

    def all_that_ran(self, *targets):
        output = self.run("dvc", "repro", *targets)
        return set(re.findall(r"(?:Running stage|Stage(?= '\S+' is cached)) '(\S+)'", output))

    def results(self):
        return pd.read_csv(self / "reports/results.csv", keep_default_na=False)

    def contents(self, folder):
        return {file.relative_to(self.folder): file.read_bytes() for file in (self / folder).rglob("*.*")}


@pytest.fixture(scope="session")
def workspace_at():
    return Workspace
