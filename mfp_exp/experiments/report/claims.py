"""The paper's claims, each as a range in which a per-seed quantity should lie.

A claim holds if the 95% confidence interval lies inside the range, and does not if it lies outside.
A claim about several settings gets its worst verdict, with Bonferroni correction.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from mfp_exp.experiments.report.published import TABLE2_ACCURACIES
from mfp_exp.experiments.report.statistics import (
    Interval,
    compute_confidence_interval,
    get_metric_by_seed,
)
from mfp_exp.experiments.report.style import get_method_style

VERDICTS = ("does not hold", "inconclusive", "holds")
# Differences of accuracy or F1, in percentage points, that count as a match and as no change.
MATCH_TOLERANCE, NO_CHANGE_TOLERANCE = 1.5, 1.0


class Claim(NamedTuple):
    """The statement `text`, which holds if the mean of `values` lies in [`low`, `high`].

    `values` is the `quantity` indexed by seed, or one such series for each named setting.
    """

    text: str
    quantity: str
    values: pd.Series | dict[str, pd.Series]
    low: float = 0
    high: float = math.inf


def get_verdict(estimate: Interval, low: float, high: float) -> str:
    """Return the entry of `VERDICTS` for the claim that the mean lies in [`low`, `high`]."""
    if estimate.seed_count > 1 and low <= estimate.low and estimate.high <= high:
        return "holds"
    return "does not hold" if estimate.high < low or estimate.low > high else "inconclusive"


def evaluate_claim(claim: Claim) -> dict[str, object] | None:
    """Return the claim's row of the claims table, or None if it has no values."""
    cases = claim.values if isinstance(claim.values, dict) else {"": claim.values}
    estimates = {
        case: compute_confidence_interval(values, len(cases)) for case, values in cases.items()
    }
    estimates = {case: estimate for case, estimate in estimates.items() if estimate.seed_count}
    if not estimates:
        return None
    verdicts = {
        case: get_verdict(estimate, claim.low, claim.high) for case, estimate in estimates.items()
    }
    worst_case = min(
        estimates, key=lambda case: (VERDICTS.index(verdicts[case]), estimates[case].mean)
    )
    mean, low, high, seed_count = estimates[worst_case]
    bounded = math.isfinite(claim.high)
    return {
        "claim": claim.text,
        "quantity": claim.quantity + (f", worst at {worst_case}" if worst_case else ""),
        "needs": f"{claim.low:g} to {claim.high:g}" if bounded else f"≥ {claim.low:g}",
        "ours": f"{mean:.2f} ({low:.2f} to {high:.2f})" if seed_count > 1 else f"{mean:.2f}",
        "seeds": seed_count,
        "verdict": verdicts[worst_case],
    }


def _get_scores(jobs: pd.DataFrame, metric: str = "f1", **settings: object) -> pd.Series:
    """Return `metric` in percent for the jobs that match `settings`, indexed by seed."""
    return 100 * get_metric_by_seed(jobs, metric, **settings)


def make_table2_claims(jobs: pd.DataFrame, dataset: str) -> Iterator[Claim]:
    mfp = _get_scores(jobs, "accuracy", method="mfp")

    def compute_margin(method: str) -> pd.Series:
        return mfp - _get_scores(jobs, "accuracy", method=method)

    if dataset in TABLE2_ACCURACIES:
        gap = mfp - TABLE2_ACCURACIES[dataset]["mfp"]
        yield Claim("MFP reaches its published accuracy", "ours − paper", gap, -MATCH_TOLERANCE)
    baselines = {
        get_method_style(name).label: compute_margin(name)
        for name in ("pagnn", "gcnmf", "pe", "lp", "rfp")
    }
    yield Claim("MFP beats FP", "MFP − FP", compute_margin("fp"))
    yield Claim("MFP beats the other baselines", "MFP − baseline", baselines)
    yield Claim(
        "MFP is close to the full GCN", "MFP − full", compute_margin("full"), -MATCH_TOLERANCE
    )
    yield Claim(
        "The retained values matter (implied)",
        "MFP − placebo",
        compute_margin("placebo"),
        NO_CHANGE_TOLERANCE,
    )


