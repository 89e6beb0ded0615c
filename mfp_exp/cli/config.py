"""Resolve a composed config into plain data, and validate it before any heavy work."""

import re
from functools import reduce
from operator import getitem
from typing import Any, Literal
from urllib.parse import unquote

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from mfp_exp.cli.arguments import TEXT_COLLECTIONS
from mfp_exp.cli.unused_keys import validate_keys
from mfp_exp.errors import InputError
from mfp_exp.experiments.records.cache_key import EXPLICIT_CLASSIFIER
from mfp_exp.experiments.records.identity import FILE_SETTINGS, list_input_files
from mfp_exp.experiments.records.sources import is_package_target
from mfp_exp.settings import Count, Fraction, NonNegative, Positive, Whole, check_setting

Config = dict[str, Any]

# The top-level settings. Those of a `_target_` are checked by its class, once that is imported.
_SETTING_TYPES = {
    "sparsity.value": Fraction,
    "sparsity.pattern": Literal["uniform", "structural", "by_value", "by_class"],
    "eta.value": Count,
    "gamma.value": Whole,
    "homophily.value": Fraction,
    "seed": Whole,
    "epsilon": NonNegative,
    "standardise": bool,
    "dataset.directed": bool,
    "progress": bool,
    "memory_gb": Positive | None,
    "ray.enabled": bool,
    "ray.workers": Count | None,
    "logger.mode": Literal["offline", "online", "disabled"],
    "protocol.largest_component": bool,
    "protocol.metric": Literal["accuracy", "f1"],
    "trainer._target_": Literal["pytorch_lightning.Trainer"],
    "trainer.max_epochs": Count | None,
}


def resolve_config(composed: DictConfig) -> Config:
    """Return `composed` as a validated dict, with its interpolations resolved."""
    keys = [key for key in composed if key != "hydra"]
    try:
        config: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(composed, keys),  # type: ignore[arg-type]
            resolve=True,
            throw_on_missing=True,
        )
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be set") from None
    validate_keys(composed)
    check_setting(EXPLICIT_CLASSIFIER, config[EXPLICIT_CLASSIFIER], bool)
    if not config[EXPLICIT_CLASSIFIER]:
        del config[EXPLICIT_CLASSIFIER]
    for group in ("dataset", "method", "classifier"):
        config[group].setdefault("name", str(config[group].get("_target_")).rpartition(".")[2])
    dataset = config["dataset"]
    for name in (key.removeprefix("dataset.") for key in TEXT_COLLECTIONS):
        if isinstance(dataset.get(name), dict):
            dataset[name] = {unquote(str(key)): value for key, value in dataset[name].items()}
    if isinstance(weights := config["method"].get("weights"), dict):
        config["method"]["weights"] = {unquote(str(key)): weight for key, weight in weights.items()}
    _validate_config(config)
    return config


def _validate_config(config: Config) -> None:
    for key, setting_type in _SETTING_TYPES.items():
        check_setting(
            key.removesuffix(".value"), reduce(getitem, key.split("."), config), setting_type
        )
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(config["device"])):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, got {config['device']!r}")
    split = config["protocol"]["split"]
    fractions = [split.get(name, 0) for name in ("train", "validation")]
    if all(isinstance(fraction, int | float) for fraction in fractions) and sum(fractions) >= 1:
        raise InputError(
            "protocol.split.train and protocol.split.validation leave no test nodes: "
            f"their sum must be below 1, got {sum(fractions):g}"
        )
    if (config["model"] is None) == (config["task"]["name"] == "predict"):
        raise InputError("task=predict needs model=DIRECTORY, and no other task reads it")
    for name in FILE_SETTINGS if is_package_target(config["dataset"]["_target_"]) else ():
        path = config["dataset"].get(name)
        if path is not None and not list_input_files({name: str(path)}):
            raise InputError(f"dataset.{name}: there is no file at {path!r}")
