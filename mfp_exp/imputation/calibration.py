"""Prediction intervals and category probabilities, calibrated on held-out cells."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from mfp_exp.data.target import COVERAGE
from mfp_exp.imputation.columns import FeatureEncoder
from mfp_exp.imputation.spikes import SpikeSampler
from mfp_exp.settings import Storable

_INTERVAL_Z = float(ndtri((1 + COVERAGE) / 2))
# Residual quantiles are stored at these z-scores, which include both ends of an interval.
Z_GRID = np.linspace(-2 * _INTERVAL_Z, 2 * _INTERVAL_Z, 41)
BIN_SIZE, MAX_BINS = 200, 8
# Fewer residuals do not determine the tails, so Student's t replaces their empirical quantiles.
MIN_RESIDUAL_COUNT = 40
# A prediction counts as exact if its interval is narrower than this many standard deviations.
MAX_EXACT_WIDTH = 0.05


class Prediction(NamedTuple):
    """Uncalibrated predictions for some cells of one column. Both arrays are rows x candidates."""

    values: np.ndarray
    """A number has one candidate. Category codes are sorted by decreasing probability."""
    weights: np.ndarray
    """The scale of a number's error, or each category's probability."""

    @classmethod
    def concatenate(cls, parts: list["Prediction"]) -> "Prediction":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray | slice) -> "Prediction":
        return Prediction(self.values[rows], self.weights[rows])


def predict_constant(encoder: FeatureEncoder, row_count: int) -> Prediction:
    """Return the column's mean and standard deviation, or its mode and that one's frequency."""
    weight = encoder.frequencies[0] if encoder.is_discrete else encoder.deviation
    return Prediction(
        np.full((row_count, 1), encoder.mean_or_mode), np.full((row_count, 1), weight)
    )


@dataclass(frozen=True)
class ConformalInterval(Storable):
    """Split conformal prediction for a numeric column, in bins of the predicted value.

    The quantile at z-score z is `value + scale * q(z)`, where q is the empirical quantile
    function of `(truth - value) / scale` among the held-out cells of the value's bin.
    """

    bin_edges: np.ndarray
    """The inner edges of the bins."""
    quantiles: np.ndarray
    """Bins x `Z_GRID`."""
    spike_sampler: SpikeSampler | None = None
    """Replaces `quantiles` in the draws of a column with frequent exact values."""

    @classmethod
    def fit(cls, prediction: Prediction, truth: np.ndarray) -> "ConformalInterval":
        """Calibrate on held-out cells, whose observed values are `truth`."""
        residuals = (truth - prediction.values[:, 0]) / prediction.weights[:, 0]
        levels = ndtr(Z_GRID)
        if len(residuals) < MIN_RESIDUAL_COUNT:
            scale = np.mean(residuals**2) ** 0.5 if len(residuals) else 1
            return cls(np.empty(0), scale * stdtrit(max(1, len(residuals)), levels)[None])
        edges, bins = _split_into_bins(prediction.values[:, 0])
        quantiles = [np.quantile(residuals[rows], levels, method="weibull") for rows in bins]
        return cls(edges, np.array(quantiles))

    def impute(
        self, encoder: FeatureEncoder, prediction: Prediction
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the imputed values, and their intervals as `low` and `high`."""
        low, high, unbounded_mask = self._compute_interval(encoder, prediction)
        values = encoder.round_and_clip(prediction.values[:, 0], unbounded_mask=unbounded_mask)
        return values, {
            "low": np.minimum(values, encoder.round_and_clip(low, np.ceil, unbounded_mask)),
            "high": np.maximum(values, encoder.round_and_clip(high, np.floor, unbounded_mask)),
        }

    def draw(
        self, encoder: FeatureEncoder, prediction: Prediction, z_scores: np.ndarray, _: np.ndarray
    ) -> np.ndarray:
        """Return each row's predictive quantile at its standard normal score."""
        values = self._compute_quantiles(prediction, z_scores)
        unbounded_mask = self._compute_interval(encoder, prediction)[2]
        if self.spike_sampler is not None:
            means, scales = prediction.values[:, 0], prediction.weights[:, 0]
            matched = self.spike_sampler.draw(means, scales, z_scores)
            values = np.where(unbounded_mask, values, matched)
        return encoder.round_and_clip(values, unbounded_mask=unbounded_mask)

    def _compute_interval(
        self, encoder: FeatureEncoder, prediction: Prediction
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return both ends, and a mask of the exact predictions outside the observed range."""
        z_scores, values = np.full(len(prediction.values), _INTERVAL_Z), prediction.values[:, 0]
        low, high = (self._compute_quantiles(prediction, z) for z in (-z_scores, z_scores))
        is_exact = high - low < MAX_EXACT_WIDTH * encoder.deviation
        is_outside = np.maximum(values - encoder.high, encoder.low - values) > high - low
        has_valid_sign = ((values > 0) & (encoder.high > 0)) | ((values < 0) & (encoder.low < 0))
        return low, high, is_exact & is_outside & has_valid_sign

    def _compute_quantiles(self, prediction: Prediction, z_scores: np.ndarray) -> np.ndarray:
        bins = np.searchsorted(self.bin_edges, prediction.values[:, 0])
        residuals = np.empty(len(z_scores))
        for index, quantiles in enumerate(self.quantiles):
            residuals[bins == index] = np.interp(z_scores[bins == index], Z_GRID, quantiles)
        return prediction.values[:, 0] + prediction.weights[:, 0] * residuals


@dataclass(frozen=True)
class ProbabilityCalibrator(Storable):
    """Histogram binning of the top category's probability, interpolated between the bins.

    A bin's correction is `sum(is_correct - probability) / (row_count + prior_count)`.
    """

    bin_centres: np.ndarray
    """Each bin's mean uncalibrated probability."""
    corrections: np.ndarray

    @classmethod
    def fit(
        cls, prediction: Prediction, truth: np.ndarray, prior_count: int
    ) -> "ProbabilityCalibrator":
        """Calibrate on held-out cells, as if each bin had `prior_count` more calibrated ones."""
        probabilities = prediction.weights[:, 0]
        residuals = (prediction.values[:, 0] == truth) - probabilities
        bins = _split_into_bins(probabilities)[1]
        centres = [probabilities[rows].sum() / max(1, len(rows)) for rows in bins]
        corrections = [residuals[rows].sum() / (len(rows) + prior_count) for rows in bins]
        return cls(np.array(centres), np.array(corrections))

    def impute(
        self, _: FeatureEncoder, prediction: Prediction
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the most probable categories, and their calibrated `probability`."""
        probabilities = prediction.weights[:, 0]
        corrected = probabilities + np.interp(probabilities, self.bin_centres, self.corrections)
        return prediction.values[:, 0], {"probability": corrected.clip(0, 1)}

    def draw(
        self,
        encoder: FeatureEncoder,
        prediction: Prediction,
        z_scores: np.ndarray,
        sort_keys: np.ndarray,
    ) -> np.ndarray:
        """Return a category code for each standard normal score, by inverse transform sampling.

        `sort_keys` has one entry for each of `encoder.codes`. A high score draws a high key.
        """
        top_probabilities = self.impute(encoder, prediction)[1]["probability"]
        rows, ranks = np.arange(len(z_scores))[:, None], encoder.compute_ranks(prediction.values)
        # Categories that are not candidates divide the remaining mass by their frequencies.
        masses = np.tile(encoder.frequencies, (len(z_scores), 1))
        masses[rows, ranks] = 0
        masses *= ((1 - prediction.weights.sum(1)).clip(1e-9) / masses.sum(1).clip(1e-12))[:, None]
        masses[rows, ranks] = prediction.weights + 1e-9
        masses[rows, ranks[:, :1]] = 0
        masses *= ((1 - top_probabilities) / masses.sum(1).clip(1e-30))[:, None]
        masses[rows[:, 0], ranks[:, 0]] = top_probabilities + 1e-9
        order = np.argsort(sort_keys, kind="stable")
        cumulative = masses[:, order].cumsum(1)
        indices = (cumulative < ndtr(z_scores)[:, None] * cumulative[:, -1:]).sum(1)
        return encoder.codes[order[indices]].astype(np.float64)


def _split_into_bins(values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the inner edges of bins of about equal size, and each bin's rows. Ties share a bin."""
    bin_count, sorted_values = int(np.clip(len(values) // BIN_SIZE, 1, MAX_BINS)), np.sort(values)
    edges: list[float] = []
    start = 0
    # An edge lies halfway between two medians, so that a frequent value is far from every edge.
    median_indices = len(values) * np.arange(1, 2 * bin_count, 2) // (2 * bin_count)
    medians = np.unique(sorted_values[median_indices[median_indices < len(values)]])
    for edge in map(np.mean, pairwise(medians)):
        stop = int(np.searchsorted(sorted_values, edge, "right"))
        if min(stop - start, len(values) - stop) >= BIN_SIZE // 2:
            edges, start = [*edges, float(edge)], stop
    bins = np.searchsorted(edges, values)
    return np.array(edges), [np.flatnonzero(bins == index) for index in range(len(edges) + 1)]
