"""The kernel's count of the CPU time of a command and all its descendants, whoever waits for them."""

import ctypes
import os
import platform
import struct
from typing import Self

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
SOFTWARE, TASK_CLOCK, CLOSE_ON_EXEC = 1, 1, 8
# It stays off in this thread, passes to each child, and starts there when the child runs a program. An
# ordinary user must exclude the kernel, though this clock runs on during system calls all the same.
DISABLED, INHERIT, EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR, ENABLE_ON_EXEC = 1, 1 << 1, 1 << 5, 1 << 6, 1 << 12
FLAGS = DISABLED | INHERIT | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR | ENABLE_ON_EXEC


class TaskClock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def open(cls) -> Self | None:
        """A clock for the programs that this thread starts from now on. None where perf is not allowed."""
        if not (number := PERF_EVENT_OPEN.get(platform.machine())):
            return None
        attributes = struct.pack("IIQQQQQ16x", SOFTWARE, 64, TASK_CLOCK, 0, 0, 0, FLAGS)
        this_thread, any_cpu, no_group = 0, -1, -1
        arguments = map(ctypes.c_long, (this_thread, any_cpu, no_group, CLOSE_ON_EXEC))
        descriptor = ctypes.CDLL(None).syscall(ctypes.c_long(number), attributes, *arguments)
        return cls(descriptor) if descriptor >= 0 else None

    def seconds(self) -> float:
        nanoseconds: int = struct.unpack("Q", os.read(self._descriptor, 8))[0]
        return nanoseconds / 1e9

    def close(self) -> None:
        os.close(self._descriptor)
