import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ROBUSTPATH_TEST_DATA")
    if not folder:
        pytest.skip("set ROBUSTPATH_TEST_DATA to a folder of real tiles to run this test")
    return Path(folder)
