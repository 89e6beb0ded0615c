"""Convert a PyTorch Geometric `Data`, or a dataset of one graph, to a `Graph`."""

from typing import Any

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import UNLABELLED, Graph, Split
from mfp_exp.errors import InputError
from mfp_exp.io.arrays import validate_features


def get_single_graph(data: Any) -> Any:
    """Return `data` if it is a `Data`, or else the only graph of the `Dataset`."""
    from torch_geometric.data import Data, Dataset

    if isinstance(data, Dataset):
        if len(data) != 1:
            raise InputError(f"{type(data).__name__} must contain one graph, got {len(data):,}")
        data = data[0]
    if not isinstance(data, Data) or data.edge_index is None:
        raise InputError(f"data must be a PyG Data with an edge_index, got {type(data).__name__}")
    return data


def from_pyg(data: Any, directed: bool = False) -> Graph:
    """Convert `data` to a `Graph`.

    Args:
        data: A `Data`, or a `Dataset` of one graph. An integer `y` holds class indices, and a float
            `y` regression targets. If the masks have several columns, the first is used.
        directed: Whether to keep edge directions.
    """
    data = get_single_graph(data)
    node_count = data.num_nodes
    x = np.empty((node_count, 0), np.float32) if data.x is None else _to_numpy(data.x.to_dense())
    adjacency = Adjacency.from_edges(
        data.edge_index, node_count, data.edge_weight, directed=directed
    )
    y = None if data.y is None else _convert_labels(_to_numpy(data.y), node_count)
    split = None
    if "train_mask" in data:
        split = Split(
            *(_get_node_indices(data.get(f"{part}_mask")) for part in ("train", "val", "test"))
        )
    return Graph(validate_features(x, "data.x"), adjacency, y, split=split)


def _to_numpy(values: torch.Tensor) -> np.ndarray:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _convert_labels(y: np.ndarray, node_count: int) -> np.ndarray:
    if y.shape not in ((node_count,), (node_count, 1)):
        raise InputError(
            f"data.y must have shape ({node_count},) or ({node_count}, 1), got {y.shape}"
        )
    if y.dtype.kind == "f":
        return y.ravel().astype(np.float64)
    return y.ravel().astype(np.int64).clip(UNLABELLED)


def _get_node_indices(mask: torch.Tensor | None) -> np.ndarray:
    if mask is None:
        return np.empty(0, np.int64)
    selection = _to_numpy(mask if mask.ndim == 1 else mask[:, 0])
    return np.flatnonzero(selection) if selection.dtype.itemsize == 1 else np.unique(selection)
