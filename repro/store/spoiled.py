"""Whether stored energy is a cell's own, or something else ran beside it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from repro.store.attempts import Attempt


def why_spoiled(attempt: Attempt) -> str | None:
    """Why a finished attempt's energy is not its own: something else ran beside it after its warm-up."""
    if attempt.spoiled:
        return attempt.spoiled
    if attempt.compiled and not json.loads(attempt.settings).get("torch_compile"):
        return "it was compiled, which an exclusive cell is only when asked"
    rows = attempt.table("energy").select(["phase", "component", "shared", "warmup"]).to_pylist()
    return shared_after_warm_up(rows)


def shared_after_warm_up(energy: Iterable[Mapping[str, Any]]) -> str | None:
    shared = {
        row["component"]
        for row in energy
        if row["shared"] and not row["warmup"] and row["phase"] in ("train", "eval", "evaluation")
    }
    if "gpu" in shared:
        return "another process used the GPU"
    return "other processes kept the host busy" if shared else None
