"""The values of a declared table: the mean over seeds of what each cell gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from repro.english import count
from repro.study.evaluations import FINAL
from repro.tables.assessment import assess, overridden_params
from repro.tables.database import is_numeric
from repro.tables.evidence import Evidence, Problem, Status
from repro.tables.expressions import CellValue, Expressions
from repro.tables.names import SCORES
from repro.tables.schema import ColumnSchema, Expression, Key, Seeds, TableSchema
from repro.tables.seeds import deviation, mean, noise_of_deviation
from repro.tables.values import BLANK, Entry, Row, TableValues, agreed, mean_of_seeds


def over_seeds(
    expressions: Expressions, expression: Expression, seeds: Seeds, given: Mapping[str, CellValue]
) -> Entry:
    """The mean of what these cells give, or the value itself where all agree."""
    cells = frozenset(cell for own in seeds.values() for cell in own)
    scored = bool(expression.metrics - expression.costs) or not SCORES.isdisjoint(expression.statement.names)
    evidence = assess(expressions.measurements, cells, scored)
    if evidence.awaited:
        return Entry(None, evidence, cells)
    found = [given[cell] for own in seeds.values() for cell in own]
    evidence = replace(
        evidence.with_problems(*dict.fromkeys(problem for one in found for problem in one.problems)),
        meterings=frozenset().union(*(one.meterings for one in found)),
        reported_cost=not expression.costs.isdisjoint(expression.metrics),
    )
    if not (evidence.withholds or is_numeric(expression.sql_type)) and len({one.value for one in found}) > 1:
        evidence = evidence.with_problems(
            Problem(Status.NOT_COMPARABLE, "its cells differ, and it has no mean")
        )
    if evidence.withholds:
        return Entry(None, evidence, cells)
    if len({one.value for one in found}) == 1:
        return agreed(found[0].value, seeds, evidence, cells)
    return mean_of_seeds(
        {s: mean([given[cell].value for cell in own]) for s, own in seeds.items()}, evidence, cells
    )


class DeclaredTable:
    """Computes each column when it is first asked for."""

    def __init__(self, table: TableSchema, expressions: Expressions) -> None:
        self._table, self._expressions, self._stored = table, expressions, expressions.measurements.stored
        self._means: dict[ColumnSchema, dict[Key, dict[Key, Entry]]] = {}

    def values(self, columns: Sequence[ColumnSchema]) -> TableValues:
        rows = [Row(key, {c.name: self._entry(c, key) for c in columns}) for key in self._table.rows]
        metered = {name for row in rows for name, entry in row.entries.items() if entry.evidence.meterings}
        chosen_by_energy = self._table.choice and self._table.choice.energy
        energy = (c.name for c in columns if c.energy or (c.name in metered and not chosen_by_energy))
        return TableValues(self._table, rows, frozenset(energy))

    def _entry(self, column: ColumnSchema, key: Key) -> Entry:
        if not (choices := self._of_each(column).get(column.project(key))):
            return BLANK
        winner, grounds = self._choose(key)
        if winner is None:
            return Entry(None, grounds)
        if winner not in choices:
            return Entry(None, Evidence.combined([grounds, BLANK.evidence]))
        entry = choices[winner]
        evidence = Evidence.combined([entry.evidence, grounds]) if self._table.choice else entry.evidence
        evidence = evidence.with_problems(*overridden_params(self._stored.plan, column.params))
        entry = replace(entry, evidence=evidence, seeds=None if column.chosen else entry.seeds)
        return _deviation(entry) if column.declared.over_seeds == "std" and entry.by_seed else entry

    def _choose(self, key: Key) -> tuple[Key | None, Evidence]:
        """The values of the settings that win in a row, if any do yet, and what that choice rests on."""
        by, best_of = self._table.choice, self._table.declared.best_of
        if not (by and best_of):
            return (), Evidence()
        if not (candidates := self._of_each(by).get(key)):
            return None, BLANK.evidence
        sound = {choice: entry for choice, entry in candidates.items() if not entry.evidence.diverged}
        grounds = Evidence.combined(
            replace(entry.evidence, lone_seed=False, own_remarks=()) for entry in sound.values()
        ).with_problems(*overridden_params(self._stored.plan, by.params))
        grounds = replace(grounds, cells=frozenset().union(*(e.evidence.cells for e in candidates.values())))
        if not sound:
            return None, grounds.with_problems(Problem(Status.MISSING, "every configuration diverged"))
        if grounds.withholds:
            return None, grounds
        if not (shared := set.intersection(*(set(entry.by_seed) for entry in sound.values()))):
            return None, grounds.with_problems(
                Problem(Status.NOT_RUN, "the configurations share no finished seed")
            )
        best = max if best_of.better == "higher" else min
        return best(sound, key=lambda choice: mean([sound[choice].by_seed[seed] for seed in shared])), grounds

    def _of_each(self, column: ColumnSchema) -> dict[Key, dict[Key, Entry]]:
        """For each row, the mean of each configuration that `best_of` may choose."""
        if column not in self._means:
            assert column.expression
            by_evaluation: dict[str, list[Key]] = {}
            for key in column.configurations:
                by_evaluation.setdefault(self._evaluation(column, key), []).append(key)
            means = self._means[column] = {}
            for evaluation, keys in by_evaluation.items():
                cells = [
                    c for key in keys for c in sorted(column.cells_by_key[key]) if c in self._stored.attempts
                ]
                cells = list(dict.fromkeys(cells))
                given = (
                    self._expressions.compute(column.expression, cells, evaluation, column.declared.energy)
                    if cells
                    else {}
                )
                for key in keys:
                    choices = column.configurations[key].items()
                    means[key] = {
                        choice: self._mean(column.expression, seeds, given) for choice, seeds in choices
                    }
        return self._means[column]

    def _evaluation(self, column: ColumnSchema, key: Key) -> str:
        keys = {
            self._table.keys[position]: value for position, value in zip(column.positions, key, strict=True)
        }
        named = None if "evaluation" in self._expressions.names.settings else keys.get("evaluation")
        return column.declared.evaluation or named or FINAL

    def _mean(self, expression: Expression, planned: Seeds, given: Mapping[str, CellValue]) -> Entry:
        seeds = dict(list(planned.items())[: self._needed(list(planned.values()))])
        entry = over_seeds(self._expressions, expression, seeds, given)
        if len(seeds) == len(planned):
            return entry
        evidence = entry.evidence.with_remark(f"{len(seeds)} of {count(len(planned), 'seed')}")
        return replace(entry, evidence=replace(evidence, lone_seed=len(seeds) == 1))

    def _needed(self, seeds: Sequence[Collection[str]]) -> int:
        """How many of the first seeds a value needs: up to the last that has been tried, or `min_seeds`."""
        states = self._stored.states
        tried = [
            number
            for number, cells in enumerate(seeds, 1)
            if any(states[c].status != "pending" for c in cells)
        ]
        return max([self._table.declared.min_seeds or len(seeds), *tried])


def _deviation(entry: Entry) -> Entry:
    values = list(entry.by_seed.values())
    if len(values) == 1:
        return Entry(None, replace(entry.evidence, lone_seed=True), entry.cells)
    return Entry(
        deviation(values), entry.evidence, entry.cells, entry.seeds, noise_of_deviation(values, entry.cells)
    )
