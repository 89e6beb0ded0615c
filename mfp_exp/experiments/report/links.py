"""The link prediction report: the default model, its baselines and the published results."""

import numpy as np
import pandas as pd

from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.published import LINK_AUCS
from mfp_exp.experiments.report.statistics import compute_confidence_interval, compute_mean_and_std
from mfp_exp.experiments.report.style import (
    DATASET_ORDER,
    PlotStyle,
    add_legend,
    format_seed_count,
    get_dataset_label,
    get_method_style,
    group_by_dataset,
    make_panel_grid,
    sort_names,
)

DEFAULT_MODEL = "Ours"
ALLOCATION_MODEL = "Resource allocation"
FULL_FEATURE_MODEL = "GAE, all features"
MODEL_STYLES = {
    DEFAULT_MODEL: PlotStyle(DEFAULT_MODEL, "#D55E00", "o"),
    "GAE on FP": get_method_style("fp"),
    "GAE on PCFI": get_method_style("pcfi")._replace(marker="^"),
    FULL_FEATURE_MODEL: get_method_style("full"),
    ALLOCATION_MODEL: PlotStyle(ALLOCATION_MODEL, "#888888", "x"),
}
PUBLISHED_MODELS = {
    "fp": "GAE on FP",
    "pcfi": "GAE on PCFI",
    "fsd_cap": "GAE on FSD-CAP",
    "full": FULL_FEATURE_MODEL,
}
METRIC_TITLES = {"auc": "AUC against random non-edges", "mrr": "MRR against nearby non-edges"}
PUBLISHED_RATE = 0.995
ROW_KEYS = ["model", "sparsity"]


def write_link_report(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the AUC and MRR tables, the comparison with published results, and a figure."""
    names = list(map(_get_model_name, jobs["classifier"], jobs["method"]))
    jobs = jobs.assign(model=pd.Categorical(names, sort_names(names, MODEL_STYLES)))
    # These two models do not depend on the mask.
    jobs.loc[jobs["model"] == FULL_FEATURE_MODEL, "sparsity"] = 0.0
    jobs.loc[jobs["model"] == ALLOCATION_MODEL, "sparsity"] = 1.0
    cells = [compute_mean_and_std(jobs, ["dataset", *ROW_KEYS], metric) for metric in METRIC_TITLES]
    table = cells[0].drop(columns="seeds").join(cells[1])
    output.write_csv("links", table.round(2).reset_index(), "%g")
    for metric, title in METRIC_TITLES.items():
        text = table[f"{metric}_mean"].combine(table[f"{metric}_std"], format_mean_and_std)
        caption = f"{title}, in percent: mean ± standard deviation over {format_seed_count(jobs)}."
        output.text += (
            output.write_markdown(f"links_{metric}", _pivot_by_dataset(text), caption) + "\n"
        )
    _write_published_comparison(table["auc_mean"], output)
    _write_margins(jobs, output)
    _draw_scores(jobs, output)


def _get_model_name(classifier: str, method: str) -> str:
    if classifier == "resource_allocation":
        return ALLOCATION_MODEL
    if method == "unfilled" and classifier == "pairs":
        return DEFAULT_MODEL
    model = {"pairs": DEFAULT_MODEL, "gae": "GAE", "gae_last": "GAE's last epoch"}.get(
        classifier, classifier
    )
    return (
        f"{model}, all features"
        if method == "full"
        else f"{model} on {get_method_style(method).label}"
    )


def _pivot_by_dataset(cells: pd.Series) -> pd.DataFrame:
    """Pivot values indexed by dataset, model and missing rate to one column per dataset."""
    wide = cells.unstack("dataset").sort_index(ascending=[True, False])
    wide = wide[sort_names(wide, DATASET_ORDER)].rename(columns=get_dataset_label).reset_index()
    wide["sparsity"] = [f"{100 * rate:g}%" for rate in wide["sparsity"]]
    return wide.rename(columns={"model": "Model", "sparsity": "Missing"})


def _write_published_comparison(auc: pd.Series, output: ReportWriter) -> None:
    """Compare each baseline with its published AUC, and the default model with FSD-CAP's."""
    rows = []
    for method, published_aucs in LINK_AUCS.items():
        model = DEFAULT_MODEL if method == "fsd_cap" else PUBLISHED_MODELS[method]
        rate = 0.0 if method == "full" else PUBLISHED_RATE
        gaps = {
            name: auc[name, model, rate] - published_auc
            for name, published_auc in published_aucs.items()
            if (name, model, rate) in auc.index
        }
        if gaps:
            cells = {
                get_dataset_label(name): f"{published_aucs[name]:.1f} ({gap:+z.1f})"
                for name, gap in gaps.items()
            }
            mean = f"{np.mean(list(gaps.values())):+.1f}"
            rows.append(
                {"Published": PUBLISHED_MODELS[method], "Here": model, **cells, "Mean": mean}
            )
    if rows:
        caption = "Published AUC, and in brackets how far the model here lies above it."
        output.text += output.write_markdown("links_published", pd.DataFrame(rows), caption)


def _write_margins(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the default model at `PUBLISHED_RATE` minus every other row, paired by seed."""
    rows = []
    for dataset, group in group_by_dataset(jobs):
        for metric in METRIC_TITLES:
            scores_by_seed = 100 * group.pivot_table(metric, "seed", ROW_KEYS, observed=True)
            default_key = (DEFAULT_MODEL, PUBLISHED_RATE)
            if default_key not in scores_by_seed:
                continue
            for other_key in scores_by_seed.drop(columns=[default_key]):
                margin = scores_by_seed[default_key] - scores_by_seed[other_key]
                rows.append((dataset, metric, *other_key, *compute_confidence_interval(margin)))
    if rows:
        margins = pd.DataFrame(
            rows, columns=["dataset", "measure", *ROW_KEYS, "lead", "low", "high", "seeds"]
        )
        output.write_csv("links_leads", margins.round(3), "%g")


def _draw_scores(jobs: pd.DataFrame, output: ReportWriter) -> None:
    datasets, rates = group_by_dataset(jobs), sorted(set(jobs["sparsity"]), reverse=True)
    heading = f"Link prediction as features become known (means over {format_seed_count(jobs)})"
    figure, grid = make_panel_grid(
        [get_dataset_label(name) for name, _ in datasets], heading, len(METRIC_TITLES)
    )
    for column, (_, group) in zip(grid.T, datasets, strict=True):
        for axes, metric in zip(column, METRIC_TITLES, strict=True):
            means = 100 * group.pivot_table(metric, "sparsity", "model", observed=True)
            for model in (name for name in MODEL_STYLES if name in means):
                points, (_, colour, marker) = means[model].dropna(), MODEL_STYLES[model]
                positions = [rates.index(rate) for rate in points.index]
                axes.plot(positions, points, color=colour, marker=marker, ms=7, label=model)
            axes.set_xticks(range(len(rates)), [f"{100 * rate:g}" for rate in rates])
            axes.set(xlabel="Entries missing (%)", ylabel=f"{metric.upper()} (%)")
    add_legend(figure)
    output.write_figure("links", figure)
