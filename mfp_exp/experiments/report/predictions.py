"""A model's figure: test predictions against true values, and permutation importance."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfp_exp.experiments.report.style import get_method_style
from mfp_exp.utils.atomic import replace_atomically

MAX_CLASSES, MAX_COLUMNS, MAX_POINTS, MAX_NAME_LENGTH = 12, 15, 5000, 24
IMPORTANCE_SOURCES = {"own": ("The node's own", "fp"), "neighbours": ("Its neighbours'", "placebo")}


def draw_predictions(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    classes: list[Any] | None,
    importance: dict[tuple[str, str], float] | None,
    path: Path,
) -> None:
    """Write a PNG of the test predictions and, if available, the column importances.

    Args:
        y_true: The true class index or value of each test node.
        y_pred: The prediction for each test node.
        classes: The class names, for a confusion matrix. None gives a scatter plot.
        importance: The relative loss increase by (column, "own" or "neighbours"), or None.
        path: The output file.
    """
    panel_count = 2 if importance else 1
    figure = Figure(figsize=(6 * panel_count, 5.2), layout="constrained")
    prediction_axes, *importance_axes = figure.subplots(1, panel_count, squeeze=False)[0]
    if classes is None:
        _draw_scatter(prediction_axes, y_true, y_pred)
    else:
        _draw_confusion_matrix(prediction_axes, y_true, y_pred, classes)
    prediction_axes.set_title(f"{len(y_true):,} test nodes", fontsize=11)
    if importance:
        _draw_importance(importance_axes[0], importance)
    save_png(figure, path)


def save_png(figure: Figure, path: Path, dpi: int = 130) -> None:
    """Write `figure` to `path` as a PNG, atomically."""
    with replace_atomically(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary_path, format="png", dpi=dpi)


def truncate_name(name: object, max_length: int = MAX_NAME_LENGTH) -> str:
    """Return `name` on one line, truncated to `max_length` characters."""
    text = " ".join(str(name).split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _draw_scatter(axes: Axes, y_true: np.ndarray, y_pred: np.ndarray) -> None:
    sample = slice(None, None, -(-len(y_true) // MAX_POINTS))
    axes.scatter(
        y_true[sample], y_pred[sample], s=9, alpha=0.5, color=get_method_style("fp").colour, lw=0
    )
    low, high = min(y_true.min(), y_pred.min()), max(y_true.max(), y_pred.max())
    axes.plot([low, high], [low, high], color="black", lw=0.8)
    scale = "log" if low > 0 and high > 30 * np.median(y_true) else "linear"
    axes.set(xlabel="True", ylabel="Predicted", xscale=scale, yscale=scale)


def _draw_confusion_matrix(
    axes: Axes, y_true: np.ndarray, y_pred: np.ndarray, classes: list[Any]
) -> None:
    class_counts = np.bincount(np.append(y_true, y_pred))
    shown_classes = np.sort(
        np.argsort(-class_counts, kind="stable")[: min(MAX_CLASSES, np.count_nonzero(class_counts))]
    )
    names = [truncate_name(classes[class_index]) for class_index in shown_classes]
    names += ["(others)"] * int(np.count_nonzero(class_counts) > len(shown_classes))
    positions = np.full(len(class_counts), len(shown_classes))
    positions[shown_classes] = np.arange(len(shown_classes))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (positions[y_true], positions[y_pred]), 1)
    row_fractions = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour, font_size = (
            "white" if row_fractions[row, column] > 0.55 else "black",
            min(11, 80 / len(names)),
        )
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=font_size)
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted (shaded by fraction of the row)", ylabel="True")
    axes.grid(False)


def _draw_importance(axes: Axes, importance: dict[tuple[str, str], float]) -> None:
    loss_increases = 100 * pd.Series(importance).unstack().reindex(
        columns=list(IMPORTANCE_SOURCES)
    ).fillna(0).clip(0)
    loss_increases = loss_increases.loc[
        loss_increases.sum(axis=1).nlargest(MAX_COLUMNS).index[::-1]
    ]
    positions = np.arange(len(loss_increases))
    for offset, (source, (label, method)) in zip(
        (0.2, -0.2), IMPORTANCE_SOURCES.items(), strict=True
    ):
        axes.barh(
            positions + offset,
            loss_increases[source],
            0.4,
            label=label,
            color=get_method_style(method).colour,
        )
    axes.set_yticks(positions, list(map(truncate_name, loss_increases.index)))
    axes.set_xlabel("Rise in held-out loss when shuffled (% of a constant's loss)")
    axes.set_title("What mattered", fontsize=11)
    axes.legend(loc="lower right")
