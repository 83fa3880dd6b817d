"""Small studies, and the command line, for the analysis tests."""

import json
import sys
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from repro.cli.app import main
from repro.results import Results
from repro.study.load import load_plan
from tests.tables.fabricate import fabricate

EXPERIMENTS = """
name: mini
defaults: {dataset: cifar10, backbone: resnet18, epochs: 2, batch_size: 512, pipeline: fast}
experiments:
  main:
    set: {fraction: 0.2}
    grid: {method: [simclr, moco], seed: [0, 1]}
"""
MINI = f"""{EXPERIMENTS}
tables:
  accuracy:
    from: [main]
    columns: {{accuracy: accuracy}}
    keys: [method]
    reference: accuracy.csv
    tolerance:
      accuracy: {{abs: 2.0}}
claims:
  moco_leads:
    text: MoCo is more accurate than SimCLR.
    sql: SELECT arg_max(method, accuracy) = 'moco' AS holds FROM accuracy
"""
AS_SQL = MINI.replace(
    "columns: {accuracy: accuracy}",
    "sql: SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method",
)
ACCURACY = "method,accuracy\nsimclr,62.4\nmoco,70.0\n"


def write_study(folder, text=MINI, overrides=(), smoke=False, **references):
    for name, content in ({"accuracy": ACCURACY} | references).items():
        (folder / f"{name}.csv").write_bytes(content.encode())
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return load_plan(folder / "study.yaml", overrides, smoke)


def scoring(**by_method):
    def adjust(cell, outcome):
        outcome.record["accuracy"] = by_method[cell.settings["method"]]

    return adjust


AS_PRINTED = scoring(simclr=62.4, moco=70.0)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def repro(capsys, *arguments):
    with patch.object(sys, "argv", ["repro", *map(str, arguments)]), pytest.raises(SystemExit) as stop:
        main()
    return Finished(stop.value.code, *capsys.readouterr())


def scored_study(
    folder, scores, tables, claims=None, change=None, ran=lambda cell: True, references=None, **more
):
    """Results in which each method has the seeds and the accuracies that `scores` lists.

    A table given as text is SQL with the key `method`. `change` may then alter each cell's outcome.
    """

    def adjust(cell, outcome):
        accuracy = scores[cell.settings["method"]][cell.settings["seed"]]
        outcome.record["accuracy"] = accuracy
        for evaluation in outcome.evaluations.values():
            evaluation.metrics[0]["value"] = accuracy + 5
        if change:
            change(cell, outcome)

    grid = more.pop("grid", {})
    study = {
        "name": "scored",
        "defaults": {"dataset": "digits", "epochs": 2, "eval_every": 1},
        "experiments": {
            m: {"grid": {"method": m, "seed": list(range(len(own)))} | grid} for m, own in scores.items()
        },
        "tables": {n: {"sql": t, "keys": "method"} if isinstance(t, str) else t for n, t in tables.items()},
        "claims": {
            n: {"text": n} | ({"sql": c} if isinstance(c, str) else c) for n, c in (claims or {}).items()
        },
    }
    plan = write_study(folder, json.dumps(study | more), **(references or {}))
    return Results(fabricate(folder / "runs", plan, filter(ran, plan.cells), adjust), folder / "runs")


def leads(table, first="moco", second="simclr", column="accuracy"):
    return (
        f"SELECT avg({column}) FILTER (method = '{first}') > avg({column}) FILTER (method = '{second}') "
        f"AS holds FROM {table}"
    )


def verdicts(results):
    """By each claim's name, or by a printed value's table and keys."""
    return {
        check.claim or " ".join(map(str, [check.table, *check.key.values()])): check.verdict
        for check in results.verify()
    }


def column(results, table, name):
    return results.table(table)[name].to_pylist()


CLOSE = {"simclr": [58.4, 63.8, 61.1], "moco": [62.4, 60.6, 64.2]}  # 61.1 ± 2.7 and 62.4 ± 1.8
# MoCo is ahead on each seed, as one of two equal methods is in an eighth of studies.
IN_STEP = {"simclr": [58.4, 63.8, 61.1], "moco": [59.4, 63.9, 64.2]}
APART = {"simclr": [58.4, 59.1, 58.0], "moco": [72.4, 71.6, 72.9]}
MEANS = {"keys": "method", "columns": {"accuracy": "accuracy"}}
