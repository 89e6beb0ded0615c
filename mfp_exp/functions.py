"""The functional API. Each function returns a torch tensor or a NumPy array, as `x` is."""

import secrets
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency, as_tensor
from mfp_exp.errors import InputError
from mfp_exp.methods.method import Observed
from mfp_exp.methods.mfp import MFP
from mfp_exp.methods.private_mfp import PrivateMFP
from mfp_exp.privacy.domain import Domain, validate_bounds
from mfp_exp.privacy.mechanism import SYSTEM_RANDOMNESS
from mfp_exp.propagation.columns import has_infinity
from mfp_exp.propagation.device_selection import select_device
from mfp_exp.propagation.directed_harmonic import impute_directed_harmonic
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.flow import Flow, resolve_along_weight
from mfp_exp.propagation.harmonic import impute_harmonic
from mfp_exp.propagation.out_of_core.assembly import concatenate_parts
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Whole, check_setting
from mfp_exp.utils.device import get_compute_device

Array = TypeVar("Array", torch.Tensor, np.ndarray)
Indices = torch.Tensor | np.ndarray
Edges = Indices | Adjacency
Device = str | torch.device | None


def propagate(
    x: Array,
    edge_index: Edges,
    gamma: int = 40,
    *,
    edge_weight: Indices | None = None,
    directed: bool = False,
    flow: Flow = "along",
    self_loops: bool = True,
    device: Device = None,
) -> Array:
    """Compute Feature Propagation (Rossi et al., 2022).

    Missing values start at 0. Each of `gamma` steps sets H <- ÂH and resets the observed values,
    where Â = D^-1/2 (A + I) D^-1/2. For imputed values in the units of `x`, use `impute`.

    Args:
        x: N x d features, with NaN for a missing value. It is not modified.
        edge_index: 2 x E node indices: sources in row 0, targets in row 1. Duplicates are merged.
            For many calls on one graph, pass `Adjacency.from_edges(edge_index, N)` here, and pass
            `edge_weight`, `directed` and `self_loops` to that call.
        gamma: The number of steps.
        edge_weight: E non-negative weights. A duplicate edge keeps its largest weight.
        directed: If false, every edge is treated as undirected.
        flow: With `directed`, values propagate "along" the edges, "against" them, or in "both"
            directions. A number w from 0 to 1 weights "along" by w and "against" by 1 - w. Row i of
            A then holds the nodes that node i aggregates from, and D the row sums.
        self_loops: If false, Â omits I.
        device: The device to compute on, by default that of `x`. Columns are copied to it in
            blocks.

    Returns:
        N x d features with no missing values, of the same array type and on the same device as `x`.

    Example:
        >>> import numpy as np
        >>> x = np.array([[1.0], [np.nan]])
        >>> propagate(x, np.array([[0], [1]]), gamma=1).round(2).tolist()
        [[1.0], [0.5]]
    """
    check_setting("gamma", gamma, Whole)
    plan = Diffusion(steps=gamma)
    return _diffuse(x, edge_index, edge_weight, directed, flow, self_loops, device, plan)


