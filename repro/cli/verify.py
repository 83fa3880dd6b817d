"""`repro verify`."""

import sys

import typer

from repro.cli import options


def verify(
    spec: options.OptionalSpec = None,
    as_json: options.Json = False,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Judge each printed value and claim against what was measured."""
    from repro.analysis.plans import matching_plans, open_plans
    from repro.analysis.results import Results
    from repro.analysis.verdicts.checks import exit_status
    from repro.render import formats
    from repro.render.listing import check_record, listing

    root = options.results_folder(artifacts, published)
    plans = matching_plans(open_plans(spec, root, overrides, smoke, plugins), only or ())
    judged = [(plan.heading, Results(plan, root).verify(only or ())) for plan in plans]
    checks = [check for _, group in judged for check in group]
    if as_json:
        print(formats.as_json({"checks": list(map(check_record, checks))}))
    elif plans:
        print("\n\n".join(listing(heading, group, "measured") for heading, group in judged))
    if not plans:
        print(f"There are no results in {root}. Start with `repro run smoke`.", file=sys.stderr)
    raise typer.Exit(exit_status(checks))
