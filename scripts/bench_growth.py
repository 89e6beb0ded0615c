"""`python -m scripts.bench_growth`: a fitted model on new nodes, against a refitted one.

A tenth of the nodes, none of them training nodes, are absent while the model is fitted. Both models
are then scored on those nodes. Arguments: the seeds as `first:stop`, then any cases.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mfp_exp.data.graph import Split
from mfp_exp.data.target import Labels
from mfp_exp.experiments.report.statistics import compute_confidence_interval
from mfp_exp.experiments.tasks.classify import build_node_estimator
from mfp_exp.model_selection.splits import get_labels
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.preprocessing.ordering import sort_nodes_by_key
from scripts.measure import build_job, print_table

CASES = [f"dataset=cora method={method}" for method in ("fp", "mfp", "mfp_plus")]
CASES += ["dataset=cora method=neighbourhoods protocol=stratified sparsity=0.5"]


def compute_accuracies(case: str, seed: int) -> tuple[float, float]:
    """Return the accuracy on the new nodes of the initial model and of a refitted one."""
    job = build_job(*case.split(), f"seed={seed}")
    graph, y = job.preprocessor.graph, get_labels(job.preprocessor.graph)
    nodes, rng = np.arange(graph.num_nodes), np.random.default_rng(seed)
    new_nodes = rng.choice(np.setdiff1d(nodes, job.split.train), len(nodes) // 10, replace=False)
    initial_nodes = np.setdiff1d(nodes, new_nodes)
    split = Split(*(np.setdiff1d(part, new_nodes) for part in job.split))
    masked_x = replace(job.preprocessor, standardise=False).observe().x.numpy(force=True)
    train_labels = np.where(np.isin(nodes, split.train), y, -1)
    full_graph = replace(
        graph, x=masked_x, ids=nodes, adjacency=replace(graph.adjacency, keys=None)
    )
    initial_model, refitted_model = build_node_estimator(job), build_node_estimator(job)
    initial_model.fit_split(
        replace(
            job.preprocessor,
            graph=sort_nodes_by_key(full_graph.subgraph(initial_nodes)).graph,
            mask=Mask(),
        ),
        Split(*(np.searchsorted(initial_nodes, part) for part in split)),
    )
    fit = refitted_model.fit_split(
        replace(job.preprocessor, graph=full_graph, mask=Mask()), split._replace(test=new_nodes)
    )
    initial_predictions = initial_model.predict_graph(
        replace(full_graph, y=train_labels), job.preprocessor.workspace
    )
    new_labels = Labels.from_array(y, new_nodes)
    initial_accuracy, refitted_accuracy = (
        100 * float((predictions[new_labels.nodes].argmax(1) == new_labels.y).mean())
        for predictions in (initial_predictions, fit.predictions.numpy())
    )
    return initial_accuracy, refitted_accuracy


if __name__ == "__main__":
    seeds, *cases = sys.argv[1:] or ["0:10"]
    rows: list[dict[str, Any]] = []
    for case in cases or CASES:
        accuracies = pd.DataFrame(
            compute_accuracies(case, seed) for seed in range(*map(int, seeds.split(":")))
        )
        mean, low, high, _ = compute_confidence_interval(accuracies[0] - accuracies[1])
        difference = f"{mean:+.1f} ({low:.1f} to {high:.1f})"
        rows.append(
            {
                "case": case,
                "earlier": accuracies[0].mean(),
                "refit": accuracies[1].mean(),
                "difference": difference,
            }
        )
    print_table("Accuracy on a tenth of the nodes, added after fitting", rows)