def multi_view(
    x: Array,
    edge_index: Edges,
    eta: int = 10,
    gamma: int = 40,
    p: float = 0.8,
    seed: int | None = None,
    *,
    mu: float = 0.0,
    sigma: float = 1.0,
    aggregation: Literal["concat", "mean"] = "concat",
    edge_weight: Indices | None = None,
    directed: bool = False,
    flow: Flow = "along",
    self_loops: bool = True,
    device: Device = None,
) -> Array:
    """Compute Multi-view Feature Propagation (Harari and Unger, 2025).

    Each view keeps an observed value with probability `p`, initialises every other entry with
    N(`mu`, `sigma`) noise, and runs `gamma` steps of `propagate`.

    On an undirected graph, the float32 kernels compute 30 or more steps by a Chebyshev expansion.
    The RMS error is about 1e-6 of the RMS of the initial values, noise included.

    **Observed values appear in the output unchanged, and can be recovered from it.**
    To release features, use `private_multi_view`.

    Args:
        x: N x d features, with NaN for a missing value. It is not modified.
        edge_index: 2 x E node indices or an `Adjacency`, as in `propagate`.
        eta: The number of views.
        gamma: The number of steps.
        p: The probability that a view keeps an observed value.
        seed: The seed of the sampling and the noise. None uses a new seed on every call.
        mu: The mean of the noise.
        sigma: The standard deviation of the noise.
        aggregation: "concat" concatenates the views by column, and "mean" averages them.
        edge_weight: E non-negative weights.
        directed: If false, every edge is treated as undirected.
        flow: The direction of propagation on a directed graph, as in `propagate`.
        self_loops: If false, Â omits I.
        device: The device to compute on, by default that of `x`.

    Returns:
        N x (eta * d) features, or N x d with `aggregation="mean"`, of the same array type and on
        the same device as `x`.

    Example:
        >>> import numpy as np
        >>> x = np.array([[1.0, 2.0], [np.nan, 3.0]])
        >>> multi_view(x, np.array([[0], [1]]), eta=3, seed=0).shape
        (2, 6)
    """
    seed = secrets.randbits(63) if seed is None else seed
    check_setting("seed", seed, Whole)
    plan = MFP(eta=eta, gamma=gamma, p=p, mu=mu, sigma=sigma, aggregation=aggregation).build_plan(
        seed
    )
    return _diffuse(x, edge_index, edge_weight, directed, flow, self_loops, device, plan)


def impute(
    x: Array,
    edge_index: Edges,
    *,
    edge_weight: Indices | None = None,
    directed: bool = False,
    flow: Flow = "along",
) -> Array:
    """Impute each missing value as the weighted mean of its neighbours, solved to convergence.

    A missing value that no observed value reaches gets its column's mean. A column with no observed
    value gets 0.

    Args:
        x: N x d features, with NaN for a missing value. It is not modified.
        edge_index: 2 x E node indices or an `Adjacency`, as in `propagate`.
        edge_weight: E non-negative weights.
        directed: If false, every edge is treated as undirected.
        flow: With `directed`, selects the neighbours that a node aggregates from, as in
            `propagate`.

    Returns:
        N x d values in the units of `x` and within each column's observed range, of the same array
        type and on the same device as `x`.

    Example:
        >>> import numpy as np
        >>> x = np.array([[10.0], [np.nan], [30.0]])
        >>> impute(x, np.array([[0, 1], [1, 2]])).round(2).tolist()
        [[10.0], [20.0], [30.0]]
    """
    check_setting("flow", flow, Flow)
    features = _validate_features(x)
    adjacency = _get_adjacency(edge_index, len(features), edge_weight, directed)
    if (along_weight := resolve_along_weight(flow, adjacency)) is not None and len(x):
        return _restore_input_type(x, impute_directed_harmonic(features, adjacency, along_weight))
    promoted = features.to(torch.promote_types(features.dtype, torch.float32))
    return _restore_input_type(
        x, impute_harmonic(promoted, adjacency).to(features.dtype) if len(x) else promoted
    )


