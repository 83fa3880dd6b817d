"""Random tables and claims, on results with random damage, against plain Python."""

import math
import random
import statistics
from dataclasses import dataclass
from itertools import product

import pytest

from tests.tables.studies import scored_study, verdicts

METHODS = ("simclr", "moco", "byol")
RATES = (0.1, 0.2)
# For each quantity: its declaration, its SQL over the views, and the damage that reaches it.
QUANTITIES = {
    "accuracy": ({"value": "accuracy"}, "avg(accuracy) AS x FROM results", {"nan"}),
    "probe": (
        {"value": "accuracy", "evaluation": "probe"},
        "avg(value) FILTER (evaluation = 'probe' AND metric = 'accuracy') AS x "
        "FROM results JOIN metrics USING (cell_id)",
        {"evaluation"},
    ),
    "joules": ({"value": "epoch_joules"}, "avg(epoch_joules) AS x FROM results", {"joule", "shared"}),
    "window": (
        {"value": "SELECT sum(joules) FROM energy WHERE phase = 'train' AND epoch = 2"},
        "sum(joules) / count(DISTINCT cell_id) AS x FROM results JOIN energy USING (cell_id) "
        "WHERE phase = 'train' AND epoch = 2",
        {"joule", "shared"},
    ),
}
DAMAGE = ("cell", "evaluation", "row", "joule", "nan", "shared")
CLAIMS = (
    "SELECT arg_max(method, x) = '{method}' AS holds FROM {table}",
    "SELECT arg_min(method, x) = '{method}' AS holds FROM {table}",
    "SELECT max(x) - min(x) < {gap} AS holds FROM {table}",
    "SELECT count(*) FILTER (x > {level}) <= 1 AS holds FROM {table}",
)


@dataclass
class Case:
    """`victim` is the damaged cell, as its method, rate and seed. Its number is an outlier."""

    quantity: str
    kind: str
    min_seeds: int | None
    damage: str
    victim: tuple
    numbers: dict

    def seeds(self, method, rate, damaged):
        seeds = [seed for (m, r, seed) in self.numbers if (m, r) == (method, rate)]
        untried = damaged and self.damage == "cell" and self.victim == (method, rate, seeds[-1])
        return seeds[:-1] if untried and self.min_seeds and len(seeds) > self.min_seeds else seeds

    def by_seed(self, method, rate, damaged):
        return {seed: self.numbers[method, rate, seed] for seed in self.seeds(method, rate, damaged)}

    def rates(self):
        return sorted({rate for _, rate, _ in self.numbers})

    def value(self, method, damaged):
        own = [self.by_seed(method, rate, damaged) for rate in self.rates()]
        if self.kind == "best_of":
            shared = set.intersection(*map(set, own))
            own = [max(own, key=lambda numbers: statistics.mean(numbers[seed] for seed in shared))]
        if self.kind == "std":
            return statistics.stdev(own[0].values()) if len(own[0]) > 1 else None
        return statistics.mean(number for numbers in own for number in numbers.values())

    def left_out_a_seed(self):
        return self.seeds(*self.victim[:2], True) != self.seeds(*self.victim[:2], False)

    def reaches_the_value(self):
        if self.damage in ("cell", "row"):
            return not self.left_out_a_seed()
        return self.damage in QUANTITIES[self.quantity][2]


def random_case(chance, damage):
    kind = chance.choice(["mean", "mean", "std", "best_of", "mean_over", "views", "views"])
    reached = [name for name, (*_, damages) in QUANTITIES.items() if damage in damages]
    quantity = chance.choice(reached if reached and chance.random() < 0.8 else list(QUANTITIES))
    rates = RATES if kind in ("best_of", "mean_over") else RATES[:1]
    numbers = {}
    for method in METHODS:
        centre, seeds = (
            chance.choice([30, 40, 50]),
            chance.choice([1, 2, 3, 4] if kind != "std" else [2, 3, 4]),
        )
        numbers |= {
            (method, r, seed): chance.gauss(centre + 10 * r, 0.3) for r, seed in product(rates, range(seeds))
        }
    victim = chance.choice(list(numbers))
    numbers[victim] += chance.choice([-20, 30])
    min_seeds = chance.choice([None, 1, 2]) if kind in ("mean", "std", "best_of") else None
    if quantity in ("joules", "window"):
        numbers = {cell: 200 * seconds for cell, seconds in numbers.items()}  # the made-up host draws 200 W
    return Case(quantity, kind, min_seeds, damage, victim, numbers)


