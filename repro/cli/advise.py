"""`repro advise`."""

import sys
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer

from repro.cli import options
from repro.errors import Exit, InputError

Budget = Annotated[
    str | None,
    typer.Option("--budget", metavar="ENERGY", help="The most energy to spend in all, in J, kJ, Wh or kWh."),
]
Accuracy = Annotated[str | None, typer.Option("--accuracy", metavar="PERCENT", help="The accuracy to reach.")]
Memory = Annotated[
    str | None,
    typer.Option("--memory", metavar="SIZE", help="The most that training may hold, such as 512MB."),
]
Inferences = Annotated[
    str | None,
    typer.Option("--inferences", metavar="N", help="Add the energy of classifying N images, such as 1M."),
]
CostFiles = Annotated[
    list[Path] | None,
    typer.Option("--inference-cost", metavar="FILE", help="What `predict --json` printed on the device."),
]
Watts = Annotated[
    str | None,
    typer.Option(
        "--label-watts", metavar="W", help="The power drawn while labelling. By default, params.label_watts."
    ),
]
Seconds = Annotated[
    str | None,
    typer.Option(
        "--label-seconds", metavar="S", help="The time for one label. By default, params.label_seconds."
    ),
]
KnnLabels = Annotated[
    bool,
    typer.Option("--count-knn-labels", help="With --printed, also charge the labels that kNN votes with."),
]
Printed = Annotated[bool, typer.Option("--printed", help="Use the paper's printed table, not your results.")]


def advise(
    spec: options.OptionalSpec = None,
    budget: Budget = None,
    accuracy: Accuracy = None,
    memory: Memory = None,
    inferences: Inferences = None,
    cost_files: CostFiles = None,
    watts: Watts = None,
    seconds: Seconds = None,
    count_knn_labels: KnnLabels = False,
    printed: Printed = False,
    as_json: options.Json = False,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    with_published: options.WithPublished = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Name the best measured way to train under a budget.

    With --budget, the most accurate that fits. With --accuracy, or both, the cheapest that reaches it.
    """
    from repro.advice.constraints import label_cost, read_constraints
    from repro.advice.gather import gather
    from repro.advice.inference import InferenceCosts
    from repro.advice.output import as_blocks
    from repro.advice.recommendation import Recommendation, as_record
    from repro.render import formats
    from repro.render.hints import study_arguments
    from repro.render.terminal import show
    from repro.results import Studies

    if printed and (spec is None or smoke or any(not o.startswith("params.") for o in overrides or ())):
        raise InputError("--printed needs a study as the paper ran it: no --smoke, and --set only params.")
    if printed and (memory or inferences):
        raise InputError("--memory and --inferences need runs of your own, not --printed tables.")
    if cost_files and inferences is None:
        raise InputError("--inference-cost needs --inferences, such as 1M.")
    inference_costs = InferenceCosts(cost_files or (), plugins or ())
    answers, left_out = [], []
    for results in Studies(
        spec,
        artifacts=artifacts,
        published=published,
        with_published=with_published,
        overrides=overrides,
        smoke=smoke,
        plugins=plugins,
        only=only,
    ).load():
        plan = results.plan
        groups, reasons = gather(results, only or (), printed)
        cost = label_cost(plan.study.params, watts, seconds)
        label_joules = cost[0] * cost[1] if cost else Fraction(0)
        in_joules = all(grounds.in_joules for grounds in groups)
        constraints = read_constraints(
            budget, accuracy, memory, inferences, label_joules, count_knn_labels or not printed, in_joules
        )
        if constraints.inferences:
            groups = inference_costs.added_to(results, groups, reasons)
        arguments = [] if printed or published else study_arguments(results)
        answers += [
            Recommendation(plan, candidates, constraints, cost, arguments) for candidates in groups.values()
        ]
        left_out += [(plan.heading, why, number) for why, number in reasons.items()]

    if as_json:
        gaps = [{"study": study, "reason": why, "choices": number} for study, why, number in left_out]
        print(formats.as_json({"answers": list(map(as_record, answers)), "left_out": gaps}))
    else:
        show(*as_blocks(answers, left_out))
    if not answers:
        advice = "No candidate has both a sound accuracy and a sound energy. See `repro run`, or --printed."
        print("The paper prints none of these." if printed else advice, file=sys.stderr)
        raise typer.Exit(Exit.INCOMPLETE)
    raise typer.Exit(Exit.OK if any(answer.ranking for answer in answers) else Exit.FAILED)
