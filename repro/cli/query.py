"""`repro query`."""

from pathlib import Path
from typing import Annotated

import typer

from repro.cli import options
from repro.cli.tables import Format, FormatOption
from repro.errors import InputError

Sql = Annotated[str, typer.Argument(metavar="SQL", help="One SELECT.")]
StudyOption = Annotated[
    str | None,
    typer.Option(
        "--study", metavar="STUDY", help="Read this study's cells and tables. By default, all stored cells."
    ),
]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="FILE.parquet", help="Write Parquet, and print nothing.")
]


def query(
    sql: Sql,
    study: StudyOption = None,
    form: FormatOption = Format.text,
    out: Out = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    with_published: options.WithPublished = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Run SQL over results, metrics, evaluations, epochs, energy and more."""
    import pyarrow.parquet as pq

    from repro.files import atomic
    from repro.render import formats
    from repro.render.grid import Grid
    from repro.results import load
    from repro.study.values import show

    if out and (out.suffix.lower() != ".parquet" or form != Format.text):
        raise InputError("--out writes a .parquet file. For another format, redirect what --format prints.")
    if study is None and (overrides or smoke):
        raise InputError("--set and --smoke need --study.")
    results = load(
        study,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
    )
    if out:
        table = results.query(sql)
        _require_distinct(table.column_names, "Parquet")
        with atomic(out.expanduser()) as scratch, scratch.open("wb") as file:
            pq.write_table(table, file, compression="zstd")
        return
    results.warn_of_stale_results()
    answer = results.select(sql)
    if form == Format.json:
        _require_distinct(answer.columns, "JSON")
        print(formats.as_json([dict(zip(answer.columns, row, strict=True)) for row in answer.rows]))
    elif form == Format.csv:
        print(formats.as_csv(answer.columns, answer.rows))
    else:
        rows = [[f"{v:.10g}" if isinstance(v, float) else show(v) for v in row] for row in answer.rows]
        leading = next((i for i, kind in enumerate(answer.types) if kind != "VARCHAR"), len(answer.types))
        formats.print_grids(form, Grid("", answer.columns, rows, leading))


def _require_distinct(columns: list[str], form: str) -> None:
    if len(set(columns)) < len(columns):
        raise InputError(f"Two columns have the same name, which {form} cannot hold. Rename one with AS.")
