"""A job's identity: the settings that it reads, its input files and its code."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mfp_exp.experiments.records.cache_key import get_used_settings
from mfp_exp.experiments.records.sources import (
    PRESENTATION_PATHS,
    compute_directory_digest,
    compute_external_digests,
    find_targets,
    is_package_target,
)
from mfp_exp.utils.hashing import compute_digest
from mfp_exp.utils.paths import PACKAGE_DIRECTORY
from mfp_exp.utils.state import compute_keyed_digest

FILE_SETTINGS = ("nodes", "edges", "x", "y", "path", "graph")
# The data version of a job that may have read its input before, during or after an edit.
EDITED_DATA_VERSION = "edited during the job"


class Identity(NamedTuple):
    name: str
    """The same for all jobs that read the same settings."""
    code_version: str
    own_code_version: str | None
    """The digest of the code outside the package, or None if the job names none."""
    data_version: str

    @property
    def key(self) -> str:
        return f"{self.name}-{compute_digest(self[1:])[:10]}"


def compute_identity(config: dict[str, Any]) -> Identity:
    """Return the job's identity. Call it before the job reads its input or imports its targets."""
    settings = get_used_settings(config)
    subject = settings.get("method", config["task"])["name"]
    digest = compute_digest(settings)[:10]
    name = f"{config['dataset']['name']}-{subject}-seed{config['seed']}-{digest}"
    if config.get("model"):
        name += f"-{compute_data_version({'path': config['model']})[:6]}"
    if config["task"].get("pairs"):
        name += f"-{compute_data_version({'path': config['task']['pairs']})[:6]}"
    return Identity(
        name,
        compute_code_version(),
        _compute_user_code_version(settings),
        compute_data_version(config["dataset"]),
    )


def compute_job_key(config: dict[str, Any]) -> str:
    """Return the name of the job's record and of its directory."""
    return compute_identity(config).key


def compute_code_version() -> str:
    return compute_directory_digest(PACKAGE_DIRECTORY, PRESENTATION_PATHS)


def _compute_user_code_version(settings: dict[str, Any]) -> str | None:
    modules = compute_external_digests(find_targets(settings))
    files = [
        path
        for name in ("method", "classifier")
        for path in _find_referenced_files(settings.get(name, {}))
    ]
    return compute_digest([modules, list(map(_compute_content_digest, files))]) if modules else None


def _find_referenced_files(section: dict[str, Any]) -> list[Path]:
    """Return the files that the settings of a user's class name, as it may read any of them."""
    if all(map(is_package_target, find_targets(section))):
        return []
    values = [value for name, value in section.items() if name not in ("name", "_target_")]
    entries = [
        entry for value in values for entry in (value if isinstance(value, list) else [value])
    ]
    # Unlike pathlib's, these two accept text that could not be a path.
    paths = [os.path.expanduser(entry) for entry in entries if isinstance(entry, str)]  # noqa: PTH111
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113


def list_input_files(dataset: dict[str, Any]) -> list[Path]:
    """Return the user's files that `dataset` reads. The code pins a benchmark's files."""
    paths = [Path(str(dataset[name])).expanduser() for name in FILE_SETTINGS if dataset.get(name)]
    if dataset.get("name") == "release" and not dataset.get("graph"):
        paths.append(paths[0].resolve().parent / "unprotected")
    expanded = [sorted(path.iterdir()) if path.is_dir() else [path] for path in paths]
    return [
        path for paths in expanded for path in paths if path.is_file()
    ] + _find_referenced_files(dataset)


def compute_data_version(dataset: dict[str, Any]) -> str:
    """Return a digest of the contents of the files that `dataset` reads."""
    return compute_digest(list(map(_compute_content_digest, list_input_files(dataset))))


def _compute_content_digest(path: Path) -> str:
    """Return a keyed digest. A plain one reveals a private cell to whoever knows the others."""
    stat = path.stat()
    plain_digest = _hash_file(path.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return compute_keyed_digest(plain_digest)


@cache
def _hash_file(path: Path, *_cache_key: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
