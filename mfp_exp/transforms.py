"""The PyTorch Geometric interface: transforms, and conversion of DataFrames to a `Data`."""

import warnings
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from mfp_exp.errors import InputError
from mfp_exp.functions import multi_view, propagate
from mfp_exp.io.load import from_frames


class _Propagation(BaseTransform):
    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def _apply(self, function: Any, data: Data) -> Data:
        for name in ("x", "edge_index"):
            if getattr(data, name, None) is None:
                raise InputError(f"{type(self).__name__} requires data.{name}, got None")
        weights = getattr(data, "edge_weight", None)
        data.x = function(data.x, data.edge_index, edge_weight=weights, **self.settings)
        return data

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})"


class FeaturePropagation(_Propagation):
    """Replace the N x d `data.x` with the N x d result of `propagate`.

    NaN in `data.x` marks a missing value. `data.edge_weight` is used if it is present.

    Args:
        gamma: The number of steps.
        **settings: `directed`, `flow`, `self_loops` and `device`, as in `propagate`.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> data = Data(x=torch.tensor([[1.0], [torch.nan]]), edge_index=torch.tensor([[0], [1]]))
        >>> FeaturePropagation(gamma=1)(data).x
        tensor([[1.0000],
                [0.5000]])
    """

    def __init__(self, gamma: int = 40, **settings: Any) -> None:
        super().__init__(gamma=gamma, **settings)

    def forward(self, data: Data) -> Data:
        return self._apply(propagate, data)


class MultiViewPropagation(_Propagation):
    """Replace the N x d `data.x` with the N x (eta * d) result of `multi_view`.

    NaN in `data.x` marks a missing value. `data.edge_weight` is used if it is present.

    **Observed values appear in the output unchanged, and can be recovered from it.**
    To release features, use `private_multi_view`.

    Args:
        eta: The number of views.
        gamma: The number of steps.
        **settings: `p`, `seed`, `mu`, `sigma`, `aggregation`, `directed`, `flow`, `self_loops` and
            `device`, as in `multi_view`.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> data = Data(x=torch.tensor([[1.0], [torch.nan]]), edge_index=torch.tensor([[0], [1]]))
        >>> MultiViewPropagation(eta=5, seed=0)(data).x.shape
        torch.Size([2, 5])
    """

    def __init__(self, eta: int = 10, gamma: int = 40, **settings: Any) -> None:
        super().__init__(eta=eta, gamma=gamma, **settings)

    def forward(self, data: Data) -> Data:
        return self._apply(multi_view, data)


def from_dataframes(nodes: Any, edges: Any, *, standardise: bool = True, **options: Any) -> Data:
    """Convert a node table and an edge list to a `Data`, as `dataset=table` reads files.

    Each is a pandas DataFrame, a polars DataFrame or LazyFrame, or an Arrow table.

    Args:
        nodes: One row per node, or None for a graph with no features. Without the option `id`, the
            index of a pandas DataFrame holds the node ids, and otherwise the row number.
        edges: One row per edge: the source id, the target id and optionally a weight.
        standardise: Whether to scale numeric columns to mean 0 and standard deviation 1.
        **options: The settings of `dataset=table`, such as `label`, `id`, `missing`, `categorical`
            and `directed`.

    Returns:
        A `Data` with the N x d `x` (NaN for a missing value), the 2 x E `edge_index` (both
        directions unless `directed=True`), `node_ids` and `feature_names`. Weighted edges add
        `edge_weight`. A label adds `y` (-1 for an unlabelled node) and `class_names`.

    Example:
        >>> import pandas as pd
        >>> nodes = pd.DataFrame({"age": [30, None, 50]}, index=["a", "b", "c"])
        >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> data = from_dataframes(nodes, edges)
        >>> data.feature_names, data.x.flatten().tolist()
        (['age'], [-1.0, nan, 1.0])
    """
    graph = from_frames(nodes, edges, **options)
    assert graph.schema is not None
    for warning in (*graph.warnings, *graph.unused_warnings):
        warnings.warn(warning, stacklevel=2)
    x = np.asarray(graph.x)
    edge_index, weights = graph.adjacency.to_edge_index()
    data = Data(
        x=torch.from_numpy(graph.schema.standardise(x) if standardise else x),
        edge_index=torch.from_numpy(edge_index.astype(np.int64)),
        edge_weight=None if weights is None else torch.from_numpy(weights).float(),
        y=None if graph.y is None else torch.from_numpy(graph.y),
    )
    data.node_ids = graph.node_ids.tolist()
    data.class_names = None if graph.class_names is None else graph.class_names.tolist()
    data.feature_names = graph.feature_names
    return data