def run(folder, case, claims, damaged):
    def identity(cell):
        return cell.settings["method"], cell.settings["lr"], cell.settings["seed"]

    def ran(cell):
        absent = {"cell": identity(cell) == case.victim, "row": identity(cell)[0] == case.victim[0]}
        return not (damaged and absent.get(case.damage))

    def change(cell, outcome):
        number = case.numbers[identity(cell)]
        outcome.record["accuracy"] = outcome.evaluations["probe"].metrics[0]["value"] = number
        outcome.train_seconds = number / 200 if case.quantity in ("joules", "window") else 10
        damage = case.damage if damaged and identity(cell) == case.victim else None
        edit = {"joule": {"joules": None}, "shared": {"shared": True}}.get(damage, {})
        outcome.edit_energy = lambda row: row.update(
            edit if (row["epoch"], row["component"]) == (2, "gpu") else {}
        )
        if damage == "nan":
            outcome.record["accuracy"] = math.nan
        if damage == "evaluation":
            outcome.evaluations.clear()

    declared, sql, _ = QUANTITIES[case.quantity]
    table = {"keys": "method", "min_seeds": case.min_seeds, "columns": {"x": declared}} | {
        "std": {"columns": {"x": declared | {"over_seeds": "std"}}},
        "best_of": {
            "best_of": {"settings": "lr", "by": declared["value"], "evaluation": declared.get("evaluation")}
        },
        "mean_over": {"mean_over": "lr"},
        "views": {"columns": {}, "sql": f"SELECT method, {sql} GROUP BY method"},
    }.get(case.kind, {})
    # The paper prints what the study would give without the outlier.
    usual = {
        m: [n for cell, n in case.numbers.items() if cell[0] == m and cell != case.victim] or [1]
        for m in METHODS
    }
    reference = "method,x\n" + "".join(f"{m},{statistics.mean(own):.2f}\n" for m, own in usual.items())
    tables = {
        "t": table | {"reference": "t.csv", "tolerance": {"x": {"rel": 0.05, "rank": 0.4}}},
        "gains": "SELECT method, x - (SELECT x FROM t WHERE method = 'simclr') AS x FROM t",
    }
    scores = {m: [0] * len(case.seeds(m, RATES[0], False)) for m in METHODS}
    folder.mkdir()
    more = {"grid": {"lr": case.rates()}, "evaluations": {"probe": {"kind": "linear"}}}
    return scored_study(folder, scores, tables, claims, change, ran, {"t": reference}, **more)


def check_values(results, case, damaged):
    rows = {row["method"]: row for row in results.table("t").to_pylist()}
    for method, row in rows.items():
        hit = damaged and case.reaches_the_value() and (method == case.victim[0] or case.kind == "views")
        if hit:
            assert row["x_status"] != "ok"
        elif case.kind != "views" or not damaged:  # SQL needs all that it names, whether it uses it or not
            assert row["x_status"] == ("missing" if case.value(method, damaged) is None else "ok")
        if row["x"] is not None:
            assert row["x"] == pytest.approx(case.value(method, damaged))
    for row in results.table("gains").to_pylist():
        assert (row["x_status"] == "ok") <= all(other["x_status"] == "ok" for other in rows.values())
        if row["x"] is not None:
            assert row["x"] == pytest.approx(
                case.value(row["method"], damaged) - case.value("simclr", damaged)
            )


@pytest.mark.parametrize(("damage", "seed"), list(product(DAMAGE, range(5))))
def test_every_value_is_what_python_gives_and_no_damage_makes_a_pass(tmp_path, damage, seed):
    chance = random.Random(f"{damage} {seed}")
    case = random_case(chance, damage)
    level = statistics.median(case.numbers.values())
    words = {"method": chance.choice(METHODS), "gap": level * chance.uniform(0.1, 0.7), "level": level}
    claims = {
        f"{table} {n}": chance.choice(CLAIMS).format(table=table, **words)
        for table in ("t", "gains")
        for n in (1, 2)
    }
    whole, damaged = (run(tmp_path / str(state), case, claims, state) for state in (False, True))
    check_values(whole, case, False)
    check_values(damaged, case, True)
    before, after = verdicts(whole), verdicts(damaged)
    assert before.keys() == after.keys()
    gained = [name for name in after if after[name] == "pass" and before[name] != "pass"]
    assert not gained or case.left_out_a_seed()
    if case.reaches_the_value():
        assert "pass" not in [after[name] for name in claims]
