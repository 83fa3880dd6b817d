import socket

from repro.execution import locks
from repro.execution.locks import HOST_COMPONENTS, lock_cell, lock_host, watch_overlap


def test_a_cell_has_one_holder_and_an_exclusive_cell_has_the_host(tmp_path):
    with lock_cell(tmp_path, "a"), lock_cell(tmp_path, "b"):
        assert lock_cell(tmp_path, "a") is None
    with lock_host(tmp_path, exclusive=False), lock_host(tmp_path, exclusive=False):
        assert lock_host(tmp_path, exclusive=True) is None
    with lock_host(tmp_path, exclusive=True):
        assert lock_host(tmp_path, exclusive=False) is None


def test_containers_of_one_host_exclude_each_other_and_other_hosts_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "BOOT_ID", tmp_path / "boot_id")
    locks.BOOT_ID.write_text("one\n")
    with lock_host(tmp_path, exclusive=True), watch_overlap(tmp_path, None) as shared:
        monkeypatch.setattr(socket, "gethostname", lambda: "another-container")
        assert lock_host(tmp_path, exclusive=False) is None
        locks.BOOT_ID.write_text("two\n")
        with lock_host(tmp_path, exclusive=True), watch_overlap(tmp_path, None):
            assert not shared()


def test_overlap_is_seen_from_both_sides_while_it_lasts(tmp_path):
    with watch_overlap(tmp_path, "aa") as first:
        assert not first()
        with watch_overlap(tmp_path, "bb") as second:
            assert first() == first() == second() == HOST_COMPONENTS
        assert not first()
        with watch_overlap(tmp_path, "GPU-aa") as third:
            assert first() == third() == HOST_COMPONENTS | {"gpu"}
    with watch_overlap(tmp_path, "aa") as later:
        assert not later()


def test_a_cell_that_comes_and_goes_within_a_window_is_seen(tmp_path):
    with watch_overlap(tmp_path, None) as shared:
        for _ in range(2):
            with watch_overlap(tmp_path, None):
                pass
            assert shared() == HOST_COMPONENTS
            assert not shared()
