import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # also for tests that load onnxruntime themselves

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ["REPRO_DATA"]).resolve() if os.environ.get("REPRO_DATA") else None


# These start many processes. Were one left until last, the other cores would wait minutes for it.
SLOWEST = ("test_faults.py", "test_commands.py", "test_smoke_runs.py", "test_examples.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not (REAL_DATA and (REAL_DATA / "cifar10").exists()):
        pytest.skip("REPRO_DATA does not name a folder that holds cifar10/")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def real_data():
    """The folder that REPRO_DATA names. Mark the test `real_data`."""
    return REAL_DATA


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests out of the user's cache, data and results."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("REPRO_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("REPRO_ARTIFACTS", str(tmp_path_factory.mktemp("runs")))
        yield
