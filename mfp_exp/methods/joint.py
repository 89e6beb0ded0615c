"""MFP decomposed: structure from propagated noise, features from propagated values."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from mfp_exp.methods.method import DiffusionMethod, Observed
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.blocks import POSTPROCESS_COLUMNS, Part
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks
from mfp_exp.propagation.plan import Diffusion
from mfp_exp.settings import Count, NonNegative

# Variation below this fraction of a column's mean is float32 rounding error.
ROUNDING_TOLERANCE = 1e-5
# The norm of a row of a node's own values, and of a row of each propagated block.
OWN_VALUES_NORM = 3.0
BLOCK_NORM = 2.3


@dataclass(frozen=True, kw_only=True)
class JointView(DiffusionMethod):
    """Concatenates, with W = D^-1 A and t = `depth`:

    - the node's own centred values, 0 where missing, and its observed mask if at most `width` wide;
    - W, W^(t/2) and W^(2t) times those values, projected to `width` columns if wider;
    - W^t, W^(4t) and W^(16t) times `width` columns of noise.

    Propagated blocks are centred and their rows normalised, so that their weight depends on
    neither the features' units nor a node's degree. `balance` weights the propagated values.
    """

    width: Count = 256
    depth: Count = 8
    balance: NonNegative = 1.0

    def width_for(self, num_features: int) -> int:
        return num_features + 4 * min(num_features, self.width) + 3 * self.width

    def parts(self, observed: Observed) -> list[Part]:
        x = observed.x
        mean, row_norm = fit_mean_and_norm(observed)
        # The values are centred in the output, which avoids a copy of `x`.
        centre = partial(_centre_block, mean=mean.cpu(), factor=OWN_VALUES_NORM / row_norm)
        parts = [Part(x, Diffusion(steps=0, mu=np.nan), centre)]
        parts += self.build_value_parts(x, observed, self.balance, mean, row_norm)
        if 0 < x.shape[1] <= self.width and observed.fitted("holes", lambda: bool(x.isnan().any())):
            observed_mask = (~x.isnan()).float()
            observed_rates = observed.fitted("known shares", lambda: observed_mask.mean(0))
            parts.append(build_scaled_part(observed_mask.sub_(observed_rates), x.shape[1] ** -0.5))
        return parts + self.build_structure_parts(observed)

    def build_value_parts(
        self,
        x: torch.Tensor,
        observed: Observed,
        weight: float,
        mean: torch.Tensor | float = 0,
        row_norm: float = 1,
    ) -> list[Part]:
        """Return the propagated blocks of (`x` - `mean`) / `row_norm`, with 0 where missing."""
        if x.shape[1] == 0:
            return []
        projection = None
        if x.shape[1] > self.width:
            keys = keyed_random.derive_keys(
                observed.seed, keyed_random.Stream.IMPUTATION, np.arange(self.width)
            )
            projection = keyed_random.sample_normal(keys, range(x.shape[1]), x.device)
        projected = observed.allocate(len(x), min(x.shape[1], self.width))
        for rows in iter_row_chunks(*x.shape):
            values = (x[rows] - mean).div_(row_norm).float().nan_to_num_(0)
            projected[rows] = values if projection is None else values @ projection
        depths = sorted({1, max(1, self.depth // 2), 2 * self.depth})
        plans = [Diffusion(steps=steps, clamp=False, symmetric=False) for steps in depths]
        return [_build_normalised_part(projected, plan, weight, observed) for plan in plans]

    def build_structure_parts(self, observed: Observed) -> list[Part]:
        """Return the three blocks of propagated noise."""
        return [
            build_noise_part(
                observed, self.width, self.depth * 4**index, 3 * observed.seed + index, 1
            )
            for index in range(3)
        ]


def fit_mean_and_norm(observed: Observed) -> tuple[torch.Tensor, float]:
    """Return the column means, and the root mean square norm of a complete centred row."""
    mean, deviation = observed.fitted(
        "moments", lambda: compute_observed_moments(observed.x, constant_deviation=0)
    )
    return mean, float(deviation.square().sum().sqrt()) or 1.0


def build_noise_part(observed: Observed, width: int, steps: int, seed: int, weight: float) -> Part:
    """Return W^`steps` times `width` columns of noise, normalised and scaled by `weight`."""
    all_missing = observed.x.new_full((len(observed.x), 1), torch.nan)
    plan = Diffusion(steps=steps, views=width, sigma=1, seed=seed, symmetric=False)
    return _build_normalised_part(all_missing, plan, weight, observed)


def build_scaled_part(x: torch.Tensor, factor: float) -> Part:
    """Return `factor` * `x` as a part that is not propagated."""
    return Part(x, Diffusion(steps=0), partial(_scale_block, factor=factor))


def _scale_block(block: torch.Tensor, _columns: slice, factor: float) -> None:
    block.mul_(factor)


def _centre_block(block: torch.Tensor, columns: slice, mean: torch.Tensor, factor: float) -> None:
    mean = mean[columns].to(block.device)
    for rows in iter_row_chunks(*block.shape):
        block[rows] = (block[rows] - mean).mul_(factor).nan_to_num_(0)


def _build_normalised_part(
    x: torch.Tensor, plan: Diffusion, weight: float, observed: Observed
) -> Part:
    group_count = -(-plan.compute_width(x.shape[1]) // POSTPROCESS_COLUMNS)
    target_norm = weight * BLOCK_NORM / group_count**0.5
    return Part(
        x,
        plan,
        partial(_normalise_block, target_norm=target_norm, rows=observed.adjacency.original_rows),
    )


def _normalise_block(
    block: torch.Tensor, _columns: slice, target_norm: float, rows: np.ndarray | slice
) -> None:
    """Centre the columns, and scale rows towards `target_norm`, preserving their order by norm.

    A deep block is a constant plus a far smaller signal, and any new edge shifts the constant.
    The mean is therefore not stored, but recomputed over the same `rows` as in fitting.
    """
    mean = block[rows].mean(0)
    squared_norms = torch.linalg.vector_norm(block.sub_(mean), dim=1, keepdim=True).square_()
    floor = squared_norms[rows].median() / 4 + ROUNDING_TOLERANCE**2 * mean.square().sum() + 1e-30
    block.mul_(squared_norms.add_(floor).rsqrt_().mul_(target_norm))
