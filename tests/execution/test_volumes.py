from pathlib import Path

import pytest

from repro.execution import volumes

MOUNTS = f"""\
1 0 0:50 / / rw,relatime master:1 - overlay overlay rw,lowerdir=/l
2 1 0:51 / /dev/shm rw - tmpfs shm rw,size=65536k
3 1 8:1 /var/lib/docker/volumes/repro-results/_data /results rw - ext4 /dev/sda1 rw
4 1 8:1 /var/lib/docker/volumes/{"3f" * 32}/_data /data rw - ext4 /dev/sda1 rw
5 1 8:1 /home/user/résultats /my\\040résultats rw shared:2 master:3 - ext4 /dev/sda1 rw
6 3 0:52 / /results/scratch rw - tmpfs tmpfs rw
7 1 0:53 / /covered rw - tmpfs tmpfs rw
8 7 0:54 / /covered rw - nfs4 server:/export rw
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/mountinfo").write_text(MOUNTS)
    (tmp_path / ".dockerenv").touch()
    monkeypatch.setattr(volumes, "ROOT", tmp_path)
    for name in volumes.MARKER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize("folder", ["/opt/runs", "/results-2", "/dev/shm/x", "/data/x", "/results/scratch/x"])
def test_layer_memory_and_anonymous_volumes_vanish(root, folder):
    assert volumes.vanishes(Path(folder))


@pytest.mark.parametrize("folder", ["/results", "/results/not/yet", "/my résultats/x", "/covered"])
def test_named_volumes_and_bind_mounts_last(root, folder):
    assert not volumes.vanishes(Path(folder))


def test_a_link_is_judged_by_its_target(root):
    (root / "link").symlink_to("/results/runs")
    assert not volumes.vanishes(root / "link")


def test_a_root_that_is_a_whole_disk_lasts(root):
    (root / "proc/self/mountinfo").write_text("1 0 254:0 / / rw - ext4 /dev/vda rw\n")
    assert not volumes.vanishes(Path("/opt/runs"))


def test_nothing_vanishes_outside_a_container(root, monkeypatch):
    (root / ".dockerenv").unlink()
    assert not volumes.vanishes(Path("/opt/runs"))
    monkeypatch.setenv("REPRO_CONTAINER", "1")
    assert volumes.vanishes(Path("/opt/runs"))
