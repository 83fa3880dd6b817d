"""What a study cost in all, as a paragraph for a paper or a model card."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from repro.energy.reading import in_total
from repro.english import count, listed
from repro.render.wording import how_many_seeds, in_words, unit_for
from repro.results import Results
from repro.store.attempts import Attempt
from repro.store.evaluations import StoredEvaluation
from repro.study.bundled import published_folder
from repro.study.settings import JOULES
from repro.tables.energy import summarise

Summary = Mapping[str, Any]


def meters_in_words(summaries: Iterable[Summary], named: bool = True) -> str:
    """Such as "GPU measured by nvml_counter; RAM modelled by codecarbon_ram", or with no source named."""
    found: dict[str, list[str]] = {}
    for part, source, sensor in sorted(
        {tuple(one) for summary in summaries for one in summary["sources"] or ()}
    ):
        basis = "unknown" if source == "none" else "measured" if sensor else "modelled"
        found.setdefault(f"{in_words(part)} {basis}", []).extend([source] * (named and source != "none"))
    return "; ".join(f"{part} by {listed(names)}" if names else part for part, names in found.items())


def _spent_on(evaluation: StoredEvaluation) -> Summary:
    """Its own `joules` are what it would cost alone, with features that it may have shared."""
    rows = in_total(evaluation.energy, component=lambda row: row["component"])
    joules = [row["joules"] for row in rows]
    return {
        "total_joules": None if None in joules else sum(joules),
        "total_seconds": sum(row["seconds"] for row in evaluation.energy if row["component"] == "cpu"),
        "sources": [(row["component"], row["source"], row["measured"]) for row in rows],
        "energy_shared": any(row["shared"] for row in rows),
    }


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cost(results: Results, finished: list[Attempt]) -> list[str]:
    stored = results.stored
    summaries = stored.energy | summarise(results.tables.database, finished, stored.energy)
    evaluations = list[StoredEvaluation]()
    for attempt in finished:
        cell = stored.cells[attempt.cell_id]
        names = {kind.key: name for name, kind in cell.evaluations.items()}  # two may share one record
        found = (stored.evaluations_of(attempt)[name] for name in names.values())
        evaluations += (one for one in found if isinstance(one, StoredEvaluation))
    spent = [*(summaries[attempt.folder] for attempt in finished), *map(_spent_on, evaluations)]
    known = [one["total_joules"] for one in spent if one["total_joules"] is not None]
    joules, hours = sum(known), sum(one["total_seconds"] or 0 for one in spent) / 3600
    runs = count(len(finished), "finished run") + f" and {count(len(evaluations), 'evaluation')}" * bool(
        evaluations
    )
    hardware = [attempt.hardware for attempt in finished] + [one.hardware for one in evaluations]
    machines = sorted({name for names in hardware for name in (names or "unknown hardware").split("; ")})
    time = f"{_amount(hours)} hours" if hours >= 0.1 else f"{_amount(hours * 3600)} seconds"
    sentences = [f"The {runs} took {time} in all, on {listed(machines)}."]
    if not known:
        return [*sentences, "The energy is unknown."]
    unit = unit_for(joules)
    sentences.append(f"The energy was {_amount(joules / JOULES[unit])} {unit} ({meters_in_words(spent)}).")
    if (grams := results.plan.study.grams_co2e_per_kwh) is not None:
        emitted = joules / JOULES["kWh"] * grams
        mass = f"{_amount(emitted / 1000)} kg" if emitted >= 1000 else f"{_amount(emitted)} g"
        sentences.append(f"At {grams:g} g a kWh, that is {mass} of CO2e.")
    if unknown := len(spent) - len(known):
        sentences.append(f"The energy of {unknown:,} of them is unknown, and is left out.")
    if shared := sum(bool(one["energy_shared"]) for one in spent):
        sentences.append(f"Other work ran beside {shared:,} of them, and may be in these figures.")
    return sentences


def compute_statement(results: Results) -> str:
    """Every stored attempt at the study's cells is in it, whether or not it gives a value today."""
    stored = results.stored

    def is_own(attempt: Attempt) -> bool:
        return not (results.with_published and attempt.folder.is_relative_to(published_folder()))

    attempts = [attempt for history in stored.history.values() for attempt in history if is_own(attempt)]
    if not (finished := [attempt for attempt in attempts if attempt.finished]):
        return ""
    sentences = _cost(results, finished)
    cells = [stored.cells[cell] for cell, attempt in stored.attempts.items() if is_own(attempt)]
    if groups := results.lineage.configurations.group(cells):
        each = how_many_seeds(list(map(len, groups))) + " each" * (len(groups) > 1)
        sentences.append(f"The results rest on {count(len(groups), 'configuration')}, with {each}.")
    if replaced := len(finished) - len(cells):
        sentences.append(f"The totals include {count(replaced, 'run')} whose results are no longer used.")
    if diverged := sum(attempt.status == "diverged" for attempt in finished):
        sentences.append(f"Training diverged in {count(diverged, 'run')}.")
    failed = sum(attempt.status == "failed" for attempt in attempts)
    lost = [count(failed, "failed attempt")] if failed else []
    if unfinished := len(attempts) - len(finished) - failed:
        lost.append(count(unfinished, "unfinished attempt"))
    sentences.append(f"The totals leave out {listed(lost)}." if lost else "No failed attempt is on record.")
    if published := len(stored.attempts) - len(cells):
        sentences.append(f"They also leave out {count(published, 'published run')} whose results are used.")
    return " ".join([*sentences, f"These figures are from repro {version('edge-ssl-repro')}."])
