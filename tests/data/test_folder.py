import os
import unicodedata

import numpy as np
import pytest

from repro.errors import InputError
from tests.data.samples import assert_same, deep_png, fill, load_folder, noise, pairs, png, put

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


def test_an_untidy_folder_gives_the_same_as_a_clean_one(tmp_path):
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
    put(root / "dog" / os.fsdecode(b"not\xe9s.txt"), b"good dog")
    (root / "empty").mkdir()

    untidy = load_folder(root.parent)
    assert_same(untidy, load_folder(fill(tmp_path / "clean", CLASSES)))
    summary = " ".join(untidy.summary).encode()
    assert all(name in summary for name in (b"cover.png", rb"not\xe9s.txt", b"copies"))
    assert b"Thumbs.db" not in summary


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
        splits("train/train", "test/test") | {"predict": [8]},
        splits() | {"val/cat": [8], "val/dog": [9]},
        splits("trainset", "testset"),
        splits("TrainData", "TestData"),
        splits("train_set", "dev_set"),
        splits("train", "val") | {"test/images": [8, 9]},
        splits("train", "val") | {"test": [8], "eval/cat": [9], "eval/dog": [10]},
        splits("train/images", "test/images") | {"train/masks/cat": [8], "train/masks/dog": [9]},
        splits() | {"masks/cat": [8], "train_masks/dog": [9], "train/cat/Masks": [10]},
        splits() | {"test_unlabeled": [8], "test/unlabelled": [9], "val": [10]},
        splits() | {"train/dog": [3, 4, 6]},
        splits() | {"test/cat": [], "test/Cat ": [5]},
    ],
)
def test_given_splits_are_kept(tmp_path, layout):
    data = load_folder(fill(tmp_path / "kept", layout))
    assert pairs(data.test) == {(noise(5).tobytes(), 0), (noise(6).tobytes(), 1), (noise(7).tobytes(), 1)}
    assert_same(data, load_folder(fill(tmp_path / "clean", splits())))


@pytest.mark.parametrize(
    "names",
    [
        ("bus", "train"),
        ("face", "face_mask"),
        ("dev", "trains"),
        ("bullet_train", "cat", "test_tube"),
    ],
)
def test_classes_may_be_named_like_splits(tmp_path, names):
    layout = {name: [2 * index, 2 * index + 1] for index, name in enumerate(names)}
    assert load_folder(fill(tmp_path, layout)).classes == names


@pytest.mark.parametrize(
    ("layout", "named"),
    [
        (splits("seg_train/seg_train", "seg_test/seg_test"), {"train": "seg_train", "test": "seg_test"}),
        (
            splits("apprentissage", "x/essai") | {"test/cat": [9]},
            {"train": "apprentissage/", "test": "x/essai"},
        ),
        (splits(".", "test"), {"train": ".", "test": "test"}),
    ],
)
def test_a_study_may_name_the_splits_that_would_be_refused(tmp_path, layout, named):
    with pytest.raises(InputError, match="Name the splits"):
        load_folder(fill(tmp_path / "named", layout))
    assert_same(load_folder(tmp_path / "named", **named), load_folder(fill(tmp_path / "clean", splits())))
    with pytest.raises(InputError, match="gone is named as a split"):
        load_folder(tmp_path / "named", **named | {"validation": "gone"})


def test_classes_that_look_like_something_else_may_be_declared(tmp_path):
    layout = {"mask/2023": [0], "mask/2024": [1], "no_mask/2023": [2], "no_mask/2024": [3]}
    with pytest.raises(InputError, match=r"train: \."):
        load_folder(fill(tmp_path, layout))
    assert load_folder(tmp_path, train=".").classes == ("mask", "no_mask")


