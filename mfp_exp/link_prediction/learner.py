"""The interfaces of link learners, their models and their scorers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.settings import Checked, Storable


class LabelledPairs(NamedTuple):
    pairs: np.ndarray
    """2 x P node indices."""
    edge_mask: np.ndarray
    """Shape (P,). True for the edges."""

    @classmethod
    def from_edges(cls, edges: np.ndarray, non_edges: np.ndarray) -> "LabelledPairs":
        """Concatenate the 2 x E `edges` and the 2 x M `non_edges`."""
        pairs = np.hstack([edges, non_edges])
        return cls(pairs, np.arange(pairs.shape[1]) < edges.shape[1])


@dataclass(frozen=True)
class LinkTraining:
    """A link learner's inputs other than the graph, whose edges are its labels."""

    method: FeatureMethod
    feature_to_column: np.ndarray
    """The table column that each node feature encodes, shape (d,)."""
    validation: LabelledPairs | None = None
    """Held-out edges and non-edges, for a net's learning curves and early stopping."""
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for Lightning's Trainer."""


class Scorer(ABC):
    """A link model bound to one graph."""

    embeddings: np.ndarray | None = None
    """N x d vectors, or None. Nodes with similar vectors are candidates at any graph distance."""

    @abstractmethod
    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        """Score each of the 2 x P `pairs` independently. A higher score means a likelier edge."""

    def score_candidates(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Score S `sources` against their rows of the S x k `targets`. Target -1 scores -inf."""
        rows, columns = np.nonzero(targets >= 0)
        scores = np.full(targets.shape, -np.inf)
        scores[rows, columns] = self(np.stack([sources[rows], targets[rows, columns]]))
        return scores


class LinkModel(Storable, ABC):
    score_description: ClassVar[str]
    """Completes the sentence "A score is ..."."""

    @abstractmethod
    def build_scorer(self, observed: Observed) -> Scorer:
        """Precompute what scoring pairs of the graph `observed` requires."""


class LinkLearner(Checked, ABC):
    """Learns to score node pairs. Unlike a node `Learner`, it takes no labels and no target."""

    @abstractmethod
    def fit_links(self, observed: Observed, training: LinkTraining) -> LinkModel:
        """Fit a model to the edges of `observed.adjacency`, deterministically."""

    @property
    def needs_validation(self) -> bool:
        """Whether it tunes a hyperparameter on `LinkTraining.validation`."""
        return False

    @property
    def trains_nets(self) -> bool:
        """If False, the command line does not import Lightning."""
        return True

    def freeze_hyperparameters(self, model: LinkModel) -> "LinkLearner":
        """Return a learner that reuses the tuned values of `model`, and needs no validation."""
        return self
