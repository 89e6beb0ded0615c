"""The label-free statistics that `Neighbourhoods` fits to the features, without the graph."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from mfp_exp.data.coded_matrix import CodedMatrix, FeatureMatrix, select_rows
from mfp_exp.methods.normal_scores import Knots, fit_normal_knots
from mfp_exp.preprocessing.observed import Observed
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks, sample_rows
from mfp_exp.utils.locks import fork_generator


class ColumnStatistics(NamedTuple):
    """Saved models store it as a tuple, so the order of the fields is part of their format."""

    mean: np.ndarray
    """Shape (features,)."""
    main_features: np.ndarray
    """The ascending indices of the features that are aggregated individually."""
    knots: list[Knots]
    """The normal-score transform of each main feature."""
    is_multivalued: np.ndarray
    """Whether each main feature has more than two values, so that its extremes are informative."""
    components: np.ndarray
    """Shape (features, components): the whitened principal axes of the remaining features."""


def fit_column_statistics(observed: Observed, max_main_count: int) -> ColumnStatistics:
    """Fit the statistics to a sample of the rows of `observed`.

    Args:
        observed: The input. Category codes are not expanded.
        max_main_count: The maximum number of main features, and of principal components.
    """
    row_count, feature_count = observed.shape
    rows = sample_rows(row_count, feature_count, observed.seed)
    if observed.coded_x is None:
        sample: FeatureMatrix = observed.x[rows].cpu().numpy()
        blocks = [slice(None)]
    else:
        sample = select_rows(observed.coded_x, rows)
        blocks = list(iter_row_chunks(feature_count, len(rows)))
    # Written in place: a list of small results would fragment the heap between the blocks.
    mean, deviation = np.empty((2, feature_count))
    low, high = np.empty((2, feature_count), sample.dtype)
    is_multivalued = np.empty(feature_count, bool)
    for block in blocks:
        mean[block], deviation[block], low[block], high[block], is_multivalued[block] = (
            _summarize_features(sample[:, block])
        )
    balance = np.nan_to_num(deviation / np.where(high > low, high - low, np.inf))
    priority = np.where(is_multivalued, 1, balance)
    main_features = np.sort(np.argsort(-priority, kind="stable")[:max_main_count])
    other_features = np.setdiff1d(np.flatnonzero(deviation), main_features)
    component_count = min(len(other_features), len(rows), max_main_count)
    components = np.zeros((feature_count, component_count), np.float32)
    if len(other_features):
        # Scaling a binary feature by its range keeps a rare category lighter than a common one.
        scale = np.where(is_multivalued, deviation, high - low)[other_features]
        singular_values, axes = _decompose_features(
            sample, other_features, mean[other_features], scale, component_count, observed.seed
        )
        spread = np.maximum(singular_values, 1e-3 * float(singular_values[0])) / len(rows) ** 0.5
        components[other_features] = axes / scale[:, None] / spread
    knots = [fit_normal_knots(sample[:, feature]) for feature in main_features]
    return ColumnStatistics(
        mean.astype(np.float32), main_features, knots, is_multivalued[main_features], components
    )


def _summarize_features(x: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each feature's mean, deviation, minimum and maximum, and if it has a third value."""
    mean, deviation = compute_observed_moments(torch.from_numpy(x), constant_deviation=0)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    return mean.numpy(), deviation.numpy(), low, high, ((low < x) & (x < high)).any(0)


def _decompose_features(
    x: FeatureMatrix,
    features: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    component_count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the truncated SVD of (`x[:, features]` - `mean`) / `scale`, with 0 where missing.

    Returns:
        The descending singular values, and the axes, shape (len(features), `component_count`).
    """
    # ARPACK needs far fewer components than rows and columns. Otherwise the dense matrix is small.
    if isinstance(x, CodedMatrix) and min(len(x), len(features)) > 2 * component_count:
        from scipy.sparse.linalg import aslinearoperator, svds

        # Centring would make the matrix dense, so it stays a product: mask @ column_means.
        indices = x.feature_to_column[features], np.arange(len(features))
        shape = x.values.shape[1], len(features)
        column_means = aslinearoperator(sp.csr_array((mean / scale, indices), shape=shape))
        observed_mask = aslinearoperator((~np.isnan(x.values)).astype(np.float64))
        scaled = aslinearoperator(x.to_sparse()[:, features] @ sp.diags_array(1 / scale))
        start = np.random.default_rng(seed).normal(size=min(scaled.shape))
        _, singular_values, axes = svds(
            scaled - observed_mask @ column_means, component_count, tol=1e-2, v0=start
        )
        order = np.argsort(-singular_values)
        return singular_values[order], axes[order].T
    centred = np.nan_to_num((x[:, features] - mean) / scale).astype(np.float32)
    with fork_generator(seed):
        _, values, vectors = torch.svd_lowrank(torch.from_numpy(centred), component_count)
    return values.numpy(), vectors.numpy()
