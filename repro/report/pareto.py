"""Accuracy against energy, with the Pareto front: one figure for each data set, machine and pipeline."""

from dataclasses import replace
from pathlib import Path

from repro.advice.candidates import gather
from repro.advice.choices import JOULES, Choice, Ground
from repro.advice.constraints import label_cost
from repro.advice.output import digits, unit_for
from repro.advice.ranking import Question, pareto_front
from repro.analysis.results import Results
from repro.report.chart import Chart, Panel, Style, Trace, Wording

WIDE_RANGE = 6


def pareto_charts(results: Results, root: Path) -> list[Chart]:
    menu = gather(results, root)
    charts = [_chart(results, ground, choices) for ground, choices in menu.grounds.items()]
    for chart, ground in zip(charts, menu.grounds, strict=True):
        chart.title += f" on {ground.hardware}" * any(g.hardware != ground.hardware for g in menu.grounds)
        chart.notes += [f"Left out of the study's choices: {n} {why}." for why, n in menu.left_out.items()]
    return charts


def _chart(results: Results, ground: Ground, choices: list[Choice]) -> Chart:
    words = Wording(results.plan)
    backbones = list(dict.fromkeys(choice.settings["backbone"] for choice in choices))
    methods = [m for m in words.methods if any(choice.settings["method"] == m for choice in choices)]
    basis = ", ".join(dict.fromkeys(word for choice in choices for word in choice.basis))
    free = Question(None, None)
    questions, notes = {"Training": free}, []
    if (cost := label_cost(results.plan.study.params)) and any(choice.labels for choice in choices):
        questions["Training and labelling"] = replace(free, label_joules=cost[0] * cost[1])
        notes.append(f"Labelling is modelled: {digits(cost[0])} W for {digits(cost[1])} s a training label.")
    unit = unit_for(max(question.total(choice) for question in questions.values() for choice in choices))

    def style(choice: Choice) -> Style:
        colour = words.methods.index(choice.settings["method"])
        return Style(colour, backbones.index(choice.settings["backbone"]) if backbones[1:] else colour)

    def described(choice: Choice) -> str:
        names = ["method", *["backbone"] * (len(backbones) > 1), "fraction", "label_fraction"]
        return words.phrase(
            ({name: choice.settings.get(name) for name in names} | dict(choice.extras)).items()
        )

    panels, numbered = [], list[Choice]()
    for title, question in questions.items():
        places = {id(choice): float(question.total(choice) / JOULES[unit]) for choice in choices}
        front = pareto_front(choices, question)
        numbered += [choice for choice in front if choice not in numbered]
        panels.append(
            Panel(
                title=title if len(questions) > 1 else "",
                x_label=f"{title} energy ({unit}, {basis})"
                if len(questions) == 1
                else f"Energy ({unit}, {basis})",
                y_label="kNN accuracy (%)",
                traces=[Trace(style(c), [places[id(c)]], [c.accuracy], [bool(c.caveats)]) for c in choices],
                scale="accuracy",
                texts=[(places[id(c)], c.accuracy, str(numbered.index(c) + 1)) for c in front],
                front=[(places[id(choice)], choice.accuracy) for choice in front],
                log_x=0 < min(places.values()) * WIDE_RANGE < max(places.values()),
            )
        )
    legend = []
    for method in methods:
        colour = words.methods.index(method)
        legend.append((words.value("method", method), Style(colour, None if backbones[1:] else colour)))
    if len(backbones) > 1:
        legend += [
            (words.value("backbone", name), Style(None, index)) for index, name in enumerate(backbones)
        ]
    notes = [
        "The line and the numbers mark the Pareto front, where nothing is both cheaper and more accurate.",
        f"Meters: {ground.meters}, on {ground.hardware}.",
        *dict.fromkeys(text for choice in choices for text in choice.assumptions),
        *notes,
    ]
    if caveats := dict.fromkeys(text for choice in choices for text in choice.caveats):
        notes.append(f"Open markers: {'; '.join(caveats)}.")
    dataset = words.value("dataset", ground.dataset)
    title = f"Accuracy and energy on {dataset}, metered in the {ground.pipeline} pipeline"
    name = f"pareto {ground.dataset} {ground.pipeline}"
    return Chart(name, title, "scatter", panels, len(panels), legend, notes, list(map(described, numbered)))
