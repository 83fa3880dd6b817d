"""Whether other processes are drawing on what is being metered."""

import os

import psutil

SPAN_SECONDS = 2.0  # over less, the kernel's 10 ms ticks and passing daemons look like load
FEWEST_FOREIGN_CORES = 0.5
FOREIGN_SHARE_OF_HOST = 0.05


class Family:
    """This process and its descendants, such as loader workers."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._members = {os.getpid(): psutil.Process()}

    def pids(self) -> set[int]:
        # psutil's children() reads every process of the host on each call; this reads only new ones.
        alive = set(psutil.pids())
        self._members = {pid: process for pid, process in self._members.items() if pid in alive}
        newcomers = {}
        for pid in alive - self._seen:
            try:
                process = psutil.Process(pid)
                newcomers[process] = process.ppid()
            except psutil.Error:
                continue
        while children := [process for process, parent in newcomers.items() if parent in self._members]:
            for child in children:
                self._members[child.pid] = child
                del newcomers[child]
        self._seen = alive
        return set(self._members)

    def cpu_seconds(self) -> float:
        """Including members that have ended, whose time passes to the parent that waited for them."""
        while True:
            pids = self.pids()
            try:
                times = [self._members[pid].cpu_times() for pid in pids]
            except psutil.NoSuchProcess:
                continue
            if pids <= self.pids():  # one that ended meanwhile may have been counted twice
                return sum(t.user + t.system + t.children_user + t.children_system for t in times)


class HostLoad:
    """The CPU time of everybody else: the host's, less the family's. That holds inside a container too."""

    def __init__(self, family: Family, now: float) -> None:
        self._family = family
        self._limit_cores = max(FEWEST_FOREIGN_CORES, FOREIGN_SHARE_OF_HOST * (psutil.cpu_count() or 1))
        self._marked_at, self._foreign_seconds = now, self._read()
        self._shared = False

    def shared(self, now: float) -> bool:
        """The verdict on the time since the last one, which stands until a whole span has passed."""
        if now - self._marked_at >= SPAN_SECONDS:
            foreign_seconds = self._read()
            cores = (foreign_seconds - self._foreign_seconds) / (now - self._marked_at)
            self._shared = cores > self._limit_cores
            self._marked_at, self._foreign_seconds = now, foreign_seconds
        return self._shared

    def _read(self) -> float:
        host = psutil.cpu_times()
        return host.user + host.nice + host.system - self._family.cpu_seconds()


def gpu_is_shared(compute_pids: list[int], family: Family) -> bool:
    """This process must hold a CUDA context on the device, so that it is one of those listed."""
    if len(compute_pids) <= 1:
        return False
    if os.getpid() not in compute_pids:  # they are numbered in another PID namespace, and only one is ours
        return True
    return bool(set(compute_pids) - family.pids() - {os.getppid()})
