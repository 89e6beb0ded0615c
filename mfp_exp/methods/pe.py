"""Laplacian positional encoding (Dwivedi et al., 2020)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import LinearOperator, eigsh

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.identity import find_key_indices
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Count

# Lanczos runs on an odd power of Â, which keeps the eigenvalues' order and spreads the top ones.
POWER = 9
EXTENSION_STEPS = 40


@dataclass(frozen=True, kw_only=True)
class PE(FeatureMethod):
    """The `count` smallest non-trivial eigenvectors of I - Â.

    Another graph's eigenvectors would be other features, so nodes added later get theirs by
    propagation from the fitted ones.
    """

    count: Count = 64

    def width_for(self, num_features: int) -> int:
        return self.count

    def features(self, observed: Observed) -> torch.Tensor:
        adjacency = observed.adjacency
        keys, vectors = observed.fitted(
            "eigenvectors",
            lambda: (
                adjacency.node_keys,
                _compute_eigenvectors(adjacency, self.count).astype(np.float32),
            ),
        )
        fitted_indices = find_key_indices(adjacency.node_keys, keys)
        fitted_vectors = torch.from_numpy(
            np.where(fitted_indices[:, None] < 0, np.nan, vectors[fitted_indices])
        )
        plan = Diffusion(steps=EXTENSION_STEPS if (fitted_indices < 0).any() else 0)
        return diffuse(fitted_vectors.to(observed.x.device), adjacency, plan)


@lru_cache(maxsize=16)
def _compute_eigenvectors(adjacency: Adjacency, count: int) -> np.ndarray:
    node_count, components = adjacency.num_nodes, adjacency.components
    normalised = adjacency.to_scipy(-0.5, -0.5, np.float64)
    volume = np.bincount(components, adjacency.degree)
    trivial_values = np.sqrt(adjacency.degree / volume[components])
    trivial = sp.csr_array((trivial_values, (np.arange(node_count), components)))
    count = min(count, node_count - len(volume))
    if count == 0:
        return np.zeros((node_count, 1))

    def apply_power(vector: np.ndarray) -> np.ndarray:
        # Each component's constant direction moves from the top of the spectrum to the bottom.
        vector = vector - 2 * (trivial @ (trivial.T @ vector))
        for _ in range(POWER):
            vector = normalised @ vector
        return vector

    start = np.random.default_rng(0).standard_normal(node_count)
    operator = LinearOperator((node_count, node_count), apply_power, dtype=np.float64)
    vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-7)[1][:, ::-1]
    return np.ascontiguousarray(vectors * np.sign(start @ vectors))
