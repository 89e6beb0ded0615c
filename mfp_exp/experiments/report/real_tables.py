"""The default method and its baselines on real tables: scores, error reduction and margins."""

import pandas as pd
from matplotlib.figure import Figure

from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.statistics import compute_confidence_interval, compute_mean_and_std
from mfp_exp.experiments.report.style import (
    DATASET_ORDER,
    add_legend,
    format_seed_count,
    get_dataset_label,
    get_method_style,
    sort_names,
)

DEFAULT_METHOD = "neighbourhoods"
METHODS = (DEFAULT_METHOD, "nfa", "nfa_labels", "gnnmim", "fp", "mfp")
GROUP_KEYS = ["table", "measure", "sparsity"]
METRIC_LABELS = {"r2": "R²", "auc": "AUC", "accuracy": "Accuracy"}
# With fewer nodes, the calibration error is mostly sampling noise.
MIN_CALIBRATION_NODES = 2000
MAX_FIGURE_COLUMNS = 5


def write_real_tables_report(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the scores, times, calibration, paired comparisons with baselines, and a figure."""
    jobs = _add_score_columns(jobs)
    _write_scores(jobs, output)
    _draw_scores(jobs, output)
    _write_times(jobs, output)
    default_jobs = jobs[jobs["method"] == DEFAULT_METHOD]
    if not default_jobs.empty:
        _write_uncertainty(default_jobs, output)
    scores_by_seed = jobs.pivot_table("score", [*GROUP_KEYS, "seed"], "method", observed=True)
    # An unfinished sweep is compared on the seeds that every method has.
    paired = scores_by_seed[sort_names(scores_by_seed, METHODS)].dropna()
    if DEFAULT_METHOD in paired and paired.shape[1] > 1 and len(paired):
        _write_error_reductions(paired, output)
        _write_margins(paired, output)


def _add_score_columns(jobs: pd.DataFrame) -> pd.DataFrame:
    """Add each job's `table` name, and its `score` in the `measure` that suits its target."""
    metrics = jobs.reindex(columns=list(METRIC_LABELS)).astype(float)
    has_several_labels = jobs.groupby("dataset")["label"].transform("nunique") > 1
    names = jobs["dataset"].map(get_dataset_label) + (": " + jobs["label"]).where(
        has_several_labels, ""
    )
    order = [
        name
        for dataset in sort_names(jobs["dataset"], DATASET_ORDER)
        for name in sorted(set(names[jobs["dataset"] == dataset]))
    ]
    return jobs.assign(
        table=pd.Categorical(names, order),
        measure=metrics.notna().idxmax(axis=1).map(METRIC_LABELS),
        score=metrics.bfill(axis=1).iloc[:, 0],
    )


def _label_for_display(cells: pd.DataFrame) -> pd.DataFrame:
    """Turn the `GROUP_KEYS` index into columns, and give all columns their display names."""
    labelled = cells.rename(columns=lambda method: get_method_style(method).label).reset_index()
    labelled["sparsity"] = labelled["sparsity"].map("{:.0%}".format)
    return labelled.rename(columns={"table": "Task", "measure": "Score", "sparsity": "Hidden"})


def _write_scores(jobs: pd.DataFrame, output: ReportWriter) -> None:
    cells = compute_mean_and_std(jobs, [*GROUP_KEYS, "method"], "score")
    output.write_csv("tables", cells.round(2).reset_index(), "%g")
    text = cells["score_mean"].combine(cells["score_std"], format_mean_and_std).unstack("method")
    caption = f"Test scores in percent: mean ± standard deviation over {format_seed_count(jobs)}."
    wide = _label_for_display(text[sort_names(jobs["method"], METHODS)].sort_index())
    output.text += output.write_markdown("tables", wide, caption)


def _write_error_reductions(paired: pd.DataFrame, output: ReportWriter) -> None:
    errors = 1 - paired.groupby(GROUP_KEYS, observed=True).mean()
    baseline_errors = errors.drop(columns=DEFAULT_METHOD).rename(
        columns=lambda method: get_method_style(method).label
    )
    baseline_errors["The best in each cell"] = baseline_errors.min(axis=1)
    # The relative reduction is undefined for a baseline with zero error.
    reductions = 100 * (
        1 - baseline_errors.where(baseline_errors > 0).rdiv(errors[DEFAULT_METHOD], axis=0)
    )
    by_rate = reductions.groupby("sparsity").mean().rename(index="{:.0%} hidden".format)
    table = by_rate.T.assign(All=reductions.mean()).round(1).rename_axis("Peer").reset_index()
    output.write_csv("tables_error_removed", table, "%g")
    caption = (
        "The percentage of a baseline's error (1 − score) that "
        f"{get_method_style(DEFAULT_METHOD).label} "
        f"removes, averaged over {len(reductions)} cells of task and rate."
    )
    output.text += "\n" + output.write_markdown("tables_error_removed", table, caption)


def _write_margins(paired: pd.DataFrame, output: ReportWriter) -> None:
    differences = 100 * paired.drop(columns=DEFAULT_METHOD).rsub(paired[DEFAULT_METHOD], axis=0)
    rows = [
        (*key, baseline, *compute_confidence_interval(group[baseline]))
        for key, group in differences.groupby(GROUP_KEYS, observed=True)
        for baseline in differences
    ]
    margins = pd.DataFrame(rows, columns=[*GROUP_KEYS, "peer", "lead", "low", "high", "seeds"])
    output.write_csv("tables_leads", margins)
    margins["table"] = pd.Categorical(margins["table"], margins["table"].unique())
    margins["text"] = ["{:+.2f} ({:.2f} to {:.2f})".format(*row[-4:-1]) for row in rows]
    wide = margins.pivot(index=GROUP_KEYS, columns="peer", values="text")[list(differences)]
    default_label = get_method_style(DEFAULT_METHOD).label
    caption = f"{default_label} minus each baseline, in points, with paired 95% intervals."
    output.write_markdown("tables_leads", _label_for_display(wide), caption)
    losses = margins[margins["high"] < 0].set_index(GROUP_KEYS)
    loss_table = pd.DataFrame(
        {
            "Peer": losses["peer"].map(lambda baseline: get_method_style(baseline).label),
            "Lead": losses["text"],
        }
    )
    caption = (
        f"{get_method_style(DEFAULT_METHOD).label} is behind a baseline beyond the paired 95% "
        "interval in "
        f"{len(losses)} of {len(margins)} comparisons."
    )
    output.text += "\n" + output.write_markdown(
        "tables_behind", _label_for_display(loss_table), caption
    )


def _write_times(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write median times, because a process's first job includes imports and compilation."""
    medians = jobs.pivot_table("seconds", "table", "method", "median", observed=True)
    table = medians[sort_names(medians, METHODS)].rename(
        columns=lambda method: get_method_style(method).label
    )
    table = table.round(2).rename_axis("Task").reset_index()
    caption = "Seconds to fit and score: the median over seeds and rates."
    output.text += "\n" + output.write_markdown("tables_seconds", table, caption)


def _write_uncertainty(default_jobs: pd.DataFrame, output: ReportWriter) -> None:
    metrics = default_jobs.reindex(columns=["calibration_error", "coverage"]).astype(float)
    metrics["calibration_error"] = metrics["calibration_error"].where(
        default_jobs["graph_nodes"] > MIN_CALIBRATION_NODES
    )
    means = metrics.groupby(default_jobs["table"], observed=True).mean().dropna(how="all")
    if means.empty:
        return
    table = pd.concat([means.rename(index=str), means.mean().to_frame("Mean").T]).round(3)
    table = table.set_axis(["Calibration error", "Coverage"], axis=1).rename_axis("Task")
    caption = (
        f"{get_method_style(DEFAULT_METHOD).label}: the calibration error on tables of over "
        f"{MIN_CALIBRATION_NODES:,} nodes, and the fraction of values within their 90% interval. "
        "Means over seeds and rates."
    )
    output.text += "\n" + output.write_markdown("tables_uncertainty", table.reset_index(), caption)


def _draw_scores(jobs: pd.DataFrame, output: ReportWriter) -> None:
    tasks = list(jobs.groupby(["table", "measure"], observed=True))
    column_count = min(MAX_FIGURE_COLUMNS, len(tasks))
    row_count = -(-len(tasks) // column_count)
    figure = Figure(figsize=(max(7, 2.8 * column_count), 0.8 + 3 * row_count), layout="constrained")
    figure.suptitle(
        f"Test scores as cells are hidden (means over {format_seed_count(jobs)})", fontsize=11
    )
    for index, ((table, measure), group) in enumerate(tasks, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        means = 100 * group.pivot_table("score", "sparsity", "method")
        rates = 100 * means.index.to_numpy()
        for method in sort_names(means, METHODS):
            label, colour, marker = get_method_style(method)
            line_style = (
                {"lw": 2.4, "ms": 6, "zorder": 3}
                if method == DEFAULT_METHOD
                else {"lw": 1, "ms": 4}
            )
            axes.plot(rates, means[method], color=colour, marker=marker, label=label, **line_style)
        axes.set_title(table, fontsize=10)
        axes.set(xticks=rates, xlabel="Cells hidden (%)", ylabel=f"{measure} (%)")
    add_legend(figure, len(METHODS))
    output.write_figure("tables", figure)
