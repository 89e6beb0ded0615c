"""Reconstruction attacks that copy retained values directly from a method's output.

`output` has shape (nodes, output features). `retained` has shape (nodes, features), and is NaN
where the mask dropped a value. `claims` has that shape too, and is NaN where an attack abstains.
"""

import math
from typing import NamedTuple

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.privacy.exposure import split_views
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks
from mfp_exp.propagation.engine import smooth_features

# Fewer retained entries than this could be collinear by coincidence.
MIN_COLLINEAR_ENTRIES = 8


class Recovery(NamedTuple):
    fraction: float
    """The fraction of retained entries that are claimed with their exact values."""
    precision: float
    """The fraction of claims that are such entries."""


def claim_repeated_values(output: torch.Tensor, num_features: int) -> torch.Tensor:
    """Return as claims the values that two views agree on. This needs no graph."""
    views = split_views(output, num_features)
    claims = torch.full_like(views[0], torch.nan)
    for rows in iter_row_chunks(*output.shape) if len(views) > 1 else ():
        ordered = torch.stack([view[rows] for view in views], dim=-1).sort().values
        repeated = ordered[..., 1:] == ordered[..., :-1]
        # The median of the repeats is the clamped value even if two other views coincide.
        claims[rows] = torch.where(repeated, ordered[..., 1:], torch.nan).nanmedian(-1).values
    return claims


def claim_largest_residuals(
    output: torch.Tensor, num_features: int, adjacency: Adjacency, count: int
) -> torch.Tensor:
    """Return as claims the `count` entries with the largest |Z - ÂZ| in any view Z."""
    views = split_views(output, num_features)
    values, largest = views[0], torch.zeros_like(views[0])
    for view in views:
        residual = (view - smooth_features(view, adjacency)).abs_()
        values, largest = torch.where(residual > largest, view, values), largest.maximum(residual)
    threshold = largest.flatten().kthvalue(largest.numel() - max(count, 1) + 1).values
    # Entries that tie at a residual of 0 are not claimed.
    claimed_mask = (
        largest > threshold if threshold == 0 and count < largest.numel() else largest >= threshold
    )
    return torch.where(claimed_mask, values, torch.nan)


def score_claims(claims: torch.Tensor, retained: torch.Tensor) -> Recovery:
    """Score an attack. Its fraction is 0 unless it beats claiming each column's median."""
    claim_count, retained_count = int((~claims.isnan()).sum()), int((~retained.isnan()).sum())
    correct_count = int(torch.isclose(claims, retained, rtol=1e-6, atol=0).sum())
    if not correct_count:
        return Recovery(0.0, 0.0)
    medians = retained.nanmedian(0).values
    baseline = float(((retained == medians).float().mean(0) * (~claims.isnan()).sum(0)).sum())
    baseline_std = math.sqrt(baseline * max(0, 1 - baseline / claim_count))
    is_significant = correct_count > baseline + 3 * baseline_std
    fraction = correct_count / retained_count if is_significant else 0.0
    return Recovery(fraction, correct_count / claim_count)


def compute_copied_fraction(output: torch.Tensor, retained: torch.Tensor) -> float:
    """Return the fraction of non-constant columns of which the first view is an affine copy."""
    view = split_views(output, retained.shape[1])[0].masked_fill(retained.isnan(), torch.nan)
    mean, std = compute_observed_moments(retained, 0)
    view_mean, view_std = compute_observed_moments(view, 0)
    count = (~retained.isnan()).sum(0)
    covariance = ((retained - mean) * (view - view_mean)).nansum(0) / count
    is_testable = (count >= MIN_COLLINEAR_ENTRIES) & (std > 0)
    is_copied = (covariance.abs() > (1 - 1e-6) * std * view_std) & (view_std > 0)
    return float((is_copied & is_testable).sum() / is_testable.sum().clamp_min(1))


def compute_advantage(
    output: torch.Tensor, retained: torch.Tensor, *, is_sign_known: bool = True
) -> float:
    """Return TPR - FPR for predicting from the first view that a value exceeds its column's mean.

    Under ε-local differential privacy this is at most tanh(ε / 2).

    Args:
        is_sign_known: Whether the view increases with the value. If not, the sign is fitted on
            half of the nodes and the other half is scored.
    """
    view, mean = split_views(output, retained.shape[1])[0], compute_observed_moments(retained)[0]
    predicted = view > view.mean(0)
    if not is_sign_known:
        predicted = predicted[1::2] ^ (((retained[::2] - mean) * predicted[::2]).nansum(0) < 0)
        retained = retained[1::2]
    is_high, is_low = retained > mean, retained <= mean
    high_count, low_count = is_high.sum(0), is_low.sum(0)
    true_positive_rate = (predicted & is_high).sum(0) / high_count.clamp_min(1)
    false_positive_rate = (predicted & is_low).sum(0) / low_count.clamp_min(1)
    weights = high_count * low_count / (high_count + low_count).clamp_min(1)
    advantages = true_positive_rate - false_positive_rate
    return float((advantages * weights).sum() / weights.sum().clamp_min(1e-9))