def make_figure2_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    for metric, scale in (("rmse_50", "raw"), ("standardised_rmse_50", "standardised")):
        random_rmse = get_metric_by_seed(jobs, metric, method="random")
        for method in ("fp", "mfp"):
            text = f"{get_method_style(method).label} is as far from X as noise is ({scale})"
            ratio = get_metric_by_seed(jobs, metric, method=method) / random_rmse
            yield Claim(text, "median RMSE ÷ Random's", ratio, 0.9, 1.1)


def make_figure3_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    weak_percent = _get_scores(jobs, "weak_correlation_share", method="mfp")
    yield Claim("Most of MFP's correlations are within ±0.1", "% of columns", weak_percent, 50)
    fp, mfp = (_get_scores(jobs, "correlation_magnitude", method=name) for name in ("fp", "mfp"))
    yield Claim("FP correlates more than MFP", "mean magnitude × 100, FP − MFP", fp - mfp)


def make_figure4_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    drops = {
        name: _get_scores(jobs, f"f1_{trained_on}_to_{trained_on}")
        - _get_scores(jobs, f"f1_{trained_on}_to_{tested_on}")
        for name, trained_on, tested_on in (
            ("X → X̂", "original", "output"),
            ("X̂ → X", "output", "original"),
        )
    }
    yield Claim("A model does not transfer between X and X̂", "drop in F1", drops, 5)


def make_figure5_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    for standardised, group in jobs.groupby("standardise"):
        scale, levels = "standardised" if standardised else "raw", sorted(set(group["homophily"]))
        f1 = {
            (method, homophily): _get_scores(group, method=method, homophily=homophily)
            for method in ("fp", "mfp")
            for homophily in levels
        }
        increments = {
            f"{get_method_style(method).label}, {after:g}": f1[method, after] - f1[method, before]
            for method in ("fp", "mfp")
            for before, after in pairwise(levels)
        }
        yield Claim(
            f"F1 rises with homophily ({scale})", "step in F1", increments, -NO_CHANGE_TOLERANCE
        )
        margins = {
            f"{homophily:g}": f1["mfp", homophily] - f1["fp", homophily] for homophily in levels
        }
        yield Claim(f"MFP beats FP at every homophily ({scale})", "MFP − FP", margins)


def make_figure6_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    f1_one_view, f1_five_views, f1_twenty_views = (_get_scores(jobs, eta=eta) for eta in (1, 5, 20))
    yield Claim("Five views beat one", "F1, η = 5 − η = 1", f1_five_views - f1_one_view)
    gain = f1_twenty_views - f1_five_views
    yield Claim(
        "More than five add little",
        "F1, η = 20 − η = 5",
        gain,
        -NO_CHANGE_TOLERANCE,
        NO_CHANGE_TOLERANCE,
    )


def make_figure7_claims(jobs: pd.DataFrame, dataset: str) -> Iterator[Claim]:
    def get_f1(method: str, gamma: int) -> pd.Series:
        return _get_scores(jobs, method=method, gamma=gamma)

    start_gamma = 64 if dataset == "pubmed" else 16
    change = get_f1("mfp", 128) - get_f1("mfp", start_gamma)
    quantity = f"F1, γ = 128 − γ = {start_gamma}"
    yield Claim(
        f"MFP is flat from γ = {start_gamma}",
        quantity,
        change,
        -NO_CHANGE_TOLERANCE,
        NO_CHANGE_TOLERANCE,
    )
    margins = {
        f"γ = {gamma}": get_f1("mfp", gamma) - get_f1("fp", gamma)
        for gamma in sorted(set(jobs["gamma"]))
    }
    yield Claim("MFP matches or beats FP at every γ", "MFP − FP", margins, -NO_CHANGE_TOLERANCE)
