"""Convert the `pairs`, `ids` and `y` arguments of `LinkPredictor`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from mfp_exp.data.table import convert_to_pandas, is_frame
from mfp_exp.errors import InputError
from mfp_exp.io.frames import render_series


def convert_pairs(pairs: Any) -> pd.DataFrame:
    """Return a table, (source, target) rows or a 2 x P tensor as a DataFrame of P rows."""
    if is_frame(pairs):
        return convert_to_pandas(pairs)
    try:
        rows = pairs.numpy(force=True).T if isinstance(pairs, torch.Tensor) else pairs
        rows = rows if isinstance(rows, np.ndarray) else list(rows)
        return pd.DataFrame(rows, columns=["source", "target"])
    except (TypeError, ValueError) as error:
        raise InputError(
            "pairs must be a table, rows of a source and a target, or a 2 x P tensor, "
            f"got {_describe_value(pairs)}"
        ) from error


def convert_ids(ids: Any) -> pa.Array:
    """Return one node id, or any one-dimensional collection of them, as strings."""
    if is_frame(ids) or len(getattr(ids, "shape", ())) > 1:
        raise InputError(f"ids must be one-dimensional, got {_describe_value(ids)}")
    if isinstance(ids, torch.Tensor):
        ids = ids.numpy(force=True)
    if isinstance(ids, np.ndarray):
        ids = ids.reshape(-1)
    elif isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = ids.to_pylist()
    elif isinstance(ids, Iterable) and not isinstance(ids, str | bytes | pd.Series | pd.Index):
        ids = list(ids)
    return render_series(pd.Series(ids))


def convert_edge_labels(y: Any, pair_count: int) -> np.ndarray:
    """Return `y`, which holds 0 or 1 for each of `pair_count` pairs, as a boolean mask."""
    labels = y.numpy(force=True) if isinstance(y, torch.Tensor) else np.asarray(y)
    if labels.shape != (pair_count,):
        raise InputError(f"y must have shape ({pair_count},), one label a pair, got {labels.shape}")
    values = pd.unique(labels).tolist()
    if set(values) != {0, 1}:
        raise InputError(f"y must contain both 0 and 1, and no other value, got {values[:5]}")
    return labels == 1


def _describe_value(value: Any) -> str:
    shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
    return type(value).__name__ + shape
