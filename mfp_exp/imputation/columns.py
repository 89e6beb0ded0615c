"""One column to impute: its input values, its encoding as model features, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mfp_exp.encoders.category_codes import encode_one_hot
from mfp_exp.learners.heavy_tails import HEAVY_KURTOSIS
from mfp_exp.methods.normal_scores import Knots, compute_normal_scores, fit_normal_knots
from mfp_exp.settings import Storable

# This many of a column's most frequent categories become indicator features.
MAX_INDICATORS = 8
# The most frequent categories that fit in this many cells can be imputed.
CATEGORY_CELLS, CATEGORY_COUNT_RANGE = 2**28, (32, 4096)


class ImputationColumn(NamedTuple):
    """The input values of one column."""

    data: np.ndarray
    """float64 numbers or category codes, with NaN where missing."""
    categorical: bool = False
    step: float | None = None
    """Imputed values are rounded to a multiple of this before they are scored."""


ColumnReader = Callable[[list[int], np.ndarray | slice], list[ImputationColumn]]
"""Maps column indices and row indices to those columns' values."""


class ImputedColumn(NamedTuple):
    """The result for one column. Each array has one entry for each missing value."""

    nodes: np.ndarray
    values: np.ndarray
    """NaN only if the column has no observed value."""
    strategy: str
    """`model`, `graph`, `mean`, `mode`, or a baseline's name."""
    errors: dict[str, float]
    """Each strategy's error on the test cells."""
    uncertainty: dict[str, np.ndarray]
    """`low` and `high`, or `probability`."""
    draws: np.ndarray
    """Draws x missing values."""

    def get_values(self, draw: int | None) -> np.ndarray:
        """Return the draw at index `draw`, or for None the imputed values."""
        return self.values if draw is None else self.draws[draw]

    def take(self, indices: np.ndarray) -> "ImputedColumn":
        return self._replace(
            nodes=self.nodes[indices],
            values=self.values[indices],
            uncertainty={name: array[indices] for name, array in self.uncertainty.items()},
            draws=self.draws[:, indices],
        )


@dataclass(frozen=True)
class FeatureEncoder(Storable):
    """Encodes a column's numbers or codes as features with a mean of 0 and a variance near 1.

    A number becomes its z-score, and if it is heavy-tailed also its normal score. A binary column
    becomes one standardised indicator, and any other categorical one up to `MAX_INDICATORS`.
    """

    categorical: bool
    step: float | None
    mean: float
    deviation: float
    low: float
    high: float
    knots: Knots | None
    """The quantile transform of a heavy-tailed column."""
    codes: np.ndarray
    """The categories by decreasing frequency. A numeric column of 0 and 1 has them too."""
    frequencies: np.ndarray
    """The relative frequency of each of `codes`."""

    @classmethod
    def fit(cls, column: ImputationColumn) -> "FeatureEncoder":
        """Fit to the observed values of `column`."""
        values = column.data[~np.isnan(column.data)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (np.nan, np.nan)
        mean = float(values.mean()) if high > low else low
        deviation = float(values.std()) if high > low else 1.0
        is_binary = column.step == 1 and (low, high) == (0, 1)
        knots, codes, frequencies = None, np.empty(0, np.int64), np.empty(0)
        if column.categorical or is_binary:
            counts = np.bincount(values[values >= 0].astype(np.int64))
            max_count = int(np.clip(CATEGORY_CELLS // len(column.data), *CATEGORY_COUNT_RANGE))
            codes = np.argsort(-counts, kind="stable")[: min(max_count, np.count_nonzero(counts))]
            frequencies = counts[codes] / len(values)
        elif high > low and np.mean(((values - mean) / deviation) ** 4) > HEAVY_KURTOSIS:
            knots = fit_normal_knots(values)
        return cls(
            column.categorical, column.step, mean, deviation, low, high, knots, codes, frequencies
        )

    @property
    def is_discrete(self) -> bool:
        return bool(len(self.codes))

    @property
    def width(self) -> int:
        """The number of encoded features, which is 0 for a constant or empty column."""
        if not self.high > self.low:
            return 0
        if len(self.codes) > 2:
            return min(len(self.codes), MAX_INDICATORS)
        return 1 if self.knots is None else 2

    @property
    def mean_or_mode(self) -> float:
        return float(self.codes[0]) if self.is_discrete else self.mean

    def transform(self, data: np.ndarray) -> np.ndarray:
        """Return the encoded features of `data`, as rows x `width`, with NaN where missing."""
        if self.is_discrete:
            indices = slice(1, 2) if len(self.codes) == 2 else slice(self.width)
            frequencies = self.frequencies[indices]
            # The floor keeps a rare category from getting the variance of a frequent one.
            scales = np.sqrt(frequencies * (1 - frequencies)).clip(0.2)
            return ((encode_one_hot(data, self.codes[indices]) - frequencies) / scales).astype(
                np.float32
            )
        # New data may lie far outside the fitted range.
        margin = self.high - self.low
        encoded = [self.standardise(data.clip(self.low - margin, self.high + margin))]
        if self.knots is not None:
            encoded.append(compute_normal_scores(data, self.knots))
        return np.column_stack(encoded).astype(np.float32)[:, : self.width]

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation

    def unstandardise(self, z_scores: np.ndarray) -> np.ndarray:
        return self.mean + self.deviation * z_scores

    def compute_ranks(self, data: np.ndarray) -> np.ndarray:
        """Return each value's index in `codes`, or -1 if it is missing or absent from them."""
        ranks = np.full(self.codes.max() + 3, -1)
        ranks[self.codes] = np.arange(len(self.codes))
        return ranks[np.nan_to_num(data, nan=-1).clip(-1, len(ranks) - 2).astype(np.int64)]

    def round_and_clip(
        self,
        values: np.ndarray,
        rounding: Any = np.round,
        unbounded_mask: np.ndarray | bool = False,
    ) -> np.ndarray:
        """Round to multiples of `step`, and clip all but `unbounded_mask` to the observed range."""
        values = rounding(values / self.step) * self.step if self.step else values
        return np.where(unbounded_mask, values, values.clip(self.low, self.high))

    def compute_losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return each cell's 0-1 loss, or for a number its squared standardised error."""
        if self.categorical:
            return (predicted != truth).astype(np.float64)
        return ((predicted - truth) / self.deviation) ** 2

    def compute_error(self, losses: np.ndarray) -> float:
        """Return the error rate of categories, or the RMSE in the column's own units."""
        return float(losses.mean() if self.categorical else losses.mean() ** 0.5 * self.deviation)
