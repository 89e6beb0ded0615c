"""Keep feature values, local paths and machine details out of W&B."""

import os
import re
from typing import Any

from mfp_exp.experiments.records.identity import FILE_SETTINGS

# For `wandb.Settings`. The console shows column names, and machine probes leave the machine.
WANDB_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "host": "",
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
_REDACTED_KEYS = {
    "out",
    "model",
    "ray.address",
    *(f"dataset.{name}" for name in (*FILE_SETTINGS, "url")),
    # These contain feature values.
    *(f"dataset.{name}" for name in ("bounds", "categories", "missing", "not_missing")),
}
_PATH = re.compile(r"[/\\]|^~")


def redact_config(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a config without the settings that W&B must not see."""
    return {
        name: redact_config(value, f"{prefix}{name}.") if isinstance(value, dict) else value
        for name, value in section.items()
        if f"{prefix}{name}" not in _REDACTED_KEYS
        and (isinstance(value, dict) or not _has_path(value))
    }


def _has_path(value: Any) -> bool:
    """Return whether `value` contains a path, which a user's class may take under any name."""
    if isinstance(value, dict | list):
        return any(map(_has_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PATH.search(value) or os.path.isfile(value))  # noqa: PTH113
