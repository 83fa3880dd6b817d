"""The GPUs that a meter reads: which of them the job uses, and whether anything else does."""

from dataclasses import replace

from repro.energy.family import Family, exists
from repro.energy.neighbours import SMALLEST_CONTEXT_BYTES, GpuWatch
from repro.energy.nvml import Gpu, Occupancy
from repro.energy.reading import Reading
from repro.energy.usage import GpuUsage

INFERRED = "NVML does not list the job's processes, so the GPU is the one whose memory grew"


class Card:
    """One GPU, with what has been seen on it in the open window."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.sensor, self.watch = gpu, gpu.sensor(), GpuWatch(gpu)
        self.known = False  # the job is known to use it
        self.inferred = False  # the job seems to use it
        self.shared = False
        self._first_used_bytes: int | None = None
        self._latest_bytes = self._peak_bytes = 0

    @property
    def used(self) -> bool:
        return self.known or self.inferred

    def forget_job(self) -> None:
        self.known = self.inferred = False
        self._first_used_bytes, self._latest_bytes = None, 0

    def begin_window(self) -> None:
        self.shared, self._peak_bytes = self.watch.reason is not None, self._latest_bytes

    def usage(self, reading: Reading) -> GpuUsage:
        """The window's reading, with what the latest census has added to it."""
        reading = replace(reading, shared=self.shared)
        if self.inferred and not self.known:
            reading = replace(reading, note=reading.note or INFERRED)
        return GpuUsage(self.gpu.name or "unknown GPU", reading, self.used, self._peak_bytes or None)

    def may_hide_the_job(self, occupancy: Occupancy) -> bool:
        """Whether a process that is not listed under its own number may have come since the job began."""
        if occupancy.used_bytes is None:
            return occupancy.blind
        if self._first_used_bytes is None:
            self._first_used_bytes = occupancy.used_bytes
        grew = occupancy.used_bytes - self._first_used_bytes > SMALLEST_CONTEXT_BYTES
        return grew and not any(map(exists, occupancy.pids))

    def observe(self, occupancy: Occupancy, family: set[int], now: float) -> None:
        self.watch.look(occupancy, family, now, holds_context=self.used)
        self.shared |= self.watch.reason is not None
        self._latest_bytes = sum(size or 0 for pid, size in occupancy.processes if pid in family)
        self._peak_bytes = max(self._peak_bytes, self._latest_bytes)


def take_census(cards: list[Card], family: Family, now: float) -> None:
    """Find the cards that the family uses, and the other processes on each."""
    pids = family.pids()
    occupancies = {card: card.gpu.occupancy() for card in cards}
    for card, occupancy in occupancies.items():
        card.known |= not pids.isdisjoint(occupancy.pids)
    if any(card.known for card in cards):
        for card in cards:
            card.inferred = False
    else:
        # Under WSL or MIG, and in a container on an old driver, the job's own processes are not listed.
        suspects = [card for card in cards if card.may_hide_the_job(occupancies[card]) and not card.inferred]
        if suspects and family.has_started_cuda():
            for card in suspects:
                card.inferred = True
    for card, occupancy in occupancies.items():
        card.observe(occupancy, pids, now)
