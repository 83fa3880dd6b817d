"""Small studies, and the command line, for the analysis tests."""

import json
import sys
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from repro.cli.app import main
from repro.study.load import load_plan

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
    sql: SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method
    keys: [method]
    reference: accuracy.csv
    tolerance:
      accuracy: {{abs: 2.0}}
claims:
  moco_leads:
    text: MoCo is more accurate than SimCLR.
    sql: SELECT arg_max(method, accuracy) = 'moco' AS holds FROM accuracy
"""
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