def test_a_study_may_say_what_the_fourth_channel_is(tmp_path):
    for seed in range(4):
        put(
            tmp_path / "rgba" / "ab"[seed % 2] / f"{seed}.png",
            png(np.dstack([noise(seed), np.eye(8, dtype="u1") * 255])),
        )
    band, opacity = (load_folder(tmp_path / "rgba", fourth_channel=one) for one in ("band", "opacity"))
    assert_same(band, load_folder(fill(tmp_path / "rgb", {"a": [0, 2], "b": [1, 3]})))
    assert (opacity.train.images[:, 0, 1:] == 255).all()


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
        ({"cat": [0, 1], "dog": [2, 3], "masks": [4, 5]}, "masks has the name of a folder of masks"),
        (splits() | {"train/GT": [8], "test/GT": [9]}, "GT has the name"),
        ({f"fold{n}": [2 * n, 2 * n + 1] for n in range(5)}, "fold0 has the name"),
        (splits("apprentissage", "essai"), "apprentissage and essai .* are classes or splits"),
        (splits("trainval", "holdout"), "holdout and trainval .* are classes or splits"),
        (splits("entrenamiento", "prueba"), "are classes or splits"),
        ({"cat": [0, 1], "dog": [2, 3], "without_labels": [4, 5]}, "without_labels has the name"),
        ({"trainset": [0, 1], "testset": [2, 3]}, "no class folders"),
        ({"": [0], "unlabelled": [1]}, "others in no class"),
        (splits() | {"val/cat": [8], "val/fox": [9]}, "validation images must be of the same classes.*fox"),
        ({"train2017": [0, 1], "val2017": [2, 3]}, "is a class or a split"),
        ({"cat": [0, 1]}, "only one class"),
        ({"cat": [0, 1], "dog": [2], "dog/again": [2]}, "class dog: a class needs two different images"),
        ({"cat": [0, 1], "dog": [1, 2]}, r"two classes: .*dog/1\.png = .*cat/1\.png"),
        ({"cat": [0, 1], "Cat": [2, 3]}, "differ only in case"),
        ({"cat": [0, 1], "dog": [2, 3], "test": [4, 5]}, "test has no class folders"),
        ({"train/cat": [0, 1], "train/dog": [2, 3], "extra": [4, 5]}, "train is a class or a split"),
        ({"cat/train": [0], "cat/test": [1], "dog/train": [2], "dog/test": [3]}, "splits inside"),
        ({"train_images": [0, 1], "test_images": [2, 3]}, "no class folders"),
        ({"train/cat": [0], "train/dog": [1], "test": [2]}, "test has no class folders"),
        (splits() | {"test/fox": [8]}, "same classes.*fox"),
        (splits() | {"train/fox": [8]}, "same classes.*fox"),
        (splits() | {"testing/cat": [8], "testing/dog": [9]}, "both name one split"),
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


def pictures(images):
    return {image.tobytes() for image in images}


def noises(*seeds):
    return {noise(seed).tobytes() for seed in seeds}


def test_the_digest_of_a_released_layout_is_unchanged(tmp_path):
    data = load_folder(fill(tmp_path, splits() | {"val/cat": [0, 8], "val/dog": [9]}))
    assert data.digest == "fbca47062e618e6a24e674da7cdfe122b94d23601a775f3d7d2dadcc6d509438"


def test_val_beside_test_is_for_validation_and_shares_no_picture(tmp_path):
    data = load_folder(fill(tmp_path / "a", splits() | {"Valid/cat": [0, 5, 8], "Valid/dog": [9]}))
    assert pairs(data.validation) == {(noise(8).tobytes(), 0), (noise(9).tobytes(), 1)}
    plain = load_folder(fill(tmp_path / "b", splits("train", "val")))
    assert_same(data, plain)
    assert (plain.validation, plain.validation_digest, plain.unlabelled) == (None, "", None)


@pytest.mark.parametrize(
    "name", ["unlabelled", "Unlabeled", "un-labeled", "unlabeled_data/day 1", "UnlabelledImages"]
)
@pytest.mark.parametrize(("labelled", "place"), [(splits(), ""), (splits(), "train"), (CLASSES, "")])
def test_an_unlabelled_folder_is_no_class_and_holds_no_labelled_picture(tmp_path, name, labelled, place):
    pool = [0, 5, 40, 41]
    data = load_folder(fill(tmp_path / "zip" / "my test", labelled | {f"./{place}/{name}": pool}).parent)
    plain = load_folder(fill(tmp_path / "plain", labelled))
    assert pictures(data.unlabelled) == noises(40, 41)
    assert (data.classes, pairs(data.train), pairs(data.test)) == (
        plain.classes,
        pairs(plain.train),
        pairs(plain.test),
    )
    assert data.digest != plain.digest
    assert_same(data, load_folder(tmp_path / "plain", unlabelled=fill(tmp_path / "pool", {"": pool})))


