"""The default method for tables: each node's own values, neighbourhood aggregates and degrees."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import CodedMatrix, FeatureMatrix
from mfp_exp.methods.column_statistics import ColumnStatistics, fit_column_statistics
from mfp_exp.methods.joint import build_noise_part
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.normal_scores import compute_normal_scores
from mfp_exp.preprocessing.roles import NO_SOURCE, Role, Roles
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks, sample_rows
from mfp_exp.propagation.engine import compute_neighbour_mean
from mfp_exp.propagation.extremes import compute_neighbour_extremes
from mfp_exp.propagation.masked_means import SHRINKAGE, compute_shrunk_mean
from mfp_exp.settings import Count
from mfp_exp.utils.ridge import predict_linear, solve_ridge

DEGREE_FEATURE_COUNT, POSITION_FEATURE_COUNT, REGION_DEPTH = 7, 16, 8
# Exceeds any normal score, so it also encodes the extreme of an empty neighbourhood.
SCORE_LIMIT = 6.0
RIDGE_PENALTY = 30.0
# The maximum number of columns aggregated at once, and the peak number of copies of each.
BLOCK_WIDTH, BLOCK_COPIES = 16, 12
# The roles that are repeated for each direction of a directed graph.
DIRECTED_ROLES = (Role.NEIGHBOURS, Role.TWO_HOPS, Role.EXTREME)

Outputs = dict[Role, np.ndarray]
"""For each role, a writable view of its columns of the output, shape (nodes, columns)."""


@dataclass(frozen=True, kw_only=True)
class Neighbourhoods(FeatureMethod):
    """Concatenates every `Role` of the main features with the graph's degree features.

    On a directed graph, the incoming and the outgoing neighbours are also aggregated separately.

    Args:
        columns: The maximum number of main features: numeric ones first, then the most frequent
            categories. The others keep their own values, and are aggregated through at most this
            many principal components.
    """

    columns: Count = 48

    needs_symmetry = False

    def width_for(self, num_features: int) -> int:
        score_count = min(num_features, 2 * self.columns)
        return num_features + 8 * score_count + DEGREE_FEATURE_COUNT + POSITION_FEATURE_COUNT

    def compute_width(self, num_features: int, adjacency: Adjacency) -> int:
        direction_width = 4 * min(num_features, 2 * self.columns) + DEGREE_FEATURE_COUNT
        return (
            self.width_for(num_features) + (len(_get_directions(adjacency)) - 1) * direction_width
        )

    def get_roles(self, observed: Observed) -> Roles:
        return _build_roles(self._get_statistics(observed), observed.adjacency)

    def features(self, observed: Observed) -> torch.Tensor:
        return replace(observed, x=self._compute_features(observed)).x

    def compute_compact_features(self, observed: Observed) -> torch.Tensor | CodedMatrix:
        is_overridden = type(self).features is not Neighbourhoods.features
        return self.features(observed) if is_overridden else self._compute_features(observed)

    def _get_statistics(self, observed: Observed) -> ColumnStatistics:
        fit = partial(fit_column_statistics, observed, self.columns)
        return ColumnStatistics(*observed.fitted("columns", fit))

    def _compute_features(self, observed: Observed) -> torch.Tensor | CodedMatrix:
        statistics, coded_x = self._get_statistics(observed), observed.coded_x
        x = observed.x.cpu().numpy() if coded_x is None else coded_x
        # This is little work compared with the learners', which also run on the host.
        graph_only = replace(
            observed, x=torch.empty(len(x), 0), workspace=replace(observed.workspace, device=None)
        )
        own_values = x if coded_x is None else coded_x.values
        roles = _build_roles(statistics, observed.adjacency)
        # The values come first. Codes take fewer columns of `out` than they have features.
        roles = Roles(*(array[x.shape[1] - own_values.shape[1] :] for array in roles))
        out = graph_only.allocate(len(x), len(roles.kinds)).numpy()
        outputs = {role: out[:, _to_slice(roles.find_features(role))] for role in Role}
        _write_own_features(x, statistics, outputs)
        _write_graph_features(graph_only, statistics, outputs)
        context = out[:, _to_slice(roles.find_features(Role.SCORE, Role.NEIGHBOURS, Role.DEGREE))]
        _write_imputed_scores(graph_only, context, outputs)
        if coded_x is None:
            return torch.from_numpy(out).to(observed.storage_device)
        padding = 0, out.shape[1] - own_values.shape[1]
        return CodedMatrix(
            out, np.pad(coded_x.category_counts, padding), np.pad(statistics.mean, padding)
        )


def compute_degree_features(observed: Observed) -> np.ndarray:
    """Return standardised degree features, shape (nodes, directions * `DEGREE_FEATURE_COUNT`).

    The first feature of each direction is the logarithm of the degree.
    """
    directions = _get_directions(observed.adjacency).items()
    return np.hstack([_compute_direction_degrees(observed, *direction) for direction in directions])


def _get_directions(adjacency: Adjacency) -> dict[str, Adjacency]:
    """Return all edges, then those of each direction, by the prefix of their statistics' keys."""
    if not adjacency.directed:
        return {"": adjacency}
    return {"": adjacency, "incoming ": adjacency.incoming, "outgoing ": adjacency.outgoing}


