import json
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets and captures, which the repository does not carry."""
    folder = os.environ.get("WIRELESS_JAX_DATA")
    if not folder:
        pytest.skip("WIRELESS_JAX_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def reference():
    """Values of both papers' formulas, computed without this code."""
    return json.loads((Path(__file__).parent / "reference_values.json").read_text())


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The commands that tests start keep their compiled programs out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
        yield
