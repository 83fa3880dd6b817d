"""Snapshots: ROOT/studies/NAME-VARIANT-RANDOM.json. None is ever rewritten, so folders merge by copying."""

import hashlib
import json
import os
import secrets
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from repro.errors import InputError
from repro.files import atomic
from repro.redaction import without_home
from repro.store.attempts import now, stored_cells
from repro.store.locations import PRIVATE, private_path, read_location, write_location
from repro.store.parquet import FORMAT_VERSION, check_version
from repro.study.bundled import bundled_studies, spelling
from repro.study.cells import slug
from repro.study.methods import METHODS
from repro.study.plan import Plan, ScriptCell
from repro.study.registry import PluginFile, PluginRecord
from repro.study.settings import Settings


def stem(plan: Plan) -> str:
    """What the file names of a variant's snapshots begin with."""
    heading = plan.model_copy(update={"source": ""}).heading
    variant = hashlib.sha256(json.dumps([heading, plan.origin]).encode()).hexdigest()[:8]
    return f"{slug(plan.study.name)}-{variant}"


def save_snapshot(root: Path, plan: Plan) -> None:
    """Store a plan with the digests that were seen just now, unless that would say nothing new."""
    # Results get shared, so they keep no absolute path.
    name = Path(plan.path).name
    places = {key: f"{name}:{place.rpartition(':')[2]}" for key, place in plan.places.items()}
    start = plan.folder if plan.origin else root
    files = [_shareable(file, start) for file in plan.plugins.files]
    shareable = {
        "path": name,
        "places": places,
        "location": write_location(Path(plan.path), root) if plan.origin else "",
        "plugins": plan.plugins.model_copy(update={"files": tuple(files)}),
    }
    stored = _without_homes(plan.model_copy(update=shareable).model_dump(mode="json"))
    for last in read_snapshots(root):
        if last.model_dump(mode="json") == stored | {"digests": last.digests | stored["digests"]}:
            return
    content = {"format_version": FORMAT_VERSION, "saved_at": now(), "plan": stored}
    with atomic(root / "studies" / f"{stem(plan)}-{secrets.token_hex(4)}.json") as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _without_homes(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored plan whose commands name nobody's home folder. A trained cell's paths stay as written."""
    if not (scripts := [cell for cell in stored["cells"] if cell["command"]]):
        return stored
    keys = {key for cell in scripts for key in cell["settings"]}
    return stored | {
        "study": without_home(stored["study"]),
        "cells": [without_home(cell) if cell["command"] else cell for cell in stored["cells"]],
        "overrides": {k: without_home(v) if k in keys else v for k, v in stored["overrides"].items()},
        "digests": {without_home(k) if k.startswith("file:") else k: v for k, v in stored["digests"].items()},
    }


def _shareable(plugin: PluginFile, start: Path) -> PluginFile:
    folder = Path(plugin.path).parent
    files = {
        write_location(folder / name, folder) if name.startswith("..") else name: digest
        for name, digest in plugin.files.items()
    }
    return plugin.model_copy(update={"path": write_location(Path(plugin.path), start), "files": files})


def every_snapshot(root: Path) -> list[Plan]:
    """All that were ever saved, oldest first."""
    saved = sorted(map(read_snapshot, (root / "studies").glob("[!.]*.json")), key=lambda pair: pair[0])
    return [plan for _, plan in saved]


def read_snapshots(root: Path) -> list[Plan]:
    """The latest of each variant, oldest first, with the last digests that any run of its study saw."""
    latest: dict[tuple[str, str], Plan] = {}
    digests: dict[tuple[str, str], dict[str, str]] = {}
    for plan in every_snapshot(root):
        latest.pop((plan.heading, plan.origin), None)
        latest[plan.heading, plan.origin] = plan
        digests.setdefault((plan.study.name, plan.origin), {}).update(plan.digests)
    return [
        plan.model_copy(update={"digests": digests[plan.study.name, plan.origin]}) for plan in latest.values()
    ]


def read_snapshot(path: Path) -> tuple[str, Plan]:
    try:
        content = json.loads(path.read_bytes())
        check_version(content["format_version"], path)
        for cell in content["plan"]["cells"]:
            if not cell.get("command"):
                cell["settings"] = with_later_settings(cell["settings"])
        return content["saved_at"], Plan.model_validate(content["plan"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged. Delete it and run its study again: no finished cell is trained twice."
        ) from error


def with_later_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A stored cell's settings, with the default of each that was added after it ran."""
    fields = METHODS.get(settings["method"], Settings).model_fields
    return settings | {
        name: to_jsonable_python(f.default) for name, f in fields.items() if name not in settings
    }


def stored_variants(snapshots: list[Plan]) -> list[Plan]:
    """What a command with no STUDY reads. A study that only moved is there once; namesakes are told apart."""
    plans = [with_stored_digests(plan, snapshots) for plan in snapshots]
    kept = [p for i, p in enumerate(plans) if not any(_is_same_study(p, later) for later in plans[i + 1 :])]
    headings = Counter(plan.heading for plan in kept)
    return [
        plan.model_copy(update={"source": f"{plan.path}, stored as {stem(plan)}"})
        if headings[plan.heading] > 1
        else plan
        for plan in sorted(kept, key=lambda plan: plan.heading)
    ]


def _is_same_study(earlier: Plan, later: Plan) -> bool:
    def substance(plan: Plan) -> tuple[Any, ...]:
        return plan.heading, plan.references, plan.study, plan.cells

    return substance(earlier) == substance(later) and earlier.digests.items() <= later.digests.items()


def with_stored_digests(plan: Plan, snapshots: list[Plan]) -> Plan:
    """A plan, told what `run` last saw of its data, methods and plugins.

    A namesake elsewhere may mean other images by the same path. Its word on a folder is taken only where
    there is no such folder, as when results are read on another machine.
    """
    present = {
        cell.subjects()["data_digest"]
        for cell in plan.cells
        if cell.folder and os.path.exists(plan.beside(cell.folder))  # noqa: PTH110
    }
    digests: dict[str, str] = {}
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.origin == plan.origin):
        if snapshot.study.name == plan.study.name:
            own = snapshot.origin == plan.origin
            digests |= {key: digest for key, digest in snapshot.digests.items() if own or key not in present}
    return plan.model_copy(update={"digests": digests})


