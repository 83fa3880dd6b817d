"""The energy of one inference for each candidate: metered here, or read from what `predict --json` wrote."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from repro.advice.candidates import UPPER_BOUND, Candidate, Grounds, Inference, Network, exact
from repro.energy.reading import Reading, in_total, origin_of
from repro.errors import InputError
from repro.machine.host import cpu_name
from repro.results import Results
from repro.store.attempts import WEIGHTS
from repro.study.registry import Registry, load_registry

log = logging.getLogger(__name__)

METER_SECONDS = 2.0
BRIEF = "its inference was metered too briefly for the sensor; see `predict --meter-seconds`"
NO_VOTE = "Inference leaves out a kNN's vote, which cannot be exported."

Groups = dict[Grounds, list[Candidate]]


@dataclass
class _Model:
    backbone: str
    image_size: int
    int8: bool


@dataclass
class _Window:
    components: Annotated[dict[str, Reading], Field(min_length=1)]


@dataclass
class _Cost:
    joules_per_image: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    window: _Window
    hardware: str | None = None


@dataclass
class _Predicted:
    """What advice reads of the output of `predict --json`."""

    model: _Model
    cost: _Cost | None


class InferenceCosts:
    """Each network's figure. All come from `files` if any are given, so that one device gives them all."""

    def __init__(self, files: Sequence[Path], plugins: Sequence[Path]) -> None:
        self._known, self._from_files, self._plugins = _read_all(files), bool(files), plugins

    def added_to(self, results: Results, groups: Groups, left_out: Counter[str]) -> Groups:
        """The candidates with their inference. One that no file covers is counted in `left_out`."""
        candidates = [one for group in groups.values() for one in group]
        if not self._from_files:
            self._meter(results, [one for one in candidates if one.network not in self._known])
        costed: Groups = {}
        for one in candidates:
            if use := self._known.get(one.network):
                costed.setdefault(one.grounds, []).append(_with_inference(one, use))
            else:
                left_out[f"with no --inference-cost for {one.network}"] += 1
        return costed

    @cached_property
    def _registry(self) -> Registry:
        return load_registry(self._plugins)

    def _meter(self, results: Results, candidates: Sequence[Candidate]) -> None:
        from repro.deploy.cost import inference_cost

        networks = dict.fromkeys(one.network for one in candidates)
        # All are checked first, since each export takes some seconds.
        examples = [self._example(results, [c for c in candidates if c.network == n]) for n in networks]
        for number, one in enumerate(examples, 1):
            log.info("Exporting and metering %s (%d of %d).", one.network, number, len(examples))
            cell, digests = one.cells[0], results.plan.digests
            cost = inference_cost(
                results.attempts[cell.id],
                cell,
                digests,
                one.evaluation,
                lambda: self._registry,
                METER_SECONDS,
            )
            readings = cost.window.components.values()
            self._known[one.network] = _inference(cost.joules_per_image, readings, cpu_name())

    def _example(self, results: Results, alike: Sequence[Candidate]) -> Candidate:
        """Of candidates with one network, the one to export. It has a classifier if any has."""
        remedy = "or give what `repro predict --json` wrote as --inference-cost"
        kept = [one for one in alike if (results.attempts[one.cells[0].id].folder / WEIGHTS).exists()]
        if not kept:
            raise InputError(
                f"--inferences cannot meter {alike[0].network}, since its cells kept no weights. "
                f"Leave it out with --only, train it with keep_weights, {remedy}."
            )
        known = [one for one in kept if self._registry.knows(one.settings["method"], one.network.backbone)]
        if not known:
            raise InputError(
                f"--inferences cannot export {alike[0].network} without the code of its plugin. "
                f"Name that with --plugin, {remedy}."
            )
        return min(known, key=lambda one: one.kind == "knn")


def _with_inference(candidate: Candidate, use: Inference) -> Candidate:
    caveats = [text for text, applies in ((UPPER_BOUND, use.shared), (BRIEF, use.short)) if applies]
    return replace(
        candidate,
        inference=use,
        caveats=tuple(dict.fromkeys([*candidate.caveats, *caveats])),
        assumptions=(*candidate.assumptions, *([NO_VOTE] if candidate.kind == "knn" else [])),
    )


def _inference(
    joules: float | None, readings: Iterable[Reading], hardware: str | None, file: str | None = None
) -> Inference:
    parts = sorted(in_total(list(readings)), key=lambda part: part.component)
    if joules is None:
        why = next((part.note for part in parts if part.joules is None and part.note), "no meter gave it")
        raise InputError(f"The energy of an inference is unknown {f'in {file}' if file else 'here'}: {why}.")
    return Inference(
        exact(joules),
        origin_of(part.measured for part in parts),
        ", ".join(f"{p.component} {origin_of([p.measured])} by {p.source}" for p in parts),
        hardware,
        file,
        shared=any(part.shared for part in parts),
        short=any(part.short for part in parts),
    )


def _read_all(files: Sequence[Path]) -> dict[Network, Inference]:
    found: dict[Network, Inference] = {}
    for network, use in map(_read, dict.fromkeys(files)):
        if network in found:
            raise InputError(f"{found[network].file} and {use.file} are both of {network}. Give one of them.")
        first = next(iter(found.values()), use)
        if (first.hardware, first.meters) != (use.hardware, use.meters):
            raise InputError(
                f"{first.file} and {use.file} come from different devices or meters. Give those of one."
            )
        found[network] = use
    return found


def _read(path: Path) -> tuple[Network, Inference]:
    try:
        predicted = TypeAdapter(_Predicted).validate_python(json.loads(path.expanduser().read_bytes()))
    except OSError as error:
        raise InputError(f"--inference-cost: cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"--inference-cost: {path} is not what `repro predict --json` prints.") from error
    model, cost = predicted.model, predicted.cost
    if cost is None:
        raise InputError(
            f"--inference-cost: {path} has no cost. Run `repro predict` with --meter-seconds above 0."
        )
    if model.int8:
        raise InputError(
            f"--inference-cost: {path} is of an int8 model, whose accuracy the study has not measured. "
            "Meter a model that was exported without --int8."
        )
    use = _inference(cost.joules_per_image, cost.window.components.values(), cost.hardware, str(path))
    return Network(model.backbone, model.image_size), use
