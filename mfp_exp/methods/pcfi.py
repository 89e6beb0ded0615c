"""Pseudo-confidence-based feature imputation (Um et al., ICLR 2023)."""

import math
from dataclasses import dataclass

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.propagation.engine import diffuse, smooth_features
from mfp_exp.propagation.hops import compute_hop_distances
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Decay, OpenFraction, Whole

# The lower bound of a confidence, which avoids float32 underflow.
MIN_CONFIDENCE = 1e-25


def compute_confidence(*decays: tuple[float, torch.Tensor]) -> torch.Tensor:
    """Return the product of base^hops over the (base, hops) pairs, shaped like hops."""
    exponent = torch.stack([hops.clamp_max(1e9) * math.log(base) for base, hops in decays]).sum(0)
    return exponent.clamp_min_(math.log(MIN_CONFIDENCE)).exp_()


def diffuse_with_confidence(
    x: torch.Tensor, adjacency: Adjacency, confidences: torch.Tensor, steps: int
) -> torch.Tensor:
    """`steps` times: X <- A(C ⊙ X) ⊘ (AC), and reset the observed values.

    In V = C ⊙ X that is the engine's neighbourhood mean, times a fixed multiplier for each entry.

    Args:
        x: Shape (nodes, features), with NaN for a missing value.
        adjacency: A.
        confidences: C, shaped like `x`.
        steps: The number of steps.

    Returns:
        The imputed matrix, shaped like `x`.
    """
    multipliers = confidences / smooth_features(confidences, adjacency, symmetric=False)
    weighted = diffuse(
        x * confidences, adjacency, Diffusion(steps=steps, symmetric=False), multipliers=multipliers
    )
    return torch.where(x.isnan(), weighted.div_(confidences), x)


@dataclass(frozen=True, kw_only=True)
class PCFI(FeatureMethod):
    """Diffuse with C = α^hops, then X += β(1 - C) ⊙ [(C ⊙ (X - mean))R].

    R holds the columns' correlations, with a zero diagonal.
    """

    alpha: OpenFraction = 0.7
    beta: Decay = 0.0001
    steps: Whole = 100

    def features(self, observed: Observed) -> torch.Tensor:
        confidences = compute_confidence(
            (self.alpha, compute_hop_distances(~observed.x.isnan(), observed.adjacency))
        )
        x = diffuse_with_confidence(observed.x, observed.adjacency, confidences, self.steps)
        columns, mean, correlations = observed.fitted("correlations", lambda: _fit_correlations(x))
        centred, confidences = x[:, columns] - mean, confidences[:, columns]
        return x.index_add_(
            1,
            columns,
            (1 - confidences) * ((confidences * centred) @ correlations),
            alpha=self.beta,
        )


def _fit_correlations(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the non-constant columns, their means, and their off-diagonal correlations."""
    mean = x.mean(0)
    centred = x - mean
    norms = centred.square().sum(0).sqrt()
    # A constant column correlates with nothing, and at 99% missing most are constant.
    columns = (norms > 1e-6 * x.square().sum(0).sqrt()).nonzero()[:, 0]
    normalised = centred[:, columns] / norms[columns]
    return columns, mean[columns], (normalised.T @ normalised).fill_diagonal_(0)
