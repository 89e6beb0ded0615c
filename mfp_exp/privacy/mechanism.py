"""The local mechanism: each node answers a few queries about its row by randomised response."""

from collections.abc import Sequence
from functools import cache
from random import Random, SystemRandom

import numpy as np

from mfp_exp.io.reports import MISSING_CODE, Query, compute_keep_probability
from mfp_exp.privacy.domain import Attribute, scale_to_unit
from mfp_exp.privacy.noise import draw_uniform, randomise_responses

SYSTEM_RANDOMNESS: Random = SystemRandom()

# Below this budget, querying fewer nodes at a higher ε gives a lower variance.
MIN_QUERY_EPSILON = 2.6
MAX_LEVELS = 256
# Nodes sample their queries in this many orders, so that any two queries can occur together.
PERMUTATION_COUNT = 32


def plan_column_queries(
    attributes: Sequence[Attribute], weights: np.ndarray, epsilon: float, *, missing: bool = True
) -> list[Query]:
    """Split `epsilon` among the private columns, so that no node spends more than it.

    A column whose budget reaches `MIN_QUERY_EPSILON` is queried at every node. The others pool
    their budgets, and each node answers as many of them as the pooled budget allows.

    Args:
        weights: Shape (attributes,). A column's expected spending is proportional to its weight.
        missing: Whether a number gets a code for a missing value. A category always does.

    Returns:
        A query for each attribute.
    """
    budgets = epsilon * weights / weights.sum()
    pooled_budget = float(budgets[budgets < MIN_QUERY_EPSILON].sum())
    pooled_epsilon = pooled_budget / max(1, int(pooled_budget / MIN_QUERY_EPSILON))
    queries = []
    for attribute, budget in zip(attributes, budgets.tolist(), strict=True):
        query_epsilon = pooled_epsilon if budget < MIN_QUERY_EPSILON else budget
        categories = attribute.categories
        queries.append(
            Query(
                name=attribute.name,
                epsilon=query_epsilon,
                asked=min(1.0, budget / query_epsilon),
                levels=len(categories) if categories else _choose_levels(query_epsilon, missing),
                bounds=attribute.bounds,
                categories=categories,
                missing=missing or bool(categories),
            )
        )
    return queries


@cache
def _choose_levels(epsilon: float, missing: bool) -> int:
    """Return the number of quantisation levels that minimises a uniform number's variance."""

    def compute_second_moment(levels: int) -> float:
        keep = max(compute_keep_probability(epsilon, levels + missing), 1e-100)
        step = 2 / (levels - 1)
        noise_moment = (levels + 1) / (3 * (levels - 1)) * levels / (levels + missing)
        return (keep * (1 / 3 + step**2 / 6) + (1 - keep) * noise_moment) / keep**2

    # At a tiny ε the minimum is a third level at the midpoint, which carries no information.
    return 2 if epsilon < 1 else min(range(2, MAX_LEVELS + 1), key=compute_second_moment)


def answer_queries(
    x: np.ndarray,
    features: Sequence[slice],
    queries: Sequence[Query],
    out: np.ndarray,
    random: Random,
) -> None:
    """Write each node's randomised responses to `out`.

    Args:
        x: The true values, of shape (nodes, features).
        features: For each query, the columns of `x` that it reads.
        out: Shape (nodes, queries). NaN where a node is not sampled for a query.
    """
    out[:] = np.nan
    respondents = _sample_respondents(np.array([query.asked for query in queries]), len(x), random)
    for index, (query, nodes) in enumerate(zip(queries, respondents, strict=True)):
        if len(nodes):
            codes = _encode_cells(x[nodes, features[index]], query, random) + query.missing
            responses = randomise_responses(codes, query.code_count, query.epsilon, random)
            out[nodes, index] = responses - query.missing


def _sample_respondents(
    probabilities: np.ndarray, node_count: int, random: Random
) -> list[np.ndarray]:
    """Return each query's nodes, by systematic sampling, which reads no row."""
    all_nodes, pooled = np.arange(node_count), np.flatnonzero(probabilities < 1)
    if not len(pooled):
        return [all_nodes] * len(probabilities)
    queries_per_node = round(probabilities[pooled].sum())
    selected = np.empty((node_count, queries_per_node), np.int32)
    offsets = draw_uniform(node_count, random)
    for first_node in range(PERMUTATION_COUNT):
        nodes = slice(first_node, None, PERMUTATION_COUNT)
        order = pooled[draw_uniform(len(pooled), random).argsort()]
        points = offsets[nodes, None] + np.arange(queries_per_node)
        selected[nodes] = order[probabilities[order].cumsum()[:-1].searchsorted(points, "right")]
    ends = np.bincount(selected.ravel(), minlength=len(probabilities)).cumsum()
    sampled = np.split(selected.ravel().argsort(kind="stable") // queries_per_node, ends[:-1])
    pairs = zip(sampled, probabilities, strict=True)
    return [nodes if probability < 1 else all_nodes for nodes, probability in pairs]


def _encode_cells(cells: np.ndarray, query: Query, random: Random) -> np.ndarray:
    """Return the true codes. A number is rounded stochastically, which preserves its mean."""
    if query.bounds is None:
        codes = cells[:, 0] if cells.shape[1] == 1 else cells.argmax(1)
    else:
        scaled = np.nan_to_num(scale_to_unit(cells[:, 0], *query.bounds), nan=0.5)
        codes = np.floor(scaled * (query.levels - 1) + draw_uniform(len(cells), random))
    return np.where(np.isnan(cells[:, 0]) & query.missing, MISSING_CODE, codes).astype(np.int64)
