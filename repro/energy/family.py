"""A tree of processes, with its CPU time and its memory, as /proc shows them."""

import os
import resource
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from repro.energy.task_clock import TaskClock

TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
CUDA_DEVICES = ("/dev/nvidia-uvm", "/dev/dxg")  # CUDA opens one of these when it starts; WSL has the second
# Counting shared pages walks a process's page tables and holds up its allocations, so it is done seldom.
SECONDS_BETWEEN_WALKS_FOR_EACH_SPENT = 500


@dataclass(frozen=True)
class Stat:
    program: bytes
    parent: int
    cpu_seconds: float  # with that of the children that it has waited for
    ended: bool  # a zombie, which nobody has waited for yet
    ignores_children: bool  # and so is given none of their time


class Family:
    """This process's descendants, such as loader workers, and by default this process itself."""

    def __init__(self, *, with_self: bool = True) -> None:
        self._self, self._with_self = os.getpid(), with_self
        self._seen: set[int] = set()
        self._descendants: dict[int, Stat] = {}  # parents come before their children
        self._departed_seconds = self._cpu_seconds = 0.0
        self._high_water_bytes: dict[int, int] = {}
        self._walk_due, self._walked_bytes = 0.0, 0
        self._clock: TaskClock | None = None
        self._clock_start = 0.0
        self.may_miss_time = False
        """Whether a member's children can have come and gone without being counted."""
        self.had_copies = False
        """Whether two copies of one program have been seen to run at once."""

    def forget(self) -> None:
        """Leave out every descendant that is there now, and all that it goes on to start."""
        self._scan()
        self._departed_seconds += sum(stat.cpu_seconds for stat in self._descendants.values())
        self._descendants = {}

    def leave_out(self, pid: int) -> None:
        """Never count this child, which was started just now, or anything that it starts."""
        self._seen.add(pid)

    def count_next_child(self) -> None:
        """Have the kernel count the time of what this thread starts next, which /proc may never show."""
        self.close()
        self._clock_start, self._clock = self.cpu_seconds(), TaskClock.open()

    def close(self) -> None:
        if self._clock:
            self._clock.close()
        self._clock = None

    def discount(self, cpu_seconds: float) -> None:
        """Leave out the time of a child that is no member, and that this process has just waited for."""
        self._departed_seconds -= cpu_seconds

    def pids(self) -> set[int]:
        """The members that are running."""
        self._scan()
        running = {pid for pid, stat in self._descendants.items() if not stat.ended}
        return running | {self._self} if self._with_self else running

    def children(self) -> list[int]:
        """The members that this process can wait for, whether or not they have ended."""
        self._scan()
        return [pid for pid, stat in self._descendants.items() if stat.parent == self._self]

    def cpu_seconds(self) -> float:
        """A running total of the members' CPU time, including those that have ended."""
        # An ended process's time passes to the parent that waits for it. Parents are read first, so none is
        # counted twice, and a reading in which one vanished is taken again, so none is missed.
        while True:
            waited_for = resource.getrusage(resource.RUSAGE_CHILDREN)
            if self._scan():
                break
        total = waited_for.ru_utime + waited_for.ru_stime + self._departed_seconds
        total += sum(stat.cpu_seconds for stat in self._descendants.values())
        if self._with_self:
            total += time.process_time()
        # A parent that ignores SIGCHLD is given none of its children's time.
        known = max(self._cpu_seconds, self._clock_start + self._clock.seconds() if self._clock else 0)
        self._departed_seconds += max(0, known - total)
        self._cpu_seconds = max(total, known)
        return self._cpu_seconds

    def peak_memory_bytes(self) -> int:
        """The most resident memory that is known to have been in use since the last call.

        That is the peak of the largest member, which the kernel keeps, or a sample of all the members
        together, in which the pages that they share count once.
        """
        peak, earlier = 0, self._high_water_bytes
        self._high_water_bytes = {}
        pids = self.pids()
        for pid in pids:
            status = memory_fields(pid, "status")
            high_water = self._high_water_bytes[pid] = status.get("VmHWM", 0)
            peak = max(peak, high_water if high_water > earlier.get(pid, 0) else status.get("VmRSS", 0))
        return max(peak, self._walked_bytes) if self._walk(pids) else peak

    def resident_bytes(self) -> int:
        """The memory that the members hold: that of the largest now, or the latest sample of them all."""
        pids = self.pids()
        self._walk(pids)
        return max([self._walked_bytes, *(memory_fields(pid, "status").get("VmRSS", 0) for pid in pids)])

    def _walk(self, pids: set[int]) -> bool:
        """Sample the memory of several members together, if that is due. Returns whether it did."""
        if len(pids) <= 1:
            self._walked_bytes = 0
        if len(pids) <= 1 or time.monotonic() < self._walk_due:
            return False
        spent = time.thread_time()
        self._walked_bytes = sum(memory_fields(pid, "smaps_rollup").get("Pss", 0) for pid in pids)
        spent = time.thread_time() - spent
        self._walk_due = time.monotonic() + SECONDS_BETWEEN_WALKS_FOR_EACH_SPENT * spent
        return True

    def has_started_cuda(self) -> bool:
        """Whether a member has the CUDA driver open, which it may have without using any GPU."""
        for pid in self.pids():
            with suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        if str(descriptor.readlink()) in CUDA_DEVICES:
                            return True
        return False

    def _scan(self) -> bool:
        """Read the members again and add new ones. False if one has vanished since the last scan."""
        steady = True
        for pid, last in list(self._descendants.items()):
            if stat := _stat(pid):
                self._descendants[pid] = stat
                continue
            steady = False
            del self._descendants[pid]
            if last.parent != self._self and last.parent not in self._descendants and exists(last.parent):
                self._departed_seconds += last.cpu_seconds  # an orphan's time passes to init
        # Only processes that are new are read, since a busy host has thousands.
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (far quicker)
        newcomers = {pid: stat for pid in alive - self._seen if (stat := _stat(pid))}
        self._seen = alive
        while children := [
            pid
            for pid, stat in newcomers.items()
            if stat.parent == self._self or stat.parent in self._descendants
        ]:
            for pid in children:
                self._descendants[pid] = newcomers.pop(pid)
        if not self._clock:
            self.may_miss_time |= any(stat.ignores_children for stat in self._descendants.values())
            self.may_miss_time |= self._with_self and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        # One that has used no time may be a fork on its way to another program.
        programs = [s.program for s in self._descendants.values() if s.cpu_seconds and not s.ended]
        self.had_copies |= len(set(programs)) < len(programs)
        return steady


