import os
import signal
from pathlib import Path

import pytest

from repro import processes
from repro.errors import InputError
from repro.store.parquet import read_table


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(processes, "allowed_cores", lambda: 2)


def test_answers_come_from_other_processes_and_in_order():
    answers = processes.in_parallel(lambda part: (sum(part), os.getpid()), processes.in_parts(range(7), 3))
    assert [total for total, _ in answers] == [3, 12, 6]
    assert os.getpid() not in {pid for _, pid in answers}


def test_a_damaged_file_is_named_from_another_process():
    with pytest.raises(InputError, match=r"^one.parquet is damaged .* Restore it"):
        processes.in_parallel(read_table, [Path("one.parquet"), Path("two.parquet")])


def test_a_killed_worker_is_no_failed_check():
    with pytest.raises(InputError, match="was killed"):
        processes.in_parallel(lambda _: os.kill(os.getpid(), signal.SIGKILL), [1, 2])


def test_ctrl_c_ends_a_task():
    with pytest.raises(KeyboardInterrupt):
        processes.in_parallel(lambda _: signal.raise_signal(signal.SIGINT), [1, 2])
