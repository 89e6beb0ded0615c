"""Annotations that restrict a setting's values, and the functions that check them."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from mfp_exp.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    """A predicate on a setting, with the description of valid values for error messages."""

    expected: str
    accepts: Callable[[Any], bool]


def make_number_rule(
    expected: str, is_in_range: Callable[[float], bool], kind: type = Real
) -> Rule:
    def accepts(value: Any) -> bool:
        numeric = isinstance(value, kind) and not isinstance(value, bool)
        return numeric and math.isfinite(value) and is_in_range(value)

    return Rule(expected, accepts)


def make_minimum_rule(minimum: int) -> Rule:
    return make_number_rule(
        f"an integer of at least {minimum}", lambda value: value >= minimum, Integral
    )


def _is_integer_list(values: Any) -> bool:
    return (
        isinstance(values, list | tuple)
        and bool(values)
        and all(map(make_minimum_rule(0)[1], values))
    )


Whole = Annotated[int, make_minimum_rule(0)]
Count = Annotated[int, make_minimum_rule(1)]
AtLeastTwo = Annotated[int, make_minimum_rule(2)]
Wholes = Annotated[Sequence[int], Rule("a list of non-negative integers", _is_integer_list)]
Finite = Annotated[float, make_number_rule("a finite number", lambda _: True)]
NonNegative = Annotated[float, make_number_rule("a number of at least 0", lambda value: value >= 0)]
Positive = Annotated[float, make_number_rule("a number above 0", lambda value: value > 0)]
Fraction = Annotated[float, make_number_rule("a number from 0 to 1", lambda value: 0 <= value <= 1)]
OpenFraction = Annotated[
    float, make_number_rule("a number between 0 and 1", lambda value: 0 < value < 1)
]
Decay = Annotated[
    float, make_number_rule("a number above 0, up to 1", lambda value: 0 < value <= 1)
]


def _get_rule(kind: Any) -> Rule | None:
    origin, options = get_origin(kind), get_args(kind)
    if kind is bool:
        return Rule("true or false", lambda value: isinstance(value, bool))
    if origin is Literal:
        return Rule(f"one of {', '.join(map(str, options))}", lambda value: value in options)
    if origin is Annotated:
        return next((option for option in options if isinstance(option, Rule)), None)
    optional = origin in (Union, UnionType) and options[1:] == (NoneType,)
    if optional and (rule := _get_rule(options[0])):
        return Rule(f"{rule.expected}, or null", lambda value: value is None or rule.accepts(value))
    return None


def check_setting(name: str, value: Any, kind: Any) -> None:
    """Raise `InputError` if the annotation `kind` excludes `value` for the setting `name`."""
    rule = _get_rule(kind)
    if rule and not rule.accepts(value):
        raise InputError(f"{name} must be {rule.expected}, got {value!r}")


@cache
def get_parameters(owner: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return `owner`'s parameters by name, with its base class's if it takes `**kwargs`."""
    parameters: dict[str, inspect.Parameter] = {}
    for function in owner.__mro__[:-1] if isinstance(owner, type) else [owner]:
        declared = inspect.signature(function).parameters.values()
        variadic = {p.kind for p in declared} & {inspect.Parameter.VAR_KEYWORD}
        named = [p for p in declared if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        parameters |= {p.name: p for p in named if p.name not in parameters}
        if not variadic:
            break
    return parameters


def check_settings(owner: Callable[..., Any], values: Mapping[str, Any], prefix: str = "") -> None:
    """Check `values` against `owner`'s annotations. `prefix` precedes a name in an error."""
    for name, parameter in get_parameters(owner).items():
        if name in values:
            check_setting(prefix + name, values[name], parameter.annotation)


def check_arguments(function: Function) -> Function:
    """Check a function's arguments on every call."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        check_settings(function, signature.bind(*arguments, **keywords).arguments)
        return function(*arguments, **keywords)

    return cast(Function, call)


class Storable:
    """A base for classes that a saved model may hold. Ours are in `serialization/registry.py`."""


class Checked(Storable):
    """A base for dataclasses that check their fields as they are made."""

    def __post_init__(self) -> None:
        check_settings(type(self), vars(self))
