"""`repro query`."""

from typing import Annotated

import typer

from repro.cli import options
from repro.cli.tables import Format, FormatOption
from repro.errors import InputError

Sql = Annotated[str, typer.Argument(metavar="SQL", help="One SELECT.")]
StudyOption = Annotated[
    str | None, typer.Option("--study", metavar="SPEC", help="Its cells and tables. All runs if left out.")
]


def query(
    sql: Sql,
    study: StudyOption = None,
    form: FormatOption = Format.text,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Run SQL over the views results, epochs, energy, embeddings and params."""
    from repro.analysis.plans import all_runs, open_plans
    from repro.analysis.results import Results
    from repro.render import formats
    from repro.render.layout import Grid
    from repro.study.values import show

    root = options.results_folder(artifacts, published)
    if study is None and (overrides or smoke):
        raise InputError("--set and --smoke need --study.")
    plan = all_runs(root) if study is None else open_plans(study, root, overrides, smoke, plugins)[0]
    answer = Results(plan, root).query(sql)
    if form == Format.json:
        if len(set(answer.columns)) < len(answer.columns):
            raise InputError("Two columns have the same name, which JSON cannot hold. Rename one with AS.")
        print(formats.as_json([dict(zip(answer.columns, row, strict=True)) for row in answer.rows]))
    elif form == Format.csv:
        print(formats.as_csv(answer.columns, answer.rows))
    else:
        rows = [[f"{v:.10g}" if isinstance(v, float) else show(v) for v in row] for row in answer.rows]
        leading = next((i for i, kind in enumerate(answer.types) if kind != "VARCHAR"), len(answer.types))
        print(formats.GRID_FORMATS[form](Grid("", [(name,) for name in answer.columns], rows, leading)))
