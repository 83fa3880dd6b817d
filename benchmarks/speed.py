"""Time the fast and reference pipelines beside plain and tuned lightly scripts, on CIFAR-10."""

import argparse
import logging
import multiprocessing
import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.contenders import SCRIPTS, Job, Round, matmul_flops_per_second, serve
from benchmarks.trials import TRIALS
from repro.data.catalog import TRAIN_IMAGES, load
from repro.energy.neighbours import SPAN_SECONDS, why_not_quiet
from repro.energy.reading import in_total, sum_joules
from repro.errors import InputError
from repro.machine.host import allowed_cores
from repro.study.methods import METHODS
from repro.study.settings import Settings
from repro.training.precision import resolve_precision


@dataclass(frozen=True)
class Case:
    method: str
    backbone: str
    cpu_batch_size: int | None = None  # where the method's own would take too long
    trains: bool = True


CASES = {
    "augmentation": Case("simclr", "squeezenet", trains=False),
    **{f"{method}-resnet18": Case(method, "resnet18") for method in ("simclr", "moco", "barlow_twins")},
    **{
        f"simclr-{backbone}": Case("simclr", backbone)
        for backbone in ("squeezenet", "efficientnet_b0", "efficientnet_b1", "efficientnet_b2", "mobilenet")
    },
    "supcon-resnet18_cifar": Case("supcon", "resnet18_cifar", cpu_batch_size=32),
    "ccssl-resnet18_cifar": Case("ccssl", "resnet18_cifar", cpu_batch_size=3),
}
SHORT_CASES = ("augmentation", "simclr-resnet18", "ccssl-resnet18_cifar")
CONTENDERS = (*SCRIPTS, "reference", "fast", "compiled")
COLUMNS = (
    "Case",
    "Batch",
    "Contender",
    "Images/s (range)",
    "Ratio to the best script",
    "Peak memory, GB",
    "kJ an epoch",
    "Share of matmul rate",
)
TRAINING_IMAGES = TRAIN_IMAGES["cifar10"]


def case_settings(case: Case, options: argparse.Namespace) -> Settings:
    """A cell whose epoch is `--steps` steps, or the whole of CIFAR-10 if that is fewer."""
    on_cpu = options.device.type == "cpu"
    values: dict[str, object] = {"method": case.method, "backbone": case.backbone}
    values |= {"precision": options.precision, "image_size": options.image_size}
    if batch_size := options.batch_size or (case.cpu_batch_size if on_cpu else None):
        values["batch_size"] = batch_size
    settings = METHODS[case.method].model_validate(values)
    steps = options.steps or (2 if on_cpu and case.trains else 8 if on_cpu else 24 if options.short else 48)
    stream = settings.streams(TRAINING_IMAGES)[0]
    images = steps * stream.batch_size * TRAINING_IMAGES // (stream.stop - stream.start)
    return settings.model_copy(update={"max_images": min(images, TRAINING_IMAGES)})


def race(jobs: Sequence[Job], rounds: int) -> list[list[Round]]:
    """Each job's rounds. Only one runs at a time, and they take turns, so that drift hits all alike."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.contenders", "torch._dynamo"])  # optimisers import it
    with ExitStack() as stack:
        connections = []
        for job in jobs:
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(job, theirs))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(ours.close)  # it then ends by itself, and so stops its persistent loader workers
            ours.recv()
            connections.append(ours)
        results: list[list[Round]] = [[] for _ in jobs]
        for number in range(rounds):
            for turn in range(len(jobs)):
                index = (number + turn) % len(jobs)
                connections[index].send(number + 2)
                results[index].append(connections[index].recv())
    return results


def energy(rounds: Sequence[Round], epochs: float) -> str:
    """The rounds' joules, which stand for this many epochs, with where they came from."""
    readings = in_total([reading for result in rounds for reading in result.readings])
    if (joules := sum_joules(readings)) is None:
        return "unknown"
    modelled = sorted({reading.component for reading in readings if not reading.measured})
    measured = sorted({reading.component for reading in readings if reading.measured})
    if measured and modelled:
        origin = f"{'+'.join(measured)} measured, {'+'.join(modelled)} modelled"
    else:
        origin = "measured" if measured else "modelled"
    # A shorter round inherits the verdict on the other contenders' turns, and they all hold the GPU's memory.
    judged = [r for r in readings if r.seconds >= SPAN_SECONDS and r.component != "gpu"]
    shared = ", host shared" if any(reading.shared for reading in judged) else ""
    return f"{joules / epochs / 1000:.3g} ({origin}{shared})"


