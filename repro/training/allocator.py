"""glibc's allocator, which by default gives a step's memory back and then faults it in again."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """For the rest of the process: glibc cannot return to its default, which adapts as it goes."""
    for parameter, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0)):
        ctypes.CDLL(None).mallopt(parameter, value)


def return_freed_memory() -> None:
    """So that one cell's memory does not count in the next one's peak."""
    ctypes.CDLL(None).malloc_trim(0)
