"""Adapt a node estimator to scikit-learn's model selection, which splits `X` and `y` by row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mfp_exp.data.target import Labels
from mfp_exp.errors import InputError
from mfp_exp.estimators.classifier import NodeClassifier
from mfp_exp.estimators.estimator import NodeEstimator
from mfp_exp.estimators.fitted import get_classes
from mfp_exp.estimators.inputs import attach_labels
from mfp_exp.estimators.label_alignment import convert_labels


def _wraps_classifier(wrapper: "TransductiveEstimator") -> bool:
    return isinstance(wrapper.estimator, NodeClassifier)


@dataclass(eq=False, repr=False)
class TransductiveEstimator(BaseEstimator):
    """A node estimator on one graph, whose samples `X` are node ids.

    Every fit reads all features and edges, but only the labels in its `y`. The labels in `nodes`
    and any split are ignored, so a held-out label reaches neither the fit nor the predictions.

    Args:
        estimator: A `NodeClassifier` or a `NodeRegressor`. Its parameters are `estimator__*`.
        nodes: The first argument of the estimator's `fit`. Clones share it.
        edges: The second argument of the estimator's `fit`. Clones share it.

    Attributes:
        estimator_: The fitted clone of `estimator`, which can be saved and applied to new data.
    """

    estimator: NodeEstimator
    nodes: Any
    edges: Any = None

    def get_labelled_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids and labels in `nodes` as `X` and `y`, except a split's test nodes."""
        graph = self._validate_estimator().read_graph(self.nodes, self.edges)
        if graph.y is None:
            raise InputError("nodes contains no labels: set the estimator's label")
        labels = Labels.from_array(graph.y)
        y = labels.y
        if _wraps_classifier(self):
            y = pd.Index(get_classes(graph)).to_numpy()[y]
        return graph.typed_ids.to_numpy()[labels.nodes], y

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the whole graph, with the labels `y` of the nodes `X`.

        Args:
            X: Node ids, shape (samples,) or (samples, 1). For arrays and PyG, row numbers.
            y: Their labels, shape (samples,), with no missing value.
        """
        estimator = clone(self._validate_estimator())
        graph = estimator.read_graph(self.nodes, self.edges)
        rows, values = _find_rows(X, graph.typed_ids), convert_labels(y).ravel()
        if len(values) != len(rows):
            raise InputError(f"y must have one label per id ({len(rows):,}), got {len(values):,}")
        labels = np.full(graph.num_nodes, None, object)
        labels[rows] = values
        graph = attach_labels(replace(graph, split=None), labels, estimator.label_kind)
        assert graph.y is not None
        if unlabelled_count := len(rows) - len(Labels.from_array(graph.y, rows)):
            raise InputError(
                f"y has {unlabelled_count:,} missing label(s): pass only labelled nodes, "
                "as get_labelled_nodes() returns them"
            )
        self.estimator_ = estimator.fit_graph(graph)
        self._ids = graph.typed_ids
        with estimator._open_workspace() as workspace:
            self._outputs = estimator.predict_graph(graph, workspace)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.estimator_.classes_

    def predict(self, X: Any) -> np.ndarray:
        """Return the class or value of the nodes `X`, shape (samples,)."""
        outputs = self._get_outputs(X)
        decoded = self.estimator_.model_.target.decode(outputs)
        return self.classes_[decoded] if _wraps_classifier(self) else decoded

    @available_if(_wraps_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of the nodes `X`, shape (samples, classes)."""
        return self._get_outputs(X)

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy, or R² for a regressor, on the nodes `X`."""
        from sklearn.metrics import accuracy_score, r2_score

        return float((accuracy_score if _wraps_classifier(self) else r2_score)(y, self.predict(X)))

    def __sklearn_clone__(self) -> Self:
        # The default would copy the graph for every fold and candidate.
        return replace(self, estimator=clone(self.estimator))

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    @property
    def _estimator_type(self) -> str:
        """What scikit-learn 1.5 reads instead of the tags."""
        return "classifier" if _wraps_classifier(self) else "regressor"

    def _get_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        return self._outputs[_find_rows(X, self._ids)]

    def _validate_estimator(self) -> NodeEstimator:
        if not isinstance(self.estimator, NodeEstimator):
            raise InputError(
                f"estimator must be a NodeClassifier or a NodeRegressor, got {self.estimator!r}"
            )
        return self.estimator


def _find_rows(X: Any, ids: pd.Index) -> np.ndarray:
    """Return the index in `ids` of each id in `X`."""
    # NumPy would turn a list of tuple ids, as a NetworkX grid has, into a matrix.
    is_tuple_list = isinstance(X, list) and all(isinstance(entry, tuple) for entry in X)
    requested = pd.Series(X).to_numpy() if is_tuple_list else convert_labels(X)
    if requested.shape[1:] not in ((), (1,)):
        raise InputError(f"X must contain node ids, shape (samples,), got shape {requested.shape}")
    requested = requested.ravel()
    rows = ids.to_flat_index().get_indexer(pd.Index(requested, tupleize_cols=False))
    if (rows < 0).any():
        raise InputError(f"X contains {requested[rows < 0].tolist()[0]!r}, which is not a node id")
    return rows
