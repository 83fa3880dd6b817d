"""A way to train, with its accuracy, energy and labels, and what a table needs to offer one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from repro.analysis.figures import require_known, require_numbers
from repro.analysis.tables.comparability import Comparability
from repro.analysis.tables.lineage import Lineage
from repro.errors import InputError
from repro.study.settings import RUN_ONLY, Settings
from repro.study.tables import Column
from repro.study.values import show

JOULES = {"J": 1, "kJ": 1000, "Wh": 3600, "kWh": 3_600_000}
REPEATS = {"seed", *(name for name, info in Settings.model_fields.items() if RUN_ONLY in info.metadata)}
NAMING = ("dataset", "method", "backbone", "fraction")


@dataclass(frozen=True)
class Ground:
    """What choices must have in common to be compared."""

    dataset: str
    hardware: str
    pipeline: str
    meters: str
    in_joules: bool = True
    """False for printed energy that has no unit."""


@dataclass(frozen=True)
class Choice:
    ground: Ground
    settings: Mapping[str, Any]
    """Those that all the cells behind its accuracy have."""
    accuracy: float
    training: Fraction
    """Joules, if the ground has a unit."""
    labels: int
    knn_labels: int
    label_share: float
    cells: tuple[str, ...] = ()
    basis: tuple[str, ...] = ()
    """Words for how the energy was had, such as measured, modelled or extrapolated."""
    assumptions: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The settings that tell it from others of the same method, backbone and shares."""


@dataclass(frozen=True)
class Menu:
    grounds: dict[Ground, list[Choice]]
    left_out: dict[str, int]
    """How many choices, for each reason."""


def exact(value: float) -> Fraction:
    """The number as it is written, so that 0.26 kWh is within a budget of 260 Wh."""
    return Fraction(repr(value))


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for one in settings for name in one if name not in REPEATS)
    return [name for name in names if len({show(one.get(name)) for one in settings}) > 1]


def origin(values: Iterable[tuple[Column, Comparability]]) -> str:
    """Only a sensor's joules, with nothing added, are called measured."""
    sensors, assumed = set[bool](), False
    for column, comparability in values:
        sensors.update(
            sensor for part, _, sensor in comparability.sources if column.component in (None, part)
        )
        assumed = assumed or bool(column.assumes)
    if True not in sensors:
        return "modelled"
    return "estimated" if assumed else "part modelled" if False in sensors else "measured"


def check_advice(lineage: Lineage) -> None:
    plan, advice = lineage.plan, lineage.plan.study.advice
    if advice is None:
        return
    place, cells = f"{plan.places['advice']}: advice", {cell.id: cell for cell in plan.cells}
    require_known(place, "a table", advice.tables, lineage.tables)
    for name, offer in advice.tables.items():
        table = lineage.tables[name]
        require_numbers(place, table, [offer.accuracy, offer.energy])
        accuracy, energy = table.columns[offer.accuracy], table.columns[offer.energy]
        if isinstance(offer.epochs, str):
            positive = [param for param, value in plan.study.params.items() if value > 0]
            require_known(place, "a number of epochs, or a param above 0", [offer.epochs], positive)
        if not energy.energy:
            raise InputError(f"{place}: '{offer.energy}' of '{name}' does not come from the meter.")
        if energy.declared.unit in JOULES and energy.declared.unit != offer.unit:
            raise InputError(
                f"{place}: '{offer.energy}' of '{name}' is in {energy.declared.unit}, not {offer.unit}."
            )
        for key in table.rows:
            mixed = varying([cells[cell].settings for cell in accuracy.cells(key)])
            for setting in (s for s in (*NAMING, "label_fraction", "epochs") if s in mixed):
                raise InputError(
                    f"{place}: a row of '{name}' mixes cells that differ in '{setting}'. "
                    f"Make it a key, or give the column '{offer.accuracy}' its own `from`."
                )
    if advice.printed and not any(lineage.tables[name].declared.reference for name in advice.tables):
        raise InputError(f"{place}: `printed` needs a table that has a `reference`.")
