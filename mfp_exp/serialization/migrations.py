"""Rewrite what an earlier format stored, before anything that it names is imported.

Format 1 named a class by its module and a field by its attribute. `format_1.json` gives each such
class its type id, and under `keys` the fields whose stored key has changed.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from mfp_exp.serialization.type_ids import rename_keys


def migrate_format_1(value: Any) -> Any:
    """Return the JSON `value` of format 1 in format 2."""
    match value:
        case list():
            return list(map(migrate_format_1, value))
        case {"class": str(class_path), "fields": dict(stored)}:
            tag = "type"
        case {"net": str(class_path), "settings": {"mapping": pairs}}:
            tag, stored = "net", dict(pairs)
        case dict():
            return {key: migrate_format_1(entry) for key, entry in value.items()}
        case _:
            return value
    type_id, stored = migrate_format_1_class(class_path, stored)
    return {tag: type_id, "fields": {key: migrate_format_1(entry) for key, entry in stored.items()}}


def migrate_format_1_class(
    class_path: str, stored: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Return the type id, and `stored` under its keys of format 2. A user's class is unchanged."""
    entry = _read_format_1_table().get(class_path, {})
    return entry.get("type", class_path), rename_keys(stored, entry.get("keys", {}))


@cache
def _read_format_1_table() -> dict[str, dict[str, Any]]:
    return json.loads(files(__package__).joinpath("format_1.json").read_bytes())
