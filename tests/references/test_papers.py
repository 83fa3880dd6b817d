"""Made-up tables in the shapes that papers and READMEs use, each against what a reader sees in it."""

from pathlib import Path

import pytest

from repro.references.reading import read_reference
from repro.study.tables import Table

# For each file: what the study declares, the columns, and every row. A dot is a value that is not printed.
PAPERS = {
    "booktabs.tex": (
        {"keys": ["method", "dataset"], "across": "dataset"},
        "params_m linear k_nn",
        {
            "Alder, CIFAR-10": "11.2 90.74 88.10",
            "Alder, STL-10": "11.2 87.3 84.2",
            "Birch, CIFAR-10": "23.5 91.05 89.40",
            "Birch, STL-10": "23.5 . .",
            "Cedar, CIFAR-10": "11.2 92.61±0.12 90.02±0.3",
            "Cedar, STL-10": "11.2 88.8 85.0",
        },
    ),
    "table_editor.tex": (
        {"keys": ["backbone", "method"]},
        "top_1 energy_kwh",
        {
            "ResNet-18, Alder": "70.2 1.25",
            "ResNet-18, Birch (two views)": "74.9 2.50",
            "ViT-S/16, Alder": "75.1 4.0",
            "ViT-S/16, Cedar": "77.0 10.5",
        },
    ),
    "label_budgets.tex": (
        {"keys": ["method", "dataset", "labels"], "across": ["dataset", "labels"]},
        "value",
        {
            "Π-model, CIFAR-10, 40": "74.34±1.76",
            "Π-model, CIFAR-10, 4000": "13.13±0.59",
            "Π-model, SVHN, 40": "67.48±0.95",
            "Π-model, SVHN, 1000": "7.16±0.11",
            "Alder, CIFAR-10, 40": "4.97±0.06",
            "Alder, CIFAR-10, 4000": "4.19±0.01",
            "Alder, SVHN, 1000": "2.01±0.03",
            "All labels, CIFAR-10, 40": "4.62±0.05",
            "All labels, CIFAR-10, 4000": "4.62±0.05",
            "All labels, SVHN, 40": "2.13±0.02",
            "All labels, SVHN, 1000": "2.13±0.02",
        },
    ),
    "sections.tex": (
        {"keys": ["setting", "method"]},
        "flops steps speed_up δ",
        {
            "Supervised, Alder": "4100000000 120000 1.00 .",
            "Self-supervised, Alder": "850000000 12500 1.92 -0.8",
            "Self-supervised, Birch & Cedar": "1100000000 1200 2.5 0.3",
        },
    ),
    "model_zoo.md": (
        {"keys": ["method"]},
        "epochs acc_1 acc_5",
        {"Alder": "1000 92.10 99.73", "Birch V2+": "400 92.94 99.79", "Cedar": "200 88.5 ."},
    ),
    "corner.md": (
        {"keys": ["source", "labels"], "across": "labels", "ignore": ["Acc. curve", "TODO"]},
        "value",
        {
            "Paper (RA), 40": "76.19±3.31",
            "Paper (RA), 250": "84.93±0.61",
            "Paper (RA), 4000": "85.74±0.05",
            "This code, 40": "83.60",
            "This code, 4000": "85.77",
        },
    ),
    "costs.md": (
        {"keys": ["model"]},
        "result time size_mb map_val_50_95 speed_up",
        {"alder_s": "81.0 1.92 1024 37.3±0.1 1.66", "alder_m": "83.5 53 98.5 44.9 2"},
    ),
    "html.md": (
        {"keys": ["method", "epochs"], "labels": {"epochs": "pre-train epochs"}},
        "imagenet_top_1 imagenet_top_5",
        {"Alder, 200": "60.8±0.2 83.1", "Alder, 800": "67.5±0.1 88.0", "Birch, 200": "71.1 ."},
    ),
    "terminal.md": ({"keys": ["model"]}, "top_1 loss", {"alder_tiny": "72.1 0.0012", "birch": "79.8 0.045"}),
    "spreadsheet.csv": (
        {"keys": ["model", "dataset"], "across": "dataset"},
        "accuracy energy_kwh",
        {
            "Alder, CIFAR-10": "84.00 0.26",
            "Alder, EuroSAT": "73.24 0.41",
            "Birch, CIFAR-10": "93.4 1260.5",
            "Birch, EuroSAT": ". 2.05",
        },
    ),
}


@pytest.mark.parametrize("file", PAPERS)
def test_every_value_is_what_a_reader_sees(file):
    declared, columns, rows = PAPERS[file]
    text = (Path(__file__).parent / "papers" / file).read_text(encoding="utf-8")
    read = {
        ", ".join(record.key): {
            name: f"{value}±{value.spread}" if value.spread else str(value)
            for name, value in record.values.items()
        }
        for record in read_reference(text, Table.model_validate(declared))
    }
    assert read == {
        row: {name: cell for name, cell in zip(columns.split(), cells.split(), strict=True) if cell != "."}
        for row, cells in rows.items()
    }
