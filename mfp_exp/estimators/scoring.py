"""Predict the nodes that `score` evaluates, without their own labels."""

import warnings

import numpy as np

from mfp_exp.data.graph import UNLABELLED, Graph
from mfp_exp.data.target import Labels
from mfp_exp.errors import InputError
from mfp_exp.estimators.fitted import FittedModel
from mfp_exp.propagation.out_of_core.workspace import Workspace

# Hiding all training labels at once would leave a model that reads labels without input.
TRAINING_SCORE_FOLDS = 5
_STACK_LEVEL = 5


def predict_scored_rows(
    model: FittedModel, graph: Graph, scored: Graph, workspace: Workspace, from_job: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted labels of the held-out rows, each of shape (rows,).

    Args:
        model: The fitted model.
        graph: The input, whose labels inform the other nodes.
        scored: The same input with the labels to score.
        workspace: The memory budget and the device.
        from_job: As in `FittedModel.predict`.
    """
    rows = np.empty(0, int) if scored.y is None else Labels.from_array(scored.y).nodes
    if scored.y is None or not len(rows):
        raise InputError("score requires labels, but neither y nor the input contains any")
    y = model.encode_labels(scored)
    if model.classes is not None and (y[rows] == UNLABELLED).all():
        raise InputError(f"y contains none of the fitted classes {model.classes[:10]}")
    folds = _select_folds(rows, model.find_training_rows(graph, workspace, from_job=from_job))
    outputs = [
        model.predict(graph, workspace, from_job=from_job, hidden_rows=fold).outputs[fold]
        for fold in folds
    ]
    return y[np.concatenate(folds)], model.target.decode(np.concatenate(outputs))


def _select_folds(rows: np.ndarray, training_mask: np.ndarray | None) -> list[np.ndarray]:
    """Return the `rows` to score, in groups whose labels are hidden together."""
    if training_mask is None:
        warnings.warn(
            "this model was saved without a list of its training nodes, so the score includes "
            "any that are labelled here: refit it, or pass only held-out labels as y",
            stacklevel=_STACK_LEVEL,
        )
        return [rows]
    held_out = rows[~training_mask[rows]]
    if not len(held_out):
        warnings.warn(
            f"the model was fitted on all {len(rows):,} labelled nodes, so this is a training "
            "score. For a held-out score, pass other labels or use TransductiveEstimator",
            stacklevel=_STACK_LEVEL,
        )
        shuffled = np.random.default_rng(0).permutation(rows)
        return np.array_split(shuffled, min(TRAINING_SCORE_FOLDS, len(rows)))
    if len(held_out) < len(rows):
        warnings.warn(
            f"the score covers {len(held_out):,} held-out nodes, and excludes "
            f"{len(rows) - len(held_out):,} that the model was fitted on",
            stacklevel=_STACK_LEVEL,
        )
    return [held_out]
