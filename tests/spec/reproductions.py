"""Made-up results that agree with each paper: its printed values, and invented ones behind its figures."""

import csv
import io

from tests.tables.fabricate import GPU_HOST, evaluated

FIGURE2_FRACTIONS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
FIGURE2 = {
    "simclr": (52, 58, 63, 69, 80, 85, 88, 90),
    "moco": (52, 58, 63, 69, 80, 85, 88, 90),
    "simsiam": (14, 20, 30, 38.68, 45, 55, 87, 90),
    "barlow_twins": (12, 20, 30, 43.36, 75, 82, 85, 87),
}
LOST_TO_CROPPING_ALONE = {"simclr": 30, "moco": 5, "simsiam": 20, "barlow_twins": 12}


def printed(plan, table, *keys):
    rows = csv.DictReader(io.StringIO(plan.references[table]))
    return {
        tuple(row[key] for key in keys): {n: float(v) for n, v in row.items() if n not in keys}
        for row in rows
    }


def like_fama(plan):
    table1 = printed(plan, "table1", "method", "backbone", "fraction")
    table2 = printed(plan, "table2", "backbone", "fraction")

    def adjust(cell, outcome):
        method, backbone, fraction = (cell.settings[key] for key in ("method", "backbone", "fraction"))
        if row := table1.get((method, backbone, str(fraction))):
            quality = table2[backbone, str(fraction)]
            outcome.record |= quality | {
                "accuracy": row["accuracy"],
                "parameters": round(row["parameters_m"] * 1e6),
            }
            outcome.train_seconds = row["energy"] * 1000 / (GPU_HOST["gpu"][0] + 114.5) - outcome.eval_seconds
        else:
            lost = LOST_TO_CROPPING_ALONE[method] + 15 * (method == "barlow_twins" and fraction == 0.4)
            whole = FIGURE2[method][FIGURE2_FRACTIONS.index(fraction)]
            outcome.record["accuracy"] = whole - lost * (5 - len(cell.settings["transforms"])) / 4
            outcome.train_seconds = 400 * fraction

    return adjust


def like_pereira(plan):
    table1 = printed(plan, "table1", "dataset", "method", "fraction")
    watts = sum(watts for watts, _, _ in GPU_HOST.values())

    def adjust(cell, outcome):
        row = table1[tuple(str(cell.settings[key]) for key in ("dataset", "method", "fraction"))]
        if cell.settings["label_fraction"] not in (None, 0.5):
            row = {"accuracy": 88.4, "energy_kwh": 1.56}
        # The cell's own kNN keeps its made-up score, since the study judges the wider bank.
        outcome.evaluations = {name: evaluated(cell, name, outcome.record | row) for name in cell.evaluations}
        outcome.train_seconds = row["energy_kwh"] * 3.6e6 / 1000 / watts

    return adjust
