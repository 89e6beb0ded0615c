"""A net's class and arguments as plain data, so that a checkpoint needs no pickle to rebuild it."""

from typing import Any, cast

from torch import nn

from mfp_exp.errors import InputError
from mfp_exp.serialization.migrations import migrate_format_1_class
from mfp_exp.serialization.type_ids import (
    TrustedModules,
    from_stored_keys,
    get_type_id,
    resolve_type_id,
    to_stored_keys,
)
from mfp_exp.settings import get_parameters
from mfp_exp.utils.locks import fork_generator

_SCALAR_TYPES = bool | int | float | str | None


def describe_net(net: nn.Module) -> dict[str, Any] | None:
    """Return the type id of `net` and its arguments, read from the attributes of the same names.

    The result is None if those arguments do not rebuild an equivalent net.
    """
    arguments, net_class = {}, cast(Any, type(net))
    for name in get_parameters(net_class):
        value = getattr(net, name, ...)
        value = value.p if isinstance(value, nn.Dropout) else value
        if isinstance(value, _SCALAR_TYPES):
            arguments[name] = value
    try:
        type_id = get_type_id(net_class)
        with fork_generator():
            equivalent = _list_layer_settings(net_class(**arguments)) == _list_layer_settings(net)
    except Exception:
        # The arguments are inferred, so the user's class may raise any exception.
        return None
    return (
        {"type": type_id, "arguments": to_stored_keys(type_id, arguments)} if equivalent else None
    )


def rebuild_net(description: dict[str, Any] | None, trusted_modules: TrustedModules) -> nn.Module:
    """Build the untrained net from the result of `describe_net`."""
    if description is None:
        raise InputError(
            "a NodeModule needs a net. A checkpoint holds only its weights unless its arguments "
            "are stored as its attributes: call load_from_checkpoint(path, net=YourNet(...))"
        )
    if "class" in description:
        type_id, stored = migrate_format_1_class(description["class"], description["arguments"])
    else:
        type_id, stored = description["type"], description["arguments"]
    net_class = resolve_type_id(type_id, nn.Module, trusted_modules)
    return net_class(**from_stored_keys(type_id, stored))


def _list_layer_settings(net: nn.Module) -> list[Any]:
    """Return each layer's class and scalar attributes."""
    return [
        (
            type(layer),
            {name: value for name, value in vars(layer).items() if _is_setting(name, value)},
        )
        for layer in net.modules()
    ]


def _is_setting(name: str, value: object) -> bool:
    return isinstance(value, _SCALAR_TYPES) and name != "training" and not name.startswith("_")