def _build_roles(statistics: ColumnStatistics, adjacency: Adjacency) -> Roles:
    main_features, direction_count = statistics.main_features, len(_get_directions(adjacency))
    score_sources = np.append(main_features, np.full(statistics.components.shape[1], NO_SOURCE))
    sources = {
        Role.VALUE: np.arange(len(statistics.mean)),
        Role.SCORE: score_sources,
        Role.NEIGHBOURS: np.tile(score_sources, direction_count),
        Role.DEGREE: np.full(direction_count * DEGREE_FEATURE_COUNT, NO_SOURCE),
        Role.IMPUTED: main_features,
        Role.OBSERVED: main_features,
        Role.TWO_HOPS: np.tile(score_sources, direction_count),
        Role.REGION: score_sources,
        Role.EXTREME: np.tile(main_features[statistics.is_multivalued], 2 * direction_count),
        Role.POSITION: np.full(POSITION_FEATURE_COUNT, NO_SOURCE),
    }
    kinds = np.repeat(list(sources), list(map(len, sources.values())))
    return Roles(kinds, np.concatenate(list(sources.values())).astype(np.int64))


def _to_slice(consecutive_indices: np.ndarray) -> slice:
    if not len(consecutive_indices):
        return slice(0)
    return slice(consecutive_indices[0], consecutive_indices[-1] + 1)


def _write_own_features(x: FeatureMatrix, statistics: ColumnStatistics, outputs: Outputs) -> None:
    """Write the VALUE, KNOWN and SCORE roles, which depend only on a node's own row."""
    for rows in iter_row_chunks(*x.shape):
        chunk = x[rows]
        missing_mask = np.isnan(chunk)
        values = np.where(missing_mask, statistics.mean, chunk)
        outputs[Role.VALUE][rows] = x.values[rows] if isinstance(x, CodedMatrix) else values
        outputs[Role.OBSERVED][rows] = ~missing_mask[:, statistics.main_features]
        main_values = np.ascontiguousarray(chunk.T[statistics.main_features])
        scores = list(map(compute_normal_scores, main_values, statistics.knots))
        projections = (values - statistics.mean) @ statistics.components
        projections = projections.clip(-SCORE_LIMIT, SCORE_LIMIT)
        outputs[Role.SCORE][rows] = np.nan_to_num(np.column_stack([*scores, projections]))


def _write_graph_features(
    observed: Observed, statistics: ColumnStatistics, outputs: Outputs
) -> None:
    """Write the roles that depend on the edges."""
    directions = _get_directions(observed.adjacency).values()
    for index, adjacency in enumerate(directions):
        direction_outputs = outputs | {
            role: np.hsplit(outputs[role], len(directions))[index] for role in DIRECTED_ROLES
        }
        _write_aggregates(
            replace(observed, adjacency=adjacency),
            statistics,
            direction_outputs,
            with_region=index == 0,
        )
    outputs[Role.DEGREE][:] = compute_degree_features(observed)
    noise = build_noise_part(observed, POSITION_FEATURE_COUNT, REGION_DEPTH, observed.seed, 1)
    outputs[Role.POSITION][:] = noise.compute(observed.adjacency, range(noise.width)).numpy()