def exists(pid: int) -> bool:
    """Whether this process's PID namespace shows a process of that number."""
    return Path(f"/proc/{pid}").exists()


def memory_fields(pid: int, file: str) -> dict[str, int]:
    """The sizes in one of a process's /proc files, in bytes. Empty if it has ended."""
    lines = [line.split() for line in _read(pid, file).splitlines() if line.endswith(b" kB")]
    return {words[0].decode().rstrip(":"): 1024 * int(words[1]) for words in lines if words[1].isdigit()}


def _stat(pid: int) -> Stat | None:
    name, _, rest = _read(pid, "stat").rpartition(b")")  # the name may hold anything
    fields = rest.split()
    if not fields or fields[0] == b"X":  # its time has already passed to its parent
        return None
    # A process whose first thread has ended also shows as a zombie, while its other threads run on.
    ended = fields[0] == b"Z" and int(fields[17]) <= 1
    ignores_children = bool(int(fields[30]) & 1 << (signal.SIGCHLD - 1))
    cpu_seconds = sum(map(int, fields[11:15])) / TICKS_A_SECOND
    return Stat(name.partition(b"(")[2], int(fields[1]), cpu_seconds, ended, ignores_children)


def _read(pid: int, file: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{file}").read_bytes()
    except OSError:
        return b""
