import json
import mmap
import os
import sys
import threading
from types import SimpleNamespace

import pytest
from pytest import approx

from repro.energy import window as module
from repro.energy.meter import JobMeter
from repro.energy.window import measure
from tests.energy.rig import UUID, curve_joules


@pytest.fixture(autouse=True)
def fresh(rig, monkeypatch):
    rig.add_host()
    monkeypatch.setattr(module, "_windows", module._OpenWindows())
    monkeypatch.setattr(JobMeter, "poll", lambda self: None)  # a thread would race the rig's clock


def test_an_outer_window_includes_those_inside_it(rig):
    with measure() as outer:
        rig.wait(3)
        inner = []
        for _ in range(2):
            with measure() as window:
                rig.wait(4)
            inner.append(window)
    for window, (start, end) in zip([outer, *inner], [(0, 11), (3, 7), (7, 11)], strict=True):
        assert window.seconds == approx(end - start)
        assert window.components["gpu"].joules == approx(curve_joules(start, end), rel=1e-5)
        assert window.joules == approx(curve_joules(start, end) + 68 * (end - start), rel=1e-5)
    assert [window.components["gpu"].short for window in (outer, *inner)] == [False, True, True]
    assert json.loads(json.dumps(outer.as_dict()))["gpus"] == ["RTX 3090"]
    assert "meter" not in [thread.name for thread in threading.enumerate()]


def test_windows_may_overlap(rig):
    first, second = measure(), measure()
    early = first.__enter__()
    rig.wait(1)
    late = second.__enter__()
    rig.wait(2)
    first.__exit__(None, None, None)
    rig.wait(4)
    second.__exit__(None, None, None)
    assert (early.components["cpu"].joules, late.components["cpu"].joules) == approx((180, 360))


def test_a_window_is_read_after_its_block_even_if_that_raised(rig):
    with pytest.raises(RuntimeError, match="still open"), measure() as window:
        rig.wait(2)
        print(window.joules)
    assert window.seconds == 2 and "cpu 120 J by rapl" in repr(window)
    rig.wait(5)
    with measure() as later:
        rig.wait(1)
    assert later.components["cpu"].joules == approx(60)


def test_torchs_queued_work_is_waited_for_only_on_the_gpus_that_it_uses(rig, monkeypatch):
    queues = {1: [2]}  # a call for device 0, which would create a context there, raises KeyError
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=lambda index: index * 2**21,
        synchronize=lambda index: rig.wait(queues[index].pop()),
        get_device_properties=lambda index: SimpleNamespace(uuid=UUID),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    rig.card.listed = {}
    with measure() as window:
        queues[1].append(7)
    assert (window.seconds, window.components["gpu"].joules) == approx((7, curve_joules(2, 9)), rel=1e-5)


def test_peak_memory_is_each_windows_own(rig):
    with measure() as outer:
        with measure() as full:
            block = mmap.mmap(-1, 100 * 2**20)  # malloc might reuse memory that another test left resident
            block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
        block.close()
        with measure() as empty:
            pass
    assert outer.peak_memory_bytes >= full.peak_memory_bytes > empty.peak_memory_bytes + 90 * 2**20


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_has_windows_of_its_own(rig):
    with measure() as outer:
        if not (child := os.fork()):
            try:
                with measure() as inner:
                    rig.now += 0.5
                os._exit(0 if inner.seconds == 0.5 else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        rig.wait(3)
    assert outer.seconds == 3
