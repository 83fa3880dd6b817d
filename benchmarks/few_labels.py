"""The default probe and fine-tuning beside `short_script.py`, from 100 labels of EuroSAT and of CIFAR-10.

    python -m benchmarks.few_labels EuroSAT_RGB.zip --data DIR

Each draw has its own 100 training and 1,000 test images. Both sides start from the same files and the same
ResNet-18, each in a new process. Seconds are of CPU time.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import repro
from repro.data import catalog

LABELS, TEST_IMAGES = 10, 100  # of each class
ROUTES = {"probe": "linear", "finetune": "finetune"}
TURNS = {"probe": "efg", "finetune": "aefg"}

Pictures = Iterator[tuple[str, Image.Image]]  # with the folder that each belongs in


def eurosat(archive: Path, rng: np.random.Generator) -> Pictures:
    with zipfile.ZipFile(archive) as files:
        names = [Path(name) for name in sorted(files.namelist()) if name.endswith(".jpg")]
        for kind in sorted({name.parent for name in names}):
            own = [name for name in names if name.parent == kind]
            for rank, row in enumerate(rng.permutation(len(own))[: LABELS + TEST_IMAGES]):
                image = Image.open(files.open(own[row].as_posix()))
                yield f"{'train' if rank < LABELS else 'test'}/{kind.name}", image


def cifar10(data: Path, rng: np.random.Generator) -> Pictures:
    dataset = catalog.load("cifar10", data, 32)
    for name, split, size in (("train", dataset.train, LABELS), ("test", dataset.test, TEST_IMAGES)):
        for label, kind in enumerate(dataset.classes):
            for row in rng.permutation(np.flatnonzero(split.labels == label))[:size]:
                yield f"{name}/{kind}", Image.fromarray(split.images[row])


def timed(*arguments: object) -> tuple[str, float]:
    """What a new Python process prints, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def ours(folder: Path, route: str, size: int, seed: int, turns: bool) -> tuple[float, float]:
    network = {"backbone": "timm/resnet18.a1_in1k", "pretrained": True, "image_size": size}
    study = {
        "name": route,
        "defaults": {"dataset": {"folder": "images"}, "epochs": 0, "seed": seed, **network},
        "evaluations": {route: {"kind": ROUTES[route]} | ({"transforms": TURNS[route]} if turns else {})},
        "experiments": {"main": {}},
    }
    spec, runs = folder / f"{route}.yaml", folder / route
    spec.write_text(json.dumps(study))
    _, seconds = timed("-m", "repro", "run", spec, "--device=cpu", "--artifacts", runs)
    sql = f"SELECT value FROM metrics WHERE evaluation = '{route}' AND split = 'test' AND metric = 'accuracy'"
    return repro.load(spec, artifacts=runs).query(sql)["value"][0].as_py(), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path, help="an archive of EuroSAT's RGB images")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the data folder, for CIFAR-10")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--size", type=int, default=64, help="the side of the images, in pixels")
    parser.add_argument("--routes", nargs="+", choices=list(ROUTES), default=list(ROUTES))
    parser.add_argument(
        "--turns", action="store_true", help="EuroSAT alone, with all flips and quarter turns"
    )
    options = parser.parse_args()
    sources = {"EuroSAT": (eurosat, options.eurosat), "CIFAR-10": (cifar10, options.data)}
    print(
        "| Data | Draw | Route | `repro` (%) | Script (%) | `repro` (s) | Script (s) |\n" + "| --- " * 7 + "|"
    )
    for draw, name in product(range(options.draws), ["EuroSAT"] if options.turns else sources):
        with tempfile.TemporaryDirectory() as scratch:
            (read, source), images = sources[name], Path(scratch, "images")
            for number, (place, image) in enumerate(read(source, np.random.default_rng(draw))):
                (images / place).mkdir(parents=True, exist_ok=True)
                image.save(images / place / f"{number}.png")
            for route in options.routes:
                accuracy, seconds = ours(images.parent, route, options.size, draw, options.turns)
                script = Path(__file__).with_name("short_script.py")
                printed, its_seconds = timed(
                    script, images, route, options.size, draw, *["turns"] * options.turns
                )
                figures = f"{accuracy:.1f} | {float(printed):.1f} | {seconds:.0f} | {its_seconds:.0f}"
                print(f"| {name} | {draw} | {route} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
