"""Privately fit a linear projection of the columns that predicts a label, and rank nodes by it.

Every statistic of the private rows comes from `compute_noisy_sum`. The rest is post-processing.
"""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from mfp_exp.io.reports import Query, compute_keep_probability
from mfp_exp.privacy.domain import Domain, scale_to_unit
from mfp_exp.privacy.noise import clip_l1_norm, compute_noise_std, compute_noisy_sum, draw_uniform
from mfp_exp.propagation.columns import iter_row_chunks

# The fit spends FIT_EPSILON_FACTOR x features / labels, and at most MAX_FIT_FRACTION of ε.
FIT_EPSILON_FACTOR, MAX_FIT_FRACTION = 500.0, 0.25
# Fractions of the fit's budget. A sum that noise would dominate is skipped. "label" gets the rest.
SUM_FRACTIONS = {"centre": 0.15, "covariance": 0.3, "ranks": 0.12}
EPSILON_PER_SCORE = 3.0
MAX_SCORES, MAX_LEVELS, MAX_ROWS = 8, 64, 100_000
# A wider table is assumed to be sparse, and its centre and covariance are not estimated.
MAX_DENSE_WIDTH = 64
# The prior standard deviation of a column's mean around the midpoint of its bounds.
CENTRE_PRIOR_STD = 0.2
# The bins of a score's histogram are narrow near 0, where most scores lie.
BIN_EDGES = 0.02 * np.sinh(np.linspace(-5.5, 5.5, 33))
# Uniform noise of this width is added to ranks, so that a node's label breaks no tie.
RANK_JITTER = 0.05


class Residuals(NamedTuple):
    """The labels of `nodes` minus their predictions from public data, of shape (nodes, outputs)."""

    nodes: np.ndarray
    values: np.ndarray


class PrivateProjection(NamedTuple):
    """A row's scores are ((unit-scaled row - centre) x scale) @ weights, with 0 where missing."""

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    """Shape (private features, scores)."""
    cdf: np.ndarray
    """Shape (scores, bin edges): the fraction of nodes whose score is below each of `BIN_EDGES`."""


class ProjectedRows(NamedTuple):
    """A projection, and each node's scores under it, of shape (nodes, scores)."""

    projection: PrivateProjection
    scores: np.ndarray


def allocate_sum_budgets(
    epsilon: float, node_count: int, label_count: int, width: int
) -> dict[str, float]:
    """Return the ε of each noisy sum by its name, as a function of these public numbers alone."""
    total = min(MAX_FIT_FRACTION * epsilon, FIT_EPSILON_FACTOR * width / min(label_count, MAX_ROWS))
    # The scores gain little from an ε above 8.
    total = max(total, MAX_FIT_FRACTION * (epsilon - 8))
    budgets = {name: fraction * total for name, fraction in SUM_FRACTIONS.items()}
    row_count = min(node_count, MAX_ROWS)
    centre_error = _compute_centre_error(budgets["centre"], row_count, width)
    if centre_error > CENTRE_PRIOR_STD or width > MAX_DENSE_WIDTH:
        del budgets["centre"]
    # A row of L1 norm 1 adds about 1 / width² to each of the covariance's eigenvalues.
    noise_norm = _compute_noise_norm(budgets["covariance"], width)
    if noise_norm > 3 * row_count / width**2 or "centre" not in budgets:
        del budgets["covariance"]
    return {**budgets, "label": total - sum(budgets.values())}


def plan_score_queries(epsilon: float, max_score_count: int) -> list[Query]:
    """Return a query for each score. They split `epsilon` equally."""
    score_count = max(1, min(max_score_count, MAX_SCORES, int(epsilon / EPSILON_PER_SCORE)))
    query_epsilon = epsilon / score_count

    def compute_retained_variance(levels: int) -> float:
        """Return the fraction of a normal score's variance left after noise and quantisation."""
        return compute_keep_probability(query_epsilon, levels) ** 2 * (1 - 1.7 / levels**2)

    levels = max(range(2, MAX_LEVELS + 1), key=compute_retained_variance)
    return [
        Query(
            name=f"score_{index + 1}",
            epsilon=query_epsilon,
            levels=levels,
            bounds=(0, levels - 1),
            missing=False,
        )
        for index in range(score_count)
    ]


