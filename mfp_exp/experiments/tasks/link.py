"""The link task: evaluate on held-out edges, then suggest new edges or score the user's pairs."""

import logging
import time
from typing import Any

import pandas as pd

from mfp_exp.errors import InputError
from mfp_exp.estimators.link_predictor import LinkPredictor
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.link_output import LinkOutput
from mfp_exp.experiments.tasks.saving import save_model
from mfp_exp.link_prediction.allocation import ResourceAllocationScorer
from mfp_exp.link_prediction.evaluation import HARD_NEGATIVE_COUNT, LinkEvaluationSet
from mfp_exp.link_prediction.learner import Scorer
from mfp_exp.link_prediction.split import EdgeSplit, split_edges
from mfp_exp.settings import Count, Fraction

log = logging.getLogger(__name__)

METRIC_TITLES = {"auc": "AUC", "average_precision": "AP", "mrr": "MRR", "recall": "Suggested"}


def link(
    job: Job,
    validation: Fraction = 0.05,
    test: Fraction = 0.1,
    suggestions: Count = 10,
    pairs: str | None = None,
    scores_only: bool = False,
) -> TaskResult:
    """Evaluate a link predictor, refit it on all edges, and write `links.csv` and the model.

    Args:
        job: The graph, the method and the classifier.
        validation: The fraction of the edges that is held out for model selection.
        test: The fraction of the edges that is held out for the metrics.
        suggestions: The number of new neighbours to suggest for each node.
        pairs: The path of a file of pairs to score, instead of suggesting.
        scores_only: Whether to stop after the metrics, as a benchmark without node ids always does.
    """
    preprocessor, graph = job.preprocessor, job.preprocessor.graph
    writes_output = graph.ids is not None and not scores_only
    if validation + test >= 1:
        raise InputError(
            f"task.validation + task.test must be less than 1, got {validation} + {test}: "
            "they leave no edges to train on"
        )
    if pairs is not None and not writes_output:
        raise InputError("task.pairs needs a graph with node ids, and task.scores_only=false")
    output = LinkOutput(job, pairs, suggestions) if writes_output else None
    estimator = job.build_estimator(LinkPredictor)
    start_time = time.perf_counter()
    split = split_edges(graph.adjacency, preprocessor.seed, validation, test)
    selection, scorer, validation_auc = estimator.fit_split(preprocessor, split)
    train_seconds, choice = time.perf_counter() - start_time, selection.candidate.choice
    test_metrics, summary = _evaluate(job, split, scorer, suggestions if writes_output else None)
    metrics: dict[str, Any] = {
        **test_metrics,
        "validation_auc": validation_auc,
        "train_seconds": train_seconds,
        **{f"chosen_{name}": value for name, value in choice.items()},
    }
    summary += [f"Chosen on validation: {name} = {value}" for name, value in choice.items()]
    if output is not None:
        # On a large graph, the refit needs their memory.
        del scorer, split
        log.info("Refitting on all edges")
        estimator.refit(preprocessor, selection)
        summary += [*output.write(estimator.model_.fitted_graph), save_model(estimator, job)]
    return TaskResult(metrics, summary, metrics)


def predict_links(job: Job, pairs: str | None, suggestions: int) -> TaskResult:
    """Run `task=predict` with a saved `LinkPredictor`. The arguments are those of `link`."""
    graph, output = job.preprocessor.graph, LinkOutput(job, pairs, suggestions)
    summary = output.write(job.model.model_.bind_graph(graph, job.preprocessor.workspace))
    return TaskResult({"predicted_nodes": graph.num_nodes}, summary)


def _evaluate(
    job: Job, split: EdgeSplit, scorer: Scorer, suggestion_count: int | None
) -> tuple[dict[str, float], list[str]]:
    """Return the metrics on `split.test`, and their summary lines.

    With `suggestion_count`, they include recall and a resource allocation baseline.
    """
    adjacency, seed = job.preprocessor.graph.adjacency, job.preprocessor.seed
    test_set = LinkEvaluationSet.sample(split.train, adjacency, split.test, seed)
    if not test_set.non_edges.size:
        return {}, ["Not scored: there are no test edges, or no non-edges to rank them against"]

    def compute_metrics(scorer: Scorer) -> dict[str, float]:
        values = test_set.compute_metrics(scorer)
        if suggestion_count is not None:
            values["recall"] = test_set.compute_recall(split.train, scorer, suggestion_count, seed)
        return values

    metrics = compute_metrics(scorer)
    rows = {"This model": dict(metrics)}
    legend = (
        f"On {split.test.shape[1]:,} held-out edges. AUC and AP are against random non-edges, "
        f"and MRR against {HARD_NEGATIVE_COUNT} near the edge's source."
    )
    if suggestion_count is not None:
        baseline = compute_metrics(ResourceAllocationScorer(split.train))
        rows["Resource allocation"] = baseline
        metrics |= {f"allocation_{name}": value for name, value in baseline.items()}
        legend += f" Suggested: the fraction among their source's {suggestion_count:,} suggestions."
    table = pd.DataFrame(rows).T.rename(columns=METRIC_TITLES)
    return metrics, [table.to_string(float_format="{:.3f}".format), legend]
