import os
import pwd
import shutil
import subprocess
import sys
import threading
import tracemalloc

import pytest

from repro.data import pixels
from repro.data.catalog import folder_digests
from repro.errors import InputError
from tests.data.samples import assert_same, fill, folder, load_folder, noise, pairs, png, put


@pytest.fixture
def root(tmp_path, cache_dir):
    return fill(tmp_path / "images", {"cat": range(5), "dog": range(5, 10)})


def test_a_source_is_decoded_once_and_never_written_to(root, capsys):
    files = sorted(root.rglob("*"))
    first = load_folder(root)
    assert "Decoding" in capsys.readouterr().err
    assert_same(first, load_folder(root))
    assert capsys.readouterr() == ("", "")
    assert sorted(root.rglob("*")) == files


def test_an_edit_that_keeps_size_and_date_is_noticed_and_disturbs_no_reader(root):
    before, file = load_folder(root), root / "cat" / "0.png"
    seen, status = pairs(before.train), file.stat()
    put(file, png(noise(99)))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size == status.st_size
    assert load_folder(root).digest != before.digest
    assert pairs(before.train) == seen


@pytest.mark.parametrize("position", [0, 3, 200, -60, -1])
@pytest.mark.parametrize("suffix", ["npy", "json"])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_copy_is_made_again(root, cache_dir, damage, suffix, position):
    load_folder(root)
    (file,) = (cache_dir / "decoded").glob(f"*.{suffix}")
    whole = file.read_bytes()
    damaged = bytearray(whole)
    damaged[position] ^= 1
    file.write_bytes(damaged if damage == "flip" else whole[:position])
    load_folder(root)
    assert file.read_bytes() == whole


def test_several_processes_share_one_decoding(root):
    code = (
        "import sys, pathlib; from repro.data import catalog, folder; print(flush=True); input(); "
        "print(catalog.load(catalog.Folder(folder=sys.argv[1]), pathlib.Path(), 256).digest)"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    workers = [subprocess.Popen([sys.executable, "-c", code, root], text=True, **pipes) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    outputs = [worker.communicate() for worker in workers]
    assert {out.strip() for out, _ in outputs} == {load_folder(root).digest}
    assert sum("Decoding" in err for _, err in outputs) == 1


def test_decoding_does_not_hold_the_set_in_memory(root, monkeypatch):
    monkeypatch.setattr("repro.data.readers.BATCH_IMAGES", 4)
    load_folder(fill(root, {"cat": range(10, 200)}))
    tracemalloc.start()
    data = load_folder(root, 256)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < data.train.images.nbytes / 3


def test_an_unwritable_cache_names_its_remedy(root, cache_dir):
    cache_dir.touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        load_folder(root)


def test_an_account_with_no_home_is_told_so_and_nothing_is_written(root, tmp_path, monkeypatch):
    digest = load_folder(root).digest
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: {}[uid])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no home folder.*XDG_CACHE_HOME"):
        load_folder(root)
    assert folder_digests(folder(root)).dataset == digest
    assert list(tmp_path.iterdir()) == [root]


def test_digests_follow_the_pictures_and_open_no_untouched_file(tmp_path, cache_dir, monkeypatch):
    layout = {
        f"{split}/{name}": [10 * i + j]
        for i, split in enumerate(("train", "val", "test"))
        for j, name in enumerate("ab")
    }
    root, pool = fill(tmp_path / "images", layout), fill(tmp_path / "pool", {"": [50, 51]})
    data = load_folder(root, unlabelled=pool)
    stored = (data.digest, data.validation_digest)
    opened, read = [], pixels.read
    monkeypatch.setattr(pixels, "read", lambda file, _: opened.append(file) or read(file))

    assert folder_digests(folder(root, pool)) == stored and not opened
    os.utime(root / "train/a/0.png", (1, 1))
    assert (
        folder_digests(folder(root, pool)) == folder_digests(folder(root, pool)) == stored
        and len(opened) == 8
    )
    assert folder_digests(folder(shutil.copytree(root, tmp_path / "copy"), pool)) == stored

    fill(root, {"val/a": [60]})
    assert folder_digests(folder(root, pool)).dataset == data.digest
    assert folder_digests(folder(root, pool)).validation != data.validation_digest
    fill(pool, {"": [61]})
    assert folder_digests(folder(root, pool)).dataset != data.digest


def test_decoding_threads_keep_to_the_allowed_cores(root, monkeypatch):
    threads, read = set(), pixels.read
    monkeypatch.setattr("repro.data.readers.allowed_cores", lambda: 1)
    monkeypatch.setattr("repro.data.readers.SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(pixels, "read", lambda file, _: threads.add(threading.get_ident()) or read(file))
    load_folder(root)
    assert len(threads) == 1