def fit_projection(
    x: np.ndarray,
    domain: Domain,
    scale: np.ndarray,
    residuals: Residuals,
    budgets: dict[str, float],
    score_count: int,
    random: Random,
) -> ProjectedRows:
    """Fit a reduced-rank ridge regression from noisy sums, and score every node.

    A labelled node's term in the fit is subtracted from its score. Otherwise the scores would fit
    the labelled nodes better than the rest, and the recipient's model would overweight them.

    Args:
        x: Shape (nodes, features). Only the private features of `domain` are read.
        scale: The weight of each private feature.
        budgets: From `allocate_sum_budgets`.
    """
    width, sample = len(scale), _sample_rows(len(x), random)
    label_sample = _sample_rows(len(residuals.nodes), random)
    labelled = residuals.nodes[label_sample]
    targets = _reduce_targets(residuals.values[label_sample])

    def sum_terms(
        name: str, row_count: int, term_size: int, compute_terms: Callable[[slice], np.ndarray]
    ) -> np.ndarray:
        blocks = map(compute_terms, iter_row_chunks(row_count, term_size))
        return compute_noisy_sum(blocks, budgets[name], random)

    def compute_centre_terms(rows: slice) -> np.ndarray:
        scaled = _scale_private_features(x[sample[rows]], domain)
        return np.nan_to_num(np.hstack([scaled, 1 - scaled])) / width

    def compute_covariance_terms(rows: slice) -> np.ndarray:
        normalised = _normalise_l1(_centre_rows(x[sample[rows]], domain, centre, scale))
        return normalised[:, upper[0]] * normalised[:, upper[1]] * multiplicity

    def compute_label_terms(rows: slice) -> np.ndarray:
        normalised = _normalise_l1(_centre_rows(x[labelled[rows]], domain, centre, scale))
        return (normalised[:, :, None] * targets[rows, None, :]).reshape(len(normalised), -1)

    def compute_histogram_terms(rows: slice) -> np.ndarray:
        bins = np.searchsorted(BIN_EDGES[1:-1], scores[sample[rows]])
        indicators = bins[..., None] == np.arange(len(BIN_EDGES) - 1)
        return indicators.reshape(len(bins), -1) / score_count

    centre, precision = _get_prior_centre(domain), None
    if "centre" in budgets:
        sums = sum_terms("centre", len(sample), 2 * width, compute_centre_terms)
        above_low, below_high = sums.reshape(2, -1).clip(0)
        # The prior counts as this many rows, which gives the posterior mean under the noise.
        error = _compute_centre_error(budgets["centre"], len(sample), width)
        prior_weight = (error / CENTRE_PRIOR_STD) ** 2 * len(sample) / width + 1e-9
        centre = (above_low + prior_weight * centre) / (above_low + below_high + prior_weight)
    if "covariance" in budgets:
        upper, covariance = np.triu_indices(width), np.zeros((width, width))
        multiplicity = np.where(upper[0] == upper[1], 1, 2)
        sums = sum_terms("covariance", len(sample), len(multiplicity), compute_covariance_terms)
        covariance[upper] = sums / multiplicity
        precision = _invert_noisy_covariance(covariance, budgets["covariance"])
    moments = sum_terms("label", len(labelled), width * targets.shape[1], compute_label_terms)
    moments = moments.reshape(width, -1)
    coefficients = moments if precision is None else precision @ moments
    components = np.linalg.eigh(moments.T @ coefficients)[1][:, ::-1][:, :score_count]
    components = components / np.linalg.norm(coefficients @ components, axis=0).clip(1e-300)
    projection = PrivateProjection(centre, scale, coefficients @ components, np.empty(0))
    scores = project_rows(x, domain, projection).scores
    for rows in iter_row_chunks(len(labelled), width):
        centred = _centre_rows(x[labelled[rows]], domain, centre, scale)
        whitened = centred if precision is None else centred @ precision
        leverage = (whitened * _normalise_l1(centred)).sum(1, keepdims=True)
        scores[labelled[rows]] -= leverage * (targets[rows] @ components)
    counts = sum_terms("ranks", len(sample), score_count * len(BIN_EDGES), compute_histogram_terms)
    # Most bins are empty, and their noise must not count as nodes.
    counts = (counts.reshape(score_count, -1) - compute_noise_std(budgets["ranks"]) / 2).clip(0)
    counts += 1e-3
    cdf = np.pad(counts.cumsum(1), ((0, 0), (1, 0))) / counts.sum(1, keepdims=True)
    return ProjectedRows(projection._replace(cdf=cdf), scores)


