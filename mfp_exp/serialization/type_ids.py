"""Convert between classes and their stored ids, and decide what a file may import."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from mfp_exp.errors import InputError
from mfp_exp.serialization.registry import LOCATIONS, STORED_KEYS

TrustedModules = str | Iterable[str]


def get_type_id(cls: type) -> str:
    """Return the registered id of `cls`, or `module:qualname` if it has none."""
    package = cls.__module__.partition(".")[0]
    for type_id, location in LOCATIONS.items():
        matches = location.startswith(f"{package}.") and location.endswith(f":{cls.__qualname__}")
        if matches and _import_class(location) is cls:
            return type_id
    if "<locals>" in cls.__qualname__:
        raise InputError(f"{cls.__name__} cannot be saved: define it at the top of a module")
    return f"{cls.__module__}:{cls.__qualname__}"


def resolve_type_id(type_id: str, base: type, trusted_modules: TrustedModules) -> Any:
    """Return the class that `type_id` names.

    Args:
        type_id: A registered id, or `module:qualname`.
        base: The class must derive from it, unless it is registered.
        trusted_modules: The modules, with their submodules, that may be imported besides ours.
    """
    if type_id in LOCATIONS:
        return _import_class(LOCATIONS[type_id])
    if ":" not in type_id:
        raise InputError(f"the saved type {type_id!r} is unknown to this version: upgrade mfp_exp")
    _validate_trust(type_id.partition(":")[0], type_id, trusted_modules)
    cls = _import_class(type_id)
    # A trusted module may have imported the class from an untrusted one.
    _validate_trust(cls.__module__, type_id, trusted_modules)
    if not issubclass(cls, base):
        raise InputError(f"the saved class {type_id} is not a subclass of {base.__name__}")
    return cls


def to_stored_keys(type_id: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the fields or arguments in `values` to their keys in a file."""
    return rename_keys(values, STORED_KEYS.get(type_id, {}))


def from_stored_keys(type_id: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `to_stored_keys`."""
    return rename_keys(values, {key: name for name, key in STORED_KEYS.get(type_id, {}).items()})


def rename_keys(values: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}


def _validate_trust(module: str, type_id: str, trusted_modules: TrustedModules) -> None:
    names = [trusted_modules] if isinstance(trusted_modules, str) else trusted_modules
    if not any(f"{module}.".startswith(f"{name}.") for name in ("mfp_exp", *names)):
        raise InputError(
            f"the saved class {type_id!r} needs the module {module!r}, and importing a module runs "
            f"its code. If you trust it, pass trusted_modules=[{module!r}]"
        )


def _import_class(location: str) -> type:
    module, _, qualified_name = location.partition(":")
    try:
        value: Any = import_module(module)
        for name in qualified_name.split("."):
            value = getattr(value, name)
            # Only nested classes are followed: another attribute could lead to any module.
            if not isinstance(value, type):
                raise InputError(f"the saved type {location} is not a class")
    except (ImportError, AttributeError) as error:
        raise InputError(f"the saved class {location} cannot be imported: {error}") from error
    return value
