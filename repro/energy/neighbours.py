"""Whether other processes are drawing on what is being metered."""

import math
import os
import statistics
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic, sleep

import psutil

from repro.energy import sysfs
from repro.energy.family import Family, exists
from repro.energy.nvml import Gpu, Occupancy
from repro.energy.power_command import typed_command
from repro.english import listed

MIB = 2**20

SPAN_SECONDS = 2.0  # over less, the kernel's 10 ms ticks and passing daemons look like load
FEWEST_FOREIGN_CORES = 0.5
FOREIGN_SHARE_OF_HOST = 0.05
MOST_FOREIGN_CORES_UNDER_A_SENSOR = 2.0  # a sensor counts a neighbour's joules, however large the host is

# The smallest CUDA contexts take about 100 MiB, and the driver's own tables a few MiB for each process.
SMALLEST_CONTEXT_BYTES = 64 * MIB
OVERHEAD_BYTES_A_PROCESS = 16 * MIB
LASTING_SECONDS = 0.9  # memory is unlisted for a moment while one of our own processes starts or ends
LARGEST_DESKTOP_BYTES = 2048 * MIB
LARGEST_DESKTOP_GROWTH_BYTES = 512 * MIB
BUSY_PERCENT = 20  # a desktop that is left alone stays under 10
UTILISATION_LAG_SECONDS = 1.0  # NVML's figure is for a period of up to this length
UTILISATION_SAMPLES = 5
BUSY_VERDICT_SECONDS = 60.0


def why_not_quiet(gpu_uuids: Sequence[str] = ()) -> list[str]:
    """Watch the host and these GPUs for two seconds, and say what would mark a window as shared.

    The list is empty on a quiet machine. Otherwise it holds clauses such as "other processes are using 1.9 of
    the host's 2 cores". The caller and its descendants are not other processes, but must leave the GPUs idle.
    """
    family = Family()
    load = HostLoad(family, monotonic())
    sleep(SPAN_SECONDS)
    reason = load.reason(monotonic())
    with ExitStack() as cleanup:
        on_gpus = gpu_neighbours([Gpu(uuid, cleanup) for uuid in gpu_uuids], family)
    return [reason, *on_gpus] if reason else on_gpus


def gpu_neighbours(gpus: list[Gpu], family: Family) -> list[str]:
    """Who else is using each of these GPUs now, while the family leaves them idle."""
    pids, occupancies = family.pids(), [gpu.occupancy() for gpu in gpus]
    unlisted = all(pids.isdisjoint(occupancy.pids) for occupancy in occupancies) and family.has_started_cuda()
    reasons = []
    for gpu, occupancy in zip(gpus, occupancies, strict=True):
        watch = GpuWatch(gpu)
        watch.look(occupancy, pids, monotonic(), holds_context=unlisted)
        watch.sample_utilisation(monotonic())
        if watch.reason:
            reasons.append(watch.reason)
    return reasons


class HostLoad:
    """The CPU time of everybody else: the host's, less the family's. That holds inside a container too."""

    def __init__(self, family: Family, now: float) -> None:
        self._family = family
        self._cores = psutil.cpu_count() or 1
        self._limit_cores = max(FEWEST_FOREIGN_CORES, FOREIGN_SHARE_OF_HOST * self._cores)
        if typed_command() or sysfs.measures_the_host():
            self._limit_cores = min(self._limit_cores, MOST_FOREIGN_CORES_UNDER_A_SENSOR)
        self._marked_at, self._foreign_seconds = now, self._read()
        self._foreign_cores = 0.0

    def reason(self, now: float) -> str | None:
        """Why the host was shared since the last verdict, which stands until a whole span has passed."""
        if now - self._marked_at >= SPAN_SECONDS:
            foreign_seconds = self._read()
            self._foreign_cores = (foreign_seconds - self._foreign_seconds) / (now - self._marked_at)
            self._marked_at, self._foreign_seconds = now, foreign_seconds
        if self._foreign_cores <= self._limit_cores:
            return None
        if self._cores == 1:
            return f"other processes are using {self._foreign_cores:.0%} of the host's only core"
        return f"other processes are using {self._foreign_cores:.1f} of the host's {self._cores} cores"

    def _read(self) -> float:
        host = psutil.cpu_times()
        return host.user + host.nice + host.system - self._family.cpu_seconds()


