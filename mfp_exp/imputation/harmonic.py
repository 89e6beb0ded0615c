"""The `graph` strategy: each missing value is the weighted mean of its neighbours' values."""

import numpy as np
import torch

from mfp_exp.encoders.category_codes import encode_one_hot
from mfp_exp.imputation.calibration import Prediction, predict_constant
from mfp_exp.imputation.columns import FeatureEncoder
from mfp_exp.methods.method import Observed
from mfp_exp.propagation.harmonic import impute_harmonic

# Each category is one linear system. The most frequent ones are solved, up to this many edge
# visits an iteration, but at least this many categories.
MAX_EDGE_VISITS, MIN_CATEGORIES = 2**29, 32
# One cache line for each node. A wider block is no faster on a large graph, and needs more memory.
MAX_BLOCK_WIDTH = 16
# Bytes for each entry of a block while it is solved: its copies and the solver's vectors.
SOLVER_BYTES = 100

HarmonicQuery = tuple[FeatureEncoder, np.ndarray, np.ndarray]
"""A column's encoder, its values at all nodes, and the indices of the nodes to predict."""


def predict_harmonic(queries: list[HarmonicQuery], observed: Observed) -> list[Prediction]:
    """Return a prediction for each query, computed with the values of its nodes masked.

    A discrete column takes the category whose interpolated indicator is the largest.
    """
    adjacency, predictions = observed.adjacency.undirected, []
    max_categories = max(MIN_CATEGORIES, MAX_EDGE_VISITS // max(1, len(adjacency.indices)))
    # A query's index, and the code of a category or None for a number.
    systems: list[tuple[int, int | None]] = []
    for index, (encoder, data, nodes) in enumerate(queries):
        predictions.append(predict_constant(encoder, len(nodes)))
        if not len(nodes) or not encoder.width or np.isnan(np.delete(data, nodes)).all():
            continue
        codes = encoder.codes[1:2] if len(encoder.codes) == 2 else encoder.codes[:max_categories]
        systems += [(index, code) for code in (codes if encoder.is_discrete else [None])]
        predictions[-1].weights[:] *= not encoder.is_discrete
    column_bytes = SOLVER_BYTES * adjacency.num_nodes // 3
    width = observed.workspace.select_block_width(MAX_BLOCK_WIDTH, column_bytes)
    for start in range(0, len(systems), width):
        block = systems[start : start + width]
        x = np.empty((len(block), adjacency.num_nodes))
        for row, (index, code) in zip(x, block, strict=True):
            _, data, nodes = queries[index]
            row[:] = data if code is None else encode_one_hot(data, np.array([code]))[:, 0]
            row[nodes] = np.nan
        solutions = impute_harmonic(torch.from_numpy(np.ascontiguousarray(x.T)), adjacency).numpy()
        for solution, (index, code) in zip(solutions.T, block, strict=True):
            (encoder, _, nodes), (values, weights) = queries[index], predictions[index]
            interpolated = solution[nodes, None]
            if code is None:
                values[:] = interpolated
                continue
            if len(encoder.codes) == 2:
                weights[:] = 1 - interpolated
            values[interpolated > weights] = code
            np.maximum(weights, interpolated, out=weights)
    return predictions
