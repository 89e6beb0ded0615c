"""Simulate a release and its recipient at several values of ε, before anything is released."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, get_args

import pandas as pd

from mfp_exp.data.target import Labels
from mfp_exp.errors import InputError
from mfp_exp.experiments.report.forecast import (
    NO_FEATURES,
    TRUE_FEATURES,
    build_forecast_table,
    draw_forecast,
    format_forecast,
)
from mfp_exp.experiments.tasks.classify import build_node_estimator
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.release import get_private_method
from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.recipient import remove_all_edges
from mfp_exp.methods.joint import JointView
from mfp_exp.methods.neighbourhoods import Neighbourhoods
from mfp_exp.model_selection.splits import get_labels
from mfp_exp.settings import Count, Positive, Rule

log = logging.getLogger(__name__)


def _is_epsilon_list(values: object) -> bool:
    is_positive = get_args(Positive)[1].accepts
    return isinstance(values, list | tuple) and bool(values) and all(map(is_positive, values))


def forecast(
    job: Job,
    epsilons: Annotated[Sequence[float], Rule("a list of numbers above 0", _is_epsilon_list)],
    repeats: Count = 5,
    metric: str | None = None,
    use_graph: bool = True,
) -> TaskResult:
    """Write forecast.csv and forecast.png: test scores at each ε, and with no and true features.

    Args:
        repeats: The number of splits to average over.
        metric: None selects R² for regression, AUC for two classes, and otherwise accuracy.
        use_graph: Whether the recipient gets the edges.
    """
    (method, declared), graph = get_private_method(job, "task=forecast"), job.preprocessor.graph
    y = get_labels(graph)
    if declared.errors:
        raise InputError(declared.errors[0])
    if not declared.domain.attributes:
        raise InputError("no column is private: set dataset.bounds or dataset.categories")
    if not use_graph:
        graph = replace(graph, adjacency=remove_all_edges(graph.adjacency))
    metric = metric or {0: "r2", 2: "auc"}.get(graph.num_classes, "accuracy")
    budgets: dict[str | float, float] = {NO_FEATURES: 0}
    budgets |= {epsilon: epsilon for epsilon in sorted(epsilons)}
    methods = {case: replace(method, epsilon=epsilon) for case, epsilon in budgets.items()}
    baseline = Neighbourhoods() if isinstance(job.classifier, Ensemble) else JointView()
    paths, scores = [job.reserve_output(f"forecast.{kind}") for kind in ("csv", "png")], []
    for seed in range(job.preprocessor.seed, job.preprocessor.seed + repeats):
        declared_input, row = replace(job.preprocessor, graph=graph, seed=seed), {}
        for case, case_method in {**methods, TRUE_FEATURES: baseline}.items():
            log.info(f"Seed {seed}: {case if isinstance(case, str) else f'epsilon = {case:g}'}")
            preprocessor = declared_input
            if case == TRUE_FEATURES:
                preprocessor = replace(preprocessor, declared=None, standardise=True)
            # Training curves depend on the private data, so they are not logged.
            trainer = {**job.trainer, "logger": None}
            case_job = replace(
                job,
                preprocessor=preprocessor,
                candidates=[Candidate(case_method, {})],
                trainer=trainer,
            )
            estimator, test = (
                build_node_estimator(case_job, metric),
                Labels.from_array(y, case_job.split.test),
            )
            predictions = estimator.fit_split(preprocessor, case_job.split).predictions.numpy()
            # At full precision, a score would be a fingerprint of the private cells.
            row[case] = round(
                estimator.model_.target.compute_metric(predictions[test.nodes], test.y), 3
            )
        scores.append(row)
    table = build_forecast_table(pd.DataFrame(scores), metric)
    write_csv(paths[0], table, "%.6g")
    description = f"{'with' if use_graph else 'without'} the edges, mean of {repeats} split(s)"
    draw_forecast(table, metric, description, paths[1])
    summary = [
        *format_forecast(table, metric, description),
        f"Table: {paths[0]}",
        f"Figure: {paths[1]}",
    ]
    return TaskResult(
        {"forecast": dict(zip(table["features"], table[metric], strict=True))}, summary
    )
