"""The specification of one diffusion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mfp_exp.propagation.chebyshev import make_chebyshev_steps, make_plain_steps
from mfp_exp.propagation.keyed_random import RandomKeys, Stream, derive_keys


class Columns(NamedTuple):
    """A range of output columns: the input column of each, and its noise and sampling keys."""

    sources: np.ndarray
    noise: RandomKeys
    sample: RandomKeys

    def select_range(self, first: int, count: int) -> "Columns":
        """Return up to `count` columns from index `first`."""
        selection = slice(first, first + count)
        noise, sample = (
            RandomKeys(salt, columns[selection]) for salt, columns in (self.noise, self.sample)
        )
        return Columns(self.sources[selection], noise, sample)


@dataclass(frozen=True, kw_only=True)
class Diffusion:
    """`views` runs of `steps` steps H <- ÂH, each clamping a sample of the observed entries.

    An observed entry is clamped in a view with `keep_probability`. The others start from
    N(`mu`, `sigma`) noise. `seed` determines both. The defaults give Feature Propagation.
    """

    steps: int
    views: int = 1
    keep_probability: float = 1.0
    mu: float = 0.0
    sigma: float = 0.0
    seed: int = 0
    pool: bool = False
    """Average the views instead of concatenating them."""
    clamp: bool = True
    """If false, observed entries only initialize the diffusion: the result is Â^steps H."""
    symmetric: bool = True
    """If false, step with D^-1 A, the neighbourhood mean, instead of Â."""
    along_weight: float | None = None
    """On a directed graph, A weights incoming edges by this and outgoing ones by its complement."""

    def compute_step_weights(self) -> np.ndarray:
        """Return the float32 kernels' step weights. Chebyshev's are used if noise dominates."""
        use_chebyshev = self.sigma and self.symmetric and self.along_weight is None
        return (make_chebyshev_steps if use_chebyshev else make_plain_steps)(self.steps)

    def compute_width(self, num_features: int) -> int:
        """Return the number of output columns for `num_features` input columns."""
        return num_features if self.pool else self.views * num_features

    def list_passes(self, outputs: range, num_features: int) -> list[Columns]:
        """Return the passes whose mean gives the columns `outputs`: one per pooled view."""
        output_indices = np.arange(outputs.start, outputs.stop)
        offsets = np.arange(self.views if self.pool else 1) * num_features
        return [
            Columns(
                output_indices % num_features,
                derive_keys(self.seed, Stream.NOISE, output_indices + offset),
                derive_keys(self.seed, Stream.VIEW, output_indices + offset),
            )
            for offset in offsets
        ]
