"""The comparison of MFP+ with its baselines, and its ablation."""

from collections.abc import Iterator

import pandas as pd

from mfp_exp.experiments.report.claims import NO_CHANGE_TOLERANCE, Claim
from mfp_exp.experiments.report.output import ReportWriter, format_mean_and_std
from mfp_exp.experiments.report.statistics import (
    compute_confidence_interval,
    compute_mean_and_std,
    get_metric_by_seed,
)
from mfp_exp.experiments.report.style import (
    BANDS_NOTE,
    DATASET_ORDER,
    METHOD_STYLES,
    add_legend,
    draw_method_curves,
    format_heading,
    format_seed_count,
    get_dataset_label,
    get_method_style,
    make_panel_grid,
    sort_names,
)

SETTING_KEYS = ["mask", "sparsity", "dataset"]
BASELINES = ("fp", "mfp", "pcfi", "fisf")
CITATION_GRAPHS = ("cora", "citeseer", "pubmed")
TUNED_PREFIXES = ("classifier", "config.method.", "config.classifier.", "config.protocol.")


def _pivot_by_method(cells: pd.DataFrame, index_columns: list[str]) -> pd.DataFrame:
    """Return "mean ± std" accuracies with one column for each method."""
    text = [
        format_mean_and_std(*pair) for pair in cells[["accuracy_mean", "accuracy_std"]].to_numpy()
    ]
    datasets = pd.Categorical(cells["dataset"], sort_names(cells["dataset"], DATASET_ORDER))
    wide = cells.assign(text=text, dataset=datasets).pivot(
        index=index_columns, columns="method", values="text"
    )
    wide = wide[sort_names(cells["method"], METHOD_STYLES)]
    return wide.rename(columns=lambda method: get_method_style(method).label).reset_index()


def write_leaderboard(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the accuracy of each method and mask, and the paired margins of MFP+."""
    cells = compute_mean_and_std(
        jobs, ["dataset", "mask", "sparsity", "method"], "accuracy"
    ).reset_index()
    output.write_csv("leaderboard", cells.round({"accuracy_mean": 2, "accuracy_std": 2}), "%g")
    caption = f"Test accuracy in percent: mean ± standard deviation over {format_seed_count(jobs)}."
    output.text += output.write_markdown(
        "leaderboard", _pivot_by_method(cells, SETTING_KEYS), caption
    )
    citation_jobs = jobs[(jobs["mask"] == "uniform") & jobs["dataset"].isin(CITATION_GRAPHS)]
    if "mfp_plus" in set(citation_jobs["method"]) and citation_jobs["method"].nunique() > 1:
        _write_mean_margins(citation_jobs, output)


def _write_mean_margins(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write MFP+ minus each baseline, paired by seed, on each graph and on their mean."""
    percentages = 100 * jobs.pivot_table("accuracy", "seed", ["method", "dataset"])
    baselines, rows = set(jobs["method"]) - {"mfp_plus"}, []
    for method in sort_names(baselines, METHOD_STYLES):
        margins = (percentages["mfp_plus"] - percentages[method]).dropna(axis=1, how="all")
        margins = margins[sort_names(margins, DATASET_ORDER)].rename(columns=get_dataset_label)
        margins["Mean"] = margins.mean(axis=1, skipna=False)
        cells = {
            name: "{:+.2f} ({:.1f} to {:.1f})".format(*compute_confidence_interval(margins[name]))
            for name in margins
        }
        rows.append({"MFP+ minus": get_method_style(method).label, **cells})
    caption = "Paired differences in points of accuracy, with 95% intervals."
    output.write_markdown("leaderboard_leads", pd.DataFrame(rows), caption)


def write_ablation_table(jobs: pd.DataFrame, output: ReportWriter) -> None:
    """Write the accuracy of each combination of method and classifier."""
    cells = compute_mean_and_std(
        jobs, ["dataset", "classifier", "method"], "accuracy"
    ).reset_index()
    output.write_csv("ablation", cells)
    caption = (
        f"Each method's features under each classifier: accuracy over {format_seed_count(jobs)}."
    )
    output.write_markdown("ablation", _pivot_by_method(cells, ["dataset", "classifier"]), caption)


def write_tuning_table(jobs: pd.DataFrame, output: ReportWriter, name: str = "tuning") -> None:
    """Write only validation scores, so that settings are selected without seeing test scores."""
    scores = [job.get(f"validation_{job['metric']}") for _, job in jobs.iterrows()]
    jobs, rows = jobs.assign(validation=pd.Series(scores, jobs.index, float)), []
    for method, group in jobs.groupby("method"):
        tuned_columns = [
            column
            for column in group
            if column.startswith(TUNED_PREFIXES) and group[column].nunique() > 1
        ]
        for (_, *values), candidate_jobs in group.groupby(["method", *tuned_columns]):
            text = " ".join(
                f"{column.removeprefix('config.')}={value}"
                for column, value in zip(tuned_columns, values, strict=True)
            )
            means = 100 * candidate_jobs.groupby("dataset")["validation"].mean()
            rows.append({"method": method, "settings": text, **means, "mean": means.mean()})
    table = pd.DataFrame(rows).sort_values(["method", "mean"], ascending=[True, False]).round(2)
    output.write_csv(name, table)
    output.text += output.write_markdown(
        name, table, f"Validation scores over {format_seed_count(jobs)}."
    )


def draw_heterophily(jobs: pd.DataFrame, output: ReportWriter) -> None:
    heading = f"MFP+ across homophily on {get_dataset_label(jobs['dataset'].iloc[0])}"
    figure, grid = make_panel_grid([""], format_heading(heading, jobs, BANDS_NOTE))
    draw_method_curves(grid[0, 0], jobs, "homophily", "f1", "Homophily")
    add_legend(figure)
    output.write_figure("heterophily", figure)


def make_leaderboard_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    for (mask, sparsity), group in jobs.groupby(["mask", "sparsity"]):
        mfp_plus_scores = 100 * get_metric_by_seed(group, "accuracy", method="mfp_plus")
        for method in (*BASELINES, "full"):
            margin = mfp_plus_scores - 100 * get_metric_by_seed(group, "accuracy", method=method)
            name = get_method_style(method).label
            yield Claim(f"MFP+ beats {name} ({sparsity:.1%} {mask})", f"MFP+ − {name}", margin)


def make_heterophily_claims(jobs: pd.DataFrame, _dataset: str) -> Iterator[Claim]:
    def compute_margin(method: str, homophily: float) -> pd.Series:
        mfp_plus_scores, baseline_scores = (
            get_metric_by_seed(jobs, "f1", method=name, homophily=homophily)
            for name in ("mfp_plus", method)
        )
        return 100 * (mfp_plus_scores - baseline_scores)

    levels = sorted(set(jobs["homophily"]))
    margins = {
        f"{get_method_style(name).label}, {level:g}": compute_margin(name, level)
        for name in ("fp", "mfp")
        for level in levels
    }
    yield Claim(
        "MFP+ matches FP and MFP at every homophily", "lead in F1", margins, -NO_CHANGE_TOLERANCE
    )
