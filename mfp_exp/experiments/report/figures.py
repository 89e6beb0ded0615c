"""The paper's Figures 2 to 7, and accuracy against the missing rate."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfp_exp.experiments.report.output import ReportWriter
from mfp_exp.experiments.report.statistics import compute_confidence_interval
from mfp_exp.experiments.report.style import (
    BANDS_NOTE,
    METRIC_AXIS_LABELS,
    add_legend,
    draw_method_curves,
    format_heading,
    get_dataset_label,
    get_method_style,
    group_by_dataset,
    make_panel_grid,
    sort_names,
)

_BOX_PERCENTILES = {"whislo": 5, "q1": 25, "med": 50, "q3": 75, "whishi": 95}
# Each metric's value for an all-zero output column.
_ALL_ZERO_SCORES = {"correlation": 0, "standardised_rmse": 1}
_ANNOTATION_STYLE: dict[str, Any] = {"ha": "center", "va": "top", "fontsize": 8}
_FEATURE_SYMBOLS = {"original": "X", "output": "X̂"}


def _annotate_collapsed_box(axes: Axes, index: int, bottom: float) -> None:
    text = "Most columns\nkeep only zeros,\nand stay zero"
    axes.annotate(text, (index, bottom), (0, -8), textcoords="offset points", **_ANNOTATION_STYLE)


def _draw_boxes(axes: Axes, jobs: pd.DataFrame, metric: str, label: str) -> None:
    methods = sort_names(jobs["method"], ["random", "fp", "mfp"])
    for index, method in enumerate(methods):
        group = jobs[jobs["method"] == method]
        box = {
            statistic: group[f"{metric}_{percentile}"].mean()
            for statistic, percentile in _BOX_PERCENTILES.items()
        }
        if round(box["q1"], 4) == round(box["q3"], 4) == _ALL_ZERO_SCORES.get(metric):
            _annotate_collapsed_box(axes, index, box["whislo"])
        axes.bxp(
            [box],
            [index],
            widths=0.55,
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": get_method_style(method).colour},
            medianprops={"color": "black"},
        )
    axes.set_xticks(range(len(methods)), [get_method_style(method).label for method in methods])
    axes.set_ylabel(label)


def _make_dataset_panels(
    jobs: pd.DataFrame, heading: str, note: str, row_count: int = 1
) -> tuple[Figure, list[tuple[pd.DataFrame, list[Axes]]]]:
    datasets = group_by_dataset(jobs)
    titles = [get_dataset_label(name) for name, _ in datasets]
    figure, grid = make_panel_grid(titles, format_heading(heading, jobs, note), row_count)
    return figure, [(group, list(axes)) for (_, group), axes in zip(datasets, grid.T, strict=True)]


def draw_figure2(jobs: pd.DataFrame, output: ReportWriter) -> None:
    heading = "Distance from each original column to its nearest view"
    figure, columns = _make_dataset_panels(jobs, heading, "quartiles, 5th and 95th percentiles", 2)
    for group, (raw, standardised) in columns:
        _draw_boxes(raw, group, "rmse", "RMSE, raw columns")
        zero_output_rmse = group["zero_rmse_50"].mean()
        raw.axhline(zero_output_rmse, color="black", ls=":", label="Median for an all-zero output")
        _draw_boxes(standardised, group, "standardised_rmse", "RMSE, standardised columns")
        standardised.set_ylim(0, 1.5)
    add_legend(figure)
    output.write_figure("figure2", figure)


def draw_figure3(jobs: pd.DataFrame, output: ReportWriter) -> None:
    heading = "Strongest correlation of each original column with a view"
    figure, columns = _make_dataset_panels(jobs, heading, "quartiles, 5th and 95th percentiles")
    for group, (axes,) in columns:
        axes.axhspan(-0.1, 0.1, color="#F0F0F0", zorder=0, label="Within ±0.1")
        _draw_boxes(axes, group, "correlation", "Pearson correlation")
    add_legend(figure)
    output.write_figure("figure3", figure)


def draw_figure4(jobs: pd.DataFrame, output: ReportWriter) -> None:
    heading = "A GCN trained and tested on the original features X or on FP's output X̂"
    figure, columns = _make_dataset_panels(jobs, heading, "95% intervals")
    pairs = [(features, features) for features in _FEATURE_SYMBOLS] + [
        ("original", "output"),
        ("output", "original"),
    ]
    for group, (axes,) in columns:
        for trained_on, tested_on in pairs:
            mean, _, high, seed_count = compute_confidence_interval(
                100 * group[f"f1_{trained_on}_to_{tested_on}"]
            )
            colour = "#BBBBBB" if trained_on == "original" else get_method_style("fp").colour
            name, error = (
                f"{_FEATURE_SYMBOLS[trained_on]} → {_FEATURE_SYMBOLS[tested_on]}",
                high - mean if seed_count > 1 else 0,
            )
            label = f"Trained on {_FEATURE_SYMBOLS[trained_on]}"
            bars = axes.bar(name, mean, yerr=error, color=colour, capsize=3, label=label)
            axes.bar_label(bars, fmt="%.0f")
        axes.set(ylim=(0, 100), xlabel="Trained on → tested on", ylabel=METRIC_AXIS_LABELS["f1"])
    add_legend(figure)
    output.write_figure("figure4", figure)


def draw_figure5(jobs: pd.DataFrame, output: ReportWriter) -> None:
    scalings = list(jobs.groupby("standardise"))
    titles = ["Standardised features" if scaled else "Raw features" for scaled, _ in scalings]
    heading = f"Homophily on {get_dataset_label(jobs['dataset'].iloc[0])}"
    figure, grid = make_panel_grid(titles, format_heading(heading, jobs, BANDS_NOTE))
    for axes, (_, group) in zip(grid[0], scalings, strict=True):
        draw_method_curves(axes, group, "homophily", "f1", "Homophily")
    add_legend(figure)
    output.write_figure("figure5", figure)


def _make_sweep_figure(jobs: pd.DataFrame, heading: str, x: str, label: str) -> Figure:
    figure, columns = _make_dataset_panels(jobs, heading, BANDS_NOTE)
    for group, (axes,) in columns:
        draw_method_curves(axes, group, x, "f1", label)
        ticks = sorted(set(group[x]))
        if x == "gamma":
            axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    add_legend(figure)
    return figure


def draw_figure6(jobs: pd.DataFrame, output: ReportWriter) -> None:
    output.write_figure(
        "figure6", _make_sweep_figure(jobs, "The number of views", "eta", "Views η")
    )


def draw_figure7(jobs: pd.DataFrame, output: ReportWriter) -> None:
    output.write_figure(
        "figure7", _make_sweep_figure(jobs, "Propagation depth", "gamma", "Steps γ")
    )


def draw_missing_rate(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Plot the observed percentage on a log axis, which separates the highest missing rates."""
    jobs = jobs.assign(observed_percent=(100 - 100 * jobs["sparsity"]).round(6))
    heading = "Accuracy as features go missing"
    figure, columns = _make_dataset_panels(
        jobs, heading, f"{BANDS_NOTE}; the top means enlarged below", 2
    )
    for group, (overview, enlarged) in columns:
        ticks = sorted(set(group["observed_percent"]))
        for axes in (overview, enlarged):
            draw_method_curves(axes, group, "observed_percent", "accuracy", "Missing entries")
            axes.set_xscale("symlog", linthresh=min(filter(None, ticks), default=1))
            axes.set_xticks(ticks, [f"{100 - tick:g}%" for tick in ticks])
            axes.invert_xaxis()
        best = 100 * group.groupby(["method", "observed_percent"])["accuracy"].mean().max()
        for band in list(enlarged.collections):
            band.remove()
        enlarged.set_ylim(best - 7, best + 1.5)
    add_legend(figure, 6)
    output.write_figure("missing_rate", figure)
