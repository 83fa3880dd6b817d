"""Checking a study's figures against its tables, with no data."""

from collections.abc import Collection, Iterable

from repro.errors import InputError
from repro.study.figures import Figure
from repro.tables.database import is_numeric
from repro.tables.lineage import Lineage
from repro.tables.schema import TableSchema, require_known

MAX_PANELS = 36


def require_numbers(place: str, table: TableSchema, names: Iterable[str]) -> None:
    numbers = [name for name, column in table.columns.items() if column.numeric]
    require_known(place, f"a column of numbers in the table '{table.name}'", names, numbers)


def check_figures(lineage: Lineage) -> None:
    for name, figure in lineage.plan.study.figures.items():
        place = f"{lineage.plan.places[f'figures.{name}']}: figure '{name}'"
        require_known(place, "a table", [figure.table], lineage.tables)
        _check(place, figure, lineage.tables[figure.table])


def _check(place: str, figure: Figure, table: TableSchema) -> None:
    require_known(place, f"a key or column of '{table.name}'", figure.x + figure.series, table.types)
    require_known(place, f"a key of '{table.name}'", figure.panels, table.keys)
    require_numbers(place, table, figure.y)
    if figure.x_scale == "log" and not is_numeric(table.types[figure.x[0]]):
        raise InputError(f"{place}: '{figure.x[0]}' is not a number, so it has no logarithmic scale.")
    if figure.kind == "bar" and len({table.columns[name].declared.unit for name in figure.y}) > 1:
        raise InputError(f"{place}: a bar stacks its `y` columns, so they need the same `unit`.")

    def distinct(names: Collection[str]) -> int:
        positions = [position for position, key in enumerate(table.keys) if key in names]
        return len({tuple(row[position] for position in positions) for row in table.rows})

    if (panels := distinct(figure.panels) * (1 if figure.kind == "bar" else len(figure.y))) > MAX_PANELS:
        raise InputError(f"{place}: it has {panels} panels; the limit is {MAX_PANELS}.")
    used = {*figure.x, *figure.series, *figure.panels}
    for key in table.keys if figure.kind != "scatter" else ():
        if distinct(used | {key}) > distinct(used):
            raise InputError(
                f"{place}: rows that differ in '{key}' would be drawn as one. "
                f"Put it in {'`x`' if figure.kind == 'bar' else '`series`'} or `panels`."
            )
