"""Predict the missing edges of a graph."""

import warnings
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from mfp_exp.data.graph import Graph
from mfp_exp.data.table import is_frame
from mfp_exp.errors import InputError
from mfp_exp.estimators.link_graph import LinkGraph
from mfp_exp.estimators.link_inputs import convert_edge_labels, convert_ids, convert_pairs
from mfp_exp.estimators.link_model import FittedLinkPredictor
from mfp_exp.estimators.predictor import GraphPredictor
from mfp_exp.io.frames import read_frame_cells
from mfp_exp.io.ids import UNKNOWN
from mfp_exp.io.pairs import find_node_indices, read_pairs
from mfp_exp.learners.compose import Candidate
from mfp_exp.learners.select import make_refit_trainer, select_best
from mfp_exp.link_prediction.compose import make_link_learner
from mfp_exp.link_prediction.evaluation import evaluate_examples, label_held_out_edges
from mfp_exp.link_prediction.learner import (
    LabelledPairs,
    LinkLearner,
    LinkTraining,
    Scorer,
)
from mfp_exp.link_prediction.sampling import sample_non_edges
from mfp_exp.link_prediction.split import EdgeSplit, split_edges
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.settings import Count, check_setting, check_settings

VALIDATION_FRACTION, MAX_VALIDATION_EDGES = 0.05, 50_000


class Selection(NamedTuple):
    """The hyperparameters that were selected on validation edges."""

    candidate: Candidate
    learner: LinkLearner
    """With its tuned values frozen."""


class SplitFit(NamedTuple):
    selection: Selection
    scorer: Scorer
    """The selected model on the training edges."""
    validation_auc: float | None


