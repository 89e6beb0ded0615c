"""Digests of JSON values."""

import hashlib
import json
from typing import Any


def compute_digest(value: Any) -> str:
    """Return 16 hexadecimal digits that depend on neither key order nor 1 against 1.0."""
    return hashlib.sha256(json.dumps(_canonicalize(value), sort_keys=True).encode()).hexdigest()[
        :16
    ]


def _canonicalize(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _canonicalize(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_canonicalize(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
