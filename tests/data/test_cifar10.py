import io
import json
import os
import pickle
import struct
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from repro.data import cifar10
from repro.data.catalog import TRAIN_IMAGES, find, load
from repro.data.raw import Example, pixel_key, split_digest
from repro.errors import InputError
from tests.data.samples import assert_same, noise, pairs, png, put

TRAIN = [(noise(seed, 32, 32), seed % 10) for seed in range(20)]
TEST = [(noise(seed, 32, 32), seed % 10) for seed in range(20, 30)]


@pytest.fixture
def small(monkeypatch, cache_dir):
    """Make TRAIN and TEST the official CIFAR-10."""
    for name, images in (("train", TRAIN), ("test", TEST)):
        rows = [Example(pixel_key(Image.fromarray(pixels)), label) for pixels, label in images]
        monkeypatch.setitem(cifar10.OFFICIAL, name, (len(rows), split_digest(rows)))


def parquet(images):
    file = io.BytesIO()
    rows = [{"img": {"bytes": png(pixels), "path": None}, "label": label} for pixels, label in images]
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


def hub(folder, train=TRAIN, test=TEST):
    put(folder / "train-00000-of-00001.parquet", parquet(train))
    put(folder / "test-00000-of-00001.parquet", parquet(test))
    return folder


def python2_batch(images):
    """The opcodes with which Python 2 pickled the official batches."""
    planes = b"".join(pixels.transpose(2, 0, 1).tobytes() for pixels, _ in images)
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K%cM\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff"
        b"\xff\xffK\x00tb\x89T%b%btbU\x06labels](%beu."
    ) % (len(images), struct.pack("<I", len(planes)), planes, b"".join(b"K%c" % label for _, label in images))


def batches():
    parts = [TRAIN[start::5] for start in range(5)] + [TEST]
    return {f"cifar-10-batches-py/{n}": python2_batch(p) for n, p in zip(cifar10.BATCHES, parts, strict=True)}


def extracted(folder):
    for name, content in batches().items():
        put(folder / name, content)
    return folder / "cifar-10-batches-py"


def tarball():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in batches().items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def archive(folder):
    return put(folder / cifar10.ARCHIVE, tarball())


def shuffled_shards(folder):
    put(folder / "train-00000-of-00002.parquet", parquet(TRAIN[::-2]))
    put(folder / "train-00001-of-00002.parquet", parquet(TRAIN[::2]))
    put(folder / "test.parquet", parquet(TEST[::-1]))
    return folder


def named_classes(folder):
    """As on the hub, where each file lists the names of the labels."""
    about = json.dumps({"info": {"features": {"label": {"names": cifar10.CLASSES}}}})
    for file in list(hub(folder).iterdir()):
        pq.write_table(pq.read_table(file).replace_schema_metadata({"huggingface": about}), file)
    return folder


def snapshot(folder):
    repository = folder / "datasets--uoft-cs--cifar10"
    links = repository / "snapshots" / "0b27" / "plain_text"
    links.mkdir(parents=True)
    for split, images in (("train", TRAIN), ("test", TEST)):
        blob = put(repository / "blobs" / f"{len(images)}f0", parquet(images))
        (links / f"{split}-00000-of-00001.parquet").symlink_to(blob)
    return links


def saved_again(folder):
    folder = extracted(folder)
    for name, protocol in (("data_batch_1", 2), ("test_batch", 4)):
        batch = pickle.loads((folder / name).read_bytes(), encoding="latin1")
        put(folder / name, pickle.dumps(batch, protocol))
    return folder


