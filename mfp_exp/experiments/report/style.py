"""The label, colour and marker of each method, and shared plotting functions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfp_exp.experiments.report.statistics import compute_confidence_interval

matplotlib.rcParams.update(
    {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#EBEBEB",
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "text.parse_math": False,
    }
)


class PlotStyle(NamedTuple):
    label: str
    colour: str = "#555555"
    marker: str = "."


# Okabe and Ito's colours, then Tol's. The markers also distinguish methods in greyscale.
METHOD_STYLES = {
    "pagnn": PlotStyle("PaGNN", "#009E73", "P"),
    "gcnmf": PlotStyle("GCNMF", "#882255", "X"),
    "pe": PlotStyle("PE", "#44AA99", "<"),
    "lp": PlotStyle("LP", "#117733", ">"),
    "fp": PlotStyle("FP", "#0072B2", "s"),
    "rfp": PlotStyle("RFP", "#88CCEE", "h"),
    "mfp": PlotStyle("MFP", "#D55E00", "o"),
    "full": PlotStyle("Full GCN", "#000000", "*"),
    "placebo": PlotStyle("Placebo", "#E69F00", "D"),
    "noise": PlotStyle("Noise", "#DDCC77", "d"),
    "zero": PlotStyle("Zero fill", "#332288", "v"),
    "random": PlotStyle("Random", "#888888", "x"),
    "mean": PlotStyle("Mean fill", "#56B4E9", "^"),
    "neighbour_mean": PlotStyle("Neighbour fill", "#CC79A7", "p"),
    "pcfi": PlotStyle("PCFI", "#999933", "1"),
    "fisf": PlotStyle("FISF", "#661100", "2"),
    "mfp_plus": PlotStyle("MFP+", "#AA4499", "H"),
    "joint": PlotStyle("Joint view", "#6699CC", "4"),
    "structure": PlotStyle("MFP+ without features", "#BBBBBB", "3"),
    "private_mfp": PlotStyle("Private MFP", "#CC3311", "o"),
    "nfa": PlotStyle("NFA", "#44BB99", "v"),
    "nfa_labels": PlotStyle("NFA with labels", "#225522", "^"),
    "gnnmim": PlotStyle("GNNmim", "#EE99AA", "D"),
    "neighbourhoods": PlotStyle("Neighbourhoods", "#222222", "o"),
}
DATASET_ORDER = (
    *("cora", "citeseer", "pubmed", "photo", "computers", "mixhop"),
    *("tolokers", "minesweeper", "twitch", "german", "amherst", "county", "london"),
)
BANDS_NOTE = "95% bands"
METRIC_AXIS_LABELS = {
    "accuracy": "Accuracy (%)",
    "f1": "Weighted F1 (%)",
    "macro_f1": "Macro F1 (%)",
    "balanced_accuracy": "Balanced accuracy (%)",
    "auc": "AUC (%)",
    "average_precision": "Average precision (%)",
    "r2": "R² (%)",
}


def get_method_style(method: str) -> PlotStyle:
    """Return the style of `method`, or a grey default for an unregistered one."""
    return METHOD_STYLES.get(method, PlotStyle(method))


def get_dataset_label(dataset: str) -> str:
    """Return the display name of `dataset`."""
    return {"mixhop": "MixHop", "openflights": "OpenFlights"}.get(dataset, dataset.capitalize())


def sort_names(names: Iterable[str], order: Iterable[str]) -> list[str]:
    """Return the distinct `names` sorted as in `order`, then the others alphabetically."""
    rank = {name: index for index, name in enumerate(order)}
    return sorted(set(names), key=lambda name: (rank.get(name, len(rank)), name))


def group_by_dataset(jobs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return (dataset, its jobs) pairs in `DATASET_ORDER`."""
    return [
        (name, jobs[jobs["dataset"] == name]) for name in sort_names(jobs["dataset"], DATASET_ORDER)
    ]


def format_seed_count(jobs: pd.DataFrame) -> str:
    """Return the number of seeds per setting as text, such as "3 to 5 seeds"."""
    counts = jobs.groupby("settings").size()
    low, high = int(counts.min()), int(counts.max())
    return f"{low} to {high} seeds" if low < high else f"{low} seed{'s' * (low > 1)}"


def format_heading(heading: str, jobs: pd.DataFrame, note: str) -> str:
    """Append the missing rate (if there is only one below 100%), seed count and `note`."""
    rates = set(jobs["sparsity"]) - {1}
    missing = f"{100 * min(rates):g}% of the entries missing; " if len(rates) == 1 else ""
    return f"{heading}\n({missing}{format_seed_count(jobs)}; {note})"


def make_panel_grid(titles: Sequence[str], heading: str, row_count: int = 1) -> tuple[Figure, Any]:
    """Return a figure and its row_count x len(titles) axes, with one title per column."""
    figure = Figure(figsize=(max(7, 3.6 * len(titles)), 0.8 + 3 * row_count), layout="constrained")
    figure.suptitle(heading, fontsize=11)
    grid = figure.subplots(row_count, len(titles), squeeze=False)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=10)
    return figure, grid


def draw_curve(axes: Axes, jobs: pd.DataFrame, x: str, metric: str, style: PlotStyle) -> None:
    """Plot the mean of `metric` over seeds against the column `x`, in percent, with a 95% band."""
    points = {
        x_value: compute_confidence_interval(100 * group[metric])
        for x_value, group in jobs.groupby(x)
    }
    mean, low, high, _ = np.array(list(points.values())).T
    positions = list(points)
    axes.plot(positions, mean, color=style.colour, marker=style.marker, ms=4.5, label=style.label)
    lower_limit = -np.inf if metric == "r2" else 0
    band = low.clip(lower_limit, 100), high.clip(lower_limit, 100)
    axes.fill_between(
        positions, *band, where=np.isfinite(high), color=style.colour, alpha=0.15, linewidth=0
    )
    axes.set_ylabel(METRIC_AXIS_LABELS[metric])


def draw_method_curves(axes: Axes, jobs: pd.DataFrame, x: str, metric: str, label: str) -> None:
    """Plot one curve for each method. `label` is the label of the x axis."""
    for method in sort_names(jobs["method"], METHOD_STYLES):
        draw_curve(axes, jobs[jobs["method"] == method], x, metric, get_method_style(method))
    axes.set_xlabel(label)


def add_legend(figure: Figure, column_count: int = 5) -> None:
    """Add one legend below `figure`, with the distinct labels of all its axes."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=column_count, fontsize=9
    )
