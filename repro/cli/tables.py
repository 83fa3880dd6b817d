"""`repro tables`."""

import sys
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from repro.cli import options
from repro.errors import Exit, InputError

if TYPE_CHECKING:
    from repro.analysis.tables.compute import TableValues


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
Names = Annotated[list[str] | None, typer.Option("--table", metavar="NAME", help="Print only this table.")]
# A study's heading, one of its tables, and the cells that `--only` selected.
Shown = tuple[str, "TableValues", set[str] | None]


def tables(
    spec: options.OptionalSpec = None,
    form: FormatOption = Format.text,
    names: Names = None,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Print a study's tables, measured beside printed."""
    from repro.analysis.plans import matching_plans, open_plans
    from repro.analysis.results import Results
    from repro.render.layout import selected_rows
    from repro.study.values import nearest

    root = options.results_folder(artifacts, published)
    plans = matching_plans(open_plans(spec, root, overrides, smoke, plugins), only or ())
    known = {name for plan in plans for name in plan.study.tables}
    for name in names or ():
        if plans and name not in known:
            raise InputError(f"--table: there is no table '{name}'. {nearest(name, known)}")
    shown: list[Shown] = []
    for plan in plans:
        results = Results(plan, root)
        selected = {cell.id for cell in plan.select(only)} if only else None
        for name, sheet in results.measured.items():
            wanted = name in names if names else results.listed(name, selected)
            if wanted and selected_rows(sheet, selected):
                shown.append((plan.heading, sheet, selected))
    if shown or form == Format.json:
        print(_render(shown, form))
    if not shown:
        why = "No table has a row to show" if plans else f"There are no results in {root}"
        print(f"{why}. See `repro run` and `repro query`.", file=sys.stderr)
        raise typer.Exit(Exit.INCOMPLETE)


def _render(shown: list[Shown], form: Format) -> str:
    from repro.render import formats
    from repro.render.layout import lay_out, notes, records, selected_rows

    if form == Format.json:
        described = [
            {
                "study": study,
                "table": sheet.table.name,
                "title": sheet.table.declared.title,
                "keys": sheet.table.keys,
                "rows": records(sheet, selected),
                "notes": notes(sheet, selected_rows(sheet, selected)),
            }
            for study, sheet, selected in shown
        ]
        return formats.as_json({"tables": described})
    if form == Format.csv:
        rows = [
            {"study": study, "table": sheet.table.name} | record
            for study, sheet, selected in shown
            for record in records(sheet, selected)
        ]
        header = list(dict.fromkeys(name for row in rows for name in row))
        return formats.as_csv(header, (map(row.get, header) for row in rows))
    grids = [(study, lay_out(sheet, selected)) for study, sheet, selected in shown]
    return "\n\n".join(
        formats.GRID_FORMATS[form](replace(g, title=f"{study}: {g.title}")) for study, g in grids
    )
