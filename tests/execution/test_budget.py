from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from repro.execution import budget as budgets
from repro.execution.chosen import ChosenCells
from repro.execution.estimate import Cost
from repro.execution.packing import Packing
from repro.execution.stopping import Stop
from repro.study.methods import SimCLRSettings
from repro.training.pace import COMPILE_SECONDS, Pace
from repro.training.sizes import DataSizes
from tests.execution.jobs import job_of
from tests.support import plan_of

CELLS = "abcdefg"


def needs(*checks):
    return [frozenset(check) for check in checks]


def choose(checks, finished, seconds, budget):
    return budgets.choose(checks, finished, seconds, lambda cells: sum(map(seconds.get, cells)) <= budget)


def test_the_most_checks_for_the_cost_come_first():
    seconds = {"a": 10, "b": 1, "c": 4, "d": 4}
    assert choose(needs("a", "a", "a", "b", "cd"), (), seconds, 11) == (["b", "a"], 4)
    assert choose(needs("a", "a", "a", "b", "cd"), (), seconds, 9) == (["b", "c", "d"], 2)


def test_finished_cells_make_a_row_cheap_and_unselected_ones_make_it_hopeless():
    assert choose(needs("ab", "cd", "dz"), "a", {"b": 5, "c": 3, "d": 3}, 6) == (["b"], 1)


@given(
    st.lists(st.frozensets(st.sampled_from(CELLS), min_size=1), max_size=12),
    st.fixed_dictionaries(dict.fromkeys(CELLS, st.integers(1, 20))),
    st.integers(0, 80),
)
def test_a_choice_fits_settles_what_it_says_and_leaves_nothing_affordable(checks, seconds, budget):
    chosen, settled = choose(checks, (), seconds, budget)
    left = budget - sum(seconds[cell] for cell in chosen)
    assert left >= 0 and len(set(chosen)) == len(chosen)
    assert settled == sum(check <= set(chosen) for check in checks)
    assert all(
        sum(seconds[cell] for cell in rest) > left for check in checks if (rest := check - set(chosen))
    )


def test_a_pace_counts_the_steps_and_evaluations_left():
    settings = SimCLRSettings(fraction=0.5, epochs=10, batch_size=40, eval_every=4, knn_bank="full")
    training = Pace(0, 1, 0, test_images=30, watts=None, measured=False)
    evaluation = Pace(7, 0, 1, test_images=30, watts=None, measured=False)
    assert training.seconds(settings, DataSizes(200, 10), epochs_left=6) == 6 * 80
    assert evaluation.seconds(settings, DataSizes(200, 10), epochs_left=6) == 7 + 2 * 230 + 30 + 200


def test_a_pace_allows_for_compiling_a_long_cell():
    pace = Pace(0, 0, 0, test_images=30, watts=None, measured=False, compilable=True)
    long, data = SimCLRSettings(epochs=800), DataSizes(50_000, 10)
    assert pace.seconds(long, data, 800) == COMPILE_SECONDS
    assert (
        pace.seconds(long, data, 800, exclusive=True)
        == replace(pace, compilable=False).seconds(long, data, 800)
        == 0
    )
    assert pace.seconds(SimCLRSettings(epochs=2), data, 2) == 0


def test_a_run_starts_with_the_cells_that_settle_checks_and_says_which(tmp_path, monkeypatch, caplog):
    (tmp_path / "printed.csv").write_text("method,accuracy\nmoco,50\nbyol,50\n")
    plan = plan_of(
        tmp_path,
        """
        name: x
        experiments: {main: {grid: {method: [simclr, byol, moco], seed: [0, 1]}}}
        tables:
          t:
            keys: [method]
            reference: printed.csv
            tolerance: {accuracy: {abs: 1}}
        """,
    )
    seconds = {"simclr": 100, "byol": 3000, "moco": 1000}
    costs = {cell.id: Cost(seconds[cell.settings["method"]], None, False) for cell in plan.cells}
    monkeypatch.setattr(budgets, "estimate", lambda *_: costs)
    jobs = [job_of(cell, tmp_path) for cell in plan.cells]
    chosen = ChosenCells.load(plan.path, tmp_path, tmp_path)
    with caplog.at_level("INFO", "repro"):
        fitting, rest = budgets.within_budget(chosen, (), jobs, Packing(["cpu"]), Stop(3600))
    assert [job.cell.settings["method"] for job in fitting] == ["moco", "moco", "simclr", "simclr"]
    assert "settle 1 check:" in caplog.text
    assert [job.cell.id in caplog.text for job in fitting + rest] == [True] * 4 + [False] * 2
    # Two at a time, the slow cells fit as well, but not if each would be cut short.
    assert len(budgets.within_budget(chosen, (), jobs, Packing(["cpu"], 2), Stop(4200))[0]) == 6
    assert len(budgets.within_budget(chosen, (), jobs, Packing(["cpu"], 6), Stop(2900))[0]) == 4
