import pytest
from pytest import approx

from repro.energy import sysfs
from repro.energy.meter import Meter
from tests.energy.rig import UUID, by_component, curve_joules, deny_rapl


def cpu_meter():
    return Meter(None, lambda: None)


def test_rapl_sums_sockets_and_counts_nothing_twice(rig):
    rig.add_host()
    rig.add_zone("intel-rapl/intel-rapl:0/intel-rapl:0:0", "core", 45)
    rig.add_zone("intel-rapl/intel-rapl:1", "package-1", 40)
    rig.add_zone("intel-rapl/intel-rapl:2", "psys", 130)
    rig.add_zone("intel-rapl-mmio/intel-rapl-mmio:0", "package-0", 60)
    readings = rig.window(cpu_meter(), 10, step=1)
    assert {name: reading.joules for name, reading in readings.items()} == approx({"cpu": 1000, "ram": 80})
    assert all(reading.source == "rapl" and reading.measured for reading in readings.values())


@pytest.mark.parametrize(
    ("zones", "watts"),
    [
        ([("package-0-die-0", 1000, 68), ("package-0-die-1", 1000, 68)], 68),
        ([("package-0-die-0", 1000, 68), ("package-0-die-1", 1000.07, 68)], 68),
        ([("package-0-die-0", 1000, 68), ("package-0-die-1", 7000, 50)], 118),
        ([(f"package-{p}-die-{d}", 1000 + 500 * p, 68 - p) for p in (0, 1) for d in range(4)], 135),
        ([("package-0", 1000, 68), ("package-1", 1000, 68)], 136),
    ],
    ids=["mirrored", "read an update apart", "distinct", "two mirrored sockets", "sockets alike by chance"],
)
def test_dies_that_mirror_one_counter_count_once(rig, zones, watts):
    for index, (name, start, power) in enumerate(zones):
        top = f"intel-rapl/intel-rapl:{index}"
        rig.add_zone(top, name, power, start_joules=start)
        rig.add_zone(f"{top}/intel-rapl:{index}:0", "dram", power / 10, start_joules=start + 3000)
    readings = rig.window(cpu_meter(), 10, step=1)
    assert (readings["cpu"].joules, readings["ram"].joules) == approx((10 * watts, watts))


def test_a_window_of_several_wraps_loses_nothing(rig):
    rig.add_host()
    rig.add_zone("intel-rapl/intel-rapl:1", "package-1", 280, range_joules=65_532)
    cpu = rig.window(cpu_meter(), 600, step=10)["cpu"]
    assert cpu.joules == approx(600 * (60 + 280))
    assert "wrapped" in cpu.note


def test_a_pause_that_could_hide_a_wrap_voids_the_window(rig):
    rig.add_host()
    cpu = rig.window(cpu_meter(), 5000, step=5000)["cpu"]
    assert cpu.joules is None and "may have wrapped" in cpu.note


@pytest.mark.parametrize(("text", "reason"), [("5\n", "reset"), ("", "holds no number")])
def test_a_reset_or_garbled_counter_is_not_taken_for_a_wrap(rig, text, reason):
    package = rig.add_host()
    meter = cpu_meter()
    meter.start()
    rig.wait(1)
    (package / "energy_uj").write_text(text)
    cpu = by_component(meter.stop())["cpu"]
    assert cpu.joules is None and reason in cpu.note


@pytest.mark.parametrize("fault", ["root only", "masked", "reads zero"])
def test_unusable_rapl_gives_a_labelled_model(rig, monkeypatch, fault):
    if fault == "root only":
        rig.add_host()
        deny_rapl(monkeypatch)
    elif fault == "masked":
        (rig.root / sysfs.POWERCAP).mkdir(parents=True)
    else:
        rig.add_zone("intel-rapl/intel-rapl:0", "package-0", 0, start_joules=0)
    readings = rig.window(cpu_meter(), 1)
    assert [reading.source for reading in readings.values()] == [
        "codecarbon_cpu_time",
        "codecarbon_ram_resident",
    ]
    assert all(reading.joules > 0 and not reading.measured for reading in readings.values())


def test_rapl_is_read_where_a_container_mounts_it(rig):
    rig.add_zone("intel-rapl/intel-rapl:0", "package-0", 60, tree="powercap")
    readings = rig.window(cpu_meter(), 1)
    assert (readings["cpu"].source, readings["cpu"].joules) == ("rapl", approx(60))
    assert readings["ram"].source == "codecarbon_ram_resident"


def test_an_orin_nano_counts_its_input_rail_alone(rig):
    rig.add_rails("1-0040", VDD_IN=0.1, VDD_CPU_GPU_CV=0.06, VDD_SOC=0.02)
    rig.refuse("nvmlDeviceGetTotalEnergyConsumption")
    rig.refuse("nvmlDeviceGetPowerUsage")
    meter = Meter(UUID, lambda: None)
    readings = rig.window(meter, 10)
    board = readings["board"]
    assert (board.source, board.measured) == ("ina3221", True)
    assert board.joules == approx(0.1 * curve_joules(0, 10), rel=1e-3)
    assert readings["gpu"].joules is None
    assert meter.facts()["idle_watts"] == approx(15)


def test_an_agx_orin_sums_its_three_supplies(rig):
    rig.add_rails("1-0040", VDD_GPU_SOC=0.1, VDD_CPU_CV=0.05, VIN_SYS_5V0=0.05)
    rig.add_rails("1-0041", VDDQ_VDD2_1V8AO=0.02)
    assert rig.window(cpu_meter(), 10)["board"].joules == approx(0.2 * curve_joules(0, 10), rel=1e-3)


@pytest.mark.parametrize(("rails", "reason"), [({"VDD_NEW": 0.1}, "VDD_NEW"), ({"VDD_IN": 0}, "0 W")])
def test_a_jetson_with_unknown_or_dead_rails_is_unknown(rig, rails, reason):
    rig.add_rails("1-0040", **rails)
    (rig.root / "etc").mkdir()
    (rig.root / "etc/nv_tegra_release").touch()
    board = rig.window(cpu_meter(), 1)["board"]
    assert board.joules is None and reason in board.note
