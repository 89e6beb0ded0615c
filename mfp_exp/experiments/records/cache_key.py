"""The settings that a job reads. An uncertain one is included, which costs only a rerun."""

from copy import deepcopy
from typing import Any

from mfp_exp.experiments.records.sources import find_targets, is_package_target

# Settings that cannot change a result.
BOOKKEEPING_KEYS = ("out", "logger", "experiment", "tags", "progress", "ray", "memory_gb")
# These reach a job only through a setting that refers to them, as `method.eta` does.
_INDIRECT_KEYS = ("eta", "gamma", "homophily", "epsilon", "protocol.hidden", "protocol.standardise")
_REPORT_ONLY_KEYS = ("protocol.metric",)
_CONSTANT_KEYS = ("trainer._target_",)
# The training settings of a net's section. Where it has none, the protocol's apply.
SCHEDULE = ("learning_rate", "weight_decay", "prior", "epochs", "patience")
# The keys of a task's section that the framework reads, and the task's function does not.
TASK_TRAITS = ("splits", "label_kind")
DECLARATIONS = ("bounds", "categories", "public")
# A config has this key only if the user named the classifier or one of its settings.
EXPLICIT_CLASSIFIER = "explicit_classifier"
_PRIVATE_METHODS = ("PrivateMFP",)
_TRAINING_KEYS = ("classifier", EXPLICIT_CLASSIFIER, "trainer", "callbacks")
_UNUSED_KEYS_BY_TARGET = {
    "impute": (*_TRAINING_KEYS, "protocol", "standardise"),
    "predict": (*_TRAINING_KEYS, "protocol", "standardise", "method"),
    "estimate": _TRAINING_KEYS,
    "audit": (*_TRAINING_KEYS, "protocol"),
    "release": (*_TRAINING_KEYS, "protocol"),
    "exposure": (*_TRAINING_KEYS, *(f"protocol.{name}" for name in ("split", *SCHEDULE))),
    "Full": ("sparsity",),
    "LP": ("sparsity", "standardise"),
}


def get_result_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings by which a report distinguishes jobs."""
    # Only the ensemble has a fallback that its config does not show.
    is_ensemble = config["classifier"].get("name") == "ensemble"
    excluded = BOOKKEEPING_KEYS if is_ensemble else (*BOOKKEEPING_KEYS, EXPLICIT_CLASSIFIER)
    return {name: value for name, value in config.items() if name not in excluded}


def get_used_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the part of `config` on which the job's result can depend."""
    settings = deepcopy(get_result_settings(config))
    for key in _list_unused_keys(config):
        section, _, name = key.rpartition(".")
        (settings.get(section, {}) if section else settings).pop(name, None)
    return settings


def uses_trainer(config: dict[str, Any]) -> bool:
    """Return whether the job's task reads the `trainer` section."""
    return "trainer" not in _list_unused_keys(config)


def _list_unused_keys(config: dict[str, Any]) -> list[str]:
    unused = [*_INDIRECT_KEYS, *_REPORT_ONLY_KEYS, *_CONSTANT_KEYS]
    unused += [f"protocol.{name}" for name in SCHEDULE if name in config["classifier"]]
    task, method = _get_builtin_target(config["task"]), _get_builtin_target(config["method"])
    if task is None:
        return unused
    unused += _UNUSED_KEYS_BY_TARGET.get(task, ())
    if method is not None and method not in _PRIVATE_METHODS:
        unused += [f"dataset.{name}" for name in DECLARATIONS]
        unused += ["method"] if task == "impute" else _UNUSED_KEYS_BY_TARGET.get(method, ())
    return unused


def _get_builtin_target(section: dict[str, Any]) -> str | None:
    """Return the name of the section's target, or None for user code, which may read any key."""
    is_builtin = "_target_" in section and all(map(is_package_target, find_targets(section)))
    return section["_target_"].rpartition(".")[2] if is_builtin else None
