"""Predict a number for each node."""

from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import RegressorMixin

from mfp_exp.data.graph import Graph
from mfp_exp.data.target import Labels, RegressionTarget, Target
from mfp_exp.estimators.estimator import NodeEstimator
from mfp_exp.learners.learner import Fit, Learner
from mfp_exp.model_selection.splits import get_labels
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor


class NodeRegressor(RegressorMixin, NodeEstimator):
    __doc__ = NodeEstimator.__doc__
    label_kind = "numbers"

    def _make_target(self, graph: Graph, train: Labels) -> Target:
        return RegressionTarget.from_labels(train.y, self.metric).fit_bounds(train.y)

    def refit(self, preprocessor: GraphPreprocessor, selected: Learner) -> Fit:
        # The other labels may violate a bound of the training labels, or show a new one.
        assert isinstance(self.model_.target, RegressionTarget)
        target = self.model_.target.fit_bounds(Labels.from_array(get_labels(preprocessor.graph)).y)
        self.model_ = replace(self.model_, target=target)
        return super().refit(preprocessor, selected)

    def predict(self, nodes: Any, edges: Any = None, y: Any = None) -> pd.Series:
        """Return each node's value, indexed by id. The input's labels inform the other nodes."""
        outputs, ids = self._predict_outputs(nodes, edges, y)
        return pd.Series(self.model_.target.decode(outputs), ids, name=self.label)

    def predict_interval(self, nodes: Any, edges: Any = None, y: Any = None) -> pd.DataFrame:
        """Return 90% prediction intervals as the columns `low` and `high`, indexed by id."""
        outputs, ids = self._predict_outputs(nodes, edges, y)
        assert isinstance(self.model_.target, RegressionTarget)
        return pd.DataFrame(self.model_.target.compute_intervals(outputs), ids, ["low", "high"])

    def score(self, nodes: Any, edges: Any = None, y: Any = None) -> float:
        """Return R² on the held-out nodes that `y`, or else the input, labels.

        Those labels are hidden from the model. Training nodes are excluded with a warning, unless
        there are no others.
        """
        from sklearn.metrics import r2_score

        return float(r2_score(*self._predict_for_score(nodes, edges, y)))
