"""A fitted node model, and how it is applied to new data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mfp_exp.data.fingerprint import Fingerprint
from mfp_exp.data.graph import UNLABELLED, Graph
from mfp_exp.data.identity import are_row_numbers, find_key_indices
from mfp_exp.data.schema import Schema
from mfp_exp.data.target import Labels, Target
from mfp_exp.errors import InputError, format_setting
from mfp_exp.estimators.legacy_identity import has_fitted_means, have_conflicting_labels
from mfp_exp.learners.learner import Model
from mfp_exp.preprocessing.ordering import has_id_column
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.declarations import DomainSpec
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.settings import Storable


class Prediction(NamedTuple):
    outputs: np.ndarray
    """Shape (nodes, outputs), in the order of the input's rows."""
    new_node_count: int
    unmatched_row_count: int
    """The number of new nodes that have the row number of a fitted node."""

    def describe_unmatched_rows(self) -> str:
        return (
            f"{self.unmatched_row_count:,} row(s) have the number of a fitted node but not its "
            "features and edges, so they are new nodes and get no fitted label. If they are the "
            "same nodes, include their labels in the input, or use ids that are not row numbers"
        )


@dataclass(frozen=True, kw_only=True)
class FittedModel(Storable):
    model: Model
    target: Target
    classes: list[Any] | None
    """The user's class labels, by class index."""
    schema: dict[str, Any] | None
    """How a table was encoded. None for arrays."""
    features: list[str]
    declarations: DomainSpec | None
    """Set for a private method."""
    scaling: dict[str, object]
    """Empty if the columns were not standardised."""
    seed: int
    keys: np.ndarray
    """The key of each node of the fitted graph."""
    labels: Labels
    """The training labels, if the model reads labels. They apply where an input has none."""
    directed: bool = False
    fingerprint: Fingerprint | None = None
    """Set if `keys` may be row numbers, except in the first models of format 1."""
    training_nodes: np.ndarray | None = None
    """The indices in `keys` of the nodes whose labels were fitted on. None in format 1."""

    def predict(
        self,
        graph: Graph,
        workspace: Workspace,
        *,
        from_job: bool = False,
        hidden_rows: np.ndarray | None = None,
    ) -> Prediction:
        """Predict every node of `graph`.

        Args:
            graph: The input, encoded by `schema`. Its labels inform the other nodes.
            workspace: The memory budget and the device.
            from_job: Whether a job fitted the model, possibly with masked values.
            hidden_rows: Rows of `graph` whose labels, input or fitted, the model must not read.
        """
        preprocessor, unmatched_count = self._preprocess(graph, workspace, from_job)
        graph = preprocessor.graph
        labels = self._get_input_labels(graph) | self._get_fitted_labels(graph)
        if hidden_rows is not None:
            labels = labels[~np.isin(labels.nodes, preprocessor.input_indices[hidden_rows])]
        outputs = self.model.predict(preprocessor.transform(self.scaling), labels).numpy()
        added_mask = graph.adjacency.added_mask
        new_node_count = 0 if added_mask is None else int(added_mask.sum())
        return Prediction(outputs[preprocessor.input_order], new_node_count, unmatched_count)

    def find_training_rows(
        self, graph: Graph, workspace: Workspace, *, from_job: bool = False
    ) -> np.ndarray | None:
        """Return a mask of the rows whose labels were fitted on, or None if that is not stored."""
        if self.training_nodes is None and not len(self.labels):
            return None
        nodes = self.labels.nodes if self.training_nodes is None else self.training_nodes
        preprocessor, _ = self._preprocess(graph, workspace, from_job)
        keys = preprocessor.graph.adjacency.node_keys[preprocessor.input_order]
        return np.isin(keys, self.keys[nodes])

    def encode_labels(self, graph: Graph) -> np.ndarray:
        """Return `graph.y` with the fitted class indices. An unseen class becomes `UNLABELLED`."""
        assert graph.y is not None
        if self.classes is None or graph.y.dtype.kind == "f":
            return graph.y
        fitted_indices = pd.Index(self.classes).get_indexer(get_classes(graph))
        return np.append(fitted_indices, UNLABELLED)[graph.y]

    def _preprocess(
        self, graph: Graph, workspace: Workspace, from_job: bool
    ) -> tuple[GraphPreprocessor, int]:
        """Return `graph` with its new nodes marked, and the number of unmatched rows."""
        if graph.adjacency.directed != self.directed:
            raise InputError(
                f"{format_setting('directed')}={graph.adjacency.directed} does not match the "
                f"fitted model (directed={self.directed})"
            )
        preprocessor = GraphPreprocessor.from_graph(
            graph, workspace, seed=self.seed, declarations=self.declarations
        )
        self._validate_features(preprocessor.graph)
        unmatched = self._find_unmatched_rows(preprocessor.graph, from_job)
        preprocessor = preprocessor.assign_distinct_keys(unmatched).mark_added_nodes(self.keys)
        return preprocessor, len(unmatched)

    def _get_input_labels(self, graph: Graph) -> Labels:
        return self.labels[:0] if graph.y is None else Labels.from_array(self.encode_labels(graph))

    def _get_fitted_labels(self, graph: Graph) -> Labels:
        nodes = find_key_indices(self.keys[self.labels.nodes], graph.adjacency.node_keys)
        return Labels(nodes, self.labels.y)[nodes >= 0]

    def _find_unmatched_rows(self, graph: Graph, from_job: bool) -> np.ndarray:
        """Return the rows that have a fitted node's number, but are not that node."""
        if not are_row_numbers(self.keys):
            return np.empty(0, int)
        rows = find_key_indices(self.keys, graph.adjacency.node_keys)
        named = has_id_column(graph)
        if self.fingerprint is not None:
            return self.fingerprint.find_unmatched_rows(
                graph.x, graph.adjacency, rows, has_ids=named
            )
        rows = rows[rows >= 0]
        return rows[:0] if self._match_statistics(graph, rows, named, from_job) else rows

    def _match_statistics(
        self, graph: Graph, rows: np.ndarray, named: bool, from_job: bool
    ) -> bool:
        """Without a fingerprint, `rows` are the fitted nodes unless what is stored refutes it."""
        if have_conflicting_labels(self._get_fitted_labels(graph), self._get_input_labels(graph)):
            return False
        if named:
            return True
        if len(rows) < len(self.keys):
            # Fewer rows that count from 0 are another graph, or were renumbered.
            return bool(graph.adjacency.node_keys[-1] >= graph.num_nodes)
        # Under a job's `sparsity`, only the schema has the means of all values.
        if self.schema and self.schema["features"] and len(self.keys) > self.keys[-1]:
            fields = Schema.from_dict(self.schema).features
            moments = [(field.mean, field.deviation) for field in fields]
            scaling: Any = np.repeat(moments, [field.width for field in fields], axis=0).T
        elif self.scaling and not from_job:
            scaling = self.scaling["scaling"]
        else:
            return True
        return has_fitted_means(graph.x, rows, *map(np.asarray, scaling))

    def _validate_features(self, graph: Graph) -> None:
        names = graph.feature_names
        if len(names) != len(self.features) or (self.declarations and names != self.features):
            present = set(names)
            absent = [name for name in self.features if name not in present]
            raise InputError(
                f"the model was fitted on {len(self.features):,} features, and this graph has "
                f"{len(names):,}" + (f": column {absent[0]!r} is missing" if absent else "")
            )


def get_classes(graph: Graph) -> list[Any]:
    """Return the user's class labels, by class index."""
    from_table = graph.schema is not None and graph.schema.label is not None
    names = graph.typed_classes if from_table else graph.class_names
    return list(range(graph.num_classes)) if names is None else names.tolist()