def project_rows(x: np.ndarray, domain: Domain, projection: PrivateProjection) -> ProjectedRows:
    """Score the rows of `x`, of shape (nodes, features), under a fitted `projection`."""
    blocks = (
        _centre_rows(x[rows], domain, projection.centre, projection.scale) @ projection.weights
        for rows in iter_row_chunks(*x.shape)
    )
    return ProjectedRows(projection, np.vstack(list(blocks)))


def quantise_scores(projected: ProjectedRows, levels: int, random: Random) -> np.ndarray:
    """Return the quantile bin of each score, from 0 to `levels` - 1, of shape (nodes, scores)."""
    pairs = zip(projected.scores.T, projected.projection.cdf, strict=True)
    ranks = np.column_stack([np.interp(scores, BIN_EDGES, cdf) for scores, cdf in pairs])
    ranks += RANK_JITTER * (draw_uniform(ranks.size, random).reshape(ranks.shape) - 0.5)
    return np.floor(levels * ranks).clip(0, levels - 1)


def _sample_rows(row_count: int, random: Random) -> np.ndarray:
    if row_count <= MAX_ROWS:
        return np.arange(row_count)
    return np.sort(draw_uniform(row_count, random).argpartition(MAX_ROWS)[:MAX_ROWS])


def _reduce_targets(residuals: np.ndarray) -> np.ndarray:
    """Return the principal components, with mean 0 and L1 norms of at most 1, most of them near."""
    centred = residuals - residuals.mean(0, np.float64)
    eigenvectors = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    # The residuals of classes sum to 0, so their last component is 0.
    reduced = centred @ eigenvectors[:, : min(MAX_SCORES, max(1, len(eigenvectors) - 1))]
    clipped = clip_l1_norm(reduced / max(np.quantile(np.abs(reduced).sum(1), 0.8), 1e-12))
    clipped -= clipped.mean(0)
    return clipped / max(np.abs(clipped).sum(1).max(), 1e-12)


def _invert_noisy_covariance(upper_triangle: np.ndarray, epsilon: float) -> np.ndarray:
    """Return the regularised inverse. Negative eigenvalues, which noise causes, count as 0."""
    eigenvalues, eigenvectors = np.linalg.eigh(upper_triangle, "U")
    penalty = _compute_noise_norm(epsilon, len(eigenvalues)) + 0.02 * np.abs(eigenvalues).mean()
    return eigenvectors / (eigenvalues.clip(0) + penalty) @ eigenvectors.T


def _scale_private_features(x: np.ndarray, domain: Domain) -> np.ndarray:
    private_mask = ~domain.public_mask
    return scale_to_unit(x[:, private_mask], domain.low[private_mask], domain.high[private_mask])


def _centre_rows(
    x: np.ndarray, domain: Domain, centre: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    return np.nan_to_num(_scale_private_features(x, domain) - centre, copy=False) * scale


def _normalise_l1(rows: np.ndarray) -> np.ndarray:
    """Scale each row to the maximum norm that a sum allows, however wide the bounds are."""
    return rows / np.abs(rows).sum(1, keepdims=True).clip(1e-12)


def _get_prior_centre(domain: Domain) -> np.ndarray:
    """Return the midpoint of the bounds, or the scaled 0 for a category and in a wide table."""
    scaled_zero = _scale_private_features(np.zeros((1, len(domain.low))), domain)[0]
    is_sparse = np.full(len(domain.low), len(scaled_zero) > MAX_DENSE_WIDTH)
    for attribute in domain.attributes:
        is_sparse[attribute.features] |= len(attribute.categories or ()) > 2
    return np.where(is_sparse[~domain.public_mask], scaled_zero, 0.5)


def _compute_centre_error(epsilon: float, row_count: int, width: int) -> float:
    return compute_noise_std(epsilon) * width / row_count / 2**0.5


def _compute_noise_norm(epsilon: float, width: int) -> float:
    """Return the approximate spectral norm of the covariance's noise."""
    return compute_noise_std(epsilon) * width**0.5
