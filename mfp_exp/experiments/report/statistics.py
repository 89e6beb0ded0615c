"""Confidence intervals over seeds."""

import math
from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit


class Interval(NamedTuple):
    """A mean, its confidence bounds, and the number of seeds."""

    mean: float
    low: float
    high: float
    seed_count: int


def compute_confidence_interval(values: pd.Series, comparison_count: int = 1) -> Interval:
    """Return Student's 95% confidence interval of the mean of `values`.

    Args:
        values: One value per seed. NaN is ignored, and a single value gives infinite bounds.
        comparison_count: The number of comparisons, for the Bonferroni correction.
    """
    values = values.dropna()
    mean, half_width = float(values.mean()), math.inf
    if len(values) > 1:
        half_width = float(stdtrit(len(values) - 1, 1 - 0.025 / comparison_count) * values.sem())
    return Interval(mean, mean - half_width, mean + half_width, len(values))


def get_metric_by_seed(jobs: pd.DataFrame, metric: str, **settings: object) -> pd.Series:
    """Return `metric` of the jobs that match `settings`, indexed by seed for paired arithmetic."""
    for name, value in settings.items():
        jobs = jobs[jobs[name] == value]
    return jobs.groupby("seed")[metric].mean()


def compute_mean_and_std(jobs: pd.DataFrame, group_keys: list[str], metric: str) -> pd.DataFrame:
    """Return the percent mean, sample standard deviation and seed count of each group."""
    columns = {f"{metric}_mean": "mean", f"{metric}_std": "std", "seeds": "count"}
    groups = jobs.assign(percent=100 * jobs[metric]).groupby(group_keys, observed=True)
    return groups["percent"].agg(**columns)