def rows(
    name: str, options: argparse.Namespace, matmul_rate: Callable[[str], float]
) -> tuple[list[list[str]], float]:
    """A case's rows of the table, and the fast pipeline's ratio to the best of the scripts."""
    case = CASES[name]
    settings = case_settings(case, options)
    left_out = set(options.without)
    if not case.trains or options.device.type != "cuda":
        left_out.add("compiled")
    if not case.trains or resolve_precision(settings, options.device) == "fp32":
        left_out.add("tuned_fp32")
    contenders = [contender for contender in CONTENDERS if contender not in left_out]
    contenders += options.trials if case.trains else []
    jobs = [Job(contender, settings, case.trains, options.device, options.data) for contender in contenders]
    results = race(jobs, options.rounds)
    sizes = settings.batch_sizes(settings.subset_size(TRAINING_IMAGES))
    epoch_images = sum(settings.batch_sizes(TRAINING_IMAGES))
    medians = {
        contender: statistics.median(sum(sizes) / result.seconds for result in rounds)
        for contender, rounds in zip(contenders, results, strict=True)
    }
    best_script = max(rate for contender, rate in medians.items() if contender in SCRIPTS)
    table = []
    for contender, rounds in zip(contenders, results, strict=True):
        rates, last = [sum(sizes) / result.seconds for result in rounds], rounds[-1]
        rate = medians[contender]
        memory = f"{last.host_bytes / 1e9:.1f}"
        if last.device_bytes is not None:
            memory += f" host, {last.device_bytes / 1e9:.1f} GPU"
        flops_per_second = last.step_flops * rate / sizes[0]
        table.append(
            [
                name,
                "+".join(str(stream.batch_size) for stream in settings.streams(TRAINING_IMAGES)),
                f"{contender.removesuffix('_fp32')}, {last.precision}{', graph' if last.cuda_graph else ''}",
                f"{rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
                f"{rate / best_script:.2f}",
                memory,
                energy(rounds, len(rounds) * sum(sizes) / epoch_images),
                f"{flops_per_second / matmul_rate(last.precision):.1%}" if case.trains else "",
            ]
        )
    return table, medians["fast"] / best_script


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    add(
        "--without",
        nargs="+",
        choices=("plain", "reference", "compiled"),
        default=(),
        help="contenders to leave out",
    )
    add("--trials", nargs="+", choices=TRIALS, default=[], help="changes to the compiled step, on a GPU")
    add("--device", default="cuda:0" if torch.cuda.is_available() else "cpu", help="cpu, cuda or cuda:N")
    add("--steps", type=positive, help="in a round; default: 2 on a CPU (8 for augmentation), 48 on a GPU")
    add("--rounds", type=positive, default=3, help="timed rounds for each contender; default: 3")
    add("--batch-size", type=positive, help="default: the method's own; less for slow cases on a CPU")
    add("--image-size", type=positive, default=32, help="the side of the views; default: 32")
    add("--precision", choices=("auto", "fp32", "bf16"), default="auto", help="of both tuned and fast")
    add("--short", action="store_true", help=f"only {', '.join(SHORT_CASES)}, and 24 steps on a GPU")
    add("--data", type=Path, default=os.environ.get("REPRO_DATA") or "data", help="holds cifar10/")
    options = parser.parse_args()
    devices = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if (device := {"cuda": "cuda:0"}.get(options.device, options.device)) not in devices:
        parser.error(f"there is no device {options.device!r} here. Use {', '.join(devices)}.")
    if options.batch_size and not 2 <= options.batch_size <= 2048:
        parser.error("--batch-size must be from 2 to 2048.")
    if options.trials and device == "cpu":
        parser.error("--trials are of the compiled step, which needs a GPU.")
    options.device = torch.device(device)
    try:
        load("cifar10", options.data, image_size=32)  # decoded once, before anything is timed
    except InputError as error:
        parser.error(str(error))
    return options


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    options = parse_options()
    on_gpu = options.device.type == "cuda"
    uuids = [str(torch.cuda.get_device_properties(options.device).uuid)] if on_gpu else []
    for reason in why_not_quiet(uuids):
        logging.warning("The figures may be disturbed: %s.", reason)
    rates: dict[str, float] = {}

    def matmul_rate(precision: str) -> float:
        if precision not in rates:
            rates[precision] = matmul_flops_per_second(options.device, precision)
        return rates[precision]

    for line in (COLUMNS, ["---"] * len(COLUMNS)):
        print(f"| {' | '.join(line)} |", flush=True)
    ratios = {}
    for name in options.cases or (SHORT_CASES if options.short else CASES):
        table, ratio = rows(name, options, matmul_rate)
        if CASES[name].trains:
            ratios[name] = ratio
        for row in table:
            print(f"| {' | '.join(row)} |", flush=True)
    gpu = f"{torch.cuda.get_device_name(options.device)}, " if on_gpu else ""
    print(
        f"\n{gpu}{allowed_cores()} CPU cores, torch {torch.__version__}. Medians of {options.rounds} rounds."
    )
    for precision, rate in rates.items():
        print(f"Matrix products in {precision}: {rate / 1e9:,.0f} GFLOP/s.")
    if ratios:
        least, most = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
        print(
            f"Against the best script, the fast pipeline trains from {ratios[least]:.1f} times ({least}) "
            f"to {ratios[most]:.1f} times ({most}) as many images a second."
        )


if __name__ == "__main__":
    main()
