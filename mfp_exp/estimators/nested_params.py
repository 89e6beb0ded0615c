"""Read and replace the settings of immutable methods and learners by `a__b` paths."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

from mfp_exp.estimators.presets import TRAINING_SETTINGS, get_net_settings
from mfp_exp.learners import NetLearner, Refine
from mfp_exp.learners.compose import Candidate


def get_nested_params(component: object) -> dict[str, Any]:
    """Return every setting of `component` and of its parts, by path.

    As on the command line, a net's settings and its training settings share one level.
    """
    params = {}
    for name, value in _get_settings(component).items():
        params[name] = value
        params |= {f"{name}__{path}": entry for path, entry in get_nested_params(value).items()}
    return params


def replace_param(component: Any, path: str, value: Any) -> Any:
    """Return a copy of `component` with `value` at `path`, a key of `get_nested_params`."""
    name, _, remaining_path = path.partition("__")
    if remaining_path:
        value = replace_param(_get_settings(component)[name], remaining_path, value)
    if isinstance(component, Refine):
        return replace(component, learner=replace_param(component.learner, name, value))
    if isinstance(component, Mapping):
        return {**component, name: value}
    if isinstance(component, NetLearner) and name not in TRAINING_SETTINGS:
        return replace(component, net=partial(component.net, **{name: value}))
    return replace(component, **{name: value})


def get_candidate_params(candidates: Sequence[Candidate]) -> dict[str, Any]:
    """Return the candidates' settings by path. One on which they differ is a list."""
    values_by_path: dict[str, list[Any]] = {}
    for candidate in candidates:
        for path, value in get_nested_params(candidate.method).items():
            values = values_by_path.setdefault(path, [])
            if not any(repr(value) == repr(other) for other in values):
                values.append(value)
    return {path: v[0] if len(v) == 1 else v for path, v in values_by_path.items()}


def replace_candidate_param(candidates: Sequence[Candidate], path: str, value: Any) -> Any:
    """Return a `method` argument in which every candidate that has `path` takes `value`."""
    distinct: dict[str, Candidate] = {}
    for candidate in candidates:
        method, choice = candidate.method, candidate.choice
        if path in get_nested_params(method):
            method = replace_param(method, path, value)
            choice = {name: entry for name, entry in choice.items() if name != path}
            if choice.get("method") == repr(candidate.method):
                choice["method"] = repr(method)
        distinct.setdefault(repr(method), Candidate(method, choice))
    replaced = list(distinct.values())
    return replaced if len(replaced) > 1 else replaced[0].method


def _get_settings(component: Any) -> dict[str, Any]:
    if isinstance(component, Refine):
        return _get_settings(component.learner)
    if isinstance(component, Mapping):
        return {name: value for name, value in component.items() if isinstance(name, str)}
    if not is_dataclass(component) or isinstance(component, type):
        return {}
    settings = {f.name: getattr(component, f.name) for f in fields(component) if f.init}
    if isinstance(component, NetLearner):
        return get_net_settings(settings.pop("net")) | settings
    return settings
