"""The steps around a job's task: prepare its directory, show warnings, record and clean up."""

import gc
import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mfp_exp.errors import DeviceWarning, TwoWayWarning
from mfp_exp.experiments.records.identity import EDITED_DATA_VERSION, Identity, compute_data_version
from mfp_exp.experiments.records.store import Config, get_record_path, save_record
from mfp_exp.utils.atomic import remove_abandoned_temporaries

_shown_warnings: set[str] = set()


def print_warnings(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"warning: {line}", file=sys.stderr)


def show_warnings(lines: Iterable[str], *, in_sweep: bool) -> None:
    """Print `lines`. A sweep's jobs share their data, so each process prints a line once."""
    new_lines = [line for line in lines if not (in_sweep and line in _shown_warnings)]
    _shown_warnings.update(new_lines)
    print_warnings(new_lines)


@contextmanager
def format_library_warnings(*, in_sweep: bool) -> Iterator[None]:
    """Print the library's warnings about direction and devices as `warning:` lines."""
    default_handler = warnings.showwarning

    def show_warning(
        message: Warning | str, category: type[Warning], *location: Any, **options: Any
    ) -> None:
        if category in (TwoWayWarning, DeviceWarning):
            show_warnings([str(message)], in_sweep=in_sweep)
        else:
            default_handler(message, category, *location, **options)

    with warnings.catch_warnings():
        warnings.simplefilter("always", TwoWayWarning)
        warnings.showwarning = show_warning
        yield


def prepare_output_directory(identity: Identity, config: Config) -> None:
    """Fail now if `out` cannot be written, and remove a killed job's temporary files."""
    records = get_record_path(config["out"], identity.key).parent
    records.mkdir(parents=True, exist_ok=True)
    out = records.parent
    for directory in (out, records, out / "unprotected", out / "jobs" / identity.key):
        remove_abandoned_temporaries(directory)
    for directory in get_scratch_directory(config, identity.key).glob("**/"):
        remove_abandoned_temporaries(directory)


def get_scratch_directory(config: Config, key: str) -> Path:
    return Path(config["out"]).expanduser() / f"scratch-{key}"


def record_job(
    identity: Identity, config: Config, metrics: dict[str, Any], graph: dict[str, Any], device: str
) -> Path:
    """Save the record and return its path. It is marked if an input changed during the job."""
    try:
        is_unchanged = compute_data_version(config["dataset"]) == identity.data_version
    except OSError:
        is_unchanged = False
    if not is_unchanged:
        print_warnings(
            ["an input file changed during the job, so a sweep will not reuse this result"]
        )
        identity = identity._replace(data_version=EDITED_DATA_VERSION)
    return save_record(identity, config, metrics, graph, device)


def remove_scratch(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():
        # Windows and NFS keep a file while it is mapped, and the maps may be garbage by now.
        gc.collect()
        shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():
        print_warnings(
            [f"could not delete {directory}, which may hold unprotected values: delete it"]
        )
