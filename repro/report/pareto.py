"""Accuracy against energy, with the Pareto front: one figure for each data set, machine and pipeline."""

from repro.advice.candidates import Candidate, Grounds
from repro.advice.constraints import Constraints, label_cost
from repro.advice.gather import gather
from repro.advice.output import digits, route
from repro.advice.ranking import pareto_front
from repro.english import count
from repro.render.wording import seeds_note, unit_for
from repro.report.chart import Chart, Panel, Style, Trace, Wording
from repro.results import Results
from repro.study.evaluations import FINAL
from repro.study.settings import JOULES

WIDE_RANGE = 6


def pareto_charts(results: Results) -> list[Chart]:
    groups, left_out = gather(results)
    charts = [_chart(results, grounds, candidates) for grounds, candidates in groups.items()]
    for chart, grounds in zip(charts, groups, strict=True):
        if any(other.hardware != grounds.hardware for other in groups):
            chart.title += f" on {grounds.hardware}"
        chart.notes += [f"Left out: {count(number, 'candidate')} {why}." for why, number in left_out.items()]
    return charts


def _trained_by(one: Candidate) -> str:
    """A cell of no epochs has a method among its settings, which did nothing to it."""
    return one.settings["method"] if one.settings["epochs"] else route(one)


def _chart(results: Results, grounds: Grounds, candidates: list[Candidate]) -> Chart:
    words = Wording(results.plan)
    backbones = list(dict.fromkeys(one.settings["backbone"] for one in candidates))
    colours = list(dict.fromkeys([*words.methods, *map(_trained_by, candidates)]))
    methods = [method for method in colours if method in map(_trained_by, candidates)]
    basis = ", ".join(dict.fromkeys(word for one in candidates for word in one.basis))
    pricings, notes = {"Training": Constraints()}, []
    if cost := label_cost(results.plan.study.params):
        pricings["Training and labelling"] = Constraints(label_joules=cost[0] * cost[1])
        notes.append(
            f"Labelling is modelled: {digits(cost[0])} W for {digits(cost[1])} s, for each label that "
            "training or the classifier uses."
        )
    if any(one.adaptation for one in candidates):
        notes.append("Training includes fitting and scoring the classifier.")
    unit = unit_for(max(pricing.total(one) for pricing in pricings.values() for one in candidates))

    def style(one: Candidate) -> Style:
        colour = colours.index(_trained_by(one))
        return Style(colour, backbones.index(one.settings["backbone"]) if backbones[1:] else colour)

    def described(one: Candidate) -> str:
        names = ["backbone"] if len(backbones) > 1 else []
        named = {name: one.settings.get(name) for name in ("method", *names, "fraction", "label_fraction")}
        named["method"] = _trained_by(one)
        if one.evaluation != FINAL:
            named["evaluation"] = one.evaluation
        return words.phrase((named | dict(one.extras)).items())

    panels, numbered = [], list[Candidate]()
    for title, pricing in pricings.items():
        places = {id(one): float(pricing.total(one) / JOULES[unit]) for one in candidates}
        front = pareto_front(candidates, pricing)
        numbered += [one for one in front if one not in numbered]
        panels.append(
            Panel(
                title=title if len(pricings) > 1 else "",
                x_label=f"{title} energy ({unit}, {basis})"
                if len(pricings) == 1
                else f"Energy ({unit}, {basis})",
                y_label=f"{grounds.chosen_on.capitalize()} accuracy (%)",
                traces=[
                    Trace(
                        style(c),
                        [places[id(c)]],
                        [c.score],
                        [bool(c.caveats)],
                        [c.interval],
                    )
                    for c in candidates
                ],
                scale="accuracy",
                texts=[(places[id(c)], c.score, str(numbered.index(c) + 1)) for c in front],
                front=[(places[id(one)], one.score) for one in front],
                log_x=0 < min(places.values()) * WIDE_RANGE < max(places.values()),
            )
        )
    legend = []
    for method in methods:
        colour = colours.index(method)
        legend.append((words.value("method", method), Style(colour, None if backbones[1:] else colour)))
    if len(backbones) > 1:
        legend += [
            (words.value("backbone", name), Style(None, index)) for index, name in enumerate(backbones)
        ]
    notes = [
        "The line and the numbers mark the Pareto front, where nothing is both cheaper and more accurate.",
        *seeds_note((one.seeds for one in candidates), "Whiskers show"),
        f"Meters: {grounds.meters}, on {', '.join([grounds.hardware, *grounds.conditions])}.",
        *dict.fromkeys(text for one in candidates for text in one.assumptions),
        *notes,
    ]
    if caveats := dict.fromkeys(text for one in candidates for text in one.caveats):
        notes.append(f"Open markers: {'; '.join(caveats)}.")
    dataset = words.value("dataset", grounds.dataset)
    title = f"Accuracy and energy on {dataset}, metered in the {grounds.pipeline} pipeline"
    name = f"pareto {grounds.dataset} {grounds.pipeline}"
    return Chart(name, title, "scatter", panels, len(panels), legend, notes, list(map(described, numbered)))
