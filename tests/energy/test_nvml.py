import math
import random

import pynvml
import pytest
from pytest import approx

from repro.energy.meter import Meter
from tests.energy.rig import UUID, by_component, curve_joules

COUNTER, POWER = "nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetPowerUsage"


@pytest.fixture
def make(rig):
    return lambda uuid=UUID: Meter(uuid, lambda: None)


@pytest.mark.parametrize("uuid", [UUID, f"GPU-{UUID}"])
def test_only_the_training_device_is_charged(rig, make, monkeypatch, uuid):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{UUID}")
    gpu = rig.window(make(uuid), 10)["gpu"]
    assert (gpu.joules, gpu.seconds) == approx((curve_joules(0, 10), 10), rel=1e-5)
    assert (gpu.source, gpu.measured, gpu.note) == ("nvml_counter", True, None)
    assert not gpu.short and not gpu.shared


def test_each_window_owns_its_first_reading(rig, make):
    meter = make()
    for start in (0, 8, 16):
        assert rig.window(meter, 5)["gpu"].joules == approx(curve_joules(start, start + 5), rel=1e-5)
        rig.wait(3)


@pytest.mark.parametrize("polled", [False, True])
def test_short_windows_are_flagged_and_pool_to_the_right_total(rig, make, polled):
    if polled:
        rig.refuse(COUNTER)
    meter = make()
    readings = [rig.window(meter, seconds)["gpu"] for seconds in [0.13, 0.02, 0.31, 0.04] * 20]
    assert all(reading.short for reading in readings)
    assert all(reading.joules > 0 or "between two updates" in reading.note for reading in readings)
    assert sum(reading.seconds for reading in readings) == approx(10)
    assert sum(reading.joules for reading in readings) == approx(curve_joules(0, 10), rel=1e-3)


def test_without_a_counter_power_is_polled_and_labelled(rig, make):
    rig.refuse(COUNTER)
    gpu = rig.window(make(), 10)["gpu"]
    assert (gpu.source, gpu.measured) == ("nvml_polled", True)
    assert gpu.joules == approx(curve_joules(0, 10), rel=1e-3)


def test_a_counter_that_reads_zero_is_not_believed(rig, make):
    getattr(pynvml, COUNTER).side_effect = lambda card: 0
    assert rig.window(make(), 1)["gpu"].source == "nvml_polled"


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        ((COUNTER, POWER), "neither energy nor power"),
        (("nvmlInit",), "NVML did not start"),
        (("nvmlDeviceGetHandleByUUID",), UUID),
    ],
)
def test_a_gpu_with_nothing_to_read_is_unknown_with_a_reason(rig, make, refused, reason):
    rig.add_host()
    for function in refused:
        rig.refuse(function)
    meter = make()
    readings = rig.window(meter, 1)
    gpu = readings["gpu"]
    assert (gpu.joules, gpu.source, gpu.measured, gpu.seconds) == (None, "none", False, approx(1))
    assert reason in gpu.note
    assert readings["cpu"].joules == approx(60)
    assert meter.facts()["idle_watts"] is None


@pytest.mark.parametrize("names", ["instance", "parent"])
def test_mig_has_no_energy_and_says_so(rig, make, names):
    if names == "instance":
        rig.cards = {f"MIG-{UUID}": rig.card}
    else:
        pynvml.nvmlDeviceGetMigMode.side_effect = lambda card: [1, 1]
    gpu = rig.window(make(), 1)["gpu"]
    assert gpu.joules is None and "MIG" in gpu.note


def test_a_reset_voids_its_window_alone_even_if_the_counter_climbs_past_its_start(rig, make):
    rig.card.offset_joules = 1
    meter = make()
    meter.start()
    rig.wait(2, meter)
    rig.card.offset_joules = -curve_joules(0, 2)
    rig.wait(8, meter)
    gpu = by_component(meter.stop())["gpu"]
    assert gpu.joules is None and "reset" in gpu.note
    assert rig.window(meter, 5)["gpu"].joules == approx(curve_joules(10, 15), rel=1e-5)


def test_a_stuck_counter_is_unknown_not_zero(rig, make):
    rig.card.scale = 0
    gpu = rig.window(make(), 3)["gpu"]
    assert gpu.joules is None and "stuck" in gpu.note


def test_a_gpu_lost_in_mid_window_raises_nothing(rig, make):
    meter = make()
    meter.start()
    rig.refuse(COUNTER, "GPU_IS_LOST")
    rig.wait(1, meter)
    gpu = by_component(meter.stop())["gpu"]
    assert gpu.joules is None and "lost" in gpu.note


def test_a_gap_in_polling_is_noted(rig, make):
    rig.refuse(COUNTER)
    assert "interpolated" in rig.window(make(), 30, step=30)["gpu"].note


@pytest.mark.parametrize("error", [37.5 / 65.4, 1.5, 1000])
def test_a_counter_that_disagrees_with_the_cards_power_gives_way_to_it(rig, make, error):
    rig.card.counter_error = error
    gpu = rig.window(make(), 10)["gpu"]
    assert (gpu.source, gpu.joules) == ("nvml_polled", approx(curve_joules(0, 10), rel=1e-3))
    assert "the energy counter gave" in gpu.note
    assert rig.window(make(), 0.5)["gpu"].source == "nvml_polled"  # a later run needs no second lesson
    assert rig.window(make("another"), 0.5)["gpu"].source == "nvml_counter"


def test_short_windows_are_pooled_to_catch_a_wrong_counter(rig, make):
    rig.card.counter_error = 0.57
    meter = make()
    sources = [rig.window(meter, 0.5)["gpu"].source for _ in range(12)]
    assert (sources[0], sources[-1]) == ("nvml_counter", "nvml_polled")


def test_a_counter_that_goes_wrong_late_is_caught(rig, make):
    meter = make()
    assert rig.window(meter, 100, step=0.5)["gpu"].source == "nvml_counter"
    rig.card.counter_error, rig.card.offset_joules = 0.5, 5e6 + 0.5 * curve_joules(0, 100)
    assert rig.window(meter, 10)["gpu"].source == "nvml_polled"


@pytest.mark.parametrize("seed", range(5))
def test_power_that_lags_behind_bursts_of_work_does_not_discredit_the_counter(rig, make, seed):
    """Recent cards report the mean of the last second, so a burst's power arrives after its window."""
    rng, tenths = random.Random(seed), [20] * 10

    def tick():
        return math.floor(rig.now * 10 + 1e-6) + 10

    getattr(pynvml, COUNTER).side_effect = lambda card: 100 * sum(tenths[: tick()])
    getattr(pynvml, POWER).side_effect = lambda card: 100 * sum(tenths[tick() - 10 : tick()])
    meter = make()
    for _ in range(15):
        work, rest = rng.choice([2, 8, 25, 60]), rng.choice([0, 0, 3, 20])
        tenths += [rng.choice([20, 350])] * work + [20] * rest
        assert rig.window(meter, work / 10)["gpu"].source == "nvml_counter"
        rig.wait(rest / 10)
