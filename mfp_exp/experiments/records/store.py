"""One JSON record for each job, under `DIR/records/`."""

import json
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.cache_key import get_result_settings
from mfp_exp.experiments.records.identity import Identity
from mfp_exp.utils.atomic import write_text
from mfp_exp.utils.hashing import compute_digest
from mfp_exp.utils.paths import PACKAGE_DIRECTORY

FORMAT = 1
PACKAGES = ("mfp_exp", "torch", "torch_geometric", "pytorch_lightning", "numpy", "numba")

Record = dict[str, Any]
Config = dict[str, Any]


def get_record_path(out: str | Path, key: str) -> Path:
    return Path(out).expanduser() / "records" / f"{key}.json"


def save_record(
    identity: Identity, config: Config, metrics: dict[str, Any], graph: dict[str, Any], device: str
) -> Path:
    """Write the job's record and return its path. An earlier record's configs are kept."""
    path, earlier = get_record_path(config["out"], identity.key), []
    with suppress(OSError, InputError):
        earlier = get_record_configs(read_record(path))
    record = {
        "format": FORMAT,
        **_merge_configs([config, *earlier]),
        "metrics": _to_json_values(metrics),
        "graph": _to_json_values(graph),
        "device": device,
        "code_version": identity.code_version,
        "own_code_version": identity.own_code_version,
        "data_version": identity.data_version,
        "finished": _get_timestamp(),
        "versions": _get_package_versions(),
        "commit": _get_git_commit(),
    }
    write_record(path, record)
    return path


def write_record(path: Path, record: Record) -> None:
    write_text(path, json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        record_format = record["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a record ({error!r}): delete it") from error
    if record_format != FORMAT:
        raise InputError(
            f"{path} has format {record_format}, and this version reads {FORMAT}: upgrade"
        )
    return record


def read_records(directory: Path) -> list[Record]:
    return [read_record(path) for path in sorted(directory.glob("**/records/*.json"))]


def get_record_configs(record: Record) -> list[Config]:
    """Return every config that requested this job. They differ only in unused settings."""
    return [record["config"], *record.get("other_configs", [])]


def get_last_request_time(record: Record) -> str:
    """Return when the job was last run or reused, in ISO format."""
    return record.get("reused") or record["finished"]


def reuse_record(path: Path, configs: list[Config], other_versions: Iterable[Path] = ()) -> None:
    """Add `configs` to the record at `path`, and make it more recent than `other_versions`.

    Those records have its settings but other code or data. One is newer after an edit is undone.
    """
    record = read_record(path)
    updated = record | _merge_configs([*get_record_configs(record), *configs])
    if any(
        get_last_request_time(read_record(other)) >= get_last_request_time(record)
        for other in other_versions
    ):
        updated["reused"] = _get_timestamp()
    if updated != record:
        write_record(path, updated)


def _merge_configs(configs: list[Config]) -> Record:
    distinct: dict[str, Config] = {}
    for config in configs:
        merged = distinct.setdefault(compute_digest(get_result_settings(config)), dict(config))
        merged["tags"] = list(dict.fromkeys(merged["tags"] + config["tags"]))
    first, *others = distinct.values()
    return {"config": first, **({"other_configs": others} if others else {})}


def _to_json_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return strict JSON values: NumPy and torch numbers become Python's, and NaN None."""
    text = json.dumps(values, default=lambda value: getattr(value, "tolist", value.__str__)())
    return json.loads(text, parse_constant=lambda _: None)


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@cache
def _get_package_versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for name in PACKAGES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = None
    return versions


@cache
def _get_git_commit() -> str | None:
    if not (PACKAGE_DIRECTORY.parent / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        process = subprocess.run(command, cwd=PACKAGE_DIRECTORY, capture_output=True, text=True)
    except OSError:
        return None
    return process.stdout.strip() or None
