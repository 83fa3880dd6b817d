from pathlib import Path

import pytest

from repro.machine import volumes

MOUNTS = f"""\
1 0 0:50 / / rw,relatime master:1 - overlay overlay rw,lowerdir=/l
2 1 0:51 / /dev/shm rw - tmpfs shm rw,size=65536k
3 1 8:1 /var/lib/docker/volumes/repro-results/_data /results rw - ext4 /dev/sda1 rw
4 1 8:1 /var/lib/docker/volumes/{"3f" * 32}/_data /data rw - ext4 /dev/sda1 rw
5 1 8:1 /home/user/résultats /my\\040résultats rw shared:2 master:3 - ext4 /dev/sda1 rw
6 3 0:52 / /results/scratch rw - tmpfs tmpfs rw
7 1 0:53 / /covered rw - tmpfs tmpfs rw
8 7 0:54 / /covered rw - nfs4 server:/export rw
9 1 8:1 /var/lib/containerd/io.containerd.grpc.v1.cri/containers/ab12/volumes/cd34 /cri rw - xfs /dev/sda1 rw
10 1 8:1 /var/lib/kubelet/pods/7c1/volumes/kubernetes.io~empty-dir/runs /empty rw - ext4 /dev/sda1 rw
11 1 8:1 /pods/7c1/volumes/kubernetes.io~empty-dir/runs/sub /subpath rw - ext4 /dev/sdb1 rw
12 1 8:16 / /claim rw - ext4 /dev/sdc rw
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


@pytest.mark.parametrize(
    "folder", ["/opt/runs", "/results-2", "/dev/shm/x", "/results/scratch/x", "/cri", "/empty/x", "/subpath"]
)
def test_the_layer_memory_and_a_pods_scratch_vanish(root, folder):
    assert volumes.vanishes(Path(folder))


@pytest.mark.parametrize(
    "folder", ["/results", "/results/not/yet", "/my résultats/x", "/covered", "/data/x", "/claim"]
)
def test_volumes_and_bind_mounts_last(root, folder):
    assert not volumes.vanishes(Path(folder))


def test_kubernetes_removes_an_anonymous_volume_and_wants_a_claim(root, monkeypatch):
    assert "PersistentVolumeClaim" in volumes.lasting_storage_advice(Path("/empty"))
    assert "docker run -v" in volumes.lasting_storage_advice(Path("/opt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "cluster")
    assert volumes.vanishes(Path("/data")) and not volumes.vanishes(Path("/claim"))


def test_an_anonymous_volume_is_named_with_the_commands_that_reach_it(root):
    def notice(results, gpu):
        run = ["run", "spec/famá2025.yaml", "--set", "lr=1; x"]
        others = [Path("/results/x"), Path("/my résultats/study.yaml"), Path("/opt/spec")]
        return volumes.anonymous_volume_notice(Path(results), others, run, ["verify"], gpu)

    name = "3f" * 32
    assert notice("/results", True) is None
    assert notice("/data/runs", True).splitlines()[2:] == [
        f"  To resume: docker run --gpus all -v {name}:/data -v repro-results:/results "
        "repro run spec/famá2025.yaml --set 'lr=1; x'",
        f"  To verify: docker run -v {name}:/data repro verify",
        "  Mount /my résultats again, as you did for this container.",
    ]
    (root / "run").mkdir()
    (root / "run/.containerenv").touch()
    assert f"To resume: podman run -v {name}:/data" in notice("/data", False)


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
