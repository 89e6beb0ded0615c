"""k-nearest-neighbour regression, for structure that is too fine for a kernel's landmarks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mfp_exp.settings import Storable
from mfp_exp.utils.ridge import fit_ridge_loo, predict_linear

K_VALUES = np.array([1, 3, 8])
# Rows are compared on at most this many principal components.
MAX_COMPONENTS = 12
# The search is approximate: a result may be this fraction further away than the true neighbour.
SEARCH_TOLERANCE = 0.5


@dataclass(frozen=True)
class KNeighborsCorrector(Storable):
    """A ridge regression on the mean target of the k nearest rows, for each k in `K_VALUES`."""

    projection: np.ndarray
    """The projection, as features x components."""
    points: np.ndarray
    """The training rows, projected."""
    y: np.ndarray
    weights: np.ndarray
    """One for each k, and then the intercept."""

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, scales: np.ndarray
    ) -> tuple["KNeighborsCorrector", np.ndarray]:
        """Return the model of `y` on `x` (rows x features), and its leave-one-out predictions.

        `scales` multiplies the features before distances are computed.
        """
        components = np.linalg.eigh(np.atleast_2d(np.cov((x * scales).T)))[1][:, -MAX_COMPONENTS:]
        projection = (scales[:, None] * components).astype(np.float32)
        points = x @ projection
        nearest = _find_nearest(KDTree(points), points, K_VALUES[-1] + 1)
        # Among duplicate rows, a row is not always its own first result.
        others = np.argsort(nearest == np.arange(len(x))[:, None], 1, kind="stable")[:, :-1]
        means = _compute_means(y[np.take_along_axis(nearest, others, 1)])
        weights, loo = fit_ridge_loo(means, y[:, None])
        return cls(projection, points, y, weights[:, 0]), loo[:, 0]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return one value for each row of `x`."""
        nearest = _find_nearest(self._tree, x @ self.projection, K_VALUES[-1])
        return predict_linear(self.weights, _compute_means(self.y[nearest]))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


def _find_nearest(tree: KDTree, points: np.ndarray, k: int) -> np.ndarray:
    return tree.query(points, k, eps=SEARCH_TOLERANCE)[1]


def _compute_means(nearest_y: np.ndarray) -> np.ndarray:
    return (nearest_y.cumsum(1)[:, K_VALUES - 1] / K_VALUES).astype(np.float32)