def private_multi_view(
    x: Array,
    edge_index: Edges,
    *,
    bounds: Any,
    epsilon: float = 1.0,
    width: int = 256,
    edge_weight: Indices | None = None,
    directed: bool = False,
) -> Array:
    """Compute features that are `epsilon`-locally differentially private for each row of `x`.

    The guarantee covers the row's values and which of them are missing. It does not cover the
    edges, which can largely be recovered from the result: `task=release` releases only the
    randomised reports. The randomness comes from the operating system, and each call on the same
    data spends `epsilon` again.

    Args:
        x: N x d features, with NaN for a missing value. It is not modified.
        edge_index: 2 x E node indices or an `Adjacency`, as in `propagate`.
        bounds: (low, high) for all columns, or one such pair for each. Values are clipped to the
            bounds. They must be public knowledge: never compute them from `x`.
        epsilon: The privacy budget. At 0, no feature is used.
        width: The number of columns in each propagated block.
        edge_weight: E non-negative weights.
        directed: The method needs an undirected graph, so True only adds a warning that the edges
            were symmetrised.

    Returns:
        Float32 features with N rows, of the same array type and on the same device as `x`.

    Example:
        >>> import numpy as np
        >>> x = np.array([[0.2], [np.nan], [0.9]])
        >>> features = private_multi_view(x, np.array([[0, 1], [1, 2]]), bounds=(0, 1), epsilon=2)
        >>> len(features), features.dtype.name
        (3, 'float32')
    """
    method = PrivateMFP(epsilon=epsilon, width=width)
    features = _validate_features(x).float()
    column_count = features.shape[1]
    pairs = list(bounds) if np.ndim(bounds) == 2 else [bounds] * column_count
    if len(pairs) != column_count:
        raise InputError(f"bounds has {len(pairs)} pairs for {column_count} columns")
    low, high = np.array([validate_bounds(pair, "bounds") for pair in pairs]).reshape(-1, 2).T
    adjacency = _get_adjacency(edge_index, len(features), edge_weight, directed)
    adjacency.warn_undirected("private_multi_view")
    domain = Domain(low, high, np.zeros(column_count, bool))
    observed = Observed(features, adjacency, secrets.randbits(60), domain)
    parts = method.build_report_parts(
        method.draw_local_reports(observed, SYSTEM_RANDOMNESS), observed
    )
    return _restore_input_type(x, concatenate_parts(parts, adjacency, observed.workspace))


def _diffuse(
    x: Array,
    edge_index: Edges,
    edge_weight: Indices | None,
    directed: bool,
    flow: Flow,
    self_loops: bool,
    device: Device,
    plan: Diffusion,
) -> Array:
    check_setting("flow", flow, Flow)
    features = _validate_features(x)
    adjacency = _get_adjacency(edge_index, len(features), edge_weight, directed, self_loops)
    plan = replace(plan, along_weight=resolve_along_weight(flow, adjacency))
    compute_device = None if device is None else select_device(device)
    return _restore_input_type(x, diffuse(features, adjacency, plan, device=compute_device))


def _get_adjacency(
    edges: Edges, node_count: int, weights: Indices | None, directed: bool, self_loops: bool = True
) -> Adjacency:
    if not isinstance(edges, Adjacency):
        return Adjacency.from_edges(
            edges, node_count, weights, self_loops=self_loops, directed=directed
        )
    if weights is not None or not self_loops or (directed and not edges.directed):
        raise InputError(
            "edge_index is an Adjacency, so edge_weight, directed and self_loops must be passed "
            "to Adjacency.from_edges instead"
        )
    if edges.num_nodes != node_count:
        raise InputError(f"x has {node_count:,} rows, but edge_index has {edges.num_nodes:,} nodes")
    return edges


def _validate_features(x: Any) -> torch.Tensor:
    if isinstance(x, np.ma.MaskedArray):
        x = np.ma.filled(x.astype(np.result_type(x.dtype, np.float32)), np.nan)
    if isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
        # torch supports only non-negative strides and native byte order.
        is_torch_compatible = x.dtype.isnative and min(x.strides, default=0) >= 0
        x = as_tensor(x if is_torch_compatible else x.astype(x.dtype.newbyteorder("="), order="C"))
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.is_complex():
        details = (str(getattr(x, name)) for name in ("dtype", "layout") if hasattr(x, name))
        raise InputError(
            "x must be a dense torch tensor or NumPy array of real numbers, "
            f"got {' '.join([type(x).__name__, *details])}"
        )
    if x.ndim != 2:
        raise InputError(f"x must have shape nodes x features, got {tuple(x.shape)}")
    features = (x.detach() if x.is_floating_point() else x.float()).to(get_compute_device(x.device))
    if has_infinity(features):
        raise InputError("x must not contain infinity: mark a missing value with NaN")
    return features


def _restore_input_type(x: Array, result: torch.Tensor) -> Array:
    return result.to(x.device) if isinstance(x, torch.Tensor) else result.numpy()
