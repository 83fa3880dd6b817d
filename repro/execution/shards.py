"""Dividing a study's cells among machines. The shares depend on the study alone, so all machines agree."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence

from repro.english import count
from repro.errors import InputError
from repro.execution.preflight import known_sizes, training_cells
from repro.study.plan import Cell

log = logging.getLogger(__name__)

MOST_SHARDS = 1000
FOLDER_IMAGES = 10_000  # for any folder, which is not read: each machine could find another number
REFERENCE_FACTOR = 20  # how much slower that pipeline was on an H100


def shard_of(cells: Sequence[Cell], typed: str, metered: Collection[str]) -> list[Cell]:
    """The share that `--shard` names, such as 2/4. `metered` has the cells whose energy the study reads.

    Those and the exclusive cells stay together, since energy is compared only within one machine. The others
    are dealt out, dearest first, to the shard with the least work. The speed of a backbone or a method is not
    known here, so work on the same one counts again, which spreads each of them evenly.
    """
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", typed)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise InputError(f"--shard takes a share of up to {MOST_SHARDS:,}, from 1/4 to 4/4, not '{typed}'.")
    own, loads = int(match[1]) - 1, [Counter[str]() for _ in range(int(match[2]))]
    work = _work(cells)
    together = {cell.id for cell in cells if cell.exclusive or cell.id in metered}
    mine = set()
    for cell in sorted(cells, key=lambda cell: (cell.id not in together, -work[cell.id], cell.id)):
        accounts = ["all", *(f"{key} {cell.settings.get(key)}" for key in ("backbone", "method"))]
        lightest = min(range(len(loads)), key=lambda shard: sum(loads[shard][name] for name in accounts))
        shard = 0 if cell.id in together else lightest
        loads[shard].update(dict.fromkeys(accounts, work[cell.id]))
        if shard == own:
            mine.add(cell.id)
    if together:
        log.info("Shard 1 has the %s whose energy may be compared.", count(len(together), "cell"))
    return [cell for cell in cells if cell.id in mine]


def _work(cells: Sequence[Cell]) -> dict[str, int]:
    """Each cell's cost, in pixels trained on and scored. A script costs what the others do on average."""
    sizes = {cell.id: data.train for cell, data in known_sizes(cells)}
    work = {}
    for cell in training_cells(cells):
        settings, available = cell.settings, sizes.get(cell.id, FOLDER_IMAGES)
        images = min(settings["fraction"] * available, settings["max_images"] or available)
        pace = REFERENCE_FACTOR if settings["pipeline"] == "reference" else 1
        work[cell.id] = round(images * (settings["epochs"] + 1) * pace * (settings["image_size"] or 224) ** 2)
    average = sum(work.values()) // len(work) if work else 1
    return {cell.id: work.get(cell.id, average) for cell in cells}
