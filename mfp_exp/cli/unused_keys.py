"""Reject a setting that nothing reads, such as a misspelt one that was added with `+`."""

import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.cache_key import DECLARATIONS, SCHEDULE, TASK_TRAITS
from mfp_exp.experiments.records.sources import is_package_target
from mfp_exp.utils.paths import CONFIG_DIRECTORY

# The keys that the framework reads from a section, whatever its `_target_`.
_FRAMEWORK_KEYS = {
    "dataset": (*DECLARATIONS, "directed"),
    "classifier": ("refine", "batch_size", "hops", "hidden", "layers", *SCHEDULE),
    "protocol": SCHEDULE,
    "task": TASK_TRAITS,
}
_HYDRA_KEYS = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")

Section = dict[str, Any]


def validate_keys(composed: DictConfig) -> None:
    """Raise `InputError` for an unused key. Only a key absent from `configs/` imports a target."""
    raw: Any = OmegaConf.to_container(composed)
    raw.pop("hydra", None)
    text = str(raw)
    for path, section in _iter_sections(raw, ""):
        target = section.get("_target_")
        valid_names = _collect_shipped_keys().get((path, target), set()) | {
            "name",
            *_FRAMEWORK_KEYS.get(path, ()),
        }
        for name, value in section.items():
            key = f"{path}.{name}".lstrip(".")
            is_referenced = any(
                f"${{{start}" in text for start in (f"{key}}}", f"{key}.", f".{name}}}")
            )
            # A section of objects, such as callbacks, takes any name.
            is_object = path and not target and isinstance(value, dict) and "_target_" in value
            if name in valid_names or name in _HYDRA_KEYS or is_referenced or is_object:
                continue
            if target:
                parameters = _get_target_parameters(target)
                if parameters is None or name in parameters:
                    continue
                valid_names |= parameters
            suggestions = get_close_matches(str(name), sorted(valid_names), 1)
            raise InputError(
                f"nothing reads {key}" + "".join(f": try {match}" for match in suggestions)
            )


def _iter_sections(section: Section, path: str) -> Iterator[tuple[str, Section]]:
    """Yield the top level, its sections and their objects. Other mappings are values."""
    yield path, section
    for name, value in section.items():
        is_group = not path and (
            (CONFIG_DIRECTORY / str(name)).is_dir() or name in _load_base_config()
        )
        if isinstance(value, dict) and (is_group or "_target_" in value):
            yield from _iter_sections(value, f"{path}.{name}".lstrip("."))


@cache
def _load_base_config() -> Section:
    return _load_option(CONFIG_DIRECTORY / "config.yaml")


@cache
def _collect_shipped_keys() -> dict[tuple[str, str | None], set[str]]:
    """Return the keys that the files in `configs/` give to each section and target."""
    names: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    options = [path for path in CONFIG_DIRECTORY.glob("*/*.yaml") if path.parent.name != "hydra"]
    for config in (_load_base_config(), *map(_load_option, options)):
        for path, section in _iter_sections(config, ""):
            names[path, section.get("_target_")] |= set(section)
    return names


def _load_option(path: Path) -> Section:
    text = path.read_text(encoding="utf-8")
    config = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    config.pop("defaults", None)
    is_global = path.parent == CONFIG_DIRECTORY or "@package _global_" in text
    return config if is_global else {path.parent.name: config}


def _get_target_parameters(target: str) -> set[str] | None:
    """Return the target's parameter names, or None if it may accept any name."""
    try:
        resolved = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {target}: {error}") from error
    # A constructor passes its other keywords to those of its base classes.
    bases = inspect.getmro(resolved)[:-1] if inspect.isclass(resolved) else ()
    functions = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)] or [resolved]
    names = set()
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        names |= {p.name for p in parameters if p.kind != p.VAR_KEYWORD}
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            return names
        if not is_package_target(function.__module__):
            # External code may read its keywords itself.
            return None
    return names
