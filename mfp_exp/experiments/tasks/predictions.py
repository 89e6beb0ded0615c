"""The table of predictions that a job writes."""

import numpy as np
import pandas as pd

from mfp_exp.data.graph import Graph
from mfp_exp.data.target import Labels, RegressionTarget
from mfp_exp.estimators.fitted import FittedModel

PREDICTIONS_FILE = "predictions.csv"


def build_predictions_table(
    graph: Graph, model: FittedModel, predictions: np.ndarray
) -> pd.DataFrame:
    """Return a row for each node, from `predictions` of shape (nodes, outputs)."""
    target, decoded = model.target, model.target.decode(predictions)
    labelled = np.zeros(graph.num_nodes, bool)
    if graph.y is not None:
        labelled[Labels.from_array(graph.y).nodes] = True
    if isinstance(target, RegressionTarget):
        low, high = target.compute_intervals(predictions).T
        columns = {"prediction": decoded, "low": low, "high": high}
    else:
        names, rounded = np.array(model.classes, object), predictions.astype(float).round(4)
        columns = {
            "prediction": names[decoded],
            "confidence": rounded[np.arange(len(decoded)), decoded],
            **{
                f"probability_{name}": column for name, column in zip(names, rounded.T, strict=True)
            },
        }
    columns["labelled"] = labelled
    id_name = "id" if graph.id_name in columns else graph.id_name
    return pd.DataFrame({id_name: graph.node_ids, **columns})