def _write_aggregates(
    observed: Observed, statistics: ColumnStatistics, outputs: Outputs, *, with_region: bool
) -> None:
    """Write the masked neighbour means of the scores at each depth, and their extremes."""
    adjacency, is_multivalued = observed.adjacency, statistics.is_multivalued
    maxima, minima = np.split(outputs[Role.EXTREME], 2, axis=1)
    node_count, score_count = outputs[Role.SCORE].shape
    observed_rates = observed.fitted("known", partial(outputs[Role.OBSERVED].mean, 0, np.float64))
    # The principal components follow the main features, and are never missing.
    padding = 0, score_count - len(observed_rates)
    shrinkage = SHRINKAGE * np.pad(observed_rates, padding, constant_values=1)
    width = observed.workspace.select_block_width(BLOCK_WIDTH, BLOCK_COPIES * 4 * node_count)
    for start in range(0, score_count, width):
        block = slice(start, start + width)
        scores = np.ascontiguousarray(outputs[Role.SCORE][:, block])
        observed_mask, main_mask = np.ones_like(scores), outputs[Role.OBSERVED][:, block]
        observed_mask[:, : main_mask.shape[1]] = main_mask
        sums = torch.from_numpy(np.hstack([scores, observed_mask]))
        for role in (Role.NEIGHBOURS, Role.TWO_HOPS):
            sums = compute_neighbour_mean(sums, adjacency)
            totals, coverage = np.hsplit(sums.numpy(), 2)
            outputs[role][:, block] = compute_shrunk_mean(totals, coverage, shrinkage[block])
        if with_region:
            region = compute_neighbour_mean(torch.from_numpy(totals), adjacency, REGION_DEPTH - 2)
            # On a well-mixed graph this is nearly a constant, which any new edge shifts.
            region_mean = region.numpy()[adjacency.original_rows].mean(0, np.float64)
            outputs[Role.REGION][:, block] = region.numpy() - region_mean
        multivalued = np.flatnonzero(is_multivalued[block])
        indices = np.count_nonzero(is_multivalued[:start]) + np.arange(len(multivalued))
        observed_scores = np.where(observed_mask, scores, np.nan)[:, multivalued]
        extremes = compute_neighbour_extremes(observed_scores, adjacency)
        extremes = extremes.clip(-SCORE_LIMIT, SCORE_LIMIT)
        maxima[:, indices], minima[:, indices] = np.hsplit(extremes, 2)


def _compute_direction_degrees(
    observed: Observed, key_prefix: str, adjacency: Adjacency
) -> np.ndarray:
    """Return the log degree, its mean at three depths, its extremes, and the column sums of W."""
    loop_free = adjacency.without_loops
    log_degree = torch.from_numpy(np.log1p(loop_free.row_lengths, dtype=np.float32))[:, None]
    one_hop = compute_neighbour_mean(log_degree, adjacency)
    two_hop = compute_neighbour_mean(one_hop, adjacency)
    region = compute_neighbour_mean(two_hop, adjacency, REGION_DEPTH - 2)
    if key_prefix:
        column_sums = torch.from_numpy(adjacency.neighbour_mean_matrix.sum(axis=0))[:, None]
    else:
        # By symmetry Wᵀ1 = D W D⁻¹ 1, with D scaled into float32's range.
        relative_degree = (loop_free.degree / np.median(loop_free.degree)).clip(1e-15, 1e15)
        degree = torch.from_numpy(relative_degree).float()[:, None]
        column_sums = degree * compute_neighbour_mean(1 / degree, adjacency)
    log_column_sums = (column_sums + SHRINKAGE).log()
    extremes = compute_neighbour_extremes(log_degree.numpy(), adjacency)
    extremes = np.nan_to_num(extremes, posinf=0, neginf=0)
    features = torch.from_numpy(
        np.column_stack([log_degree, one_hop, two_hop, log_column_sums, region, extremes])
    )
    mean, deviation = observed.fitted(
        f"{key_prefix}shape", lambda: compute_observed_moments(features)
    )
    # In a regular graph the deviation is rounding error, which must not be amplified.
    return ((features - mean) / deviation.clamp_min(1e-2)).numpy()


def _write_imputed_scores(observed: Observed, context: np.ndarray, outputs: Outputs) -> None:
    """Impute each missing score from `context`: the scores, neighbour means and degree features."""
    observed_mask = outputs[Role.OBSERVED]
    weights = observed.fitted("fill", partial(_fit_imputer, context, observed_mask, observed.seed))
    for rows in iter_row_chunks(*context.shape):
        scores = context[rows, : observed_mask.shape[1]]
        estimates = predict_linear(weights, context[rows])
        outputs[Role.IMPUTED][rows] = np.where(observed_mask[rows], scores, estimates)


def _fit_imputer(context: np.ndarray, observed_mask: np.ndarray, seed: int) -> np.ndarray:
    """Return ridge weights for each main feature, shape (context columns + 1, main features)."""
    rows = sample_rows(len(context), context.shape[1], seed)
    inputs = np.pad(context[rows], ((0, 0), (0, 1)), constant_values=1)
    sample_mask = observed_mask[rows] > 0
    weights = np.zeros((inputs.shape[1], sample_mask.shape[1]), np.float32)
    columns_by_pattern: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(sample_mask.T):
        columns_by_pattern.setdefault(pattern.tobytes(), []).append(column)
    for columns in columns_by_pattern.values():
        train_inputs = inputs[sample_mask[:, columns[0]]].astype(np.float64)
        gram = train_inputs.T @ train_inputs
        # Features that are missing together, as one-hot features are, cannot predict each other.
        has_missing = len(train_inputs) < len(inputs)
        for targets in np.reshape(columns, (1, -1) if has_missing else (-1, 1)):
            predictors = np.setdiff1d(np.arange(len(gram)), targets)
            block = np.ix_(predictors, targets)
            weights[block] = solve_ridge(
                gram[np.ix_(predictors, predictors)], gram[block], RIDGE_PENALTY
            )
    return weights
