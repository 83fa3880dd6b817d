#!/usr/bin/env bash
# Copy the finished attempts and the snapshots of a results folder into artifacts/published, without weights.
#   scripts/publish.sh RESULTS
set -euo pipefail
results=$(realpath "$1")
cd "$(dirname "$0")/.."

.venv/bin/python - "$results" <<'PYTHON'
import shutil
import sys
from pathlib import Path

from repro.store.attempts import PROGRESS, read_attempts, stored_cells
from repro.store.snapshots import read_snapshots, save_snapshot, with_stored_digests
from repro.study.bundled import find_study
from repro.study.load import load_plan

results, published = Path(sys.argv[1]), Path("artifacts/published")
for name in ("fama2025", "pereira2025"):
    # From today's study file, so that no shortened or overridden cell is published.
    plan = load_plan(find_study(name))
    for cell in {cell.id for cell in plan.cells}.intersection(stored_cells(results)):
        for attempt in read_attempts(results, cell):
            if attempt.finished:
                target = published / attempt.folder.relative_to(results)
                for path in {*attempt.folder.rglob("*.parquet")} - {attempt.folder / PROGRESS}:
                    copy = target / path.relative_to(attempt.folder)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
    plan = with_stored_digests(plan, read_snapshots(published) + read_snapshots(results))
    for earlier in (published / "studies").glob(f"{name}-*.json"):
        earlier.unlink()
    save_snapshot(published, plan)
PYTHON
.venv/bin/repro verify --published || true
