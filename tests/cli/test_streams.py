"""Output that cannot be written."""

import os
import subprocess
from pathlib import Path

import pytest

from repro.store.attempts import read_attempts, stored_cells
from tests.support import REPRO, TINY, write_study


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_closed_pipe_stops_no_training(tmp_path, closed_pipe):
    plugin = tmp_path / "talkative.py"
    plugin.write_text(TINY.read_text() + "\nprint('loaded', flush=True)\n")
    study = write_study(tmp_path, backbone="tiny", epochs=1, batch_size=16, max_images=32)
    run = [*REPRO, "run", study, "--plugin", plugin, "--device", "cpu", "--artifacts", tmp_path]
    assert subprocess.run(run, stdout=closed_pipe, stderr=closed_pipe).returncode == 0
    (cell,) = stored_cells(tmp_path)
    assert [attempt.status for attempt in read_attempts(tmp_path, cell)] == ["finished"]


def test_a_full_disk_is_named_and_is_no_failed_check():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*REPRO, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: Cannot write the output: No space left on device.\n")