def origin_of(path: Path, root: Path) -> str:
    """What tells study files apart: their place relative to the results. Empty for a bundled one."""
    if path.resolve() in map(Path.resolve, bundled_studies().values()):
        return ""
    place = os.path.relpath(path.resolve(), root.resolve())
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:12]


def located(plan: Plan, root: Path) -> Plan:
    """A plan fresh from its file, with its origin, and with the ids under which its commands are stored.

    An id holds the study's name, so without this a study that is renamed would run them all again.
    """
    plan = plan.model_copy(update={"origin": origin_of(Path(plan.path), root)})
    stored = set(stored_cells(root))
    if not (unknown := [cell for cell in plan.scripts(plan.cells) if cell.id not in stored]):
        return plan
    earlier = [cell for old in related_snapshots(plan, root) for cell in old.scripts(old.cells)]
    ids = {_what_it_runs(cell): cell.id for cell in earlier if cell.id in stored}
    found = {cell.id: ids.get(_what_it_runs(cell), cell.id) for cell in unknown}
    cells = [cell.model_copy(update={"id": found.get(cell.id, cell.id)}) for cell in plan.cells]
    return plan.model_copy(update={"cells": tuple(cells)})


def _what_it_runs(cell: ScriptCell) -> str:
    return json.dumps(without_home([cell.command, cell.cwd, cell.settings]), sort_keys=True)


def related_snapshots(plan: Plan, root: Path) -> list[Plan]:
    """Every snapshot of a study with this one's name, or in its folder, oldest first."""
    return [
        old
        for old in every_snapshot(root)
        if old.study.name == plan.study.name
        or old.origin == origin_of(plan.folder / Path(old.path).name, root)
    ]


def study_file(snapshot: Plan, root: Path) -> Path | None:
    """The file that a snapshot was made from, if it is still there."""
    name = Path(snapshot.path).name
    if not snapshot.origin:
        return next(
            (path for path in bundled_studies().values() if spelling(path.name) == spelling(name)), None
        )
    if snapshot.location and (path := read_location(snapshot.location, root)):
        return path
    # Format 1 kept no location, but its origin tells whether a likely place is the right one.
    starts = [Path.cwd(), *root.resolve().parents[:2]]
    folders = [*root.resolve().parents, *starts, *(f for start in starts for f in _subfolders(start))]
    candidates = (folder / name for folder in folders if os.path.isfile(folder / name))  # noqa: PTH113
    return next((path for path in candidates if origin_of(path, root) == snapshot.origin), None)


def _subfolders(folder: Path) -> list[Path]:
    return [folder / name for name in next(os.walk(folder), ("", [], []))[1]]


def stored_plugins(snapshot: Plan, root: Path, beside: Path | None = None) -> PluginRecord:
    """A snapshot's plugins, each with its absolute path if it is still there.

    `beside` is a folder to look in first: that of the study which is being read, if it may be a copy.
    """
    if not snapshot.plugins.files:
        return snapshot.plugins
    study = study_file(snapshot, root)
    starts = [beside, study and study.parent] if snapshot.origin else [root]
    if snapshot.location and not snapshot.location.startswith(PRIVATE):
        starts.append((root.resolve() / snapshot.location).parent)  # even if the study itself is gone
    files = []
    for file in snapshot.plugins.files:
        found = next(filter(None, (read_location(file.path, start) for start in starts)), None)
        declared = {str(private_path(name) or name): digest for name, digest in file.files.items()}
        files.append(file.model_copy(update={"path": str(found or Path(file.path).name), "files": declared}))
    return snapshot.plugins.model_copy(update={"files": tuple(files)})
