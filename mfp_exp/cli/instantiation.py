"""Build objects from the sections of a resolved config."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf

from mfp_exp.errors import InputError
from mfp_exp.estimators import presets
from mfp_exp.experiments.records.sources import find_targets
from mfp_exp.learners import NetLearner
from mfp_exp.learners.compose import Candidate
from mfp_exp.settings import check_setting, check_settings, get_parameters
from mfp_exp.utils.paths import CONFIG_DIRECTORY

Section = Mapping[str, Any]


def build_factory(section: Section, path: str, exclude: tuple[str, ...] = ()) -> partial[Any]:
    """Return the section's `_target_` with its validated settings.

    Args:
        section: Its `name` is passed only to a target that has that parameter.
        path: The section's key in the config, for error messages.
        exclude: The settings that are not passed.
    """
    if "_target_" not in section:
        raise InputError(f"{path} has no _target_")
    settings = {name: value for name, value in section.items() if name not in exclude}
    # Hydra would read a user's `${` as an interpolation, so plain values bypass it.
    plain = {n: v for n, v in settings.items() if n[0] != "_" and not any(find_targets(v))}
    try:
        objects = {name: value for name, value in settings.items() if name not in plain}
        factory = instantiate(objects, _partial_=True, _convert_="all")
    except InstantiationException as error:
        raise InputError(f"{path}: {error.__cause__ or error}") from error
    if "name" not in get_parameters(factory.func):
        plain.pop("name", None)
    check_settings(factory.func, plain, f"{path}.")
    factory.keywords.update(plain)
    return factory


def build_candidates(section: Section) -> list[Candidate]:
    """Return a candidate for each combination of the `method` settings that are lists."""
    return presets.expand_candidates(
        section, lambda choice: build_factory({**section, **choice}, "method")()
    )


def build_classifier(section: Section, protocol: Section) -> presets.Classifier:
    """Return the `classifier` section's learner. A net's schedule defaults to the protocol's."""
    refine = section.get("refine", False)
    check_setting("classifier.refine", refine, bool)
    target = build_factory({"_target_": section.get("_target_")}, "classifier").func
    training: dict[str, Any] = {}
    if presets.is_learner_class(target):
        factory = build_factory(section, "classifier", ("refine",))
        for name in sorted(set(factory.keywords) - set(get_parameters(target))):
            raise InputError(f"nothing reads classifier.{name}")
    else:
        for path, source in (("protocol", protocol), ("classifier", section)):
            settings = {name: source[name] for name in presets.TRAINING_SETTINGS if name in source}
            check_settings(NetLearner, settings, f"{path}.")
            training |= settings
        factory = build_factory(section, "classifier", ("refine", *training))
    return presets.make_classifier(factory, training, refine=refine)


def read_classifier_section(name: str, protocol: Section) -> dict[str, Any]:
    """Return the resolved section that `classifier=<name>` gives under `protocol`."""
    option = OmegaConf.load(CONFIG_DIRECTORY / "classifier" / f"{name}.yaml")
    section = OmegaConf.create({"protocol": protocol, "classifier": option})["classifier"]
    return OmegaConf.to_container(section, resolve=True)  # type: ignore[return-value]
