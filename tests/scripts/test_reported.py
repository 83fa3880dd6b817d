"""What a script reports, and how its energy is divided."""

import math
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.energy.reading import Reading
from repro.energy.usage import Usage
from repro.errors import InputError
from repro.execution.scripts.reported import Reported
from repro.execution.scripts.windows import Windows


def read(folder, content):
    (folder / "m").write_bytes(content)
    reported = Reported(folder / "m")
    reported.read(to_end=True)
    return reported


def test_the_last_value_counts_in_a_file_as_scripts_write_it(tmp_path):
    reported = read(
        tmp_path,
        b'\xef\xbb\xbf{"epoch": 0, "accuracy": 50, "f1": 0.5}\r\n\r\n{"epoch": 1.0, "f1": null}\n'
        b'{"epoch": 1, "split": "validation", "accuracy": 70}\n{"accuracy": 91.2, "validation_loss": 2}',
    )
    values = {(row["split"], row["metric"]): row["value"] for row in reported.rows()}
    assert math.isnan(values.pop(("test", "f1")))
    assert values == {("test", "accuracy"): 91.2, ("validation", "accuracy"): 70, ("validation", "loss"): 2}
    assert reported.epochs == {0: {"accuracy": 50, "f1": 0.5}, 1: {"f1": None, "validation_accuracy": 70}}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{'accuracy': 9}", "not a JSON object"),
        (b'{"accuracy": 9', "not a JSON object"),
        (b"91.2", "not a JSON object"),
        (b'{"accuracy": "91.2"}', "'accuracy' a value that is not a number"),
        (b'{"done": true}', "'done' a value that is not a number"),
        (b'{"epoch": 2.5}', "not a whole number"),
        (b'{"epoch": 1}', "goes back from epoch 2 to 1"),
        (b'{"split": "dev", "accuracy": 9}', "a split other than"),
        pytest.param(b" " * 2**20 + b"{}", "longer than the limit", id="long"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=f"Line 2 of REPRO_METRICS .*{message}"):
        read(tmp_path, b'{"epoch": 2, "accuracy": 99}\n' + line)


def test_half_a_line_waits_and_an_overwritten_file_is_refused(tmp_path):
    path = tmp_path / "m"
    reported = Reported(path)
    path.write_text('{"epoch": 1, "acc')
    assert reported.read() == []
    path.write_text('{"epoch": 1, "accuracy": 99}\n')
    assert reported.read() == [1]
    path.write_text('{"epoch": 2, "accuracy": 10}\n')
    with pytest.raises(InputError, match="overwrote"):
        reported.read(to_end=True)


def usage(joules):
    return Usage(1, 1, None, (Reading("cpu", joules, 1, "rapl", True, False, False, None),), ())


def test_epochs_split_the_energy_and_an_overlap_marks_its_window():
    windows = Windows(iter([frozenset()] * 3 + [frozenset({"cpu"})] + [frozenset()] * 3).__next__)
    for epochs, joules in (([1], 30), ([2], 8), ([2], 2), ([3], 11), ([3, 4, 5], 24), ([], 5)):
        windows.add(epochs, usage(joules))
    assert [(r["epoch"], r["phase"], r["joules"], r["warmup"], r["shared"]) for r in windows.rows()] == [
        (1, "train", 30, True, False),
        (2, "train", 10, False, True),
        (3, "train", 11, False, True),
        (4, "train", 12, False, False),
        (5, "train", 12, False, False),
        (5, "eval", 5, False, False),
    ]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), max_size=6))
def test_no_joule_is_lost_however_epochs_are_reported(steps):
    windows, last = Windows(frozenset), 0
    for number, step in enumerate(steps):
        epochs = sorted({last + offset for offset in accumulate(step)})
        windows.add(epochs, usage(number + 1))
        last = epochs[-1]
    windows.add([], usage(100))
    assert sum(row["joules"] for row in windows.rows()) == pytest.approx(100 + sum(range(len(steps) + 1)))
