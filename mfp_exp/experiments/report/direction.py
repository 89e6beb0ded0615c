"""The comparison of each method on the undirected and the directed graph."""

import pandas as pd

from mfp_exp.experiments.report.jobs import select_experiment
from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.statistics import compute_confidence_interval
from mfp_exp.experiments.report.style import format_seed_count, get_dataset_label, get_method_style

GROUP_KEYS = ["dataset", "method", "sparsity"]


def write_direction_report(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write `direction.csv` and `direction.md`: both scores and their paired difference."""
    directed = jobs.reindex(columns=["graph_directed_edges"]).notna().any(axis=1)
    jobs = select_experiment(jobs.assign(directed=directed), "direction", [*GROUP_KEYS, "directed"])
    scores = jobs.reindex(columns=["accuracy", "r2"]).astype(float).bfill(axis=1).iloc[:, 0]
    scores_by_seed = jobs.assign(score=100 * scores).pivot_table(
        "score", [*GROUP_KEYS, "seed"], "directed"
    )
    # An unfinished sweep is compared on the seeds that have both results.
    paired = (
        scores_by_seed.reindex(columns=[False, True])
        .set_axis(["two_way", "directed"], axis=1)
        .dropna()
    )
    if paired.empty:
        return
    table = paired.groupby(GROUP_KEYS).agg(["mean", "std"])
    table.columns = table.columns.map("_".join)
    gains = (paired["directed"] - paired["two_way"]).groupby(GROUP_KEYS)
    table[["gain", "low", "high", "seeds"]] = [
        compute_confidence_interval(gain) for _, gain in gains
    ]
    table = table.round(2).reset_index()
    output.write_csv("direction", table, "%g")
    columns = {
        "Graph": table["dataset"].map(get_dataset_label),
        "Method": [get_method_style(method).label for method in table["method"]],
        "Hidden": table["sparsity"].map("{:.0%}".format),
        "Two-way": table["two_way_mean"].combine(table["two_way_std"], format_mean_and_std),
        "Directed": table["directed_mean"].combine(table["directed_std"], format_mean_and_std),
        "Gain": [
            f"{row.gain:+.1f} ({row.low:.1f} to {row.high:.1f})" for row in table.itertuples()
        ],
    }
    caption = (
        "Test accuracy, or R², in percent: mean ± standard deviation over "
        f"{format_seed_count(jobs)}, "
        "and the gain with its paired 95% interval."
    )
    output.text += output.write_markdown("direction", pd.DataFrame(columns), caption)
