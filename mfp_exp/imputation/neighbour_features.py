"""Statistics of each encoded feature over a node's neighbourhood, excluding the node's own row.

Propagation is out-of-fold, so an observed cell has the same inputs as a missing one and can be a
training example. W is the row-normalised adjacency without self-loops.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.methods.method import Observed
from mfp_exp.methods.pcfi import compute_confidence, diffuse_with_confidence
from mfp_exp.model_selection.folds import assign_node_folds
from mfp_exp.propagation.engine import compute_neighbour_mean, iter_neighbour_means
from mfp_exp.propagation.hops import compute_hop_distances
from mfp_exp.propagation.masked_means import (
    SHRINKAGE,
    compute_shrunk_mean,
    stack_with_observed_mask,
)
from mfp_exp.propagation.out_of_fold import propagate_out_of_fold

# Saved models depend on it.
FOLD_COUNT = 5
DEPTHS = (2, 4, 16)
# With this many observed neighbours, the last depth adds no information; then the one before.
SUFFICIENT_NEIGHBOURS = (6, 16)
# With more nonzeros than this in the adjacency, only two steps are computed.
MAX_DEEP_NONZEROS = 3_000_000
# PCFI's α: a node's weight falls by this factor for each hop from an observed value.
CONFIDENCE_DECAY = 0.75
# The number of observed neighbours at which `CONFIDENCE` is 0.5.
HALF_CONFIDENCE_COUNT = 2.0
# The features that are propagated at a time, the live copies of each, and a block's cells.
MAX_BLOCK_WIDTH, BLOCK_COPIES, BLOCK_CELLS = 16, 16, 5_000_000
# For more nodes x features than this, the statistics are stored as float16.
MAX_FLOAT32_CELLS = 2**24
# Indices of the statistics. The two means repeat for each edge direction and each depth.
CONFIDENCE, DIFFUSED_MEAN, OBSERVED_MEAN, COMPLETED_MEAN = range(4)


def assign_row_folds(observed: Observed) -> np.ndarray:
    """Return each node's fold, below `FOLD_COUNT`."""
    return assign_node_folds(observed.adjacency, observed.seed) % FOLD_COUNT


def select_depths(adjacency: Adjacency, observed_fraction: float) -> tuple[int, ...]:
    """Return a prefix of `DEPTHS`, which is longer where nodes have few observed neighbours."""
    degrees = adjacency.without_loops.row_lengths
    if not 0 < degrees.sum() <= MAX_DEEP_NONZEROS:
        return DEPTHS[:1]
    observed_degree = observed_fraction * float(np.median(degrees[degrees > 0]))
    return DEPTHS[: 1 + sum(observed_degree < count for count in SUFFICIENT_NEIGHBOURS)]


