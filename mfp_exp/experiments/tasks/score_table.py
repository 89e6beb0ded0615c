"""Held-out scores with their intervals, as lines of text."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from mfp_exp.data.target import ClassificationTarget, Target

RESAMPLE_COUNT = 200
# A resample has at most this many nodes, and its spread is scaled to the actual count.
MAX_RESAMPLED_NODES = 10_000
MAX_LISTED_CLASSES = 20
_TITLES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "average_precision": "Average precision",
    "macro_f1": "Macro F1",
    "r2": "R²",
    "mae": "MAE",
}


def format_score_table(
    target: Target, held_out: dict[str, np.ndarray], y: np.ndarray, classes: list[Any] | None
) -> list[str]:
    """Return the lines of the table.

    Args:
        target: Computes the metrics.
        held_out: Predictions of shape (test nodes, outputs) by row title, the model's first.
        y: The test labels, shape (test nodes,).
        classes: The class names, or None for regression.
    """
    names = ["r2", "mae"]
    if isinstance(target, ClassificationTarget):
        names = [
            "accuracy",
            *(["auc", "average_precision"] if target.class_count == 2 else ["macro_f1"]),
        ]
    names = list(dict.fromkeys([*names, target.metric]))
    rows = [[f"{len(y):,} test nodes", *(_TITLES.get(name, name) for name in names)]]
    for title, predictions in held_out.items():
        estimates = compute_intervals(target, predictions, y)
        rows.append([title, *(_format_estimate(name, *estimates[name]) for name in names)])
    lines = _align_columns(rows)
    if classes is not None:
        lines += ["", *_format_recalls(target.decode(next(iter(held_out.values()))), y, classes)]
    return [*lines, "Brackets hold 95% intervals over the test nodes.", ""]


def compute_intervals(
    target: Target, predictions: np.ndarray, y: np.ndarray
) -> dict[str, tuple[float, float, float]]:
    """Return each metric with the bounds of its 95% percentile bootstrap interval."""
    size, point_estimates = min(len(y), MAX_RESAMPLED_NODES), target.compute_metrics(predictions, y)
    samples = np.random.default_rng(0).integers(len(y), size=(RESAMPLE_COUNT, size))
    resampled = [
        list(target.compute_metrics(predictions[rows], y[rows]).values()) for rows in samples
    ]
    values = np.array(list(point_estimates.values()))
    low, high = (
        values + (np.quantile(resampled, [0.025, 0.975], 0) - values) * (size / len(y)) ** 0.5
    )
    return dict(zip(point_estimates, zip(values, low, high, strict=True), strict=True))


def _format_recalls(predicted: np.ndarray, y: np.ndarray, classes: list[Any]) -> list[str]:
    counts = np.bincount(y, minlength=len(classes))
    correct_counts = np.bincount(y[predicted == y], minlength=len(classes))
    present = np.flatnonzero(counts)
    worst = present[np.argsort(correct_counts[present] / counts[present], kind="stable")]
    rows = [["Class", "Test nodes", "Recall"]]
    for class_index in np.sort(worst[:MAX_LISTED_CLASSES]):
        test = binomtest(int(correct_counts[class_index]), int(counts[class_index]))
        recall = _format_estimate("accuracy", test.statistic, *test.proportion_ci(method="wilson"))
        rows.append(
            [" ".join(str(classes[class_index]).split())[:30], f"{counts[class_index]:,}", recall]
        )
    omitted_count = len(present) - MAX_LISTED_CLASSES
    return _align_columns(rows) + [f"and {omitted_count:,} classes with no lower recall"] * (
        omitted_count > 0
    )


def _format_estimate(name: str, value: float, low: float, high: float) -> str:
    format_spec = {"accuracy": ".1%", "mae": ",.0f" if value >= 1000 else ".4g"}.get(name, ".3f")
    return f"{value:{format_spec}} ({low:{format_spec}} to {high:{format_spec}})"


def _align_columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
