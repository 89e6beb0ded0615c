"""The paper's Tables 1 and 2."""

import pandas as pd

from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.published import TABLE2_ACCURACIES
from mfp_exp.experiments.report.statistics import compute_mean_and_std
from mfp_exp.experiments.report.style import (
    METHOD_STYLES,
    format_seed_count,
    get_dataset_label,
    get_method_style,
    group_by_dataset,
    sort_names,
)


def write_table1(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the size and homophily of each dataset."""
    rows = []
    for dataset, group in group_by_dataset(jobs):
        sizes = {
            name: int(group[f"graph_{name}"].iloc[0])
            for name in ("nodes", "features", "edges", "classes")
        }
        rows.append({"dataset": dataset, **sizes, "homophily": group["graph_homophily"].iloc[0]})
    table = pd.DataFrame(rows)
    output.write_csv("table1", table, "%.3f")
    output.write_markdown("table1", table.round(3), "Whole graphs. Each link counts as two edges.")
    output.write_latex("table1", table.round(3))


def write_table2(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write Table 1, and each method's measured and published accuracy."""
    write_table1(jobs, output)
    cells = compute_mean_and_std(jobs, ["dataset", "method"], "accuracy")
    output.write_csv("table2", cells.reset_index())
    methods, rows = sort_names(jobs["method"], METHOD_STYLES), []
    for dataset, _ in group_by_dataset(jobs):
        measured = {
            method: format_mean_and_std(*row.iloc[:2])
            for method, row in cells.loc[dataset].iterrows()
        }
        published = {
            method: f"{value:.1f}" for method, value in TABLE2_ACCURACIES.get(dataset, {}).items()
        }
        for source, row in (("ours", measured), ("paper", published)):
            if row:
                rows.append([f"{get_dataset_label(dataset)}, {source}", *map(row.get, methods)])
    table = pd.DataFrame(
        rows, columns=["", *(get_method_style(method).label for method in methods)]
    )
    caption = f"Test accuracy in percent: mean ± standard deviation over {format_seed_count(jobs)}."
    output.text += output.write_markdown("table2", table, caption)
    output.write_latex("table2", table)


def write_table2_causes(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write baselines' accuracy under the change that may explain their gap to the paper."""
    cells = compute_mean_and_std(jobs, ["dataset", "method"], "accuracy").reset_index()
    pairs = zip(cells["dataset"], cells["method"], strict=True)
    output.write_csv(
        "table2_causes",
        cells.assign(
            paper=[TABLE2_ACCURACIES.get(dataset, {}).get(method) for dataset, method in pairs]
        ),
    )