@pytest.mark.filterwarnings("ignore")  # numpy's own, on reading a Python 2 pickle
@pytest.mark.parametrize(
    ("layout", "place"),
    [
        *((layout, place) for layout in (hub, extracted, archive, snapshot) for place in ("", "cifar10")),
        (hub, "cifar10/plain_text"),
        (snapshot, "hub"),
        (shuffled_shards, "cifar10"),
        (named_classes, "cifar10"),
        (saved_again, "CIFAR-10"),
    ],
)
def test_every_layout_gives_the_same_data(small, tmp_path, layout, place):
    assert layout(tmp_path / "data" / place) == find("cifar10", tmp_path / "data")
    data = load("cifar10", tmp_path / "data", 64)
    assert pairs(data.train) == {(pixels.tobytes(), label) for pixels, label in TRAIN}
    assert_same(data, load("cifar10", hub(tmp_path / "plain"), 32))


def one_bit_off(images):
    pixels = images[0][0].copy()
    pixels[3, 4, 1] ^= 1
    return [(pixels, images[0][1]), *images[1:]]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (TRAIN[1:], TEST, "incomplete: its train split has 19 images, not 20"),
        (TRAIN, one_bit_off(TEST), "altered.*test split"),
        ([(TRAIN[0][0], 5), *TRAIN[1:]], TEST, "altered.*train split"),
        ([TRAIN[10], *TRAIN[1:]], TEST, "altered.*train split"),
        ([TEST[0], *TRAIN[1:]], [TRAIN[0], *TEST[1:]], "altered.*train split"),
        (TRAIN, [(noise(0), 0)], r"test-00000-of-00001\.parquet.*8x8"),
        (TRAIN, [(TEST[0][0], -1)], "labelled -1"),
    ],
)
def test_other_data_is_refused_even_after_a_good_load(small, tmp_path, train, test, message):
    load("cifar10", hub(tmp_path), 32)
    with pytest.raises(InputError, match=message) as refusal:
        load("cifar10", hub(tmp_path, train, test), 32)
    assert str(tmp_path) in str(refusal.value)


@pytest.mark.parametrize(
    ("layout", "name"), [(hub, "test-00000-of-00001.parquet"), (extracted, "data_batch_3"), (archive, "")]
)
def test_a_short_file_is_named(small, tmp_path, layout, name):
    file = layout(tmp_path) / name
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(InputError, match=f"{file.name} is damaged, incomplete"):
        load("cifar10", tmp_path, 32)


def test_a_missing_file_is_named_unless_a_whole_copy_lies_beside_it(small, tmp_path):
    (extracted(tmp_path) / "data_batch_4").unlink()
    with pytest.raises(InputError, match="incomplete: it lacks data_batch_4"):
        load("cifar10", tmp_path, 32)
    archive(tmp_path)
    assert len(load("cifar10", tmp_path, 32).train.labels) == len(TRAIN)


def test_a_batch_cannot_run_code(small, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    put(extracted(tmp_path) / "data_batch_1", pickle.dumps(Payload()))
    with pytest.raises(InputError, match=r"data_batch_1.*mkdir"):
        load("cifar10", tmp_path, 32)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("writable", [True, False])
def test_it_is_downloaded_once(small, tmp_path, cache_dir, server, monkeypatch, writable):
    monkeypatch.setattr(cifar10, "MIRRORS", [[server.offer(f"/{cifar10.ARCHIVE}", tarball(), "md5")]])
    data_dir = tmp_path / "data"
    if not writable:
        data_dir.touch()  # permissions would not stop root
    assert_same(load("cifar10", data_dir, 32), load("cifar10", data_dir, 32))
    assert len(server.requests) == 1
    assert find("cifar10", data_dir).parent == (data_dir if writable else cache_dir / "downloads") / "cifar10"


@pytest.mark.real_data
def test_the_real_set(real_data):
    data = load("cifar10", real_data, 32)
    assert data.train.images.shape == (TRAIN_IMAGES["cifar10"], 32, 32, 3)
    assert np.bincount(data.train.labels).tolist() == [5000] * 10
    assert np.bincount(data.test.labels).tolist() == [1000] * 10
    means = [data.train.images[..., channel].mean() / 255 for channel in range(3)]
    assert means == pytest.approx([0.49139968, 0.48215841, 0.44653091], abs=1e-8)
