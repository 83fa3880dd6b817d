import logging
import os
import unicodedata

import numpy as np
import pytest

from repro.errors import InputError
from tests.data.samples import assert_same, fill, load_folder, noise, pairs, png, put

pytestmark = pytest.mark.usefixtures("cache_dir")

CLASSES = {"café": range(20), "dog": range(20, 30), "sea lake": range(30, 32)}


def splits(train="train", test="test"):
    return {f"{train}/cat": [0, 1, 2], f"{train}/dog": [3, 4], f"{test}/cat": [5], f"{test}/dog": [6, 7]}


def test_a_fifth_of_each_class_is_held_out(tmp_path):
    data = load_folder(fill(tmp_path, CLASSES))
    assert data.classes == tuple(CLASSES)
    assert np.bincount(data.train.labels).tolist() == [16, 8, 1]
    assert np.bincount(data.test.labels).tolist() == [4, 2, 1]
    everything = {
        (noise(seed).tobytes(), label) for label, seeds in enumerate(CLASSES.values()) for seed in seeds
    }
    assert pairs(data.train) | pairs(data.test) == everything


def test_an_untidy_folder_gives_the_same_as_a_clean_one(tmp_path, caplog, monkeypatch):
    # Kept out of pytest's report, in which xdist cannot send a name that is not UTF-8.
    monkeypatch.setattr(logging.getLogger("repro"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("repro"), "propagate", False)
    root = tmp_path / "untidy [1]" / "photos"
    for name, seeds in CLASSES.items():
        for seed in seeds:
            folder = (
                root
                / unicodedata.normalize("NFD" if seed % 2 else "NFC", name)
                / ("day 2" if seed % 3 else "")
            )
            put(folder / f"Été {99 - seed}.PNG", png(noise(seed)))
            put(folder / os.fsdecode(b"copy \xe9 %d.Png" % seed), png(noise(seed)))
            for junk in (".DS_Store", f"._{seed}.png", "Thumbs.db", "desktop.ini"):
                put(folder / junk, b"junk")
    for stray in (
        "../__MACOSX/photos/dog/1.png",
        "dog/.ipynb_checkpoints/1.png",
        "@eaDir/1.png",
        "cover.png",
    ):
        put(root / stray, png(noise(99)))
    put(root / "dog" / "notes.txt", b"good dog")
    (root / "empty").mkdir()

    assert_same(load_folder(root.parent), load_folder(fill(tmp_path / "clean", CLASSES)))
    assert all(name in caplog.text for name in ("cover.png", "notes.txt", "copies"))
    assert "Thumbs.db" not in caplog.text


def test_mixed_sizes_have_one_digest_and_order_at_every_stored_size(tmp_path):
    for seed in range(12):
        put(tmp_path / "ab"[seed % 2] / f"{seed}.png", png(20 * seed + noise(seed, 1 + 9 * seed, 40) // 64))
    small, large = load_folder(tmp_path, 8), load_folder(tmp_path, 48)
    assert (small.train.images.shape, large.train.images.shape) == ((10, 8, 8, 3), (10, 48, 48, 3))
    assert small.digest == large.digest
    np.testing.assert_allclose(small.train.images.mean((1, 2, 3)), large.train.images.mean((1, 2, 3)), atol=2)


@pytest.mark.parametrize(
    "change",
    [
        lambda root: put(root / "train/cat/0.png", png(noise(0) ^ 1)),
        lambda root: put(root / "test/cat/9.png", png(noise(9))),
        lambda root: (root / "train/cat/0.png").unlink(),
        lambda root: (root / "train/cat/0.png").rename(root / "train/dog/0.png"),
        lambda root: (root / "train/cat/0.png").rename(root / "test/cat/0.png"),
    ],
    ids=["edited", "added", "removed", "relabelled", "other split"],
)
def test_a_change_changes_the_digest(tmp_path, change):
    before = load_folder(fill(tmp_path, splits())).digest
    change(tmp_path)
    assert load_folder(tmp_path).digest != before


@pytest.mark.parametrize(
    "layout",
    [
        splits("Train", "TEST"),
        splits("train", "val"),
        splits("archive/training_set", "archive/test_set"),
        splits("seg_train/seg_train", "seg_test/seg_test") | {"seg_pred": [8]},
        splits() | {"val/cat": [8], "val/dog": [9], "unlabelled": [10]},
        splits() | {"train/dog": [3, 4, 6]},
        splits() | {"test/cat": [], "test/Cat ": [5]},
    ],
    ids=["case", "val only", "wrapped", "doubled", "val unused", "test image in train", "class case"],
)
def test_given_splits_are_kept(tmp_path, layout):
    data = load_folder(fill(tmp_path / "kept", layout))
    assert pairs(data.test) == {(noise(5).tobytes(), 0), (noise(6).tobytes(), 1), (noise(7).tobytes(), 1)}
    assert_same(data, load_folder(fill(tmp_path / "clean", splits())))


@pytest.mark.parametrize("names", [("bus", "train"), ("bullet_train", "cat", "test_tube")])
def test_classes_may_be_named_like_splits(tmp_path, names):
    layout = {name: [2 * index, 2 * index + 1] for index, name in enumerate(names)}
    assert load_folder(fill(tmp_path, layout)).classes == names


def test_a_lone_train_folder_and_linked_classes_are_split_like_any_other(tmp_path):
    clean = fill(tmp_path / "clean", CLASSES)
    (tmp_path / "linked" / "train").mkdir(parents=True)
    for name in CLASSES:
        (tmp_path / "linked" / "train" / name).symlink_to(clean / name)
    assert_same(load_folder(tmp_path / "linked"), load_folder(clean))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({}, "Cannot read the image folder"),
        ({"": [0, 1]}, "no class folders"),
        ({"cat": [0, 1]}, "only one class"),
        ({"cat": [0, 1], "dog": [2], "dog/again": [2]}, "class dog: a class needs two different images"),
        ({"cat": [0, 1], "dog": [1, 2]}, r"two classes: .*dog/1\.png = .*cat/1\.png"),
        ({"cat": [0, 1], "Cat": [2, 3]}, "differ only in case"),
        ({"cat": [0, 1], "dog": [2, 3], "test": [4, 5]}, "test is a class or a split"),
        ({"train/cat": [0, 1], "train/dog": [2, 3], "extra": [4, 5]}, "train is a class or a split"),
        ({"cat/train": [0], "cat/test": [1], "dog/train": [2], "dog/test": [3]}, "splits inside"),
        ({"train_images": [0, 1], "test_images": [2, 3]}, "no class folders"),
        ({"train/cat": [0], "train/dog": [1], "test": [2]}, "test has no class folders"),
        (splits() | {"test/fox": [8]}, "same classes.*test/fox"),
        (splits() | {"train/fox": [8]}, "same classes.*train/fox"),
        (splits() | {"test_hard/cat": [8]}, "which two"),
        (splits() | {"test/dog": [3, 4]}, "class dog: all its training images are also test images"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, layout, message):
    with pytest.raises(InputError, match=message):
        load_folder(fill(tmp_path / "images", layout))


def test_all_broken_images_are_named_at_once(tmp_path, cache_dir):
    put(fill(tmp_path, CLASSES) / "dog" / "cut.png", png(noise(0))[:100])
    put(tmp_path / "sea lake" / "phone.HEIC", b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"dog/cut\.png.*sea lake/phone\.HEIC"):
        load_folder(tmp_path)
    assert not list((cache_dir / "decoded").iterdir())


@pytest.mark.parametrize(
    ("target", "message"), [("..", "link links back"), ("gone", "link links to something")]
)
def test_a_bad_link_is_named(tmp_path, target, message):
    (fill(tmp_path, CLASSES) / "dog" / "link").symlink_to(target)
    with pytest.raises(InputError, match=message):
        load_folder(tmp_path)
