"""`repro advise`."""

import sys
from typing import Annotated

import typer

from repro.cli import options
from repro.errors import Exit, InputError

Budget = Annotated[
    str | None,
    typer.Option("--budget", metavar="ENERGY", help="For training and labelling, in J, kJ, Wh or kWh."),
]
Accuracy = Annotated[
    str | None, typer.Option("--accuracy", metavar="PERCENT", help="The kNN accuracy to reach.")
]
Watts = Annotated[
    str | None,
    typer.Option("--label-watts", metavar="W", help="Power while labelling. params.label_watts if left out."),
]
Seconds = Annotated[
    str | None,
    typer.Option(
        "--label-seconds", metavar="S", help="Time for one label. params.label_seconds if left out."
    ),
]
KnnLabels = Annotated[
    bool,
    typer.Option("--count-knn-labels", help="Also charge the labels that the kNN classifier votes with."),
]
Printed = Annotated[bool, typer.Option("--printed", help="Use the paper's printed table, not runs.")]


def advise(
    spec: options.OptionalSpec = None,
    budget: Budget = None,
    accuracy: Accuracy = None,
    watts: Watts = None,
    seconds: Seconds = None,
    count_knn_labels: KnnLabels = False,
    printed: Printed = False,
    as_json: options.Json = False,
    only: options.Only = None,
    overrides: options.Set = None,
    smoke: options.Smoke = False,
    published: options.Published = False,
    plugins: options.Plugins = None,
    artifacts: options.Artifacts = options.ARTIFACTS,
) -> None:
    """Name the best measured way to train under a budget.

    With --budget, the most accurate that fits. With --accuracy, or both, the cheapest that reaches it.
    """
    from repro.advice.candidates import gather
    from repro.advice.constraints import label_cost, read_question
    from repro.advice.output import answer, answer_record, answer_text
    from repro.analysis.plans import matching_plans, open_plans
    from repro.analysis.results import Results
    from repro.render import formats

    if printed and (spec is None or smoke or any(not o.startswith("params.") for o in overrides or ())):
        raise InputError("--printed needs a SPEC as the paper ran it: no --smoke, and --set for params only.")
    root = options.results_folder(artifacts, published)
    answers, left_out = [], []
    for plan in matching_plans(open_plans(spec, root, overrides, smoke, plugins), only or ()):
        menu = gather(Results(plan, root), root, only or (), printed)
        cost = label_cost(plan.study.params, watts, seconds)
        answers += answer(
            plan.heading, menu, read_question(budget, accuracy, cost, count_knn_labels, menu), cost
        )
        left_out += [{"study": plan.heading, "reason": why, "choices": n} for why, n in menu.left_out.items()]
    if as_json:
        print(formats.as_json({"answers": list(map(answer_record, answers)), "left_out": left_out}))
    elif answers:
        print("\n\n".join(map(answer_text, answers)))
        if len(answers) > 1:
            print(
                f"\nThese {len(answers)} answers differ in study, data set, hardware, pipeline or meters, "
                "so they are not compared with each other."
            )
    for gap in () if as_json else left_out:
        print(formats.one_line("Left out of {study}'s choices: {choices} {reason}.".format_map(gap)))
    if not answers:
        print(
            "The paper prints none of these."
            if printed
            else f"Nothing in {root} has both its accuracy and its energy. See `repro run`, or --printed.",
            file=sys.stderr,
        )
        raise typer.Exit(Exit.INCOMPLETE)
    raise typer.Exit(Exit.OK if any(found.ranking for found in answers) else Exit.FAILED)
