"""`repro.measure()`: the time, energy and memory of a block of Python."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from repro.energy.family import Family
from repro.energy.meter import JobMeter
from repro.energy.reading import Reading
from repro.energy.usage import Usage


class Window:
    """What a block used. Its figures can be read once the block has ended."""

    def __init__(self) -> None:
        self._usage: Usage | None = None

    @property
    def joules(self) -> float | None:
        """The total over the components, or None if one of them is unknown."""
        return self._finished().joules

    @property
    def seconds(self) -> float:
        return self._finished().seconds

    @property
    def cpu_seconds(self) -> float:
        return self._finished().cpu_seconds

    @property
    def components(self) -> dict[str, Reading]:
        """The reading of `cpu`, `ram` and, where they apply, `gpu` and `board`."""
        return self._finished().components

    @property
    def gpus(self) -> list[str]:
        return self._finished().gpus

    @property
    def peak_memory_bytes(self) -> int | None:
        return self._finished().peak_memory_bytes

    @property
    def peak_gpu_memory_bytes(self) -> int | None:
        return self._finished().peak_gpu_memory_bytes

    def as_dict(self) -> dict[str, Any]:
        """All the figures, ready for JSON."""
        return self._finished().as_dict()

    def __repr__(self) -> str:
        if self._usage is None:
            return "<Window, still open>"
        parts = [
            f"{name} unknown" if part.joules is None else f"{name} {part.joules:.4g} J by {part.source}"
            for name, part in self.components.items()
        ]
        return f"<Window of {self.seconds:.4g} s: {', '.join(parts)}>"

    def _finished(self) -> Usage:
        if self._usage is None:
            raise RuntimeError("This window is still open. Read its figures after its `with` block.")
        return self._usage


@contextmanager
def measure() -> Iterator[Window]:
    """Meter a block of Python, with the processes that it starts and the GPUs that they use.

        with repro.measure() as window:
            train()
        print(window.joules, window.seconds, window.components["cpu"].source)

    Windows may nest or overlap, and an outer one includes those inside it. If torch is loaded, the CUDA work
    that it has queued is waited for at both ends, so that it is charged to the window that launched it.
    """
    window, windows = Window(), _windows
    windows.open(window)
    try:
        yield window
    finally:
        if windows is _windows:  # a forked child leaves its parent's windows alone
            windows.close(window)


class _OpenWindows:
    """The process's open windows. One meter serves them all, and is split whenever one opens or closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._meter: JobMeter | None = None
        self._polling = ExitStack()
        self._totals: dict[Window, Usage | None] = {}

    def open(self, window: Window) -> None:
        with self._lock:
            meter = self._meter = self._meter or JobMeter(Family())
            gpu_uuids = _synchronise_torch()
            if self._totals:
                meter.claim(gpu_uuids)
                self._credit(meter.split())
            else:
                self._polling.enter_context(meter.polling())
                meter.start(gpu_uuids)
            self._totals[window] = None

    def close(self, window: Window) -> None:
        with self._lock:
            assert self._meter
            try:
                self._meter.claim(_synchronise_torch())
            finally:  # a CUDA error surfaces here, and must not leave the window open
                self._credit(self._meter.split() if len(self._totals) > 1 else self._meter.stop())
                window._usage = self._totals.pop(window)
                if not self._totals:
                    self._polling.close()

    def _credit(self, usage: Usage) -> None:
        for window, total in self._totals.items():
            self._totals[window] = total + usage if total else usage


def _synchronise_torch() -> list[str]:
    """Wait for the GPUs on which torch holds memory, and give their UUIDs. No CUDA context is created."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return []
    devices = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
    for index in devices:
        cuda.synchronize(index)
    return [str(cuda.get_device_properties(index).uuid) for index in devices]


def _forget_windows() -> None:
    global _windows
    _windows = _OpenWindows()


_windows = _OpenWindows()
os.register_at_fork(after_in_child=_forget_windows)
