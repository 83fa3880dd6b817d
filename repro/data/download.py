"""Checksummed downloads, from the first mirror that works."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from repro.data import cache
from repro.data.progress import Progress
from repro.errors import InputError
from repro.files import atomic

log = logging.getLogger(__name__)

SILENCE_SECONDS = 30


class Remote(NamedTuple):
    url: str
    algorithm: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


Mirror = tuple[Remote, ...]  # the files that together make one copy of a data set


class _MirrorFailed(Exception):
    pass


def spare_data_dir() -> Path:
    """Takes the downloads when the data folder is read-only."""
    return cache.root() / "downloads"


def download(name: str, mirrors: Sequence[Mirror], data_dir: Path) -> None:
    folder = data_dir / name if writable(data_dir / name) else spare_data_dir() / name
    failures = []
    for mirror in mirrors:
        try:
            # A mirror's files appear together: half of one would later be refused as incomplete.
            with ExitStack() as stack:
                for remote in mirror:
                    _fetch(remote, stack.enter_context(atomic(folder / remote.name)))
            return
        except _MirrorFailed as failure:
            log.warning("Download failed: %s", failure)
            failures.append(f"  {failure}\n")
    choices = "\nor\n".join("\n".join(f"  {remote.url}" for remote in mirror) for mirror in mirrors)
    raise InputError(
        f"{name} is not in {data_dir}, and no mirror delivered it:\n{''.join(failures)}"
        f"Point --data at a folder that has it, or put into {data_dir / name} a copy of\n{choices}"
    )


def writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _fetch(remote: Remote, target: Path) -> None:
    import pooch
    import requests

    # Not pooch.retrieve, whose files only their owner can read: a data folder is often shared.
    try:
        with closing(Progress(f"Downloading {remote.name}", "bytes")) as progress:
            fetch = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 16, timeout=SILENCE_SECONDS)
            fetch(remote.url, target, None)
    except requests.RequestException as error:
        cause: BaseException = error
        while cause.__context__:  # the innermost error is the readable one
            cause = cause.__context__
        raise _MirrorFailed(f"{remote.url}: {cause}") from error
    if (checksum := pooch.file_hash(target, remote.algorithm)) != remote.checksum:
        raise _MirrorFailed(
            f"{remote.url}: its {remote.algorithm} checksum is {checksum}, not {remote.checksum}"
        )
