"""The Parquet files of a data set on the Hugging Face hub, downloaded once into the data folder."""

import logging
import os
from pathlib import Path

from repro.data import cache
from repro.data.download import spare_data_dir, writable
from repro.errors import InputError

log = logging.getLogger(__name__)


def fetch(hub: str, data_dir: Path) -> Path:
    """The folder that holds OWNER/NAME[/SUBFOLDER][@REVISION]. Once it is there, the hub is not asked."""
    name = hub.replace("/", "--")
    with cache.lock(name):
        places = (data_dir.expanduser() / name, spare_data_dir() / name)
        if found := next((place for place in places if place.is_dir()), None):
            return found
        folder = places[0] if writable(places[0].parent) else places[1]
        # The name appears only with all the files, since some of them would pass for the whole.
        partial = folder.with_name(f".{name}.partial")
        _download(hub, partial, folder)
        if not any(partial.rglob("*.parquet")):
            raise InputError(
                f"{hub} has no Parquet files on the hub. Download it, and name it as a `folder`."
            )
        return partial.rename(folder)


def _download(hub: str, partial: Path, folder: Path) -> None:
    try:
        from huggingface_hub import HfApi
    except ImportError as error:
        raise InputError(f"The data set {hub} needs the hub's client: pip install huggingface_hub") from error
    path, _, revision = hub.partition("@")
    owner, name, *inside = path.split("/")
    log.info("Downloading %s into %s.", hub, folder)
    try:
        api, repository = HfApi(os.environ.get("HF_ENDPOINT")), f"{owner}/{name}"
        about = api.dataset_info(repository, revision=revision or None)
        for file in (sibling.rfilename for sibling in about.siblings or ()):
            if file.endswith(".parquet") and file.split("/")[: len(inside)] == inside:
                api.hf_hub_download(
                    repository, file, repo_type="dataset", revision=about.sha, local_dir=partial
                )
    except Exception as error:  # the client's errors share no base class
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"{hub} could not be downloaded: {cause} Without a network, copy its Parquet files into {folder}."
        ) from error
