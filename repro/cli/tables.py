"""`repro tables`."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repro.cli import options
from repro.errors import Exit, InputError

if TYPE_CHECKING:
    from repro.results import Results
    from repro.tables.values import TableValues


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
Names = Annotated[list[str] | None, typer.Option("--table", metavar="NAME", help="Print only this table.")]
Measured = Annotated[
    bool, typer.Option("--measured", help="Leave out the printed values, and give mean ± SD over seeds.")
]


def tables(
    spec: options.OptionalSpec = None,
    form: FormatOption = Format.text,
    names: Names = None,
    measured: Measured = False,
    everything: options.All = False,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    with_published: options.WithPublished = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Print a study's tables, measured beside printed."""
    from repro.render import formats, listing, summary, terminal
    from repro.results import Studies, results_folder
    from repro.study.values import nearest

    if measured and form in (Format.csv, Format.json):
        raise InputError(f"--measured lays out text, markdown or latex. In {form}, each number has a column.")
    studies = Studies(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
        only=only,
    ).load()
    chosen = [(study, summary.chosen_tables(study, names or (), only or ())) for study in studies]
    if measured:
        chosen = [(study, [values for values in group if values.table.cells]) for study, group in chosen]
    shown = [(study, values) for study, group in chosen for values in group]
    known = {name for study in studies for name in study.plan.study.tables}
    for name in (names or ()) if studies else ():
        if name not in known:
            raise InputError(f"--table: there is no table '{name}'. {nearest(name, known)}")
        if shown and all(values.table.name != name for _, values in shown):
            print(f"The table '{name}' has no row to show.", file=sys.stderr)
    choices = (
        []
        if names or only or measured
        else [grid for study in studies for grid in summary.alternatives_grids(study)]
    )
    if form == Format.json:
        alternatives = [
            {"study": study.plan.heading} | record
            for study in studies
            for record in listing.alternative_records(study.alternatives())
        ]
        print(
            formats.as_json(
                {
                    "tables": [_described(study, values) for study, values in shown],
                    "alternatives": alternatives,
                }
            )
        )
    elif form == Format.csv and shown:
        print(_as_csv([_described(study, values) for study, values in shown]))
    elif form == Format.text and shown and not (everything or names):
        terminal.show(
            *(block for study, group in chosen for block in summary.tidy_tables(study, group, measured)),
            *(block for grid in choices for block in ("", grid)),
        )
    else:
        grids = [summary.table_grid(study, values, form == Format.latex, measured) for study, values in shown]
        formats.print_grids(form, *grids, *choices)
    if notices := [block for study in studies for block in summary.notices(study)]:
        print(terminal.as_text(*notices), file=sys.stdout if form == Format.text else sys.stderr)
    if not shown:
        root = results_folder(artifacts, published)
        why = "No table has a row to show" if studies else f"There are no results in {root}"
        print(f"{why}. See `repro run` and `repro query`.", file=sys.stderr)
        raise typer.Exit(Exit.INCOMPLETE)


def _described(study: "Results", values: "TableValues") -> dict[str, Any]:
    from repro.render.layout import notes
    from repro.tables.records import records

    table = values.table
    if not table.cells:  # a printed value must not come out under the name of a measured one
        values = study.tables.get(table.name)
    about = {
        "study": study.plan.heading,
        "table": table.name,
        "title": table.declared.title,
        "keys": table.keys,
    }
    return about | {"rows": records(values), "notes": notes(values)}


def _as_csv(described: list[dict[str, Any]]) -> str:
    from repro.render.formats import as_csv

    rows = [{"study": t["study"], "table": t["table"]} | record for t in described for record in t["rows"]]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return as_csv(header, (map(row.get, header) for row in rows))
