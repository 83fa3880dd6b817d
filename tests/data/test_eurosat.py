import hashlib
import shutil
from collections import Counter
from pathlib import Path

import pytest

from repro.data import eurosat
from repro.data.catalog import TRAIN_IMAGES, VALIDATION_IMAGES, find, load
from repro.data.raw import Example
from repro.errors import InputError
from tests.data.samples import assert_same, noise, pairs, png, put
from tests.data.standins import eurosat_standin


@pytest.fixture
def small(monkeypatch, tmp_path, cache_dir):
    """An extracted EuroSAT, at a time when the official one has a 250th of its images."""
    monkeypatch.setattr(
        eurosat, "CLASS_SIZES", {name: size // 250 for name, size in eurosat.CLASS_SIZES.items()}
    )
    monkeypatch.setattr(eurosat, "TEST_IMAGES", 20)
    monkeypatch.setattr(eurosat, "VALIDATION_IMAGES", 9)
    return eurosat_standin(tmp_path)


def zipped(folder, stem):
    return Path(shutil.make_archive(stem, "zip", folder.parent, folder.name))


def test_the_split_at_full_size(tmp_path):
    labels = [label for label, size in enumerate(eurosat.CLASS_SIZES.values()) for _ in range(size)]
    rows = [Example(hashlib.sha256(b"%d" % index).digest(), label) for index, label in enumerate(labels)]
    splits = eurosat.raw(tmp_path).divide(rows)
    train, test, validation = splits.train, splits.test, splits.validation
    assert (len(rows), len(train), len(test)) == (27_000, TRAIN_IMAGES["eurosat"], 5000)
    assert len(validation) == VALIDATION_IMAGES["eurosat"]
    assert sorted(train + test + validation) == sorted(rows)
    for split in (train, test, validation):
        counts = Counter(row.label for row in split)
        assert all(
            abs(counts[label] - size * len(split) / 27_000) <= 1 for label, size in Counter(labels).items()
        )


def test_both_archives_and_the_folder_give_the_same_data(small, tmp_path, server, monkeypatch):
    data = load("eurosat", tmp_path, 32)
    assert data.classes == tuple(eurosat.CLASS_SIZES)
    assert (data.train.images.shape, data.test.images.shape) == ((79, 64, 64, 3), (20, 64, 64, 3))
    assert len(pairs(data.train) | pairs(data.test) | pairs(data.validation)) == 108

    for top, name in (("2750", "EuroSAT.zip"), ("EuroSAT_RGB", "EuroSAT_RGB.zip")):
        small = small.rename(small.with_name(top))
        assert find("eurosat", tmp_path) == small
        remote = server.offer(f"/{name}", zipped(small, tmp_path / "packed").read_bytes(), "md5")
        monkeypatch.setattr(eurosat, "MIRRORS", [[remote]])
        assert_same(data, load("eurosat", tmp_path / f"empty {top}", 32))


@pytest.mark.parametrize("place", ["2750", "EuroSAT_RGB", "EuroSAT/2750", "eurosat/any/2750"])
def test_an_extracted_copy_is_found_and_junk_is_ignored(small, tmp_path, place):
    folder = shutil.copytree(small, tmp_path / "data" / place)
    put(folder / "River" / "._River_1.jpg", b"resource fork")
    put(tmp_path / "data" / "eurosat-sample.zip", b"")
    assert_same(load("eurosat", tmp_path / "data", 32), load("eurosat", tmp_path, 32))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("River_3.jpg", None, r"incomplete: it has 107 of 108 images, and lacks River/River_3\.jpg"),
        ("River_11.jpg", png(noise(0, 64, 64)), r"altered.*River_11\.jpg"),
        ("River_3.jpg", png(noise(0, 32, 32)), r"altered.*River_3\.jpg is 32x32"),
        ("River_3.jpg", b"", r"damaged.*River_3\.jpg"),
    ],
    ids=["missing", "extra", "resized", "empty"],
)
def test_a_changed_folder_is_refused(small, tmp_path, name, content, message):
    load("eurosat", tmp_path, 32)
    put(small / "River" / name, content or b"")
    if content is None:
        (small / "River" / name).unlink()
    with pytest.raises(InputError, match=message):
        load("eurosat", tmp_path, 32)


def test_an_unofficial_or_short_archive_is_refused(small, tmp_path):
    archive = zipped(small, tmp_path / "eurosat" / "EuroSAT")
    with pytest.raises(InputError, match=r"EuroSAT\.zip is altered: its MD5"):
        load("eurosat", tmp_path, 32)
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"EuroSAT\.zip is damaged or incomplete"):
        load("eurosat", tmp_path, 32)


@pytest.mark.parametrize("place", ["", "eurosat"])
def test_a_sample_is_refused_zipped_or_extracted(tmp_path, cache_dir, place):
    for name in eurosat.CLASS_SIZES:
        put(tmp_path / "extracted" / place / "2750" / name / f"{name}_5.jpg", png(noise(0, 64, 64)))
    zipped(tmp_path / "extracted" / place / "2750", tmp_path / "zipped" / place / "eurosat-sample")
    for form in ("extracted", "zipped"):
        with pytest.raises(InputError, match="incomplete: it has 10 of 27,000 images"):
            load("eurosat", tmp_path / form, 32)
