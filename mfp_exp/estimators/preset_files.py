"""Read an option that was added to `configs/method/` or `configs/classifier/`, without Hydra."""

import pkgutil
import re
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from mfp_exp.errors import InputError
from mfp_exp.utils.paths import CONFIG_DIRECTORY

# The options of `dataset=table`, to which a reference such as `${gamma.value}` resolves.
_DEFAULT_OPTIONS = {"protocol": "stratified", "eta": "paper", "gamma": "paper"}
_REFERENCE = re.compile(r"\$\{(?:oc\.select:)?([\w.]+)(?:,(.*))?\}")
# Hydra reads 1e-4 as a number, and PyYAML as a string.
_EXPONENT_NOTATION = re.compile(r"[-+]?[\d.]+[eE][-+]?\d+")


def list_options(group: str) -> list[str]:
    """Return the names of the files in `configs/<group>/`."""
    return sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml"))


def read_option(group: str, name: str) -> tuple[str, dict[str, Any], str | None]:
    """Return the `_target_` of an option, its settings, and the classifier that it selects."""
    config = _read_yaml(f"{group}/{name}")
    overrides = [entry for entry in config.pop("defaults", []) if isinstance(entry, dict)]
    classifiers = (entry[key] for entry in overrides for key in entry if "/classifier" in key)
    section = config.get(group, config)
    if "_target_" not in section:
        raise InputError(f"configs/{group}/{name}.yaml has no _target_")
    return section.pop("_target_"), section, next(classifiers, None)


def resolve_value(value: Any) -> Any:
    """Return a setting with its references resolved and its nested `_target_`s instantiated."""
    if isinstance(value, list):
        return list(map(resolve_value, value))
    if isinstance(value, dict):
        settings = {name: resolve_value(entry) for name, entry in value.items()}
        target = settings.pop("_target_", None)
        return settings if target is None else pkgutil.resolve_name(target)(**settings)
    if isinstance(value, str) and "${" in value:
        return _resolve_reference(value)
    if isinstance(value, str) and _EXPONENT_NOTATION.fullmatch(value):
        return float(value)
    return value


def _resolve_reference(text: str) -> Any:
    context = {group: _read_yaml(f"{group}/{name}") for group, name in _DEFAULT_OPTIONS.items()}
    context["epsilon"] = _read_yaml("config")["epsilon"]
    if match := _REFERENCE.fullmatch(text):
        key, default = match.groups()
        try:
            return reduce(getitem, key.split("."), context)
        except KeyError:
            if default is not None:
                return resolve_value(yaml.safe_load(default))
    raise InputError(
        f"an estimator resolves references to {', '.join(context)} only, got {text!r}: "
        "pass an object instead of a name"
    )


def _read_yaml(name: str) -> dict[str, Any]:
    return yaml.safe_load((CONFIG_DIRECTORY / f"{name}.yaml").read_text(encoding="utf-8"))
