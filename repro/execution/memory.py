"""The memory that cells need, and what to do about those that cannot fit on their GPU."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from repro.energy import memo
from repro.english import count
from repro.errors import InputError
from repro.execution.devices import Card
from repro.execution.kinds import describe_kind, kind_of
from repro.study.digests import digest_of
from repro.study.plan import Cell
from repro.study.registry import Registry
from repro.training.machine import code_version
from repro.training.sizes import DataSizes, expected_sizes

log = logging.getLogger(__name__)

GIB = 2**30
TIGHT = 0.8  # of a card; the CUDA context and cuDNN's workspaces come on top of the estimate


class MemoryNeeds:
    """The least memory that cells need to train on these cards, or on a CPU.

    Each kind of cell takes tenths of a second to work out, and a study may have sixty, so it is remembered.
    """

    def __init__(self, registry: Registry, cards: Sequence[Card]):
        self._registry, self._cards = registry, cards
        self._native_bf16 = any(card.native_bf16 for card in cards)
        self._by_kind: dict[str, int] = {}

    def of(self, cell: Cell, data: DataSizes) -> int:
        """In bytes."""
        settings = self._registry.settings(cell.settings)
        sizes = expected_sizes(settings, data)
        step = max(sizes.batches, default=0), [stream.batch_size for stream in sizes.streams[1:]]
        kind = repr((kind_of(cell), step, settings.epochs > 0, data.classes, self._native_bf16))
        if kind not in self._by_kind:
            code = [
                code_version(),
                version("torch"),
                self._registry.plugin_digest(settings.method, settings.backbone),
            ]
            name = f"memory-{digest_of([kind, *code])}"
            if not isinstance(needed := memo.recall(name), int):
                from repro.training.memory import needed_bytes  # imports torch

                if needed := needed_bytes(settings, self._registry, data, self._native_bf16):
                    memo.remember(name, needed)
            self._by_kind[kind] = needed or 0
        return self._by_kind[kind]

    def check(self, cells: Sequence[tuple[Cell, DataSizes]], per_device: int) -> None:
        """Refuse cells that need more memory than their GPU has."""
        if self._cards:
            needed = {cell.id: self.of(cell, data) for cell, data in cells}
            check_memory([cell for cell, _ in cells], needed, self._cards, per_device)


def check_memory(
    cells: Sequence[Cell], needed_bytes: Mapping[str, int], cards: Sequence[Card], per_device: int
) -> None:
    """`needed_bytes` has, by cell id, the least that each cell needs."""
    smallest = min(cards, key=lambda card: card.memory_bytes)

    def room(cell: Cell) -> int:
        return cards[0].memory_bytes if cell.exclusive else smallest.memory_bytes

    where = f"{smallest.device} ({smallest.name}, {smallest.memory_bytes / GIB:.1f} GiB)"
    if too_large := [cell for cell in cells if needed_bytes[cell.id] > room(cell)]:
        kinds = Counter((describe_kind(cell), round(needed_bytes[cell.id] / GIB, 1)) for cell in too_large)
        lines = [f"{count(len(too_large), 'cell')} cannot fit on {where}:"]
        lines += [f"  {kind}: {gib} GiB or more ({count(n, 'cell')})" for (kind, gib), n in kinds.items()]
        if only := _filter_without(cells, too_large):
            lines.append(f"To run cells that do fit, add {only}.")
        lines.append(
            "These need a larger GPU, or --device cpu. A smaller batch (--set batch_size=N) needs less, "
            "but it is another experiment, and its results are not comparable with the study's."
        )
        raise InputError("\n".join(lines))

    for kind in dict.fromkeys(describe_kind(c) for c in cells if needed_bytes[c.id] > TIGHT * room(c)):
        log.warning("Warning: %s nearly fills %s, and may run out of memory.", kind, where)

    packed = sorted((needed_bytes[cell.id] for cell in cells if not cell.exclusive), reverse=True)
    if sum(packed[:per_device]) > smallest.memory_bytes:
        most = max(n for n in range(1, per_device) if sum(packed[:n]) <= smallest.memory_bytes)
        raise InputError(
            f"With --jobs {per_device}, the largest cells need {sum(packed[:per_device]) / GIB:.1f} GiB or "
            f"more together, and cannot fit on {where}. Use --jobs {most}."
        )


def _filter_without(cells: Sequence[Cell], too_large: Sequence[Cell]) -> str | None:
    """The `--only` option that keeps the most cells while it leaves out all that are too large."""
    best, most = None, 0
    for key in ("method", "backbone", "dataset", "pipeline", "batch_size", "image_size"):
        refused = {cell.settings[key] for cell in too_large}
        kept = [cell.settings[key] for cell in cells if cell.settings[key] not in refused]
        if len(kept) > most:
            best, most = f"--only {key}={','.join(map(str, dict.fromkeys(kept)))}", len(kept)
    return best
