"""Weights for blending several models, fitted to their held-out predictions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.optimize import minimize, nnls

Predictions = TypeVar("Predictions", np.ndarray, torch.Tensor)


def select_greedy_blend(
    candidates: Sequence[Predictions], score: Callable[[Predictions], float], pick_count: int
) -> list[int]:
    """Select with replacement the candidates whose mean scores best (Caruana et al., 2004).

    Args:
        candidates: Each model's predictions, all of one shape.
        score: Scores blended predictions; higher is better. It need not be differentiable.
        pick_count: The number of greedy steps.

    Returns:
        The index selected at each step. A tie goes to the lowest index.
    """
    total: Any = 0
    indices = []
    for count in range(1, pick_count + 1):
        scores = [score((total + candidate) / count) for candidate in candidates]
        indices.append(scores.index(max(scores)))
        total = total + candidates[indices[-1]]
    return indices


def fit_blend_weights(
    outputs: np.ndarray, loss: Callable[[np.ndarray], float], prior: np.ndarray, penalty: float
) -> np.ndarray:
    """Minimise loss(outputs @ w) + penalty · ‖w - prior‖² over w ≥ 0. The sum of w is free.

    Args:
        outputs: The models' outputs, of shape (..., models).
        loss: A smooth loss of the blended outputs.
        prior: The weights to shrink towards, of shape (models,).
        penalty: The strength of the shrinkage.

    Returns:
        w, of shape (models,).
    """

    def compute_objective(weights: np.ndarray) -> float:
        return loss(outputs @ weights) + penalty * ((weights - prior) ** 2).sum()

    return minimize(compute_objective, prior, bounds=[(0, None)] * len(prior)).x


def fit_least_squares_blend_weights(
    outputs: np.ndarray, y: np.ndarray, prior: np.ndarray, penalty: float
) -> np.ndarray:
    """Solve `fit_blend_weights` exactly for the summed squared error against `y`.

    `outputs` has the shape (rows, models), and `y` the shape (rows,).
    """
    scale = np.sqrt(penalty)
    return nnls(np.vstack([outputs, scale * np.eye(len(prior))]), np.append(y, scale * prior))[0]
