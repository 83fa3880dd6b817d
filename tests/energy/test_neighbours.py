import os

import pytest

from repro.energy.meter import Meter
from repro.energy.neighbours import why_not_quiet
from tests.energy.rig import SERVER, STRANGER, UUID, by_component

US = os.getpid()
BROWSER = {"listed": {US: 300, 1: 200}, "drawing": {1: 200}}

CARDS = {
    "alone": ({}, False),
    "our own large context": ({"listed": {US: 23000}}, False),
    "our waiting parent": ({"listed": {US: 300, os.getppid(): 300}}, False),
    "a listed process": ({"listed": {US: 300, STRANGER: 300}}, True),
    "a job outside the container": ({"unlisted_mib": 4000}, True),
    "a bare context outside the container": ({"unlisted_mib": 104}, True),
    "an X server with no screen": ({"unlisted_mib": 15}, False),
    "a listed desktop": ({"drawing": {STRANGER: 3000}, "display": True}, False),
    "a desktop outside the container": ({"unlisted_mib": 730, "display": True, "busy_percent": 7}, False),
    "a small busy job beside that desktop": (
        {"unlisted_mib": 1200, "display": True, "busy_percent": 98},
        True,
    ),
    "a large resting job beside that desktop": ({"unlisted_mib": 6000, "display": True}, True),
    "a browser that also computes": (BROWSER | {"display": True}, False),
    "a simulator that draws and computes": (BROWSER | {"display": True, "busy_percent": 60}, True),
    "the same on a server": (BROWSER, True),
    "we both draw and compute": ({"drawing": {US: 300}, "unlisted_mib": 250}, True),
    "alone under the host's number": ({"listed": {STRANGER: 300}}, False),
    "company under the host's numbers": ({"listed": {STRANGER: 300, STRANGER + 1: 300}}, True),
    "a driver that lists nobody": ({"listed": {}, "unlisted_mib": 5000}, False),
    "company on that driver": ({"listed": {}, "unlisted_mib": 5000, "busy_percent": 90}, True),
    "the host's MPS server": ({"listed": {US: 300, SERVER: 30}}, False),
    "alone as its client": ({"listed": {SERVER: 30}, "mps_clients": {US: 300}}, False),
    "another of its clients": ({"listed": {SERVER: 30}, "mps_clients": {US: 300, STRANGER: 300}}, True),
    "page cache on a GH200": ({"numa_node": 1, "unlisted_mib": 30_000}, False),
    "a busy job outside the container there": (
        {"numa_node": 1, "unlisted_mib": 900, "busy_percent": 95},
        True,
    ),
    "a listed process there": ({"numa_node": 1, "listed": {US: 300, STRANGER: 300}}, True),
    "WSL, which gives no sizes": ({"listed": {US: None}, "unlisted_mib": 5000}, False),
}


@pytest.fixture(autouse=True)
def host(rig):
    rig.add_host()


@pytest.mark.parametrize(("state", "shared"), CARDS.values(), ids=CARDS)
def test_only_another_job_marks_the_gpu_shared(rig, state, shared):
    vars(rig.card).update(state)
    meter = Meter(UUID, lambda: None)
    meter.start()
    rig.card.busy_percent = 100  # our own work
    rig.wait(3, meter)
    assert by_component(meter.stop())["gpu"].shared is shared
    assert (meter.facts()["idle_watts"] is None) is shared


def test_a_laptops_desktop_draws_on_a_card_with_no_display(rig):
    rig.card.unlisted_mib = 480
    (rig.root / "sys/class/drm/card1-eDP-1").mkdir(parents=True)
    assert not rig.window(Meter(UUID, lambda: None), 3)["gpu"].shared


@pytest.mark.parametrize("visitor", [{"listed": {US: 300, STRANGER: 300}}, {"unlisted_mib": 1500}])
@pytest.mark.parametrize("desktop_mib", [0, 400])
def test_a_visitor_that_leaves_before_the_end_still_marks_the_window(rig, visitor, desktop_mib):
    rig.card.display, rig.card.unlisted_mib = desktop_mib > 0, desktop_mib
    meter, before = Meter(UUID, lambda: None), dict(vars(rig.card))
    meter.start()
    vars(rig.card).update(visitor)
    rig.wait(3, meter)
    vars(rig.card).update(before)
    rig.wait(2, meter)
    assert by_component(meter.stop())["gpu"].shared
    vars(rig.cards["GPU-another"]).update(visitor)
    assert not rig.window(meter, 3)["gpu"].shared


def test_a_desktop_that_grows_is_told_from_a_small_job_between_windows(rig):
    rig.card.display, rig.card.unlisted_mib = True, 300
    meter = Meter(UUID, lambda: None)

    def shared_after(mebibytes, busy_percent):
        rig.card.unlisted_mib += mebibytes
        rig.card.busy_percent = busy_percent
        return [rig.window(meter, 3)["gpu"].shared for _ in range(2)]

    assert shared_after(250, 3) == shared_after(400, 3) == [False, False]
    assert shared_after(350, 95)[-1]
    assert not shared_after(-350, 3)[-1]


@pytest.mark.parametrize("card", [{"numa_node": 1}, {"reports_memory": False}], ids=["GH200", "DGX Spark"])
def test_a_later_neighbour_is_noticed_where_memory_cannot_show_it(rig, card):
    vars(rig.card).update(card)
    meter = Meter(UUID, lambda: None)
    assert not any(rig.window(meter, 40, step=10)["gpu"].shared for _ in range(3))
    rig.card.unlisted_mib, rig.card.busy_percent = 4000, 90
    assert [rig.window(meter, 40, step=10)["gpu"].shared for _ in range(3)][-1]


def test_an_idle_mps_server_and_page_cache_leave_a_machine_quiet(rig):
    vars(rig.card).update(listed={SERVER: 30}, numa_node=1, unlisted_mib=300)
    assert why_not_quiet([UUID]) == []


def test_memory_that_is_unlisted_for_a_moment_is_no_neighbour(rig):
    meter = Meter(UUID, lambda: None)
    meter.start()
    for mebibytes in (0, 900, 0, 0, 900, 0):
        rig.card.unlisted_mib = mebibytes
        rig.wait(0.6, meter)
    assert not by_component(meter.stop())["gpu"].shared


@pytest.mark.parametrize(
    ("cores", "foreign_cores", "shared"),
    [(8, 0, False), (8, 0.3, False), (8, 1, True), (128, 1, False), (128, 4, True)],
)
@pytest.mark.parametrize("seconds", [0.1, 3])
def test_only_other_peoples_cpu_time_marks_the_host_shared(rig, cores, foreign_cores, shared, seconds):
    rig.cores, rig.foreign_cores = cores, foreign_cores
    meter = Meter(UUID, lambda: None)
    last = [rig.window(meter, seconds) for _ in range(round(3 / seconds))][-1]
    assert (last["cpu"].shared, last["ram"].shared, last["gpu"].shared) == (shared, shared, False)


def test_the_reasons_why_a_machine_is_not_quiet(rig):
    assert why_not_quiet([UUID, "another"]) == []
    rig.foreign_cores, rig.card.listed = 2.5, {1: 300}
    rig.cards["GPU-another"].unlisted_mib = 5119
    assert why_not_quiet([UUID, "another"]) == [
        "other processes are using 2.5 of the host's 8 cores",
        "the RTX 3090 is in use by process 1",
        "a process that is not visible from here holds 5,120 MiB of the RTX 3090",
    ]
