"""The base of `NodeClassifier` and `NodeRegressor`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mfp_exp.data.fingerprint import Fingerprint
from mfp_exp.data.graph import Graph, Split
from mfp_exp.data.identity import are_row_numbers
from mfp_exp.data.target import Labels, Target
from mfp_exp.errors import InputError
from mfp_exp.estimators.fitted import FittedModel, Prediction, get_classes
from mfp_exp.estimators.predictor import GraphPredictor
from mfp_exp.estimators.scoring import predict_scored_rows
from mfp_exp.io.pyg import get_single_graph
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.learner import Fit, HeldOut, Learner, Training
from mfp_exp.learners.select import make_refit_trainer
from mfp_exp.model_selection.splits import get_labels, make_validation_split
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.declarations import DomainSpec
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.settings import check_settings


@dataclass(eq=False, repr=False)
class NodeEstimator(GraphPredictor, ABC):
    """Learns a label of a graph's nodes from their edges and features, which may be missing.

    `fit`, `predict` and `score` take a node table and an edge list as DataFrames; a NetworkX graph;
    a PyG `Data`; or an array with a SciPy sparse adjacency and `y`.

    Args:
        label: The column or node attribute to predict. A missing value is an unlabelled node.
        id: The column that the edges refer to. By default, the table's index.
        method: A name such as "mfp", an object such as `MFP(eta=5)`, or a list of them to select
            from on validation nodes.
        classifier: A name such as "gcn", a `Learner`, or a net's class or `functools.partial`. None
            means the method's default, which also depends on the size of the input.
        metric: The metric for model selection and early stopping.
        trainer: Arguments for Lightning's Trainer, such as `max_epochs`, `callbacks` and `logger`.
        standardise: Whether to scale numeric columns to mean 0 and standard deviation 1.
        bounds: With `categories` and `public`, the declared domain of a private method.
        split: A column of train, validation and test. Only `score` then reads the test labels.

    The remaining arguments are those of `GraphEstimator`.
    """

    label: Any = None
    id: Any = None
    _: KW_ONLY
    method: Any = None
    classifier: Any = None
    metric: str | None = None
    standardise: bool = True
    trainer: Mapping[str, Any] | None = None
    split: Any = None
    bounds: Any = None
    categories: Any = None
    public: Any = None

    fitted_attributes = ("model", "choice")
    default_method = "neighbourhoods"

    @abstractmethod
    def _make_target(self, graph: Graph, train: Labels) -> Target: ...

    def fit(self, nodes: Any, edges: Any = None, y: Any = None) -> Self:
        """Select on held-out labels, then refit on all labels.

        Args:
            nodes: A node table, a NetworkX graph, a PyG `Data`, or an array (nodes, features).
            edges: An edge list or a sparse adjacency, unless `nodes` is a whole graph.
            y: The labels, in row order or as a Series, unless `nodes` contains them.
        """
        return self.fit_graph(self.read_graph(nodes, edges, y))

    def read_graph(self, nodes: Any, edges: Any = None, y: Any = None) -> Graph:
        """Return the arguments of `fit` as the input of `fit_graph`."""
        check_settings(type(self), vars(self))
        if y is None and isinstance(edges, pd.Series | np.ndarray) and edges.ndim == 1:
            raise InputError(
                f"the second argument must be the edges, got shape {edges.shape}. For "
                "scikit-learn's cross-validation, wrap the estimator in TransductiveEstimator"
            )
        return self._read_input(nodes, edges, y, private=self._build_model_spec().private)

    def fit_graph(self, graph: Graph) -> Self:
        """Fit to the result of `read_graph`."""
        spec = self._build_model_spec()
        with self._open_workspace() as workspace:
            preprocessor = GraphPreprocessor.from_graph(
                graph,
                workspace,
                seed=self.seed,
                standardise=self.standardise,
                declarations=self._declarations if spec.private else None,
            )
            graph = preprocessor.graph
            labelled, split = Labels.from_array(get_labels(graph)).nodes, graph.split
            if not spec.build_learner(preprocessor).needs_validation:
                self.fit_split(preprocessor, Split(labelled, labelled[:0], labelled[:0]))
                return self
            if split is None or not len(split.validation):
                split = make_validation_split(graph, self.seed)
            self.refit(preprocessor, self.fit_split(preprocessor, split).settled)
        return self

    def fit_split(
        self, preprocessor: GraphPreprocessor, split: Split, *, explain: bool = False
    ) -> Fit:
        """Fit on the training nodes, and select on the validation nodes.

        Args:
            preprocessor: The graph.
            split: Nodes of `preprocessor.graph`.
            explain: Whether to compute the columns' importance.

        Returns:
            A fit whose predictions cover at least the validation and test nodes.
        """
        graph, y = preprocessor.graph, get_labels(preprocessor.graph)
        train, validation = (
            Labels.from_array(y, split.train),
            Labels.from_array(y, split.validation),
        )
        training = Training(self._make_target(graph, train), train, validation, self.trainer or {})
        training = replace(training, requested_nodes=split.test)
        if explain:
            training = replace(training, column_names=graph.feature_sources)
        learner = self._build_model_spec().build_learner(preprocessor)
        fit = self._fit_learner(learner, preprocessor, training)
        held_out = [HeldOut(fit.predictions[validation.nodes].numpy(), validation.y), fit.held_out]
        predictions, truth = map(np.concatenate, zip(*filter(None, held_out), strict=True))
        if len(truth):
            target = training.target.calibrate(predictions, truth)
            self.model_: FittedModel = replace(self.model_, target=target)
        self.choice_ = fit.choice
        return fit

    def refit(self, preprocessor: GraphPreprocessor, selected: Learner) -> Fit:
        """Fit `selected`, the `settled` learner from `fit_split`, on all labels."""
        labels = Labels.from_array(get_labels(preprocessor.graph))
        trainer = make_refit_trainer(self.trainer, needs_validation=selected.needs_validation)
        training = Training(self.model_.target, labels, labels[:0], trainer)
        return self._fit_learner(selected, preprocessor, training)

    def predict_graph(self, graph: Graph, workspace: Workspace) -> np.ndarray:
        """Return class probabilities or standardised values, shape (nodes, outputs).

        `graph` must have been read with the options in `reader_options_`.
        """
        prediction = self.compute_prediction(graph, workspace)
        if prediction.unmatched_row_count and len(self.model_.labels):
            warnings.warn(prediction.describe_unmatched_rows(), stacklevel=4)
        return prediction.outputs

    def compute_prediction(self, graph: Graph, workspace: Workspace) -> Prediction:
        """Return the result of `predict_graph`, and the number of nodes that are new."""
        return self.model_.predict(graph, workspace, from_job=self._is_from_job)

    @property
    def reader_options_(self) -> dict[str, Any]:
        return super().reader_options_ | {"private": self.model_.declarations is not None}

    def _fit_learner(
        self, learner: Learner, preprocessor: GraphPreprocessor, training: Training
    ) -> Fit:
        graph, declared = preprocessor.graph, preprocessor.declared
        method = self._build_model_spec().candidates[0].method
        observed, scaling = preprocessor.fit_transform(method)
        fit = learner.fit(observed, training)
        fingerprint = None
        if are_row_numbers(graph.adjacency.node_keys):
            public = declared.domain.public_mask if declared else None
            fingerprint = Fingerprint.from_graph(graph.x, graph.adjacency, public)
        self.model_ = FittedModel(
            model=fit.model,
            target=training.target,
            classes=get_classes(graph) or None,
            schema=None if graph.schema is None else graph.schema.to_dict(),
            features=graph.feature_names,
            declarations=self._declarations if declared else None,
            scaling=scaling,
            seed=preprocessor.seed,
            keys=graph.adjacency.node_keys,
            labels=training.train if fit.model.reads_labels else training.train[:0],
            directed=graph.adjacency.directed,
            fingerprint=fingerprint,
            training_nodes=np.concatenate([training.train.nodes, training.validation.nodes]),
        )
        return fit

    def _predict_outputs(self, nodes: Any, edges: Any, y: Any) -> tuple[np.ndarray, pd.Index]:
        check_is_fitted(self, "model_")
        graph = self._read_input(nodes, edges, y, **self.reader_options_)
        with self._open_workspace() as workspace:
            return self.predict_graph(graph, workspace), graph.typed_ids

    def _predict_for_score(self, nodes: Any, edges: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the true and the predicted labels of the scored nodes, encoded as in fitting."""
        check_is_fitted(self, "model_")
        graph = self._read_input(nodes, edges, **self.reader_options_)
        # A split would hide the test labels, which are the ones to score.
        if hasattr(type(nodes), "edge_index"):
            nodes = copy(get_single_graph(nodes))
            nodes.train_mask = None
        with warnings.catch_warnings(action="ignore"):
            scored = self._read_input(nodes, edges, y, **self.reader_options_, split=None)
        with self._open_workspace() as workspace:
            return predict_scored_rows(self.model_, graph, scored, workspace, self._is_from_job)

    @property
    def _is_from_job(self) -> bool:
        return isinstance(self.method, list) and isinstance(self.method[0], Candidate)

    @property
    def _declarations(self) -> DomainSpec:
        return DomainSpec(bounds=self.bounds, categories=self.categories, public=self.public)