class GpuWatch:
    """Looks for other processes on one GPU.

    NVML lists only the processes of the caller's container. One outside it shows as memory that is in use and
    that no listed process holds. So does a desktop, and the two are told apart by whether the GPU works while
    the job is idle.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._name = gpu.name or "GPU"
        self._desktop = gpu.drives_a_display() or sysfs.has_a_laptop_panel()
        self._strangers: list[int] = []
        self._unlisted_bytes: int | None = None  # None where it cannot be told from the job's own memory
        self._sightings: deque[tuple[float, int]] = deque()  # of unlisted memory, with their times
        self._sampled_bytes: int | None = None  # the unlisted memory when utilisation was last sampled
        self._sampled_at = -math.inf
        self._busy_percent = 0.0

    @property
    def reason(self) -> str | None:
        """Why the GPU counts as shared, by the latest evidence."""
        if self._strangers:
            processes = "process" if len(self._strangers) == 1 else "processes"
            return f"the {self._name} is in use by {processes} {listed(map(str, self._strangers))}"
        if self._unlisted_bytes and not self._may_be_the_desktop(self._unlisted_bytes):
            mebibytes = self._unlisted_bytes // MIB
            return f"a process that is not visible from here holds {mebibytes:,} MiB of the {self._name}"
        if self._busy_percent >= BUSY_PERCENT and self._unlisted_bytes != 0:
            return f"another process is keeping the {self._name} {self._busy_percent:.0f}% busy"
        return None

    def look(self, occupancy: Occupancy, family: set[int], now: float, *, holds_context: bool) -> None:
        """Take in who is on the GPU. `holds_context` says that the family may be, even if unlisted."""
        ours = family | {os.getpid(), os.getppid()}  # the process that waits for the job is no neighbour
        pids = occupancy.pids
        others = [(pid, size or 0) for pid, size in occupancy.processes if pid not in ours]
        # A browser or a remote desktop computes as well as draws, and is judged with the rest of the desktop.
        applications = {
            pid: size
            for pid, size in others
            if self._desktop and pid in occupancy.drawing and size <= LARGEST_DESKTOP_GROWTH_BYTES
        }
        self._strangers = [pid for pid, _ in others if pid not in applications]
        unknown = [pid for pid in self._strangers if not exists(pid)]
        if unknown and holds_context and family.isdisjoint(pids):
            # Some drivers list a container's processes under the host's numbers, so one of those is ours.
            self._strangers.remove(unknown[-1])
        if occupancy.unlisted_bytes is None or (holds_context and not pids):
            self._unlisted_bytes = None
            return
        self._sightings.append((now, occupancy.unlisted_bytes + sum(applications.values())))
        while len(self._sightings) > 1 and now - self._sightings[1][0] >= LASTING_SECONDS:
            self._sightings.popleft()
        unlisted = min(size for _, size in self._sightings)
        slack = SMALLEST_CONTEXT_BYTES + OVERHEAD_BYTES_A_PROCESS * len(pids)
        self._unlisted_bytes = unlisted if unlisted > slack else 0

    def sample_utilisation(self, now: float) -> None:
        """Settle what memory leaves in doubt. The job must be idle, and this waits only if the GPU is not."""
        unlisted = self._unlisted_bytes
        in_doubt = unlisted is None or (self._desktop and 0 < unlisted <= LARGEST_DESKTOP_BYTES)
        if self._strangers or not in_doubt:
            self._sampled_bytes, self._sampled_at, self._busy_percent = None, -math.inf, 0.0
            return
        changed = abs((unlisted or 0) - (self._sampled_bytes or 0)) > SMALLEST_CONTEXT_BYTES
        # Where memory tells nothing, only another sample can show a neighbour that has come since.
        expires = unlisted is None or self._busy_percent >= BUSY_PERCENT
        expired = expires and now - self._sampled_at >= BUSY_VERDICT_SECONDS
        if not (changed or expired or self._sampled_at == -math.inf):
            return
        self._sampled_bytes, self._sampled_at = unlisted, now
        self._busy_percent = self._gpu.busy_percent()
        if self._busy_percent >= BUSY_PERCENT:
            sleep(UTILISATION_LAG_SECONDS)  # it may be the job's own last work
            samples = []
            for _ in range(UTILISATION_SAMPLES):
                sleep(UTILISATION_LAG_SECONDS / UTILISATION_SAMPLES)
                samples.append(self._gpu.busy_percent())
            self._busy_percent = statistics.median(samples)

    def _may_be_the_desktop(self, unlisted_bytes: int) -> bool:
        if not self._desktop or unlisted_bytes > LARGEST_DESKTOP_BYTES:
            return False
        return unlisted_bytes - (self._sampled_bytes or 0) <= LARGEST_DESKTOP_GROWTH_BYTES
