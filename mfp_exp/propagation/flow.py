"""The direction in which values propagate on a directed graph."""

from typing import Annotated

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.errors import InputError
from mfp_exp.settings import Rule, make_number_rule

_ALONG_WEIGHTS = {"along": 1.0, "against": 0.0, "both": 0.5}
_ALONG_WEIGHT_RULE = make_number_rule("", lambda value: 0 <= value <= 1)


def _is_flow(value: object) -> bool:
    return value in _ALONG_WEIGHTS if isinstance(value, str) else _ALONG_WEIGHT_RULE.accepts(value)


Flow = Annotated[str | float, Rule("along, against, both or a number from 0 to 1", _is_flow)]
"""A number w weights propagation along an edge by w, and against it by 1 - w."""


def resolve_along_weight(flow: Flow, adjacency: Adjacency) -> float | None:
    """Return the weight of the edge direction for `flow`, or None on an undirected graph."""
    if adjacency.directed:
        return _ALONG_WEIGHTS[flow] if isinstance(flow, str) else float(flow)
    if flow not in ("along", "both"):
        raise InputError(f"flow={flow} requires a directed graph: set directed to true")
    return None
