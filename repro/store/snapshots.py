"""Snapshots: ROOT/studies/NAME-HASH.json, one for each variant of a study that was run."""

import hashlib
import json
import os
from pathlib import Path

from repro.errors import InputError
from repro.files import atomic
from repro.store.attempts import now
from repro.store.parquet import FORMAT_VERSION, check_version
from repro.study.cells import slug
from repro.study.plan import Plan
from repro.study.registry import Registry


def save_snapshot(root: Path, plan: Plan) -> None:
    folders = sorted({cell.folder for cell in plan.cells if cell.folder})
    variant = hashlib.sha256(
        json.dumps([plan.heading, folders, *filter(None, [plan.origin])]).encode()
    ).hexdigest()[:8]
    # Results get shared, so they keep the file's name and not where it was.
    name = Path(plan.path).name
    places = {key: f"{name}:{place.rpartition(':')[2]}" for key, place in plan.places.items()}
    stored = plan.model_dump(mode="json", exclude={"path", "places"}) | {"path": name, "places": places}
    content = {"format_version": FORMAT_VERSION, "saved_at": now(), "plan": stored}
    with atomic(root / "studies" / f"{slug(plan.study.name)}-{variant}.json") as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def read_snapshots(root: Path) -> list[Plan]:
    """Oldest first."""
    found = []
    for path in (root / "studies").glob("[!.]*.json"):
        try:
            content = json.loads(path.read_bytes())
            check_version(content["format_version"], path)
            found.append((content["saved_at"], Plan.model_validate(content["plan"])))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged. Delete it and run its study again: no finished cell is trained twice."
            ) from error
    return [plan for _, plan in sorted(found, key=lambda pair: pair[0])]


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
    built_in = Registry()
    if all(not c.folder and built_in.knows(c.settings["method"], c.settings["backbone"]) for c in plan.cells):
        return plan
    place = os.path.relpath(Path(plan.path).parent.resolve(), root.resolve())
    return plan.model_copy(update={"origin": hashlib.sha256(os.fsencode(place)).hexdigest()[:12]})
