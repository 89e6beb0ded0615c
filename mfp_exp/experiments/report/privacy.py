"""A recipient's score against the privacy budget."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mfp_exp.experiments.report.claims import NO_CHANGE_TOLERANCE, Claim
from mfp_exp.experiments.report.forecast import TRUE_FEATURES
from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.published import LPGNN_ACCURACIES
from mfp_exp.experiments.report.statistics import compute_confidence_interval, get_metric_by_seed
from mfp_exp.experiments.report.style import (
    METRIC_AXIS_LABELS,
    PlotStyle,
    add_legend,
    draw_curve,
    format_seed_count,
    get_dataset_label,
    group_by_dataset,
    make_panel_grid,
    sort_names,
)

PRIVATE_METHOD, NON_PRIVATE_METHOD = "private_mfp", "neighbourhoods"
RELEASE_STYLES = {
    PRIVATE_METHOD: PlotStyle("Our release", "#CC3311", "o"),
    "beyond_graph": PlotStyle("Aimed beyond the graph", "#EE7733", "D"),
    "unaimed": PlotStyle("Not aimed", "#009988", "v"),
    "multibit": PlotStyle("Multi-bit", "#0077BB", "s"),
}
PANELS_PER_ROW = 3


def write_privacy_results(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the figure, CSV file and Markdown tables of each dataset's score against ε."""
    jobs = _add_scores(jobs)
    datasets = sorted(
        group_by_dataset(jobs), key=lambda pair: NON_PRIVATE_METHOD not in set(pair[1]["method"])
    )
    heading = f"What a recipient scores ({format_seed_count(jobs)}; 95% bands)"
    figure, grid = make_panel_grid(
        [""] * min(len(datasets), PANELS_PER_ROW), heading, -(-len(datasets) // PANELS_PER_ROW)
    )
    for axes, (dataset, group) in zip(grid.flat, datasets, strict=False):
        _draw_panel(axes, dataset, group)
    for axes in grid.flat[len(datasets) :]:
        axes.remove()
    add_legend(figure, 3)
    output.write_figure("privacy", figure)
    cells = pd.DataFrame(row for dataset, group in datasets for row in _iter_cells(dataset, group))
    output.write_csv("privacy", cells)
    caption = f"Test scores in percent: mean ± standard deviation over {format_seed_count(jobs)}."
    output.text += output.write_markdown("privacy", _build_score_table(cells), caption)
    if cells["share_of_gap"].notna().any():
        caption = "The share of the gap between no features and true features that is recovered."
        output.text += "\n" + output.write_markdown("privacy_gap", _build_gap_table(cells), caption)


def make_privacy_claims(jobs: pd.DataFrame, dataset: str) -> Iterator[Claim]:
    """Yield the claims about `dataset` that its `jobs` are tested against."""
    jobs = _add_scores(jobs)

    def get_scores(epsilon: float, method: str = PRIVATE_METHOD) -> pd.Series:
        return 100 * get_metric_by_seed(jobs, "score", epsilon=epsilon, method=method)

    budgets = sorted(set(jobs.loc[jobs["method"] == PRIVATE_METHOD, "epsilon"]) - {0})
    gains = {f"ε = {e:g}": get_scores(e) - get_scores(0) for e in budgets}
    yield Claim("Private features never hurt", "gain over ε = 0", gains, -NO_CHANGE_TOLERANCE)
    for max_epsilon in budgets[-1:]:
        scores, label = get_scores(max_epsilon), f"ε = {max_epsilon:g}"
        yield Claim("The score rises with ε", f"{label} − ε = 0", scores - get_scores(0))
        margin = scores - get_scores(max_epsilon, "multibit")
        yield Claim("It beats the multi-bit mechanism", f"ours − multi-bit, {label}", margin)
    margins = {
        f"ε = {e:g}": get_scores(e) - published_score
        for e, published_score in LPGNN_ACCURACIES.get(dataset, {}).items()
    }
    yield Claim("At or above LPGNN", "ours − published", margins)


def _add_scores(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return `jobs` with each one's metric as `score`, and an infinite ε for the true features."""
    scores = [job[job["metric"]] for _, job in jobs.iterrows()]
    return jobs.assign(
        score=scores, epsilon=jobs["epsilon"].mask(jobs["method"] == NON_PRIVATE_METHOD, np.inf)
    )


def _draw_panel(axes: Axes, dataset: str, jobs: pd.DataFrame) -> None:
    private, metric = jobs[jobs["method"] != NON_PRIVATE_METHOD], jobs["metric"].iloc[0]
    budgets = sorted(set(private["epsilon"]))
    indexed = private.assign(epsilon_index=private["epsilon"].map(budgets.index))
    for method in sort_names(private["method"], RELEASE_STYLES):
        style = RELEASE_STYLES.get(method, PlotStyle(method))
        draw_curve(axes, indexed[indexed["method"] == method], "epsilon_index", metric, style)
    if len(true_scores := get_metric_by_seed(jobs, "score", method=NON_PRIVATE_METHOD)):
        axes.axhline(100 * true_scores.mean(), color="black", linestyle="--", label=TRUE_FEATURES)
    if dataset in LPGNN_ACCURACIES:
        published_scores = [LPGNN_ACCURACIES[dataset].get(epsilon, np.nan) for epsilon in budgets]
        axes.plot(published_scores, "k^:", label="LPGNN, as published")
    axes.set_xticks(range(len(budgets)), [f"{epsilon:g}" for epsilon in budgets])
    axes.set_title(get_dataset_label(dataset), fontsize=10)
    axes.set_xlabel("Privacy budget ε (not to scale)")


def _iter_cells(dataset: str, jobs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield a row in percent for each method and ε. A gain is over ε = 0, and is paired."""
    baseline = get_metric_by_seed(jobs, "score", method=PRIVATE_METHOD, epsilon=0)
    gap = (get_metric_by_seed(jobs, "score", method=NON_PRIVATE_METHOD) - baseline).mean() or np.nan
    for method in sort_names(jobs["method"], RELEASE_STYLES):
        for epsilon, group in jobs[jobs["method"] == method].groupby("epsilon"):
            scores = get_metric_by_seed(group, "score")
            gain = compute_confidence_interval(100 * (scores - baseline))
            yield {
                **{"dataset": dataset, "metric": group["metric"].iloc[0], "method": method},
                **{"epsilon": epsilon, "mean": 100 * scores.mean(), "std": 100 * scores.std()},
                **{"seeds": len(scores), "gain": gain.mean, "gain_low": gain.low},
                **{"gain_high": gain.high, "share_of_gap": gain.mean / gap},
            }


def _get_label(method: str) -> str:
    return RELEASE_STYLES.get(method, PlotStyle(method)).label


def _build_score_table(cells: pd.DataFrame) -> pd.DataFrame:
    rows: dict[tuple[str, str], dict[float, object]] = {}
    for (dataset, metric), group in cells.groupby(["dataset", "metric"], sort=False):
        task = f"{get_dataset_label(dataset)}, {METRIC_AXIS_LABELS[metric].removesuffix(' (%)')}"
        for cell in group.itertuples():
            method = PRIVATE_METHOD if cell.method == NON_PRIVATE_METHOD else cell.method
            row = rows.setdefault((task, _get_label(method)), {})
            row[cell.epsilon] = format_mean_and_std(cell.mean, cell.std)
        if dataset in LPGNN_ACCURACIES:
            rows[task, "LPGNN, as published"] = dict(LPGNN_ACCURACIES[dataset])
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows)).sort_index(axis=1)
    table.columns = pd.Index([TRUE_FEATURES if e == np.inf else f"ε = {e:g}" for e in table])
    return table.reset_index(names=["Task", "Release"])


def _build_gap_table(cells: pd.DataFrame) -> pd.DataFrame:
    private = cells[cells["share_of_gap"].notna() & cells["epsilon"].between(0, np.inf, "neither")]
    table = private.pivot_table("share_of_gap", ["method", "epsilon"], "dataset", sort=False)
    table = table.rename(columns=get_dataset_label).assign(Mean=table.mean(axis=1, skipna=False))
    table = table.map(lambda percent: f"{round(percent)}%", "ignore").reset_index(
        names=["Release", "ε"]
    )
    return table.assign(Release=table["Release"].map(_get_label), ε=table["ε"].map("{:g}".format))
