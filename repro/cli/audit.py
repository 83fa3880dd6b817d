"""`repro audit`."""

import sys

import typer

from repro.cli import options


def audit(
    spec: options.OptionalSpec = None,
    as_json: options.Json = False,
    everything: options.All = False,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Recompute a paper's claims from its own printed tables.

    It needs no run. With no STUDY and no results, it audits the bundled papers.
    """
    from repro.render import formats, listing, summary, terminal
    from repro.results import Studies, load
    from repro.study.bundled import bundled_studies
    from repro.verdicts.checks import exit_status
    from repro.verdicts.scorecard import scorecard

    studies = Studies(
        spec, artifacts=artifacts, published=published, overrides=overrides, smoke=smoke, plugins=plugins
    ).load()
    if not studies:
        bundled = (load(name, artifacts=artifacts, plugins=plugins) for name in bundled_studies())
        studies = [study for study in bundled if study.plan.study.citation]
    if smoke or any(not override.strip().startswith("params.") for override in overrides or ()):
        print("The audit reads no run, so only --set params.NAME can change its verdicts.", file=sys.stderr)
    # Variants of a study print the same tables. The plainest has the shortest heading.
    studies.sort(key=lambda study: -len(study.plan.heading))
    plainest = {(study.plan.study.name, study.plan.origin): study for study in studies}
    judged = [(plainest[key], plainest[key].audit()) for key in sorted(plainest)]
    checks = [check for _, group in judged for check in group]
    if as_json:
        print(formats.as_json(listing.as_record(checks, scorecard(checks))))
    else:
        terminal.show(*summary.audit_findings(judged, everything))
    raise typer.Exit(exit_status(checks))
