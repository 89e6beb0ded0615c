"""A user's graph as NumPy files. The features stay on disk, memory-mapped."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import UNLABELLED, Graph, summarize_edges
from mfp_exp.errors import InputError
from mfp_exp.io.labels import MAX_CLASSES, infer_numeric_label_kind
from mfp_exp.propagation.columns import iter_row_chunks

# Counting duplicates takes a sort of its own, which is skipped for a larger graph.
MAX_SUMMARIZED_EDGES = 30_000_000

LabelKind = Literal["classes", "numbers", "auto"]


def read_arrays(
    x: str | Path,
    edges: str | Path,
    y: str | Path | None = None,
    label_kind: LabelKind | None = None,
    directed: bool = False,
    private: bool = False,
) -> Graph:
    """Read a graph from `.npy` files.

    Args:
        x: Features of shape (nodes, features), with NaN for a missing value.
        edges: Node indices of shape (2, E) or (E, 2).
        y: A label per node, as `read_labels` takes them.
        label_kind: How to read `y`. The default is "classes".
        directed: Whether to keep edge directions.
        private: Whether to accept any value of `x`. A release clips each to its bounds.
    """
    features = validate_features(map_npy_file(x), x, check_range=not private)
    missing_count = sum(
        np.count_nonzero(np.isnan(features[rows])) for rows in iter_row_chunks(*features.shape)
    )
    pairs = _read_edge_index(edges)
    try:
        adjacency = Adjacency.from_edges(pairs, len(features), directed=directed)
    except InputError as error:
        raise InputError(f"{edges}: {error}") from error
    notes = [summarize_edges(pairs, directed)] if pairs.shape[1] <= MAX_SUMMARIZED_EDGES else []
    notes.append(f"Columns: all numeric, {missing_count / max(1, features.size):.1%} missing")
    classes, names = (
        (None, None)
        if y is None
        else read_labels(map_npy_file(y), len(features), label_kind or "classes", y)
    )
    return Graph(features, adjacency, classes, names, ids=np.arange(len(features)), notes=notes)


def fill_masked(values: Any) -> Any:
    """Return a masked array with NaN for its masked entries, and any other value as is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    is_numeric = values.dtype.kind in "biuf"
    filled = values.data.astype(np.result_type(values.dtype, np.float32) if is_numeric else object)
    filled[values.mask] = np.nan
    return filled


def validate_features(x: np.ndarray, source: object, *, check_range: bool = True) -> np.ndarray:
    """Return the features `x` of shape (nodes, features), with NaN for a masked entry.

    Raises:
        InputError: If `x` is not a numeric matrix or, with `check_range`, does not fit float32.
            The message calls it `source`.
    """
    x = fill_masked(x)
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not len(x):
        raise InputError(f"{source} must hold nodes x features numbers, got {_describe_array(x)}")
    for rows in iter_row_chunks(*x.shape) if check_range else ():
        if (np.abs(x[rows]) > np.finfo(np.float32).max).any():
            raise InputError(
                f"{source} holds an infinity or a number beyond 3.4e38: use NaN where missing"
            )
    # torch has no negative strides.
    return x if min(x.strides) >= 0 else x.copy()


def map_npy_file(file: str | Path) -> np.ndarray:
    """Return the array in a `.npy` file, memory-mapped read-only if its byte order is native."""
    try:
        array = np.lib.format.open_memmap(Path(file).expanduser(), "r")
    except ValueError as error:
        raise InputError(f"{file} is not a .npy file of plain values: {error}") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _describe_array(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"


def _read_edge_index(file: str | Path) -> np.ndarray:
    edges = map_npy_file(file)
    if edges.ndim != 2 or 2 not in edges.shape or edges.dtype.kind not in "iuf":
        raise InputError(
            f"{file} must hold 2 x E or E x 2 node numbers, got {_describe_array(edges)}"
        )
    if edges.shape == (2, 2) and edges[0, 1] != edges[1, 0]:
        raise InputError(f"{file} is 2 x 2, so its edges may be rows or columns: repeat an edge")
    if edges.dtype.kind == "f":
        if not (np.isfinite(edges) & (edges == edges.round())).all():
            raise InputError(f"{file} holds node numbers that are not integers")
        edges = edges.astype(np.int64)
    return edges if len(edges) == 2 else edges.T


def read_labels(
    labels: np.ndarray, num_nodes: int, kind: str, source: object
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return class indices and class names, or float64 numbers and None.

    `kind` is "classes", "numbers" or "auto", and messages call the labels `source`.

    NaN, None and empty text mean unlabelled. So does a class of -1, unless the only other is 1.
    """
    if labels.shape not in ((num_nodes,), (num_nodes, 1)):
        raise InputError(f"{source} must hold {num_nodes:,} labels, got {_describe_array(labels)}")
    labels = labels.ravel().astype(str) if labels.dtype.kind == "S" else labels.ravel()
    is_labelled = ~pd.isna(labels)
    observed = pd.Series(labels[is_labelled]).infer_objects().to_numpy()
    is_numeric = observed.dtype.kind in "iuf"
    if is_numeric and np.isinf(observed).any():
        raise InputError(f"{source} holds an infinity: write NaN for a missing label")
    has_fractions = is_numeric and bool((observed % 1).any())
    if kind == "auto" and is_numeric:
        values = np.unique(observed[observed != UNLABELLED])
        # Counting up from 0 without a gap is how class numbers are stored.
        is_numbered = len(values) <= MAX_CLASSES and np.array_equal(values, np.arange(len(values)))
        kind = "classes" if is_numbered else infer_numeric_label_kind(observed, source)
    if kind == "numbers":
        if len(observed) and observed.dtype.kind not in "biuf":
            raise InputError(f"{source} must hold numbers, got {_describe_array(labels)}")
        values = np.full(num_nodes, np.nan)
        values[is_labelled] = observed
        return values, None
    if has_fractions:
        raise InputError(f"{source} holds fractions, which are not classes: regress them")
    is_marker = (
        observed == -1 if is_numeric and not np.isin(observed, (-1, 1)).all() else observed == ""
    )
    is_labelled[is_labelled] = ~is_marker
    numbers, names = pd.factorize(observed[~is_marker], sort=True)
    y = np.full(num_nodes, UNLABELLED)
    y[is_labelled] = numbers
    return y, names.astype(np.int64) if names.dtype.kind == "f" else names
