"""Convert objects to JSON values and a list of arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from mfp_exp.errors import InputError
from mfp_exp.serialization.registry import LOCATIONS
from mfp_exp.serialization.type_ids import (
    TrustedModules,
    from_stored_keys,
    get_type_id,
    resolve_type_id,
    to_stored_keys,
)
from mfp_exp.settings import Storable


def serialize(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON data, and append its arrays to `arrays`.

    Anything but a list or a scalar becomes an object whose first key is a tag.
    """
    recurse = partial(serialize, arrays=arrays)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return list(map(recurse, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(recurse, value))}
    if isinstance(value, Mapping):
        return {"mapping": [[recurse(key), recurse(entry)] for key, entry in value.items()]}
    if isinstance(value, torch.Tensor):
        return {"tensor": recurse(value.numpy(force=True))}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": f"arr_{len(arrays) - 1}"}
    if _is_net_class(value):
        value = partial(value)
    if isinstance(value, partial) and _is_net_class(value.func) and not value.args:
        tag, type_id, state = "net", get_type_id(value.func), value.keywords  # type: ignore[arg-type]
    elif (type_id := get_type_id(type(value))) in LOCATIONS or isinstance(value, Storable):
        names = [f.name for f in fields(value) if f.init] if is_dataclass(value) else vars(value)
        tag, state = "type", {name: getattr(value, name) for name in names}
    else:
        raise InputError(
            f"a {type(value).__name__} cannot be saved without pickle: give a net as its class or "
            "a functools.partial of it, and settings as numbers, strings or arrays"
        )
    stored = to_stored_keys(type_id, state)
    return {tag: type_id, "fields": {key: recurse(entry) for key, entry in stored.items()}}


def deserialize(
    value: Any, arrays: Mapping[str, np.ndarray], trusted_modules: TrustedModules
) -> Any:
    """The inverse of `serialize`. `arrays` holds the arrays by name."""
    recurse = partial(deserialize, arrays=arrays, trusted_modules=trusted_modules)

    def deserialize_fields(type_id: str, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: recurse(entry) for name, entry in from_stored_keys(type_id, stored).items()}

    match value:
        case list():
            return list(map(recurse, value))
        case {"tuple": entries}:
            return tuple(map(recurse, entries))
        case {"mapping": pairs}:
            return {recurse(key): recurse(entry) for key, entry in pairs}
        case {"tensor": array}:
            return torch.from_numpy(recurse(array))
        case {"array": name}:
            return arrays[name]
        case {"net": str(type_id), "fields": dict(stored)}:
            net_class = resolve_type_id(type_id, nn.Module, trusted_modules)
            return partial(net_class, **deserialize_fields(type_id, stored))
        case {"type": str(type_id), "fields": dict(stored)}:
            cls = resolve_type_id(type_id, Storable, trusted_modules)
            return _build_object(cls, deserialize_fields(type_id, stored))
        case dict():
            raise ValueError(f"an object has the unknown keys {list(value)}")
    return value


def _build_object(cls: Any, state: dict[str, Any]) -> Any:
    if is_dataclass(cls):
        return cls(**state)  # type: ignore[operator]
    instance = cls.__new__(cls)
    vars(instance).update(state)
    return instance


def _is_net_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)
