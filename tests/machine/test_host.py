import os

import pytest

from repro.machine import host

GIB = 2**30
V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "37 36 0:33 {root} /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "38 36 0:34 {root} /sys/fs/cgroup/cpuset ro master:10 - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 {root} /sys/fs/cgroup/memory ro master:11 - cgroup cgroup rw,memory"
)
NO_V1_LIMIT = 9223372036854771712

MACHINES = {
    "no cgroups": ("", "", {}, 16, 256),
    "no limits": (
        "0::/user.slice",
        V2,
        {"user.slice/cpu.max": "max 100000", "user.slice/memory.max": "max"},
        16,
        256,
    ),
    "docker": ("0::/", V2, {"cpu.max": "250000 100000", "memory.max": 8 * GIB}, 2, 8),
    "under one core": ("0::/", V2, {"cpu.max": "50000 100000"}, 1, 256),
    "limits above the host's": ("0::/", V2, {"cpu.max": "6400000 100000", "memory.max": 999 * GIB}, 16, 256),
    "slurm limits the job, not its task": (
        "0::/job_7/step_0/task_0",
        V2,
        {
            "job_7/cpu.max": "400000 100000",
            "job_7/memory.max": 32 * GIB,
            "job_7/step_0/task_0/memory.max": "max",
        },
        4,
        32,
    ),
    "docker on version 1": (
        "4:memory:/docker/ab\n3:cpuset:/\n2:cpu,cpuacct:/docker/ab\n0::/",
        V1.format(root="/docker/ab"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 300000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 4 * GIB,
        },
        3,
        4,
    ),
    "slurm on version 1": (
        "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/",
        V1.format(root="/"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/slurm/job_7/memory.limit_in_bytes": 12 * GIB,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": NO_V1_LIMIT,
            "memory/slurm/job_8/memory.limit_in_bytes": GIB,
        },
        16,
        12,
    ),
}


@pytest.mark.parametrize(("cgroup", "mounts", "files", "cores", "gibibytes"), MACHINES.values(), ids=MACHINES)
def test_the_tightest_limit_binds(monkeypatch, tmp_path, cgroup, mounts, files, cores, gibibytes):
    monkeypatch.setattr(host, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))
    monkeypatch.setattr(host, "host_memory_bytes", lambda: 256 * GIB)
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": cgroup, "proc/self/mountinfo": mounts}).items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
    assert (host.allowed_cores(), host.allowed_memory_bytes()) == (cores, gibibytes * GIB)


def test_this_machine_is_read():
    assert 1 <= host.allowed_cores() <= len(os.sched_getaffinity(0))
    assert 0 < host.allowed_memory_bytes() <= host.host_memory_bytes()
