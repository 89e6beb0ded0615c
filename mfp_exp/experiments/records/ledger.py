"""The epsilon that the releases in one `out` have spent, wherever they were moved since."""

import json
import math
from datetime import UTC, datetime
from pathlib import Path

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.store import read_record
from mfp_exp.utils.atomic import write_text

LEDGER_FILE = "ledger.json"
FORMAT = 1

Entries = dict[str, dict]


def read_ledger(out: Path) -> Entries:
    """Return the `epsilon` and `time` of each release in `out`, by its id."""
    path = out / LEDGER_FILE
    if not path.exists():
        return _read_recorded_releases(out)
    try:
        ledger = json.loads(path.read_text(encoding="utf-8"))
        if ledger["format"] != FORMAT:
            raise ValueError(f"format {ledger['format']}, expected {FORMAT}")
        sum_epsilon(ledger["releases"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot read {path} ({error!r}), so the epsilon spent is unknown: restore or delete it"
        ) from error
    return ledger["releases"]


def add_release(out: Path, release_id: str, epsilon: float) -> Entries:
    """Add a release unless it is present, and return all entries. The caller holds the lock."""
    entries, now = read_ledger(out), datetime.now(UTC).isoformat(timespec="seconds")
    entries.setdefault(release_id, {"epsilon": epsilon, "time": now})
    write_text(
        out / LEDGER_FILE, json.dumps({"format": FORMAT, "releases": entries}, indent=1) + "\n"
    )
    return entries


def sum_epsilon(entries: Entries) -> float:
    return math.fsum(entry["epsilon"] for entry in entries.values())


def _read_recorded_releases(out: Path) -> Entries:
    """Without a ledger, as in an `out` of version 0.1.0, the records list the releases."""
    records = {path.stem: read_record(path) for path in out.glob("records/*-private_mfp-*.json")}
    return {
        name: {"epsilon": record["config"]["method"]["epsilon"], "time": record["finished"]}
        for name, record in sorted(records.items())
        if record["config"]["task"]["name"] == "release"
    }
