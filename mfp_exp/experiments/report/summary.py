"""A table and a plot for any sweep: one row for each distinct setting."""

import pandas as pd

from mfp_exp.experiments.report.jobs import MAIN_SETTINGS, find_distinguishing_columns
from mfp_exp.experiments.report.output import ReportWriter
from mfp_exp.experiments.report.style import (
    add_legend,
    draw_method_curves,
    format_seed_count,
    make_panel_grid,
)

FRACTION_METRICS = ("accuracy", "f1", "auc", "average_precision", "r2", "recovered_fraction")
TIME_METRICS = ("propagate_seconds", "train_seconds")
MAX_PANELS = 6


def write_summary(jobs: pd.DataFrame, output: ReportWriter) -> str:
    """Write `summary.csv`, `summary.md` and, if possible, a figure. Return the Markdown."""
    settings = [*MAIN_SETTINGS[2:], *(name for name in jobs if name.startswith("config."))]
    varied_columns = [
        "dataset",
        "method",
        *find_distinguishing_columns(jobs, ["dataset", "method"], settings),
    ]
    groups = jobs.groupby(varied_columns, dropna=False)
    table = groups.size().to_frame("seeds")
    for metric in (
        name for name in dict.fromkeys([*FRACTION_METRICS, *jobs["metric"]]) if name in jobs
    ):
        table[f"{metric}_mean"] = 100 * groups[metric].mean()
        table[f"{metric}_std"] = 100 * groups[metric].std()
    for metric in (name for name in TIME_METRICS if name in jobs):
        table[metric] = groups[metric].mean()
    table, caption = table.round(2), "Scores are in percent, over seeds."
    if "mae" in jobs:
        # A label may have any scale, so MAE is rounded to significant digits.
        for statistic in ("mean", "std"):
            table[f"mae_{statistic}"] = groups["mae"].agg(statistic).map("{:.4g}".format).map(float)
        caption += " MAE is in the label's units."
    table = table.reset_index().rename(columns=lambda name: name.removeprefix("config."))
    output.write_csv("summary", table, "%g")
    _draw_summary(jobs, varied_columns, output)
    return output.write_markdown("summary", table, caption)


def _draw_summary(jobs: pd.DataFrame, varied_columns: list[str], output: ReportWriter) -> None:
    """Plot the main metric against the numeric setting with the most distinct values."""
    numeric = jobs[varied_columns[2:]].apply(pd.to_numeric, errors="coerce").dropna(axis=1)
    if numeric.empty:
        return
    x = str(numeric.nunique().idxmax())
    panel_keys = [name for name in varied_columns if name not in ("method", x)]
    groups = list(jobs.assign(**{x: numeric[x].astype(float)}).groupby(panel_keys, dropna=False))
    metrics = [group["metric"].iloc[-1] for _, group in groups]
    has_scores = all(
        metric in group and group[metric].notna().all()
        for metric, (_, group) in zip(metrics, groups, strict=True)
    )
    if len(groups) > MAX_PANELS or not has_scores:
        return
    titles = [
        "\n".join(
            f"{name.removeprefix('config.')}={value}"
            for name, value in zip(panel_keys, key, strict=True)
        )
        for key, _ in groups
    ]
    figure, grid = make_panel_grid(titles, f"{format_seed_count(jobs)}; 95% bands")
    for axes, metric, (_, group) in zip(grid[0], metrics, groups, strict=True):
        draw_method_curves(axes, group, x, metric, x.removeprefix("config."))
    add_legend(figure)
    output.write_figure("summary", figure)
