"""Whether a folder outlives the container that this process runs in."""

import os
import re
from pathlib import Path

ROOT = Path("/")
MARKER_FILES = (".dockerenv", "run/.containerenv", ".singularity.d")
MARKER_VARIABLES = ("REPRO_CONTAINER", "KUBERNETES_SERVICE_HOST")  # the project's image sets the first
ANONYMOUS_VOLUME = re.compile(r"/[0-9a-f]{64}/_data$")  # how Docker and Podman name one


def in_container() -> bool:
    return any((ROOT / name).exists() for name in MARKER_FILES) or any(map(os.environ.get, MARKER_VARIABLES))


def vanishes(folder: Path) -> bool:
    """True in a container, for a folder on its writable layer, in memory or on an anonymous volume."""
    if not in_container():
        return False
    folder = folder.resolve()
    holder, transient = Path("/"), True
    # A line reads: id, parent, device, source folder, mount point, options..., "-", file system, source, ...
    for line in os.fsdecode((ROOT / "proc/self/mountinfo").read_bytes()).splitlines():
        fields = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4]))
        if folder.is_relative_to(point) and point.is_relative_to(holder):
            system, source = fields[fields.index("-") + 1 :][:2]
            whole_disk = source.startswith("/dev/") and fields[3] == "/"  # as a virtual machine's root is
            layer = point == Path("/") and not whole_disk
            holder = point
            transient = layer or system in ("tmpfs", "ramfs") or bool(ANONYMOUS_VOLUME.search(fields[3]))
    return transient
