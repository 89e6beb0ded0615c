"""Find a benchmark's raw files in `MFP_DATA_DIR` or the cache, or download them."""

import hashlib
import os
from functools import cache
from pathlib import Path

import pooch
from filelock import FileLock

from mfp_exp.errors import InputError

TIMEOUT_SECONDS = 30


@cache
def load_known_hashes() -> dict[str, str]:
    """Return the SHA-256 of each published file, keyed by its relative path."""
    lines = Path(__file__).with_name("SHA256SUMS").read_text().splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def get_data_directories() -> list[Path]:
    """Return the directories to search, in order. Downloads go to the last, the user's cache."""
    data_directory = os.environ.get("MFP_DATA_DIR")
    return [
        *([Path(data_directory).expanduser()] if data_directory else []),
        pooch.os_cache("mfp_exp"),
    ]


def is_dataset_present(subdirectory: str) -> bool:
    """Return whether any data directory contains `subdirectory`."""
    return any((root / subdirectory).is_dir() for root in get_data_directories())


def fetch_files(subdirectory: str, names: list[str], url: str | None) -> list[Path]:
    """Return the path of each file `subdirectory/name`, downloading those that are absent.

    A file with a known SHA-256 is verified.

    Args:
        subdirectory: The dataset's directory, relative to a data directory.
        names: The file names.
        url: The base URL of the files. If None, an absent file raises `InputError`.
    """
    roots = get_data_directories()
    local_paths = {
        name: next(
            (root / subdirectory / name for root in roots if (root / subdirectory / name).exists()),
            None,
        )
        for name in names
    }
    paths: list[Path] = []
    for name, path in local_paths.items():
        expected_hash = load_known_hashes().get(f"{subdirectory}/{name}")
        if path is None:
            if url is None:
                raise InputError(
                    f"{name} is not downloaded automatically: put it in {roots[0] / subdirectory}, "
                    f"or set MFP_DATA_DIR to a directory that contains {subdirectory}"
                )
            try:
                path = _download(
                    f"{url.rstrip('/')}/{name}", expected_hash, roots[-1] / subdirectory / name
                )
            except (OSError, ValueError) as error:
                missing = ", ".join(
                    name for name in names[len(paths) :] if local_paths[name] is None
                )
                cause = "wrong SHA-256" if type(error) is ValueError else type(error).__name__
                raise InputError(
                    f"could not download from {url} ({cause}): put {missing} in "
                    f"{roots[0] / subdirectory}, or set MFP_DATA_DIR to a directory that "
                    f"contains {subdirectory}"
                ) from error
        elif expected_hash and hashlib.sha256(path.read_bytes()).hexdigest() != expected_hash:
            raise InputError(f"{path} does not have the published SHA-256: replace or delete it")
        paths.append(path)
    return paths


def _download(url: str, sha256: str | None, destination: Path) -> Path:
    destination.parent.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    with FileLock(f"{destination}.lock"):
        return Path(
            pooch.retrieve(url, sha256, destination.name, destination.parent, downloader=downloader)
        )
