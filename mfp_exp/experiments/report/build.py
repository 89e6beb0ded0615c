"""Write every table and figure for which a set of records has jobs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mfp_exp.experiments.report import (
    claims,
    direction,
    figures,
    imputation,
    leaderboard,
    links,
    privacy,
    real_tables,
    tables,
)
from mfp_exp.experiments.report.jobs import load_jobs, select_experiment
from mfp_exp.experiments.report.output import ReportWriter
from mfp_exp.experiments.report.style import get_dataset_label, group_by_dataset
from mfp_exp.experiments.report.summary import write_summary


class Artefact(NamedTuple):
    """How one experiment is reported: its writer and, optionally, its claims."""

    draw: Callable[[pd.DataFrame, ReportWriter], None]
    varied_settings: tuple[str, ...] = ()
    """The settings that the experiment varies, in addition to the dataset and the method."""
    make_claims: Callable[[pd.DataFrame, str], Iterator[claims.Claim]] | None = None


ARTEFACTS = {
    "table2": Artefact(tables.write_table2, (), claims.make_table2_claims),
    "figure2": Artefact(figures.draw_figure2, (), claims.make_figure2_claims),
    "figure3": Artefact(figures.draw_figure3, (), claims.make_figure3_claims),
    "figure4": Artefact(figures.draw_figure4, (), claims.make_figure4_claims),
    "figure5": Artefact(
        figures.draw_figure5, ("homophily", "standardise"), claims.make_figure5_claims
    ),
    "figure6": Artefact(figures.draw_figure6, ("eta",), claims.make_figure6_claims),
    "figure7": Artefact(figures.draw_figure7, ("gamma",), claims.make_figure7_claims),
    "missing_rate": Artefact(figures.draw_missing_rate, ("sparsity",)),
    "table2_causes": Artefact(tables.write_table2_causes),
    "privacy": Artefact(privacy.write_privacy_results, ("epsilon",), privacy.make_privacy_claims),
    "leaderboard": Artefact(
        leaderboard.write_leaderboard, ("mask", "sparsity"), leaderboard.make_leaderboard_claims
    ),
    "tuning": Artefact(leaderboard.write_tuning_table, ("settings",)),
    "ablation": Artefact(leaderboard.write_ablation_table, ("classifier",)),
    "heterophily": Artefact(
        leaderboard.draw_heterophily, ("homophily",), leaderboard.make_heterophily_claims
    ),
    "tables": Artefact(real_tables.write_real_tables_report, ("label", "sparsity")),
    "imputation": Artefact(imputation.write_imputation_report, ("settings",)),
    "direction": Artefact(direction.write_direction_report, ("settings",)),
    "links": Artefact(links.write_link_report, ("classifier", "sparsity")),
    "rfp_tuning": Artefact(
        partial(leaderboard.write_tuning_table, name="rfp_tuning"), ("settings",)
    ),
    "tables_tuning": Artefact(
        partial(leaderboard.write_tuning_table, name="tables_tuning"), ("settings",)
    ),
}


def build_report(source: Path, output_directory: Path) -> ReportWriter:
    """Write the report of every experiment that has jobs, and a summary of all jobs.

    Args:
        source: A directory of records, or the `jobs.csv` of an earlier report.
        output_directory: Where the tables and figures are written.

    Returns:
        The written paths, and the Markdown text to print.
    """
    jobs, output, verdicts = load_jobs(source), ReportWriter(output_directory), []
    for name, artefact in ARTEFACTS.items():
        experiment_jobs = select_experiment(
            jobs, name, ["dataset", "method", *artefact.varied_settings]
        )
        if experiment_jobs.empty:
            continue
        artefact.draw(experiment_jobs, output)
        for dataset, dataset_jobs in group_by_dataset(experiment_jobs):
            dataset_claims = (
                artefact.make_claims(dataset_jobs, dataset) if artefact.make_claims else ()
            )
            verdicts += [
                {"source": name, "dataset": get_dataset_label(dataset), **row}
                for row in filter(None, map(claims.evaluate_claim, dataset_claims))
            ]
    if verdicts:
        output.write_csv("claims", pd.DataFrame(verdicts))
        caption = "Means with paired 95% intervals. Accuracy and F1 are in points."
        output.write_markdown("claims", pd.DataFrame(verdicts), caption)
    output.experiment_files = list(output.files)
    summary_text = write_summary(jobs, output)
    output.text = output.text or summary_text
    if source.is_dir():
        has_labels = (jobs["label"] != "").any()
        output.write_csv("jobs", jobs if has_labels else jobs.drop(columns="label"), "%.6g")
    return output