@pytest.mark.parametrize("name", ["TrainUnlabeled", "unlabelledTrain", "unlabled"])
def test_an_unlabelled_folder_may_be_run_together_or_misspelt(tmp_path, name):
    data = load_folder(fill(tmp_path, {"cat": [0, 1], "dog": [2, 3], name: [4]}))
    assert (data.classes, pictures(data.unlabelled)) == (("cat", "dog"), noises(4))


@pytest.mark.parametrize(("labelled", "pool"), [("a", "a/camera"), ("a/sorted", "a"), ("a", "ab")])
def test_the_two_folders_may_lie_inside_each_other(tmp_path, labelled, pool):
    data = load_folder(fill(tmp_path / labelled, CLASSES), unlabelled=fill(tmp_path / pool, {"x/y": [40]}))
    assert data.classes == tuple(CLASSES)
    assert pictures(data.unlabelled) == noises(40)


@pytest.mark.parametrize(
    ("layout", "named_twice"),
    [
        ({"": [0, 1]}, False),
        ({"unlabelled": [0, 1]}, False),
        ({"": [0, 1], "masks": [2]}, False),
        ({"may": [0], "june": [1]}, True),
    ],
)
def test_a_folder_may_have_no_labels_at_all(tmp_path, layout, named_twice):
    data = load_folder(fill(tmp_path, layout), unlabelled=tmp_path if named_twice else None)
    assert (data.classes, data.train.images.shape, len(data.test.labels)) == ((), (0, 8, 8, 3), 0)
    assert pictures(data.unlabelled) == noises(0, 1)


def test_an_empty_folder_is_refused_in_either_place(tmp_path):
    full, empty = fill(tmp_path / "full", CLASSES), put(tmp_path / "empty" / "notes.txt", b"").parent
    for root, unlabelled in ((full, empty), (empty, full), (empty, None)):
        with pytest.raises(InputError, match=r"empty .*has no (labelled )?images"):
            load_folder(root, unlabelled=unlabelled)


def test_the_summary_is_the_same_from_the_cache_and_follows_what_is_left_out(tmp_path):
    fill(tmp_path, splits() | {"train/dog": [3, 4, 6], "unlabelled": [8]})
    put(tmp_path / "train/cat/0_mask.png", png(noise(9)))
    expected = [
        "Found 5 training images, 3 test images and 1 unlabelled image.",
        "The 2 classes, with their training images: cat (3), dog (2).",
        "Left out as copies of test images: train/dog/6.png.",
        "The test images are those in the folder test.",
        "Left out as masks: train/cat/0_mask.png.",
    ]
    assert load_folder(tmp_path).summary == load_folder(tmp_path).summary == expected
    put(tmp_path / "notes.txt", b"")
    assert load_folder(tmp_path).summary == [*expected, "Left out as not images: notes.txt."]


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
def test_sixteen_bit_files_share_the_scale_of_the_bits_in_use(tmp_path, depth, bands):
    for seed in range(6):
        shades = noise(seed, 32, 32)[..., :bands] // (4 if seed == 0 else 1)  # one picture is dark
        values = shades.astype(np.uint16) << (depth - 8)
        shades[0, 0], values[0, 0] = 255, 65535 - seed % 2 * (bands == 1)  # "no data", or a hot pixel
        put(tmp_path / "deep" / "ab"[seed % 2] / f"{seed}.png", deep_png(values))
        put(tmp_path / "plain" / "ab"[seed % 2] / f"{seed}.png", png(np.dstack([shades] * (3 // bands))))
    deep = load_folder(tmp_path / "deep")
    assert_same(deep, load_folder(tmp_path / "plain"))
    assert deep.bit_depth == depth


def test_a_picture_that_the_others_depth_would_turn_black_is_refused(tmp_path):
    for seed, depth in enumerate([16, 16, 16, 12]):
        put(tmp_path / "ab"[seed % 2] / f"{seed}.png", deep_png(noise(seed).astype(np.uint16) << (depth - 8)))
    with pytest.raises(InputError, match=r"3\.png .*would be black beside images that use 16 bits"):
        load_folder(tmp_path)