@dataclass(eq=False, repr=False)
class LinkPredictor(GraphPredictor):
    """Predicts which node pairs are missing edges, from the graph and any node features.

    Args:
        id: The column that the edges refer to. By default, the table's index.
        method: A name from `configs/method`, an object such as `FP()`, or a list of them to select
            among on held-out edges. By default, the features are used without imputation.
        classifier: A name from `configs/classifier`, a learner, or a net's class. A net is
            trained as a graph autoencoder.
        standardise: Whether to standardise the numeric columns.
        trainer: Arguments for Lightning's Trainer, if a net is trained.

    The remaining arguments are those of `GraphEstimator`.
    """

    id: Any = None
    _: KW_ONLY
    method: Any = None
    classifier: Any = None
    standardise: bool = True
    trainer: Mapping[str, Any] | None = None

    default_method = "unfilled"
    default_classifier = "pairs"
    label_kind = "auto"
    reads_labels = False

    def fit(self, nodes: Any = None, edges: Any = None) -> Self:
        """Select any hyperparameters on held-out edges, then fit on all edges.

        Args:
            nodes: A node table, an N x d array, a NetworkX graph or a PyG `Data`. Without `edges`,
                also an edge list or a SciPy sparse adjacency. A table is pandas, polars or Arrow.
            edges: An edge list or a SciPy sparse adjacency.
        """
        check_settings(type(self), vars(self))
        candidates, learner = self._resolve_model_spec()
        graph = self._read_graph(nodes, edges)
        with self._open_workspace() as workspace:
            preprocessor = GraphPreprocessor.from_graph(
                graph, workspace, seed=self.seed, standardise=self.standardise
            )
            del graph
            selection = None
            if learner.needs_validation or len(candidates) > 1:
                split = split_edges(preprocessor.graph.adjacency, self.seed, VALIDATION_FRACTION, 0)
                selection = self.fit_split(preprocessor, split).selection
            self.refit(preprocessor, selection)
        return self

    def predict(self, pairs: Any, nodes: Any = None, edges: Any = None) -> pd.Series:
        """Score node pairs.

        Args:
            pairs: Node ids, as a table, (source, target) rows, or a 2 x P tensor.
            nodes: With `edges`, a graph as for `fit`. By default, the fitted graph.
            edges: See `nodes`.

        Returns:
            P scores in the order of `pairs`, with its index if it is a pandas DataFrame.
        """
        with self._bind_graph(nodes, edges) as graph:
            node_pairs, index = self._read_pairs(pairs, graph)
            return pd.Series(graph.score_pairs(node_pairs), index, name="score")

    def suggest(
        self, count: int = 10, nodes: Any = None, edges: Any = None, *, ids: Any = None
    ) -> pd.DataFrame:
        """Return the top-scoring new neighbours of each node.

        Args:
            count: The maximum number of suggestions for each node.
            nodes: With `edges`, a graph as for `fit`. By default, the fitted graph.
            edges: See `nodes`.
            ids: One node id or a collection of them. By default, all nodes.

        Returns:
            The columns `source`, `target`, `score` and `rank`. Sources are in the order of `ids`,
            or in the graph's order if `ids` is a set or None.
        """
        check_setting("count", count, Count)
        with self._bind_graph(nodes, edges) as graph:
            if ids is None:
                return graph.suggest_links(count)
            sources = find_node_indices(convert_ids(ids), graph.id_strings, "ids")
            if isinstance(ids, Set):
                sources = graph.input_indices[np.isin(graph.input_indices, sources)]
            return graph.suggest_links(count, sources)

    def score(self, pairs: Any, y: Any = None, *, nodes: Any = None, edges: Any = None) -> float:
        """Return the area under the ROC curve on held-out pairs.

        Args:
            pairs: Node pairs, as for `predict`.
            y: 1 for each pair that is an edge, and 0 for the others. With None, `pairs` are
                held-out edges, and are ranked against equally many random non-edges. Edges that
                the graph contains are then skipped, and one with an unknown node counts as 0.5.
            nodes: With `edges`, a graph as for `fit`. By default, the fitted graph.
            edges: See `nodes`.
        """
        with self._bind_graph(nodes, edges) as graph:
            node_pairs = self._read_pairs(pairs, graph, allow_unknown=y is None)[0]
            unknown_mask = (node_pairs == UNKNOWN).any(0)
            if y is None:
                adjacency, seed = graph.observed.adjacency, graph.observed.seed
                examples = label_held_out_edges(adjacency, node_pairs[:, ~unknown_mask], seed)
            else:
                examples = LabelledPairs(node_pairs, convert_edge_labels(y, node_pairs.shape[1]))
            auc = evaluate_examples(graph.score_pairs, examples)["auc"]
        if not (unknown_count := int(unknown_mask.sum())):
            return auc
        warnings.warn(
            f"{unknown_count:,} of {len(unknown_mask):,} pairs name a node that the graph does not "
            "have, and each counts as an AUC of 0.5",
            stacklevel=2,
        )
        return float(np.average([auc, 0.5], weights=[examples.edge_mask.sum(), unknown_count]))

    def fit_split(self, preprocessor: GraphPreprocessor, split: EdgeSplit) -> SplitFit:
        """Fit each candidate on `split.train`, and return the best on `split.validation`."""
        candidates, learner = self._resolve_model_spec()
        graph = replace(preprocessor.graph, adjacency=split.train)
        preprocessor = replace(preprocessor, graph=graph)
        rng = np.random.default_rng([preprocessor.seed, 4])
        edges = rng.permutation(split.validation, axis=1)[:, :MAX_VALIDATION_EDGES]
        non_edges = sample_non_edges(split.train, edges.shape[1], rng)
        validation = LabelledPairs.from_edges(edges, non_edges) if non_edges.size else None

        def fit_candidate(candidate: Candidate) -> SplitFit:
            observed = preprocessor.observe(candidate.method)
            training = _make_training(graph, candidate, self.trainer or {}, validation)
            model = learner.fit_links(observed, training)
            scorer, auc = model.build_scorer(observed), None
            if validation is not None:
                auc = evaluate_examples(scorer, validation)["auc"]
            selection = Selection(candidate, learner.freeze_hyperparameters(model))
            return SplitFit(selection, scorer, auc)

        return select_best(candidates, fit_candidate, lambda fit: fit.validation_auc or 0)[1]

    def refit(self, preprocessor: GraphPreprocessor, selection: Selection | None) -> None:
        """Fit on all edges and set `model_`, with any `selection` of `fit_split`."""
        (candidate, *_), learner = self._resolve_model_spec()
        trainer = self.trainer or {}
        if selection is not None:
            trainer = make_refit_trainer(trainer, needs_validation=learner.needs_validation)
            candidate, learner = selection
        graph = preprocessor.graph
        observed, scaling = preprocessor.fit_transform(candidate.method)
        edges, weights = graph.adjacency.list_edges()
        ids = graph.typed_ids
        has_native_dtype = isinstance(ids.dtype, np.dtype) and not ids.dtype.hasobject
        self.model_ = FittedLinkPredictor(
            model=learner.fit_links(observed, _make_training(graph, candidate, trainer)),
            schema=None if graph.schema is None else graph.schema.to_dict(),
            scaling=scaling,
            seed=preprocessor.seed,
            directed=graph.adjacency.directed,
            x=observed.x.cpu(),
            edges=edges,
            weights=weights,
            keys=graph.adjacency.node_keys,
            ids=ids.to_numpy() if has_native_dtype else ids.tolist(),
            input_indices=preprocessor.input_indices,
        )

    def _resolve_model_spec(self) -> tuple[list[Candidate], LinkLearner]:
        spec = self._build_model_spec()
        for candidate in spec.candidates:
            if not isinstance(candidate.method, FeatureMethod) or candidate.method.private:
                raise InputError(
                    "for link prediction, method must compute features and must not be private, "
                    f"got {type(candidate.method).__name__}"
                )
        return spec.candidates, make_link_learner(spec.classifier)

    def _read_graph(self, nodes: Any, edges: Any, **reading: Any) -> Graph:
        if edges is None and (is_frame(nodes) or sp.issparse(nodes)):
            nodes, edges = None, nodes
        if nodes is None and sp.issparse(edges):
            nodes = np.empty((edges.shape[0], 0), np.float32)
        if nodes is None and not is_frame(edges):
            raise InputError(
                "without nodes, edges must be a table or a SciPy sparse adjacency, "
                f"got {type(edges).__name__}"
            )
        return self._read_input(nodes, edges, **reading)

    def _read_pairs(
        self, pairs: Any, graph: LinkGraph, *, allow_unknown: bool = False
    ) -> tuple[np.ndarray, pd.Index]:
        """Return the 2 x P node indices of `pairs`, and the index of its rows."""
        frame = convert_pairs(pairs)
        # The fitted column names apply only to a table, whose names are the user's.
        schema = self.reader_options_["schema"] if is_frame(pairs) else None
        cells = read_frame_cells(frame, "pairs")
        return read_pairs(cells, graph.id_strings, schema, allow_unknown=allow_unknown), frame.index

    @contextmanager
    def _bind_graph(self, nodes: Any, edges: Any) -> Iterator[LinkGraph]:
        check_is_fitted(self, "model_")
        if nodes is None and edges is None:
            yield self.model_.fitted_graph
            return
        with self._open_workspace() as workspace:
            yield self.model_.bind_graph(
                self._read_graph(nodes, edges, **self.reader_options_), workspace
            )


def _make_training(
    graph: Graph,
    candidate: Candidate,
    trainer: Mapping[str, Any],
    validation: LabelledPairs | None = None,
) -> LinkTraining:
    if not len(graph.adjacency.outgoing.indices):
        raise InputError("the graph has no edge between two different nodes to learn links from")
    assert isinstance(candidate.method, FeatureMethod)
    return LinkTraining(candidate.method, graph.feature_to_column, validation, trainer)