@dataclass(frozen=True)
class OutOfFoldPropagator:
    """Propagates matrices of nodes x columns so that no node receives its own values."""

    adjacency: Adjacency
    folds: np.ndarray
    depths: tuple[int, ...]

    def iter_one_hop_means(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Yield Wx for each edge direction."""
        for adjacency in self.adjacency.directions:
            yield compute_neighbour_mean(torch.from_numpy(x), adjacency).numpy()

    def compute_multi_hop_means(self, x: np.ndarray, protected_mask: np.ndarray) -> np.ndarray:
        """Return Wᵏx as depths x nodes x columns, out-of-fold in `protected_mask`."""
        if len(self.depths) == 1:
            # The two-step walks that return to their start are subtracted, which needs no folds.
            total = compute_neighbour_mean(torch.from_numpy(x), self.adjacency, 2).numpy()
            remainder = total - self._return_probabilities * x
            return np.where(np.abs(remainder) > 1e-4 * np.abs(total), remainder, 0)[None]
        return propagate_out_of_fold(self._iter_powers, x, self.folds, protected_mask)

    def compute_diffused_mean(self, encoded: np.ndarray) -> np.ndarray:
        """Return the neighbours' mean, after PCFI's diffusion has imputed the NaNs of `encoded`."""
        adjacency, observed_mask = self.adjacency, ~np.isnan(encoded)

        def propagate(values: np.ndarray) -> list[np.ndarray]:
            x = torch.from_numpy(values)
            weights = compute_confidence(
                (CONFIDENCE_DECAY, compute_hop_distances(~x.isnan(), adjacency))
            )
            diffused = diffuse_with_confidence(
                x, adjacency.without_loops, weights, 2 * self.depths[-1]
            )
            np.copyto(diffused.numpy(), encoded, where=observed_mask)
            return [compute_neighbour_mean(diffused, adjacency).numpy()]

        return propagate_out_of_fold(propagate, encoded, self.folds, observed_mask, np.nan)[0]

    def _iter_powers(self, x: np.ndarray) -> Iterator[np.ndarray]:
        means = iter_neighbour_means(torch.from_numpy(x), self.adjacency, self.depths)
        return (mean.numpy() for mean in means)

    @cached_property
    def _return_probabilities(self) -> np.ndarray:
        """The diagonal of W², which equals that of Â²."""
        squares = self.adjacency.without_loops.to_scipy(-0.5, -0.5, np.float64)
        squares.data **= 2
        return squares.sum(axis=1).astype(np.float32)[:, None]


def compute_neighbour_features(
    observed: Observed,
    propagator: OutOfFoldPropagator,
    encoded: np.ndarray,
    completed: np.ndarray,
    observed_fractions: np.ndarray,
) -> np.ndarray:
    """Compute the neighbourhood statistics of every encoded feature.

    Args:
        encoded: Nodes x features, with NaN where missing.
        completed: `encoded`, with each missing value imputed from its own row.
        observed_fractions: Each feature's fraction of observed values at fit.

    Returns:
        Features x nodes x statistics. With n observed neighbours, `CONFIDENCE` is n / (n + 2).
        `DIFFUSED_MEAN` follows, then a pair of `OBSERVED_MEAN` and `COMPLETED_MEAN` for each edge
        direction and each depth, and last the excess of n over its expectation.
    """
    directions, (node_count, feature_count) = observed.adjacency.directions, encoded.shape
    statistic_count = 3 + 2 * (len(directions) + len(propagator.depths))
    dtype = np.dtype(np.float16 if encoded.size > MAX_FLOAT32_CELLS else np.float32)
    word_count = -(-statistic_count * dtype.itemsize // 4)
    buffer = observed.allocate(feature_count * node_count, word_count).numpy().view(dtype)
    out = buffer.reshape(feature_count, node_count, buffer.shape[1])[:, :, :statistic_count]
    degrees = [adjacency.row_lengths[:, None].astype(np.float32) for adjacency in directions]
    max_width = int(np.clip(BLOCK_CELLS // node_count, 4, MAX_BLOCK_WIDTH))
    width = observed.workspace.select_block_width(max_width, BLOCK_COPIES * 4 * node_count)
    for block in (slice(start, start + width) for start in range(0, feature_count, width)):
        observed_mask = ~np.isnan(encoded[:, block])
        fractions = observed_fractions[block].astype(np.float32)
        x = np.hstack([stack_with_observed_mask(encoded[:, block]), completed[:, block]])
        protected_mask = np.hstack([observed_mask, observed_mask, np.ones_like(observed_mask)])
        levels = [
            *propagator.iter_one_hop_means(x),
            *propagator.compute_multi_hop_means(x, protected_mask),
        ]
        counts = np.float32(0)
        for level, propagated in enumerate(levels):
            totals, coverage, completed_means = np.hsplit(propagated, 3)
            observed_means = compute_shrunk_mean(totals, coverage, SHRINKAGE * fractions)
            out[block, :, OBSERVED_MEAN + 2 * level] = observed_means.T
            out[block, :, COMPLETED_MEAN + 2 * level] = completed_means.T
            if level < len(directions):
                counts = counts + coverage * degrees[level]
        del levels
        out[block, :, CONFIDENCE] = (counts / (counts + HALF_CONFIDENCE_COUNT)).T
        # If values are not missing at random, the neighbours' missingness predicts them.
        excess = counts - fractions * sum(degrees)
        out[block, :, -1] = (2 * excess / (sum(degrees) + HALF_CONFIDENCE_COUNT)).T
        if len(propagator.depths) > 1:
            out[block, :, DIFFUSED_MEAN] = propagator.compute_diffused_mean(encoded[:, block]).T
        else:
            out[block, :, DIFFUSED_MEAN] = out[block, :, OBSERVED_MEAN]
    return out
