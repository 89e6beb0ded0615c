"""Write and read a model's directory: `model.json` and `arrays.npz`."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mfp_exp.errors import InputError
from mfp_exp.serialization.codec import deserialize, serialize
from mfp_exp.serialization.migrations import migrate_format_1
from mfp_exp.serialization.type_ids import TrustedModules
from mfp_exp.utils.atomic import remove_abandoned_temporaries, replace_atomically

FORMAT = 2
MANIFEST, ARRAYS = "model.json", "arrays.npz"
_PARSE_ERRORS = (ValueError, KeyError, TypeError, EOFError, RecursionError, zipfile.BadZipFile)


def validate_output_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is absent, is empty or holds only a saved model."""
    if directory.is_file():
        raise InputError(f"{directory} is a file, and a model is saved to a directory")
    if directory.resolve() == Path.cwd().resolve() or os.path.ismount(directory.resolve()):
        raise InputError(
            f"{directory} is the working directory or a mount point, which cannot be replaced "
            f"atomically: save to a subdirectory such as {directory / 'model'}"
        )
    names = {path.name for path in directory.glob("*")}
    if names - {MANIFEST, ARRAYS}:
        raise InputError(f"directory {directory} contains files other than {MANIFEST} and {ARRAYS}")
    if names:
        try:
            _read_manifest(directory)
        except InputError as error:
            raise InputError(f"{error}. Saving would overwrite its files") from error


def write_model(directory: Path, content: Any) -> None:
    """Save `content`. An earlier model in `directory` is replaced only by a complete one."""
    validate_output_directory(directory)
    arrays: list[np.ndarray] = []
    serialized = serialize(content, arrays)
    remove_abandoned_temporaries(directory.resolve().parent)
    with replace_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        with (temporary_directory / ARRAYS).open("w+b") as file:
            np.savez(file, *arrays)
            digest = _compute_digest(file)
        manifest = {"format": FORMAT, "arrays_sha256": digest, "content": serialized}
        (temporary_directory / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")


def read_model(directory: Path, trusted_modules: TrustedModules) -> Any:
    """Return the content that `write_model` saved, in this format or an earlier one."""
    manifest = _read_manifest(directory)
    if (version := manifest["format"]) > FORMAT:
        raise InputError(
            f"{directory} has format {version}, and this version reads up to {FORMAT}: upgrade"
        )
    try:
        with (directory / ARRAYS).open("rb") as file:
            content = manifest["content"]
            if version == 1:
                content = migrate_format_1(content)
            elif _compute_digest(file) != manifest["arrays_sha256"]:
                raise InputError(
                    f"{directory / ARRAYS} does not match {MANIFEST}: it is damaged, or belongs "
                    "to another model"
                )
            with np.load(file, allow_pickle=False) as arrays:
                return deserialize(content, arrays, trusted_modules)
    except InputError:
        raise
    except (*_PARSE_ERRORS, OSError) as error:
        raise InputError(f"the model in {directory} is damaged: {error!r}") from error


def _read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST
    if not path.is_file():
        raise InputError(f"{directory} has no {MANIFEST}, so it is not a saved model")
    try:
        manifest = json.loads(path.read_bytes())
    except (*_PARSE_ERRORS, OSError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    match manifest:
        case {"format": int(), "content": {"mapping": list()}}:
            return manifest
        case {"format": int(version), "content": _} if version > FORMAT:
            return manifest
    raise InputError(f"{path} was not written by mfp_exp, so {directory} is not a saved model")


def _compute_digest(file: io.BufferedIOBase) -> str:
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return digest
