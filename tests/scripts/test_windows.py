"""How a script's energy is divided among its epochs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.energy.reading import Reading
from repro.energy.usage import Usage
from repro.execution.scripts.windows import Windows


def divided(reports, shared=frozenset):
    windows = Windows(shared)
    for epochs, joules in reports:
        windows.add(
            epochs, Usage(1, 1, None, (Reading("cpu", joules, 1, "rapl", True, False, False, None),), ())
        )
    return windows.rows()


def test_epochs_split_the_energy_and_an_overlap_marks_its_window():
    shared = iter([frozenset()] * 3 + [frozenset({"cpu"})] + [frozenset()] * 3).__next__
    rows = divided([([1], 30), ([2], 8), ([2], 2), ([3], 11), ([3, 4, 5], 24), ([], 5)], shared)
    assert [(r["epoch"], r["phase"], r["joules"], r["warmup"], r["shared"]) for r in rows] == [
        (1, "train", 30, True, False),
        (2, "train", 10, False, True),
        (3, "train", 11, False, True),
        (4, "train", 12, False, False),
        (5, "train", 12, False, False),
        (5, "eval", 5, False, False),
    ]


@pytest.mark.parametrize(
    ("epochs", "steady"),
    [
        ([5, 10, 15], range(6, 16)),
        ([0, 1, 2], [1, 2]),
        ([0.7, 1.4, 2.1, 2.8, 3.5], [2, 3]),
        ([1, 2, 3, 2], [2, 3]),  # the last line names the best epoch
        ([1, 2, 3, 1, 2], []),  # an epoch of a second stage has another cost
        ([10**6, 10**9], []),
    ],
)
def test_a_steady_epoch_costs_the_same_however_it_is_reported(epochs, steady):
    reports = [([b], 10 * max(b - a, 0)) for a, b in zip([epochs[0] - 9, *epochs], epochs, strict=False)]
    rows = [row for row in divided(reports) if row["phase"] == "train" and not row["warmup"]]
    assert {row["epoch"]: row["joules"] for row in rows} == pytest.approx(dict.fromkeys(steady, 10))


@given(
    st.lists(st.lists(st.integers(0, 12).map(lambda n: n / 2), min_size=1, max_size=3), max_size=6),
    st.booleans(),
)
def test_no_joule_is_lost_however_epochs_are_reported(reports, in_order):
    reports = [([epoch], 3) for epoch in sorted(sum(reports, []))] if in_order else [(r, 3) for r in reports]  # noqa: RUF017
    rows = divided([*reports, ([], 100)])
    assert sum(row["joules"] for row in rows) == pytest.approx(100 + 3 * len(reports))
