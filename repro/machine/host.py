"""The cores and memory that this process is allowed, which may be far less than the host has."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def allowed_cores() -> int:
    """The cores that this process may keep busy: its affinity, or its cgroups' CPU quota if that is lower.

    Under `docker run --cpus 2.5` it is 2, where `os.cpu_count()` gives every core of the host. A quota is
    rounded down, because threads that overrun it are all paused until its next period.
    """
    cores = float(len(os.sched_getaffinity(0)))
    for group in _cgroups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():  # no quota is "max" in version 2, and -1 in version 1
            cores = min(cores, int(words[0]) / int(words[1]))
    return max(1, math.floor(cores))


def allowed_memory_bytes() -> int:
    """The memory that this process may use: the host's, or its cgroups' limit if that is lower."""
    limits = [host_memory_bytes()]
    for group in _cgroups("memory"):
        words = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if words and words[0].isdigit():
            limits.append(int(words[0]))
    return min(limits)


def host_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def cpu_name() -> str:
    """The CPU's model, or its architecture where the kernel names no model, as on ARM."""
    for line in _lines(ROOT / "proc/cpuinfo"):
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


def is_virtual() -> bool:
    """Whether the CPU says that it runs under a hypervisor."""
    return any(line.startswith("flags") and " hypervisor" in line for line in _lines(ROOT / "proc/cpuinfo"))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of its visible parents, whose limits bind it too."""
    paths = {}
    for line in _lines(ROOT / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            paths["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            paths["cgroup"] = PurePosixPath(path)
    for line in _lines(ROOT / "proc/self/mountinfo"):
        fields = line.split(" ")
        mounted, top, kind, options = fields[3], ROOT / fields[4].lstrip("/"), fields[-3], fields[-1]
        if kind not in paths or (kind == "cgroup" and controller not in options.split(",")):
            continue
        yield top
        # A container mounts its own cgroup as the top, so the path counts from what was mounted.
        if paths[kind].is_relative_to(mounted) and ".." not in paths[kind].parts:
            for name in paths[kind].relative_to(mounted).parts:
                top /= name
                yield top


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split("\n")[:-1]
    except OSError:
        return []
