"""Features of node pairs, from one graph and its node content."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction.content import MAX_COMPONENTS, Content, normalise_rows
from mfp_exp.link_prediction.paths import is_edge, sum_common_neighbours, sum_long_paths
from mfp_exp.link_prediction.sampling import NonEdgeSampler
from mfp_exp.nn.decoder import compute_pair_dots
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.engine import compute_neighbour_mean, smooth_features

NOISE_STEPS = (2, 6, 18, 54)
CONTENT_STEPS = 4
# A fold's graph, its copy without self-loops, the engine's layout, and temporaries.
ADJACENCY_COPIES = 5


class PairFeatures(NamedTuple):
    x: np.ndarray
    """P x f features."""
    density: np.ndarray
    """The expected number of times that each pair is sampled as a non-edge, per training edge."""


def estimate_feature_bytes(adjacency: Adjacency, feature_count: int, noise_width: int) -> int:
    """Return the peak memory of a `PairFeatureExtractor` on `feature_count` node features."""
    floats_per_node = (
        feature_count
        + 5 * min(feature_count, MAX_COMPONENTS)
        + (len(NOISE_STEPS) + 3) * noise_width
    )
    return 4 * adjacency.num_nodes * floats_per_node + ADJACENCY_COPIES * adjacency.nbytes


class PairFeatureExtractor:
    """Computes pair features. In an undirected graph, (u, v) and (v, u) get the same ones.

    Args:
        adjacency: The graph.
        content: The encoded node features.
        noise_width: The number of random features to propagate as positional embeddings.
        seed: Seeds the random features.
    """

    def __init__(self, adjacency: Adjacency, content: Content, noise_width: int, seed: int) -> None:
        self.adjacency, self.neighbours, self.content = adjacency, adjacency.without_loops, content
        self.smoothing_adjacency = _reweight_self_loops(adjacency)
        self.node_features = np.column_stack(
            [*self._compute_structural_features(), content.column_values]
        ).astype(np.float32)
        self.embeddings = list(self._compute_positional_embeddings(noise_width, seed))
        self.neighbour_means: list[np.ndarray] = []
        if content.reduced_vectors.shape[1]:
            vectors = torch.from_numpy(content.reduced_vectors)
            self.neighbour_means = [
                normalise_rows(compute_neighbour_mean(vectors, direction).numpy())
                for direction in adjacency.directions
            ]
            smoothed = self._smooth_and_centre(content.reduced_vectors, CONTENT_STEPS)
            self.embeddings.append(normalise_rows(smoothed))

    def __call__(self, pairs: np.ndarray) -> PairFeatures:
        """Return the features of the 2 x P `pairs`, which must be sorted by source."""
        adjacency, neighbours = self.adjacency, self.neighbours
        common = sum_common_neighbours(neighbours, neighbours, neighbours, pairs)
        paths = sum_long_paths(neighbours, neighbours, neighbours, neighbours, pairs)
        has_reverse = is_edge(adjacency, pairs[::-1]) if adjacency.directed else 0.0
        density = NonEdgeSampler().compute_density(
            adjacency, has_reverse, common[:, 1], paths[:, 1]
        )
        min_degree, max_degree = np.sort(neighbours.row_lengths[pairs].clip(1), 0).astype(float)
        degree_sum, degree_product = min_degree + max_degree, min_degree * max_degree
        columns = [
            *(density, *common.T[:2], *paths.T),
            *(common[:, 0] / min_degree, common[:, 0] / degree_sum, common[:, 1] / min_degree),
            *(paths[:, 0] / degree_product, paths[:, 1] / min_degree, paths[:, 2] / min_degree),
            degree_product,
            np.equal(*adjacency.components[pairs]),
        ]
        if neighbours.weights is not None:
            columns.append(np.log(common[:, 2].clip(1e-300)))
        if adjacency.directed:
            columns += [has_reverse, *self._compute_directed_path_features(pairs)]
        else:
            sort_keys = neighbours.row_lengths[pairs].astype(np.int64) * adjacency.num_nodes + pairs
            pairs = np.where(sort_keys[0] > sort_keys[1], pairs[::-1], pairs)
        columns += [compute_pair_dots(vectors, vectors, pairs) for vectors in self.embeddings]
        source_x, target_x = self.node_features[pairs[0]], self.node_features[pairs[1]]
        columns += self._compute_similarities(pairs, source_x, target_x)
        x = np.hstack([np.array(columns, np.float32).T, source_x, target_x])
        return PairFeatures(x, density)

    def _compute_directed_path_features(self, pairs: np.ndarray) -> Iterator[np.ndarray]:
        incoming, outgoing = directions = self.adjacency.directions
        for first in directions:
            for last in directions:
                yield from sum_common_neighbours(first, last, self.neighbours, pairs).T[:2]
        # The paths u -> a <- b -> v, and u -> a -> b -> v.
        for second in directions:
            yield from sum_long_paths(outgoing, second, incoming, self.neighbours, pairs).T[:2]

    def _compute_similarities(
        self, pairs: np.ndarray, source_x: np.ndarray, target_x: np.ndarray
    ) -> Iterator[np.ndarray]:
        vectors, reduced_vectors, column_values, categorical_mask = self.content
        if reduced_vectors.shape[1]:
            yield compute_pair_dots(vectors, vectors, pairs)
        matrices = [reduced_vectors, *self.neighbour_means] if self.neighbour_means else []
        for first in matrices:
            yield from (compute_pair_dots(first, second, pairs) for second in matrices)
        offset = source_x.shape[1] - column_values.shape[1]
        for column, is_categorical in enumerate(categorical_mask, offset):
            difference = source_x[:, column] - target_x[:, column]
            yield np.sign(np.abs(difference)) if is_categorical else np.abs(difference)
            if self.adjacency.directed and not is_categorical:
                yield difference

    def _compute_structural_features(self) -> Iterator[np.ndarray]:
        adjacency, degree = self.adjacency, self.neighbours.row_lengths
        yield degree
        yield np.bincount(adjacency.components)[adjacency.components]
        log_degree = torch.from_numpy(np.log1p(degree, dtype=np.float32))[:, None]
        for direction in adjacency.directions:
            yield compute_neighbour_mean(log_degree, direction).numpy()[:, 0]
            if adjacency.directed:
                yield direction.row_lengths
            if direction.weights is not None:
                yield np.log(direction.degree)

    def _compute_positional_embeddings(self, width: int, seed: int) -> Iterator[np.ndarray]:
        """Yield propagated noise. Its cosine similarity measures neighbourhood overlap."""
        keys = keyed_random.derive_keys(seed, keyed_random.Stream.NOISE, np.arange(width))
        noise = keyed_random.sample_normal(
            keys, self.adjacency.random_keys, torch.device("cpu")
        ).numpy()
        for steps in np.diff(NOISE_STEPS, prepend=0):
            noise = self._smooth_and_centre(noise, int(steps))
            yield normalise_rows(noise.copy())

    def _smooth_and_centre(self, x: np.ndarray, steps: int) -> np.ndarray:
        """Smooth `x` for `steps` steps, and subtract each component's stationary mean."""
        adjacency, components = self.smoothing_adjacency, self.adjacency.components
        x = smooth_features(torch.from_numpy(x), adjacency, steps, symmetric=False).numpy()
        stationary = adjacency.degree / np.bincount(components, adjacency.degree)[components]
        means = sp.csr_array((stationary.astype(np.float32), (components, np.arange(len(x))))) @ x
        x -= means[components]
        return x


def _reweight_self_loops(adjacency: Adjacency) -> Adjacency:
    """Give each self-loop its node's mean edge weight, which makes smoothing scale-invariant."""
    if adjacency.weights is None:
        return adjacency
    neighbours, loop_mask = adjacency.without_loops, adjacency.loop_mask
    mean_weights = neighbours.degree / neighbours.row_lengths.clip(1)
    weights = adjacency.weights.copy()
    weights[loop_mask] = mean_weights[adjacency.indices[loop_mask]]
    return Adjacency(adjacency.indptr, adjacency.indices, weights)
