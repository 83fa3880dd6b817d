"""Time each feature beside a peer, on a small and a large input that are made from CIFAR-10.

    REPRO_DATA=~/data python -m benchmarks.features [FEATURE...]

It needs a quiet machine. Each time is that of one run, and a command's includes starting Python.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import torch
import torchvision
from lightly.utils.benchmarking import knn_predict as lightly_knn
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import repro
from benchmarks import peers
from repro.data.catalog import load
from repro.data.dataset import Dataset
from repro.evaluation import logistic
from repro.evaluation.knn import knn_predict
from repro.machine.host import allowed_cores

REPRO = (sys.executable, "-m", "repro")
PEER = (sys.executable, "-m", "benchmarks.peers")
SMALL, LARGE = 600, 54_000  # images in a folder
FINETUNE_EPOCHS = 5

# What is timed, our seconds, the peer, and its seconds.
Row = tuple[str, float, str, float]


def seconds(job: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def command(*arguments: object) -> float:
    began = time.perf_counter()
    child = subprocess.run([str(word) for word in arguments], capture_output=True, text=True)
    if child.returncode:
        sys.exit(child.stderr)
    return time.perf_counter() - began


@cache
def cifar10() -> Dataset:
    return load("cifar10", Path(os.environ.get("REPRO_DATA") or "data"), image_size=32)


@cache
def image_folder(scratch: Path, images: int) -> Path:
    """JPEG files of 32 pixels, a tenth of them for testing."""
    folder = scratch / f"{images}-images"
    for name, split, size in (("train", cifar10().train, 0.9), ("test", cifar10().test, 0.1)):
        for number in range(round(size * images)):
            path = folder / name / cifar10().classes[split.labels[number]] / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(split.images[number]).save(path, quality=90)
    return folder


@cache
def features() -> tuple[torch.Tensor, torch.Tensor]:
    """An untrained ResNet-18's features of the training images, and their labels."""
    torch.manual_seed(0)
    network = torchvision.models.resnet18()
    network.fc = torch.nn.Identity()
    pixels = torch.tensor(cifar10().train.images).permute(0, 3, 1, 2)
    with torch.no_grad():
        outputs = torch.cat([network(batch / 255) for batch in pixels.split(500)])
    return outputs, torch.tensor(cifar10().train.labels).long()


def study(scratch: Path, name: str, images: int, settings: str, evaluations: str = "{}") -> Path:
    path, folder = scratch / f"{name}.yaml", image_folder(scratch, images).name
    path.write_text(
        f"name: {name}\nevaluations: {evaluations}\n"
        f"experiments: {{main: {{set: {{dataset: {{folder: {folder}}}, backbone: resnet18, {settings}}}}}}}\n"
    )
    return path


def decode(scratch: Path) -> Iterator[Row]:
    for images in (SMALL, LARGE):
        folder = image_folder(scratch, images)
        theirs = seconds(peers.decode, str(folder), allowed_cores())
        for when in ("first", "again"):
            ours = seconds(load, folder, scratch, 32)
            yield f"Loading {images:,} JPEG files, {when}", ours, "torchvision's `ImageFolder`", theirs


def start(scratch: Path) -> Iterator[Row]:
    path = study(scratch, "start", SMALL, "method: simclr, epochs: 1, batch_size: 64, max_images: 64")
    ours = command(*REPRO, "run", path)
    theirs = command(*PEER, "first_step", image_folder(scratch, SMALL) / "train")
    yield "`repro run` of one step, with its scoring", ours, "one step in lightly", theirs


def knn(scratch: Path) -> Iterator[Row]:
    for size in (5_000, 50_000):
        bank, labels = (part[:size] for part in features())
        queries = bank[: size // 5] + 0.01 * torch.randn(size // 5, bank.shape[1])

        def theirs(bank: torch.Tensor, labels: torch.Tensor, queries: torch.Tensor) -> None:
            columns = torch.nn.functional.normalize(bank).T.contiguous()
            for batch in torch.nn.functional.normalize(queries).split(512):
                lightly_knn(batch, columns, labels, 10, 200, 0.1)

        ours = seconds(knn_predict, queries, bank, labels, 10, 200, 0.1)
        what = f"kNN of {len(queries):,} in {size:,} features"
        yield what, ours, "lightly's kNN", seconds(theirs, bank, labels, queries)


def linear(scratch: Path) -> Iterator[Row]:
    for size in (500, 50_000):
        known, labels = (part[:size] for part in features())
        theirs = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        ours = seconds(list, logistic.fit(known, labels, 10, "standardised", [1.0]))
        yield f"`linear` on {size:,} features", ours, "scikit-learn", seconds(theirs.fit, known, labels)


@cache
def finetuned(scratch: Path, labels: int) -> Path:
    asked = f"{{tuned: {{kind: finetune, labels_per_class: {labels // 10}, epochs: {FINETUNE_EPOCHS}}}}}"
    path = study(scratch, f"tuned{labels}", 5_000, "epochs: 0", asked)
    command(*REPRO, "run", path)
    return path


def finetune(scratch: Path) -> Iterator[Row]:
    for labels in (100, 2_000):
        results = repro.load(finetuned(scratch, labels), artifacts=scratch / "runs")
        (ours,) = results.query("SELECT seconds FROM evaluations")["seconds"].to_pylist()
        theirs = seconds(peers.finetune, str(image_folder(scratch, 5_000)), labels, FINETUNE_EPOCHS)
        yield f"`finetune` on {labels:,} labels, {FINETUNE_EPOCHS} epochs", ours, "a torch loop", theirs


def predict(scratch: Path) -> Iterator[Row]:
    model = scratch / "model.onnx"
    command(*REPRO, "export", finetuned(scratch, 100), "--out", model)
    for images in (SMALL // 10, LARGE // 10):
        folder = image_folder(scratch, 10 * images) / "test"
        ours = command(*REPRO, "predict", model, folder, "--meter-seconds", 0)
        theirs = command(*PEER, "predict", model, folder)
        yield f"`repro predict` on {images:,} images", ours, "bare onnxruntime", theirs


FEATURES = {feature.__name__: feature for feature in (decode, start, knn, linear, finetune, predict)}


def main() -> None:
    names = sys.argv[1:] or list(FEATURES)
    if not set(names) <= set(FEATURES):
        sys.exit(f"The features are {', '.join(FEATURES)}.")
    cifar10()  # from the user's own cache
    print("| What is timed | Seconds | Peer | Its seconds |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(
            XDG_CACHE_HOME=f"{scratch}/cache", REPRO_ARTIFACTS=f"{scratch}/runs", ORT_DISABLE_TELEMETRY="1"
        )
        command(*REPRO, "measure", "--", "true")  # a host's watts are looked up once
        for name in names:
            for what, ours, peer, theirs in FEATURES[name](Path(scratch)):
                print(f"| {what} | {ours:.2f} | {peer} | {theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
