"""Snapshots: ROOT/studies/NAME-VARIANT-RANDOM.json. None is ever rewritten, so folders merge by copying."""

import hashlib
import json
import os
import secrets
from collections import Counter
from pathlib import Path
from typing import Any

from repro.errors import InputError
from repro.files import atomic
from repro.store.attempts import now
from repro.store.parquet import FORMAT_VERSION, check_version
from repro.study.bundled import bundled_studies
from repro.study.cells import slug
from repro.study.plan import Plan


def _stem(plan: Plan) -> str:
    variant = hashlib.sha256(json.dumps([plan.heading, plan.origin]).encode()).hexdigest()[:8]
    return f"{slug(plan.study.name)}-{variant}"


def save_snapshot(root: Path, plan: Plan) -> None:
    """Store a plan with the digests that were seen just now, unless that would say nothing new."""
    # Results get shared, so they keep the file's name and not where it was.
    name = Path(plan.path).name
    places = {key: f"{name}:{place.rpartition(':')[2]}" for key, place in plan.places.items()}
    stored = plan.model_copy(update={"path": name, "places": places}).model_dump(mode="json")
    for last in read_snapshots(root):
        if last.model_dump(mode="json") == stored | {"digests": last.digests | plan.digests}:
            return
    content = {"format_version": FORMAT_VERSION, "saved_at": now(), "plan": stored}
    with atomic(root / "studies" / f"{_stem(plan)}-{secrets.token_hex(4)}.json") as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def read_snapshots(root: Path) -> list[Plan]:
    """The latest of each variant, oldest first, with the last digests that any run of its study saw."""
    latest: dict[tuple[str, str], Plan] = {}
    digests: dict[tuple[str, str], dict[str, str]] = {}
    for _, plan in sorted(map(_read, (root / "studies").glob("[!.]*.json")), key=lambda pair: pair[0]):
        latest.pop((plan.heading, plan.origin), None)
        latest[plan.heading, plan.origin] = plan
        digests.setdefault((plan.study.name, plan.origin), {}).update(plan.digests)
    return [
        plan.model_copy(update={"digests": digests[plan.study.name, plan.origin]}) for plan in latest.values()
    ]


def _read(path: Path) -> tuple[str, Plan]:
    try:
        content = json.loads(path.read_bytes())
        check_version(content["format_version"], path)
        return content["saved_at"], Plan.model_validate(content["plan"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. Delete it and run its study again: no finished cell is trained twice."
        ) from error


def stored_variants(snapshots: list[Plan]) -> list[Plan]:
    """What a command with no SPEC reads. A study that only moved is there once; namesakes are told apart."""

    def substance(plan: Plan) -> tuple[Any, ...]:
        return plan.heading, plan.digests, plan.references, plan.study, plan.cells

    plans = [with_stored_digests(plan, snapshots) for plan in snapshots]
    kept = [p for i, p in enumerate(plans) if substance(p) not in map(substance, plans[i + 1 :])]
    headings = Counter(plan.heading for plan in kept)
    return [
        plan.model_copy(update={"source": f"{plan.path}, stored as {_stem(plan)}"})
        if headings[plan.heading] > 1
        else plan
        for plan in sorted(kept, key=lambda plan: plan.heading)
    ]


def with_stored_digests(plan: Plan, snapshots: list[Plan]) -> Plan:
    """A plan, told what `run` last saw of its data, methods and plugins.

    A namesake elsewhere may mean other images by the same path. Its word on a folder is taken only where
    there is no such folder, as when results are read on another machine.
    """
    present = {
        cell.subjects()["data_digest"]
        for cell in plan.cells
        if cell.folder and Path(plan.dataset(cell)).exists()
    }
    digests: dict[str, str] = {}
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.origin == plan.origin):
        if snapshot.study.name == plan.study.name:
            own = snapshot.origin == plan.origin
            digests |= {key: digest for key, digest in snapshot.digests.items() if own or key not in present}
    return plan.model_copy(update={"digests": digests})


def located(plan: Plan, root: Path) -> Plan:
    """A plan fresh from its file, with its origin: its place relative to the results, so both can move."""
    path = Path(plan.path).resolve()
    if path in map(Path.resolve, bundled_studies().values()):
        return plan
    place = os.path.relpath(path, root.resolve())
    return plan.model_copy(update={"origin": hashlib.sha256(os.fsencode(place)).hexdigest()[:12]})
