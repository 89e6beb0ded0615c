"""The means and category frequencies of private columns, estimated from a local release."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mfp_exp.errors import InputError
from mfp_exp.io.release import Release
from mfp_exp.io.reports import MISSING_CODE, Query
from mfp_exp.settings import OpenFraction, check_arguments

COLUMNS = ["column", "statistic", "category", "estimate", "low", "high", "reports"]
# Uniform responses added when estimating a variance, so that a count of 0 does not make it 0.
PSEUDOCOUNT = 4


@check_arguments
def estimates(path: str | Path, confidence: OpenFraction = 0.95) -> pd.DataFrame:
    """Estimate each number's mean, and the frequency of each category and of missing values.

    A frequency (`share`) is a fraction of all nodes, and is unbiased. A mean is of the observed
    values, clipped to their bounds: the ratio of their unbiased sum and count. So an estimate may
    lie outside the feasible range, but its interval does not. Intervals cover the noise of the
    release, and not the sampling of this table from a population.

    Args:
        path: The directory of a release with a local guarantee.
        confidence: The intervals' confidence level.

    Returns:
        A row for each statistic, with the columns `column`, `statistic` (mean, share or missing),
        `category`, `estimate`, `low`, `high` and `reports` (the number of responses).
    """
    release = Release.open(path)
    if release.manifest["format"] == 1:
        raise InputError(f"{release.directory} has format 1, and estimates need format 2")
    if release.manifest["guarantee"] != "local":
        raise InputError(
            f"{release.directory} holds scores for a label, not columns: estimates need a "
            "release with no label, or with method.aim=false"
        )
    return estimate_statistics(release.queries, release.features, confidence)


def estimate_statistics(
    queries: list[Query], reports: np.ndarray, confidence: float
) -> pd.DataFrame:
    """Return the table of `estimates` for `reports`, whose first columns answer `queries`."""
    z_score, rows = float(ndtri((1 + confidence) / 2)), []
    for query, column in zip(queries, reports.T, strict=False):
        codes = column[~np.isnan(column)].astype(int) + query.missing
        counts = _ResponseCounts(query, np.bincount(codes, minlength=query.code_count), len(column))
        rows += [(query.name, *row, len(codes)) for row in _iter_statistics(counts, z_score)]
    return pd.DataFrame(rows, columns=COLUMNS)


class _ResponseCounts:
    """The histogram of one query's responses, with `MISSING_CODE` first.

    A `function` of the code is an array of the histogram's shape.
    """

    def __init__(self, query: Query, counts: np.ndarray, node_count: int) -> None:
        self.query, self.counts, self.node_count = query, counts, node_count

    def estimate_mean(self, function: np.ndarray) -> float:
        """Estimate the mean of `function` over the true codes of all nodes."""
        return self.counts @ self._debias(function) / (self.counts.sum() or np.nan)

    def estimate_standard_error(self, function: np.ndarray, rounding_variance: float = 0) -> float:
        """Estimate the standard error of `estimate_mean`, for a bound on the rounding variance."""
        response_count, debiased = max(1, self.counts.sum()), self._debias(function)
        frequencies = (self.counts + PSEUDOCOUNT / len(function)) / (
            self.counts.sum() + PSEUDOCOUNT
        )
        variance = frequencies @ (debiased - frequencies @ debiased) ** 2
        # The finite population correction applies to the variance of the true values alone.
        true_variance = self.estimate_mean(function**2) - self.estimate_mean(function) ** 2
        true_variance = np.clip(true_variance - rounding_variance, 0, variance)
        corrected = variance - response_count / self.node_count * true_variance
        min_variance = (1 - self.query.keep_probability) * variance
        return float(max(corrected, min_variance) / response_count) ** 0.5

    def _debias(self, function: np.ndarray) -> np.ndarray:
        keep_probability = self.query.keep_probability
        return (function - (1 - keep_probability) * function.mean()) / keep_probability


def _iter_statistics(counts: _ResponseCounts, z_score: float) -> Iterator[tuple[Any, ...]]:
    query = counts.query
    codes = np.arange(query.code_count) - query.missing

    def append_interval(estimate: float, error: float) -> np.ndarray:
        interval = np.clip([estimate - z_score * error, estimate + z_score * error], 0, 1)
        return np.array([estimate, *np.where(np.isnan(interval), (0, 1), interval)])

    def estimate_frequency(code: int) -> np.ndarray:
        indicator = 1.0 * (codes == code)
        error = counts.estimate_standard_error(indicator)
        return append_interval(counts.estimate_mean(indicator), error)

    if query.bounds is not None:
        is_observed, step = 1.0 * (codes >= 0), 1 / (query.levels - 1)
        observed_rate, error = counts.estimate_mean(is_observed), np.inf
        total = counts.estimate_mean(is_observed * codes * step)
        mean = total / observed_rate if observed_rate > 0 else np.nan
        # If the ratio's denominator may be near 0, the interval is the declared bounds.
        if observed_rate > 2 * z_score * counts.estimate_standard_error(is_observed):
            deviations = is_observed * (codes * step - mean)
            error = counts.estimate_standard_error(deviations, step**2 / 4) / observed_rate
        low, high = query.bounds
        yield "mean", "", *(low + (high - low) * append_interval(mean, error))
    for code, category in enumerate(query.categories or ()):
        yield "share", category, *estimate_frequency(code)
    if query.missing:
        yield "missing", "", *estimate_frequency(MISSING_CODE)
