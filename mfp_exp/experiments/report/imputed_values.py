"""A plot of each column's distribution of observed values against that of its imputed values."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfp_exp.experiments.report.predictions import save_png, truncate_name
from mfp_exp.experiments.report.style import add_legend, get_method_style

BIN_COUNT, MAX_CATEGORIES = 24, 8
SERIES_STYLES = (("Observed", "#BBBBBB"), ("Imputed", get_method_style("mfp").colour))


class ColumnSample(NamedTuple):
    """The values to plot for one column, without NaN."""

    name: str
    observed: np.ndarray
    imputed: np.ndarray
    categories: tuple[str, ...] | None
    to_timestamps: Callable[[np.ndarray], Any] | None
    """For a date column, converts its values to timestamps."""


def plot_imputed_values(columns: list[ColumnSample], total_count: int, path: Path) -> None:
    """Write a PNG with a panel for each of `columns`, out of the table's `total_count`."""
    grid_width = min(len(columns), 4 if len(columns) <= 16 else 6)
    grid_height = -(-len(columns) // grid_width)
    figure = Figure(
        figsize=(max(6.5, 2.9 * grid_width), 0.9 + 2 * grid_height), layout="constrained"
    )
    subset = f", in the {len(columns)} most incomplete of {total_count:,} columns"
    subset *= len(columns) < total_count
    note = "Imputed values are point estimates, so they vary less. Draws keep the variance"
    figure.suptitle(f"Distributions of observed and imputed values{subset}\n{note}", fontsize=10)
    for index, column in enumerate(columns, 1):
        axes = figure.add_subplot(grid_height, grid_width, index)
        axes.set_title(truncate_name(column.name), fontsize=9, y=1)
        axes.tick_params(labelsize=7)
        axes.grid(False)
        if len(column.observed) + len(column.imputed):
            (_plot_histograms if column.categories is None else _plot_bars)(axes, column)
    add_legend(figure)
    save_png(figure, path, dpi=110)


def _plot_histograms(axes: Axes, column: ColumnSample) -> None:
    all_values = np.append(column.observed, column.imputed)
    # The outermost bins include the tails, so that an outlier does not flatten the rest.
    low, high = np.quantile(all_values, [0.005, 0.995], method="nearest")
    is_integer = high - low < BIN_COUNT and not (all_values % 1).any()
    edges: Any = (
        np.arange(low - 0.5, high + 1)
        if is_integer
        else np.histogram_bin_edges([low, high], BIN_COUNT)
    )
    positions = edges if column.to_timestamps is None else column.to_timestamps(edges).to_numpy()
    for (label, colour), values in zip(SERIES_STYLES, column[1:3], strict=True):
        frequencies = np.histogram(values.clip(low, high), edges)[0] / max(1, len(values))
        if len(values):
            axes.stairs(
                frequencies, positions, fill=label == "Observed", color=colour, label=label, lw=1.4
            )
    axes.set_yticks([])
    if column.to_timestamps is None:
        axes.locator_params("x", nbins=4)
    else:
        axes.set_xticks(positions[[0, -1]], np.datetime_as_string(positions[[0, -1]], "D"))


def _plot_bars(axes: Axes, column: ColumnSample) -> None:
    assert column.categories is not None
    counts = [
        np.bincount(v[v >= 0].astype(int), minlength=len(column.categories)) for v in column[1:3]
    ]
    top_codes = np.argsort(-counts[0], kind="stable")[:MAX_CATEGORIES]
    for offset, (label, colour), series_counts in zip(
        (-0.2, 0.2), SERIES_STYLES, counts, strict=True
    ):
        positions = np.arange(len(top_codes)) + offset
        axes.barh(
            positions,
            series_counts[top_codes] / max(1, series_counts.sum()),
            0.4,
            color=colour,
            label=label,
        )
    axes.set_yticks(
        range(len(top_codes)), [truncate_name(column.categories[code], 14) for code in top_codes]
    )
    axes.invert_yaxis()
    axes.set_xticks([])
