"""Draws for a column with frequent exact values, such as its zeros or a cap.

Adding an error to a prediction would never land on such a value. So a draw comes from the
held-out cells with the nearest predictions, as in predictive mean matching.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.settings import Storable

# A spike holds at least this many observed values, and this fraction of them.
MIN_SPIKE_COUNT, MIN_SPIKE_FRACTION = 5, 0.02
MAX_DONORS, WINDOW_RANGE = 4000, (8, 64)
# Multiplying a uniform number by this leaves a fractional part that is independent of it.
_DIGIT_SHIFT = 1009


def find_spikes(data: np.ndarray, step: float | None) -> np.ndarray:
    """Return the values of `data` that are frequent, and far more so than those a `step` away."""
    values, counts = np.unique(data[~np.isnan(data)], return_counts=True)
    adjacent_counts = np.zeros(len(values))
    if step:
        adjacent = np.diff(values) < 1.5 * step
        adjacent_counts[1:] += adjacent * counts[:-1]
        adjacent_counts[:-1] += adjacent * counts[1:]
    frequent = counts >= max(MIN_SPIKE_COUNT, MIN_SPIKE_FRACTION * counts.sum())
    return values[frequent & (counts > adjacent_counts + 3 * np.sqrt(adjacent_counts))]


@dataclass(frozen=True)
class SpikeSampler(Storable):
    """Predictive mean matching. Donors are observed cells, sorted by held-out prediction."""

    predictions: np.ndarray
    centres: np.ndarray
    """A spike's value, or else a line's estimate from the prediction."""
    slopes: np.ndarray
    """That line's slope, or 0 for a spike."""
    residuals: np.ndarray
    """The value less the centre, in units of the prediction's scale."""
    bounds: np.ndarray
    """2 x donors: the range of the observed values between the two spikes around each donor."""
    weights: np.ndarray
    """They give each spike the frequency that it has among all observed values."""

    @classmethod
    def fit(
        cls,
        data: np.ndarray,
        step: float | None,
        predictions: np.ndarray,
        scales: np.ndarray,
        truth: np.ndarray,
    ) -> Self | None:
        """Return None if the column `data` has no spike. The other arrays are of held-out cells."""
        observed = data[~np.isnan(data)]
        spikes = find_spikes(observed, step)
        if not len(spikes) or not np.ptp(observed):
            return None
        if len(truth) < WINDOW_RANGE[0] or not np.ptp(predictions):
            # Without predictions to tell them apart, every observed cell is a donor.
            truth, predictions, scales = observed, np.zeros(len(observed)), np.ones(len(observed))
        donors = np.arange(0, len(truth), -(-len(truth) // MAX_DONORS))
        donors = donors[np.argsort(predictions[donors], kind="stable")]
        truth, predictions, scales = truth[donors], predictions[donors], scales[donors]
        segments, all_segments = (_find_segments(spikes, y) for y in (truth, observed))
        lows, highs = np.full((2, 2 * len(spikes) + 1), [[np.inf], [-np.inf]])
        np.minimum.at(lows, all_segments, observed)
        np.maximum.at(highs, all_segments, observed)
        centres, slopes, between = truth.copy(), np.zeros(len(truth)), segments % 2 == 0
        if between.sum() > 2 and np.ptp(predictions[between]):
            offsets = predictions[between] - predictions[between].mean()
            slopes[between] = np.clip(offsets @ truth[between] / (offsets @ offsets), 0, 1)
            centres[between] = truth[between].mean() + slopes[between] * offsets
        return cls(
            predictions,
            centres,
            slopes,
            (truth - centres) / scales,
            np.stack([lows, highs])[:, segments],
            np.bincount(all_segments)[segments] / np.bincount(segments)[segments],
        )

    def draw(self, predictions: np.ndarray, scales: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return, for each standard normal score, that quantile of the nearest donors' values."""
        donor_count, levels = len(self.predictions), ndtr(scores)
        window = min(donor_count, int(np.clip(donor_count**0.6, *WINDOW_RANGE)))
        matched = predictions.clip(self.predictions[0], self.predictions[-1])
        first, last = (self.predictions.searchsorted(matched, side) for side in ("left", "right"))
        # The window moves at random over donors with equal predictions.
        slack = (last - first - window).clip(0)
        starts = (first + last - window - slack) // 2
        starts += (levels * _DIGIT_SHIFT % 1 * (slack + 1)).astype(np.int64)
        starts, drawn = starts.clip(0, donor_count - window), np.empty(len(scores))
        for rows in iter_row_chunks(len(scores), window):
            donors = starts[rows, None] + np.arange(window)
            shifts = self.slopes[donors] * (predictions[rows, None] - self.predictions[donors])
            values = self.centres[donors] + shifts + scales[rows, None] * self.residuals[donors]
            values = values.clip(*self.bounds[:, donors])
            order = values.argsort(1, kind="stable")
            cumulative = np.take_along_axis(self.weights[donors], order, 1).cumsum(1)
            ranks = (cumulative < levels[rows, None] * cumulative[:, -1:]).sum(1)
            drawn[rows] = np.take_along_axis(values, order, 1)[np.arange(len(ranks)), ranks]
        return drawn


def _find_segments(spikes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return an odd index for a value at a spike, and an even one for a value between spikes."""
    return spikes.searchsorted(values, "left") + spikes.searchsorted(values, "right")
