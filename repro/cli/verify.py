"""`repro verify`."""

import sys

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
    from repro.results import load_all, results_folder
    from repro.verdicts.checks import exit_status

    studies = load_all(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
        only=only,
    )
    judged = [(study, study.verify(only or ())) for study in studies]
    checks = [check for _, group in judged for check in group]
    if as_json:
        described = [
            {
                "study": study.plan.heading,
                "unchecked": study.unchecked(),
                "notices": study.notices,
                "alternatives": listing.alternative_records(study.alternatives()),
            }
            for study in studies
        ]
        card = listing.verified_scorecard(judged, bool(only))
        print(formats.as_json(listing.as_record(checks, card) | {"studies": described}))
    elif studies:
        terminal.show(*summary.verification(judged, only or (), everything))
    if not studies:
        root = results_folder(artifacts, published)
        print(f"There are no results in {root}. Start with `repro run smoke`.", file=sys.stderr)
    raise typer.Exit(exit_status(checks))
