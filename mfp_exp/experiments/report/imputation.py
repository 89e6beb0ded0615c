"""The imputer and its baselines on real tables: error, error reduction, coverage and time."""

import pandas as pd

from mfp_exp.experiments.report.output import ReportWriter
from mfp_exp.experiments.report.style import (
    DATASET_ORDER,
    PlotStyle,
    add_legend,
    format_seed_count,
    get_dataset_label,
    get_method_style,
    make_panel_grid,
    sort_names,
)

DEFAULT_IMPUTER = "default"
IMPUTERS = {
    DEFAULT_IMPUTER: get_method_style("neighbourhoods")._replace(label="Ours"),
    "mean": get_method_style("mean")._replace(label="Mean"),
    "neighbours": get_method_style("neighbour_mean")._replace(label="Neighbours"),
    "fp": get_method_style("fp"),
    "pcfi": get_method_style("pcfi"),
    "iterative": PlotStyle("IterativeImputer", "#E69F00", "D"),
    "forest": PlotStyle("Forest", "#117733", "v"),
    "miceforest": PlotStyle("miceforest", "#882255", "X"),
}
MASKS = {"uniform": "Uniform", "structural": "Whole rows", "by_value": "By value"}
GROUP_KEYS = ["dataset", "mask", "sparsity"]
TOLERANCE_PERCENT = 2


def write_imputation_report(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the errors, their reduction relative to the baselines, the times, and a figure."""
    datasets = sort_names(jobs["dataset"], DATASET_ORDER)
    errors_by_seed = jobs.pivot_table("error", [*GROUP_KEYS, "seed"], "imputer")
    # An unfinished sweep is compared on the seeds that every imputer has.
    errors = (
        errors_by_seed[sort_names(errors_by_seed, IMPUTERS)].dropna().groupby(GROUP_KEYS).mean()
    )
    if errors.empty:
        return
    output.write_csv("imputation", errors.reset_index(), "%.3f")
    _draw_errors(errors, datasets, format_seed_count(jobs), output)
    if DEFAULT_IMPUTER in errors and errors.shape[1] > 1:
        _write_error_reductions(errors, jobs, datasets, output)
    seconds = jobs.pivot_table("seconds", "dataset", "imputer", "median").reindex(datasets)
    table = _label_for_display(seconds[sort_names(seconds, IMPUTERS)].round(2))
    output.text += "\n" + output.write_markdown(
        "imputation_seconds", table, "Median seconds for a table."
    )


def _label_for_display(frame: pd.DataFrame) -> pd.DataFrame:
    names = {name: style.label for name, style in IMPUTERS.items()} | MASKS
    return frame.rename(index=get_dataset_label, columns=names).rename_axis("Table").reset_index()


def _write_error_reductions(
    errors: pd.DataFrame, jobs: pd.DataFrame, datasets: list[str], output: ReportWriter
) -> None:
    means = errors.groupby("dataset").mean()
    best_baseline = means.drop(columns=DEFAULT_IMPUTER).idxmin(axis=1)
    reduction = 100 * (
        1 - errors[DEFAULT_IMPUTER] / errors.drop(columns=DEFAULT_IMPUTER).min(axis=1)
    )
    by_mask = reduction.groupby(["dataset", "mask"]).mean().unstack()
    percentages = by_mask[sort_names(by_mask, MASKS)].assign(
        Worst=reduction.groupby("dataset").min()
    )
    percentages.insert(
        0,
        "Removed",
        100 * (1 - means[DEFAULT_IMPUTER] / means.drop(columns=DEFAULT_IMPUTER).min(axis=1)),
    )
    percentages = percentages.reindex([name for name in datasets if name in percentages.index])
    percentages.loc["mean"] = percentages.mean().mask(percentages.columns == "Worst")
    table = percentages.round(1)
    table.insert(0, "Best peer", best_baseline.map(lambda name: IMPUTERS[name].label))
    uniform = jobs[(jobs["imputer"] == DEFAULT_IMPUTER) & (jobs["mask"] == "uniform")]
    if "coverage" in uniform:
        table["Coverage"] = (100 * uniform.groupby("dataset")["coverage"].mean()).round(1)
    worse_count = (reduction < -TOLERANCE_PERCENT).sum()
    caption = (
        f"The percentage of error that ours removes, over {format_seed_count(jobs)}: of the "
        "table's best "
        "baseline, and then of the best baseline at each pattern and rate. Ours is more than "
        f"{TOLERANCE_PERCENT}% above that one in {worse_count} of {len(reduction)} cells. "
        "Coverage is of the 90% intervals, under uniform masking."
    )
    output.text += "\n" + output.write_markdown(
        "imputation_leads", _label_for_display(table), caption
    )


def _draw_errors(
    errors: pd.DataFrame, datasets: list[str], seed_text: str, output: ReportWriter
) -> None:
    masks = sort_names(errors.index.unique("mask"), MASKS)
    heading = f"Imputation error: standardised RMSE, or the error rate for categories ({seed_text})"
    figure, grid = make_panel_grid(list(map(get_dataset_label, datasets)), heading, len(masks))
    for (dataset, mask), group in errors.groupby(GROUP_KEYS[:2]):
        axes, rates = (
            grid[masks.index(mask), datasets.index(dataset)],
            group.index.unique("sparsity") * 100,
        )
        for name in group:
            label, colour, marker = IMPUTERS[name]
            line_style = (
                {"lw": 2.4, "ms": 6, "zorder": 3} if name == DEFAULT_IMPUTER else {"lw": 1, "ms": 4}
            )
            axes.plot(rates, group[name], color=colour, marker=marker, label=label, **line_style)
        axes.set(xticks=rates, xlabel=f"Hidden (%): {MASKS.get(mask, mask).lower()}")
    figure.supylabel("Error", fontsize=10)
    add_legend(figure, len(IMPUTERS))
    output.write_figure("imputation", figure)
