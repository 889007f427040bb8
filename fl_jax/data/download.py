"""Checked downloads into the user's cache."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sweep_jax import InputError


class Remote(NamedTuple):
    url: str  # of the folder
    checksums: Mapping[str, str]  # by file name, as "algorithm:digest"


def cache_folder(name: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("wireless-jax") / name


def fetch(name: str, remote: Remote) -> Path:
    """Return a folder that holds the files, downloading those that it lacks. A file that fails its check is dropped."""
    import pooch

    folder = cache_folder(name)
    for file, checksum in remote.checksums.items():
        try:
            pooch.retrieve(remote.url + file, checksum, file, folder, downloader=pooch.HTTPDownloader(timeout=20))
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "does not match" in str(error) else type(error).__name__
            raise InputError(
                f"--dataset={name}: cannot download {remote.url}{file} ({cause}). If this machine is offline, fetch "
                f"{', '.join(remote.checksums)} elsewhere, put them in a folder, and name it with --data_dir."
            ) from None
    return folder
