"""Predict each node's class."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from mfp_exp.data.graph import Graph
from mfp_exp.data.target import ClassificationTarget, Labels, Target
from mfp_exp.estimators.estimator import NodeEstimator


class NodeClassifier(ClassifierMixin, NodeEstimator):
    __doc__ = NodeEstimator.__doc__
    label_kind = "classes"

    def _make_target(self, graph: Graph, train: Labels) -> Target:
        return ClassificationTarget.from_labels(train.y, graph.num_classes, self.metric)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return pd.Index(self.model_.classes).to_numpy()

    def predict(self, nodes: Any, edges: Any = None, y: Any = None) -> pd.Series:
        """Return each node's class, indexed by id. The input's labels inform the other nodes."""
        probabilities, ids = self._predict_outputs(nodes, edges, y)
        return pd.Series(
            self.classes_[self.model_.target.decode(probabilities)], ids, name=self.label
        )

    def predict_proba(self, nodes: Any, edges: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the probabilities, shape (nodes, classes), indexed by id."""
        return pd.DataFrame(*self._predict_outputs(nodes, edges, y), columns=self.classes_)

    def score(self, nodes: Any, edges: Any = None, y: Any = None) -> float:
        """Return the accuracy on the held-out nodes that `y`, or else the input, labels.

        Those labels are hidden from the model. Training nodes are excluded with a warning, unless
        there are no others.
        """
        actual, predicted = self._predict_for_score(nodes, edges, y)
        return float((actual == predicted).mean())
