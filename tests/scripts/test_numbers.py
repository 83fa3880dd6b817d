"""Reading a script's numbers from its logs, as programs write them."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.store import logs
from repro.store.attempts import Attempt
from repro.store.numbers import Curve, numbers_of
from repro.study.plan import ScriptCell


def read(root, reported=(), printed="", file="", workers=False, **metrics):
    attempt = Attempt(root / "cells" / "c" / "a", "c", "{}", "", "", "", script_workers=workers)
    cell = ScriptCell(id="c", settings={}, experiments=(), exclusive=False, command=["x"], metrics=metrics)
    lines = [line if isinstance(line, str) else json.dumps(line) for line in reported]
    texts = {attempt.folder / logs.REPORTED: "\n".join(lines), attempt.folder / logs.LOG: printed}
    texts |= {logs.copy_of(attempt.folder, m.file): file for m in cell.metrics.values() if m.file and file}
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return numbers_of(attempt, cell)


def epochs(*accuracies, **others):
    return [{"epoch": epoch, "accuracy": a} | others for epoch, a in enumerate(accuracies, 1)]


@pytest.mark.parametrize(
    "reported",
    [
        ['\ufeff{"epoch": 0, "accuracy": 50}\r', "\r", '{"epoch": 1.0, "accuracy": "80%", "done": true}'],
        [{"epoch": 0.33, "loss": 1}, {"epoch": 1.0, "accuracy": 80, "per_class": [1, 2]}],
        [{"step": 500, "accuracy": 70}, {"step": 1000, "accuracy": 80}],
        [{"accuracy": 70}, {"accuracy": 80}],
        [{"epoch": "1/2", "accuracy": 70}, {"epoch": "2/2", "accuracy": 80}],
        [*epochs(70, 80, split="test"), *epochs(99, 99, mode="train"), *epochs(9, split="ood")],
        [*epochs(10, 20, 30, stage="pretrain"), *epochs(70, 80, stage="probe")],
        [*epochs(70, 80, 75), {"epoch": 2, "accuracy": 80}],
        epochs(70, 80, validation_accuracy=81),
        [*epochs(98, 99, val_accuracy=81), {"accuracy": 80}],
        [{"epoch": 1, "train_accuracy": 99, "test_accuracy": 80}],
        [{"train": {"accuracy": 99}, "test": {"accuracy": 80}}],
        ["Epoch 1 of 2", '{"accuracy": 7', *epochs(80, rank=0), *epochs(80, rank=1), "91.2"],
    ],
)
def test_ordinary_logs_give_the_test_accuracy(tmp_path, reported):
    numbers = read(tmp_path, reported)
    assert (numbers.values["accuracy"], numbers.withheld) == (80, {})


@pytest.mark.parametrize(
    ("reported", "message", "declared"),
    [
        ([*epochs(94), *epochs(80)], "several values (94 and 80)", {"take": "last"}),
        ([*epochs(9, 80, rank=0), *epochs(9, 94, rank=1)], "several values", {"where": {"rank": 0}}),
        ([{"on": "a", "accuracy": 70}, {"on": "b", "accuracy": 90}], "several values", {"take": "mean"}),
        ([*epochs(80, mode="test", on="a"), *epochs(9, on="b")], "several", {"where": {"mode": "test"}}),
        (epochs(99, val_accuracy=80), "as Keras does", {"column": "val_accuracy"}),
        (epochs(99, test_accuracy=80), "also reports test_accuracy", {"column": "test_accuracy"}),
        (epochs(0.7, 0.8), "fraction or per cent", {"scale": 100}),
        ([*epochs(70), '{"epoch": 2, "accuracy": 8'], "not JSON", None),
        (epochs(70, "tensor(80.)"), "'tensor(80.)', is not a number", None),
    ],
)
def test_what_is_ambiguous_is_withheld_until_it_is_declared(tmp_path, reported, message, declared):
    numbers = read(tmp_path, reported)
    assert (
        message in numbers.withheld["accuracy"] and not {"accuracy", "best_accuracy"} & numbers.values.keys()
    )
    if declared:
        assert read(tmp_path, reported, accuracy=declared).values["accuracy"] == pytest.approx(80)


def test_each_number_is_filed_under_its_split_and_keeps_its_name(tmp_path):
    numbers = read(tmp_path, [{"accuracy": 99, "val_accuracy": 81, "f1": 0.5}, {"f1": None}])
    rows = {(row["split"], row["metric"]): row["value"] for row in numbers.rows()}
    assert math.isnan(rows.pop(("test", "f1")))
    assert rows == {("train", "train_accuracy"): 99, ("validation", "val_accuracy"): 81}
    assert numbers.values["val_accuracy"] == numbers.values["validation_accuracy"] == 81


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("Acc: 70.0\rAcc: \x1b[32m80.5\x1b[0m.\n", 80.5),
        ("Acc: 1.5e+01\n", 15),
        ("Acc: 70.0\nAcc: NaN\n", math.nan),
        ("Acc: 80.5,3\nAcc: information\n", 80.5),
        ("Acc: 80,5\n", None),
    ],
)
def test_a_pattern_reads_the_whole_of_the_last_number(tmp_path, printed, value):
    numbers = read(tmp_path, printed=printed, accuracy={"pattern": r"^(?:Acc): ([\d.]+)"})
    assert numbers.values.get("accuracy") == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("pattern", "printed", "value"),
    [
        (r"loss ([\d.]+)", "loss 0.2\nloss -0.8\n", -0.8),
        (r"loss\D*([\d.]+)", "loss: -0.8\n", -0.8),
        (r"loss.*([\d.]+)", "loss is 0.25\n", 0.25),
        (r"loss (\d+)", "loss 80.5\n", 80.5),
        (r"loss (\d+\.\d+)", "loss 0.1\nloss 1e-05\n", 1e-5),
        (r"loss.*?(\d+\.\d+)", "loss of nano-2 on 1000 images: 0.5\n", 0.5),
        (r"loss (\d+)/1000", "loss 100/1000\n", 100),
        (r"^\d+,([\d.]+)", "3,0.5,70\n", 0.5),
        (r"loss ([\d,]+)", "loss 0,125, done\n", 0.125),
        (r"loss ([\d,]+)", "loss 1,125\n", None),
        (r"loss=([\d.]+)$", "\rEpoch 2: 5/5 loss=0.7\n\x1b[A\rEpoch 2: 5/5 loss=0.5\r\n", 0.5),
        (r"loss ([\d.]+)", "Epoch: [2/2][10/50] loss 0.7\nEpoch: [2/2][20/50] loss 0.5\n", 0.5),
        (r"val_loss: ([\d.]+)", "5/5 - loss: 1 - val_loss: 0.7\n5/5 - loss: 1 - val_loss: 0.5\n", 0.5),
    ],
)
def test_a_pattern_gives_the_number_that_a_person_reads(tmp_path, pattern, printed, value):
    assert read(tmp_path, printed=printed, loss={"pattern": pattern}).values.get("loss") == value


@pytest.mark.parametrize(
    ("printed", "hint", "declared"),
    [
        ("[rank0]: acc 9\n[rank1]: acc 8\n[rank0]: acc 80\n[rank1]: acc 94\n", "rank: 0", {"rank": 0}),
        ("Train acc 99\nTest acc 70\nTrain acc 99\nTest acc 80\n", "split: test", {"split": "test"}),
        ("5/5 - acc 99 - val_acc 80\n", "split: validation", {"split": "validation"}),
        ("Epoch 1/2 acc 5\nEpoch 1/2 acc 6\nEpoch 2/2 acc 70\nEpoch 2/2 acc 90\n", None, None),
        ("epoch 2 right 70/100 acc 70\nepoch 2 right 90/100 acc 90\n", None, None),
        ("Fold 1: acc 70\nFold 2: acc 90\n", None, None),
    ],
)
def test_lines_that_could_each_be_the_result_are_withheld(tmp_path, printed, hint, declared):
    metric = {"pattern": r"acc (\d+)"}
    message = read(tmp_path, printed=printed, accuracy=metric).withheld["accuracy"]
    assert (f"`where: {{{hint}}}`" if hint else "`take: mean`") in message
    metric |= {"where": declared} if declared else {"take": "mean"}
    assert read(tmp_path, printed=printed, accuracy=metric).values["accuracy"] == 80


def test_lines_of_several_processes_follow_one_another_only_if_they_or_the_study_say_so(tmp_path):
    def accuracy(printed, workers=True, **more):
        numbers = read(tmp_path, printed=printed, workers=workers, accuracy={"pattern": r"acc (\d+)", **more})
        return numbers.values.get("accuracy") or numbers.withheld["accuracy"]

    unnamed = "Epoch 2\n\r 50%|#\r   \racc 70\n\r 50%|#\r   \racc 90\n"
    assert "several values (70 and 90), as when ranks" in accuracy(unnamed)
    assert [accuracy(unnamed, take="mean"), accuracy(unnamed, take="last")] == [80, 90]
    assert accuracy(unnamed, workers=False) == accuracy("acc 90\nacc 90\n") == 90
    assert accuracy("epoch 1 acc 70\nepoch 2 acc 90\n") == 90


def test_a_keras_history_does_not_give_its_training_accuracy_for_the_result(tmp_path):
    history = "epoch;accuracy;val_accuracy\n0;99,5;80,5\n"
    assert (
        "column: val_accuracy"
        in read(tmp_path, file=history, accuracy={"file": "h.csv"}).withheld["accuracy"]
    )
    declared = {"file": "h.csv", "column": "val_accuracy"}
    assert read(tmp_path, file=history, accuracy=declared).values["accuracy"] == 80.5


def test_only_what_follows_the_number_itself_can_continue_it(tmp_path):
    assert read(tmp_path, printed="f1=8 id=e5", f1={"pattern": r"f1=(\d+) id="}).values == {"f1": 8}


def test_a_pattern_gives_a_curve_and_one_that_matches_nothing_is_named(tmp_path):
    declared = {"a": {"pattern": r"a=(\d)", "scale": 10, "take": "max"}, "b": {"pattern": "(?:x+x+)+(y)"}}
    numbers = read(tmp_path, printed=f"a=1 a=3 a=2\n{'x' * 99}\nthe end\n", **declared)
    assert (numbers.values, numbers.curves) == (
        {"a": 30},
        {"a": Curve("report", [(1, 10), (2, 30), (3, 20)])},
    )
    assert "'(?:x+x+)+(y)' matches nothing" in numbers.withheld["b"] and numbers.withheld["b"].endswith(
        "the end"
    )


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("m.csv", "\ufeffepoch,  val_loss,lr\r\n1,  0.5,\r\n1,,3\r\n2,  0.25,\r\n2,,3\r\n", "val_loss"),
        ("m.tsv", "epoch\tval_loss\n1\t0.5\nepoch\tval_loss\n2\t0.25\n", "val_loss"),
        ("m.json", '{"epoch": [1, 2], "val_loss": [0.5, 0.25]}', "val_loss"),
        ("m.json", '[{"epoch": 1, "val": {"loss": 0.5}}, {"epoch": 2, "val": {"loss": 0.25}}]', "val.loss"),
        (
            "m.json",
            '{"epoch": 2, "log": [{"epoch": 1, "x": 0.5}, {"epoch": 2, "x": 0.25}, {"y": 1}]}',
            "log.x",
        ),
        ("log.txt", '{"epoch": 1, "loss": 0.5}\n{"epoch": 2, "loss": 0.25}\n', None),
    ],
)
def test_a_file_gives_the_last_value_and_a_curve(tmp_path, name, text, column):
    numbers = read(tmp_path, file=text, loss={"file": name, "column": column})
    assert (numbers.values, numbers.curves) == (
        {"loss": 0.25},
        {"loss": Curve("epoch", [(1, 0.5), (2, 0.25)])},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no copy of m.csv"),
        ("epoch,los\n1,2\n", "m.csv has no 'loss'. Did you mean 'los'?"),
        ("epoch,loss\n1,2\n1,0,5\n", "not every line has the 2 fields"),
        ("loss,loss\n1,2\n", "two columns called 'loss'"),
        ("step,split,loss\n1,test,2\n2,train,1\n", "several values"),
    ],
)
def test_a_file_that_does_not_give_the_number_is_named(tmp_path, text, message):
    assert message in read(tmp_path, file=text, loss={"file": "m.csv"}).withheld["loss"]


KEYS = st.sampled_from(["epoch", "step", "split", "rank", "accuracy", "val_accuracy", "test_", "loss", ""])
VALUES = st.none() | st.floats() | st.integers() | st.sampled_from(["train", "3/4", "", [], {"loss": 1}])


@given(st.lists(st.dictionaries(KEYS, VALUES) | st.text()))
def test_no_log_is_an_error(tmp_path_factory, reported):
    numbers = read(tmp_path_factory.mktemp("runs"), reported)
    assert not numbers.values.keys() & numbers.withheld.keys()
