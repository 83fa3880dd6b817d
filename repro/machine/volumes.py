"""Whether a folder outlives the container that this process runs in, and how to reach it from the next."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.quoting import as_typed

ROOT = Path("/")
MARKER_FILES = (".dockerenv", "run/.containerenv", ".singularity.d")
MARKER_VARIABLES = ("REPRO_CONTAINER", "KUBERNETES_SERVICE_HOST")  # the project's image sets the first

# These are matched against a mount's source folder on the host.
VOLUME = re.compile(r"/([^/]+)/_data$")  # of Docker or Podman
GOES_WITH_THE_POD = re.compile(
    r"/io\.containerd\.grpc\.v1\.cri/containers/[^/]+/volumes/|/kubernetes\.io~empty-dir/"
)


@dataclass(frozen=True)
class Mount:
    point: Path
    source: str  # the folder's path within its file system
    system: str
    device: str


@dataclass(frozen=True)
class Volume:
    """A Docker or Podman volume."""

    name: str
    point: Path

    @property
    def anonymous(self) -> bool:
        return bool(re.fullmatch("[0-9a-f]{64}", self.name))


def in_container() -> bool:
    return any((ROOT / name).exists() for name in MARKER_FILES) or any(map(os.environ.get, MARKER_VARIABLES))


def _in_kubernetes() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _mount_of(folder: Path) -> Mount:
    folder = folder.resolve()
    holder = Mount(Path("/"), "/", "", "")
    # A line reads: id, parent, device, source folder, mount point, options..., "-", file system, source, ...
    for line in os.fsdecode((ROOT / "proc/self/mountinfo").read_bytes()).splitlines():
        fields = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4]))
        if folder.is_relative_to(point) and point.is_relative_to(holder.point):
            holder = Mount(point, fields[3], *fields[fields.index("-") + 1 :][:2])
    return holder


def volume_of(folder: Path) -> Volume | None:
    """The Docker or Podman volume that holds a folder, if one does."""
    if not in_container():
        return None
    mount = _mount_of(folder)
    match = VOLUME.search(mount.source)
    return Volume(match[1], mount.point) if match else None


def vanishes(folder: Path) -> bool:
    """Whether a folder is deleted with this container: it is on its layer, in memory, or a pod's scratch."""
    if not in_container():
        return False
    mount = _mount_of(folder)
    if mount.point == Path("/"):
        whole_disk = mount.device.startswith("/dev/") and mount.source == "/"  # as a virtual machine's is
        return not whole_disk
    if volume := volume_of(folder):
        return volume.anonymous and _in_kubernetes()  # which removes a container with its volumes
    return mount.system in ("tmpfs", "ramfs") or bool(GOES_WITH_THE_POD.search(mount.source))


def lasting_storage_advice(folder: Path) -> str:
    if _in_kubernetes() or GOES_WITH_THE_POD.search(_mount_of(folder).source):
        return f"Mount a PersistentVolumeClaim at {folder}."
    return f"Mount a volume there: docker run -v repro-runs:{folder} ..."


def anonymous_volume_notice(
    results: Path, others: Sequence[Path], run: Sequence[str], verify: Sequence[str], gpu: bool
) -> str | None:
    """How to get back to results on an anonymous volume, which no later container sees unasked.

    `run` and `verify` are the arguments of those commands, and `others` are the folders that `run` reads.
    """
    own = volume_of(results)
    if own is None or not own.anonymous or vanishes(results):
        return None
    podman = (ROOT / "run/.containerenv").exists()
    engine, gpus = ("podman", "--device nvidia.com/gpu=all") if podman else ("docker", "--gpus all")
    options = gpus.split() if gpu else []
    for volume in dict.fromkeys(filter(None, map(volume_of, (results, *others)))):
        options += ["-v", f"{volume.name}:{volume.point}"]
    lines = [
        f"The results go to the anonymous volume {own.name}.",
        "It outlives this container, unless the container was started with --rm.",
        f"  To resume: {as_typed([engine, 'run', *options, 'repro', *run])}",
        f"  To verify: {as_typed([engine, 'run', '-v', f'{own.name}:{own.point}', 'repro', *verify])}",
    ]
    bound = {_mount_of(folder).point for folder in others if not volume_of(folder)} - {Path("/")}
    lines += [f"  Mount {point} again, as you did for this container." for point in sorted(bound)]
    return "\n".join(lines)
