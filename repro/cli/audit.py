"""`repro audit`."""

import typer

from repro.cli import options


def audit(
    spec: options.OptionalSpec = None,
    as_json: options.Json = False,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Recompute a paper's claims from its own printed tables.

    It needs no run. With no SPEC and no results, it audits the bundled papers.
    """
    from repro.analysis.plans import open_plans
    from repro.analysis.results import Results
    from repro.analysis.verdicts.checks import exit_status
    from repro.render import formats
    from repro.render.listing import check_record, listing
    from repro.study.bundled import bundled_studies
    from repro.study.load import load_plan

    root = options.results_folder(artifacts, published)
    plans = open_plans(spec, root, overrides, smoke, plugins)
    plans = plans or [plan for plan in map(load_plan, bundled_studies().values()) if plan.references]
    # Variants of a study print the same tables. The plainest has the shortest heading.
    studies = {(p.study.name, p.origin): p for p in sorted(plans, key=lambda plan: -len(plan.heading))}
    judged = [(plan.heading, Results(plan, root).audit()) for _, plan in sorted(studies.items())]
    checks = [check for _, group in judged for check in group]
    if as_json:
        print(formats.as_json({"checks": list(map(check_record, checks))}))
    else:
        print("\n\n".join(listing(heading, group, "recomputed") for heading, group in judged))
    raise typer.Exit(exit_status(checks))
