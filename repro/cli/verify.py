"""`repro verify`."""

import sys
from typing import Any

import typer

from repro.cli import options


def verify(
    spec: options.OptionalSpec = None,
    as_json: options.Json = False,
    everything: options.All = False,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    with_published: options.WithPublished = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Judge each printed value and claim against what was measured."""
    from repro.render import formats, listing, summary, terminal
    from repro.results import Results, Studies
    from repro.verdicts.checks import exit_status
    from repro.verdicts.scorecard import combined

    studies = Studies(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
        only=only,
    )

    def judge(results: Results) -> tuple[summary.Verified, dict[str, Any]]:
        described = {
            "study": results.plan.heading,
            "unchecked": results.unchecked(),
            "notices": results.notices,
            "alternatives": listing.alternative_records(results.alternatives() if as_json else []),
        }
        return summary.verified(results, results.verify(only or ()), only or (), everything), described

    judged = studies.map(judge)
    checks = [check for study, _ in judged for check in study.checks]
    if as_json:
        record = listing.as_record(checks, combined(study.card for study, _ in judged))
        print(formats.as_json(record | {"studies": [described for _, described in judged]}))
    elif judged:
        terminal.show(*summary.verification([study for study, _ in judged], everything))
    if not judged:
        print(f"There are no results in {studies.root}. Start with `repro run smoke`.", file=sys.stderr)
    raise typer.Exit(exit_status(checks))
