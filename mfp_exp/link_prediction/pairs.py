"""The default link predictor: tabular learners on pair features.

The edges are split into ten folds. A fold's features are computed on the graph without that fold,
as those of a missing edge will be. The negatives are random non-edges and oversampled nearby ones.
Multiplying the learnt odds by a pair's sampling probability corrects that bias, so the scores of
near and distant pairs are comparable.
"""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from mfp_exp.data.target import ClassificationTarget
from mfp_exp.errors import InputError
from mfp_exp.learners.tabular.base import FoldEnsemble, TabularLearner
from mfp_exp.learners.tabular.gbdt import Trees
from mfp_exp.learners.tabular.mlp import MLP
from mfp_exp.link_prediction.content import Content, ContentEncoder
from mfp_exp.link_prediction.features import PairFeatureExtractor, estimate_feature_bytes
from mfp_exp.link_prediction.learner import LinkLearner, LinkModel, LinkTraining, Scorer
from mfp_exp.link_prediction.paths import deduplicate_pairs, is_edge, is_non_edge
from mfp_exp.link_prediction.sampling import NonEdgeSampler
from mfp_exp.link_prediction.split import remove_edges
from mfp_exp.methods.method import FeatureMethod
from mfp_exp.model_selection.folds import Folds
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.settings import Count

log = logging.getLogger(__name__)

FOLD_COUNT = 10
# A small graph is split repeatedly, until the folds hold this many edges or reach this number.
MIN_TRAINING_EDGES, MAX_FOLD_COUNT = 2000, 30
EARLY_STOPPING_FRACTION = 0.15
# Training needs this many edges, this many non-edges and this many early-stopping rows.
MIN_EXAMPLES = 20
# The noise matrix gets the largest of these widths that keeps it within the cell limit.
NOISE_WIDTHS, MAX_NOISE_CELLS = (32, 64, 128), 2_000_000
SCORING_BATCH_SIZE = 250_000


@dataclass(frozen=True)
class PairModel(LinkModel):
    method: FeatureMethod
    statistics: dict[str, object]
    """The fitted state of `method`."""
    content_encoder: ContentEncoder
    noise_width: int
    edge_fraction: float
    """The fraction of each fold's edges that was used for training."""
    members: list[FoldEnsemble]
    """The fitted members. If empty, a pair's odds are its sampling probability."""

    score_description = "how often such a pair was an edge, when 10% of the edges were held out"

    def build_extractor(
        self, observed: Observed, content: Content | None = None
    ) -> PairFeatureExtractor:
        """Return the feature extractor for `observed`, reusing its `content` if given."""
        if content is None:
            x = self.method.features(FittedStatistics(self.statistics).bind(observed))
            content = self.content_encoder(x.numpy(force=True))
            del x
        return PairFeatureExtractor(observed.adjacency, content, self.noise_width, observed.seed)

    def build_scorer(self, observed: Observed) -> Scorer:
        return _PairScorer(self.build_extractor(observed), self.members, self.edge_fraction)


class _PairScorer(Scorer):
    """An existing edge scores 1, and a self-loop 0."""

    def __init__(
        self, extractor: PairFeatureExtractor, members: list[FoldEnsemble], edge_fraction: float
    ) -> None:
        self.extractor, self.members, self.edge_fraction = extractor, members, edge_fraction
        self.embeddings = extractor.content.reduced_vectors
        adjacency = extractor.adjacency
        edge_count = adjacency.outgoing.indices.size / (1 if adjacency.directed else 2)
        self.edges_per_fold = edge_fraction * max(1, edge_count) / (FOLD_COUNT - 1)

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        pairs, inverse = deduplicate_pairs(pairs)
        log_odds = np.empty(pairs.shape[1])
        for start in range(0, len(log_odds), SCORING_BATCH_SIZE):
            batch = slice(start, start + SCORING_BATCH_SIZE)
            x, density = self.extractor(pairs[:, batch])
            logits = sum(
                np.diff(member.compute_outputs(x))[:, 0] / len(self.members)
                for member in self.members
            )
            sampling_probability = -np.expm1(-density * self.edges_per_fold)
            log_odds[batch] = logits + np.log(sampling_probability / self.edge_fraction)
        non_edge_mask = is_non_edge(self.extractor.adjacency, pairs)
        return np.where(non_edge_mask, expit(log_odds), pairs[0] != pairs[1])[inverse]


@dataclass(frozen=True)
class PairLearner(LinkLearner):
    members: Mapping[str, TabularLearner | None] = field(
        default_factory=lambda: {"trees": Trees(learning_rate=0.15, leaves=10, rounds=150)}
    )
    """The learners whose logits are averaged, by name. None disables one."""
    edges: Count = 20_000
    """The maximum number of training edges."""

    def __post_init__(self) -> None:
        super().__post_init__()
        learners = [member for member in self.members.values() if member is not None]
        if not learners or not all(isinstance(learner, TabularLearner) for learner in learners):
            raise InputError(
                "classifier.members must be one or more tabular learners, such as Trees, "
                f"got {dict(self.members)!r}"
            )

    @property
    def trains_nets(self) -> bool:
        return any(isinstance(member, MLP) for member in self.members.values())

    def fit_links(self, observed: Observed, training: LinkTraining) -> LinkModel:
        adjacency, method, statistics = observed.adjacency, training.method, FittedStatistics()
        edges, node_count = adjacency.list_edges()[0], adjacency.num_nodes
        method.warn_if_symmetrised(adjacency)
        noise_width = max(
            (width for width in NOISE_WIDTHS if width * node_count <= MAX_NOISE_CELLS),
            default=NOISE_WIDTHS[0],
        )
        feature_count = method.compute_width(observed.x.shape[1], adjacency)
        observed.workspace.require_bytes(
            estimate_feature_bytes(adjacency, feature_count, noise_width),
            f"predicting links among {node_count:,} nodes",
        )
        x = method.features(statistics.bind(observed)).numpy(force=True)
        feature_to_column = (
            training.feature_to_column if method.leaves_missing else np.arange(x.shape[1])
        )
        encoder = ContentEncoder.fit(x, feature_to_column, edges, observed.seed)
        fold_size = max(1, edges.shape[1] / FOLD_COUNT)
        training_edge_count = min(max(edges.shape[1], MIN_TRAINING_EDGES), self.edges)
        fold_count = min(math.ceil(training_edge_count / fold_size - 1e-9), MAX_FOLD_COUNT)
        edge_fraction = min(1, training_edge_count / fold_count / fold_size)
        model = PairModel(method, statistics.values, encoder, noise_width, edge_fraction, [])
        # A method that imputes may propagate, and must then run without each fold's edges.
        content = encoder(x) if method.leaves_missing else None
        del x
        log.info("Computing pair features")
        folds = list(_generate_examples(observed, edges, model, content, fold_count))
        pair_x, y, pairs = (np.concatenate(arrays) for arrays in zip(*folds, strict=True))
        members = self._fit_members(pair_x, y, pairs, observed.seed, training.trainer)
        return replace(model, members=members)

    def _fit_members(
        self, x: np.ndarray, y: np.ndarray, pairs: np.ndarray, seed: int, trainer: Mapping[str, Any]
    ) -> list[FoldEnsemble]:
        # Split by pair, so that one that two folds sampled is not in both training and validation.
        unique_pairs, inverse = deduplicate_pairs(np.sort(pairs, 1).T)
        uniform = np.random.default_rng([seed, 2]).random((unique_pairs.shape[1],))
        validation_mask = uniform[inverse] < EARLY_STOPPING_FRACTION
        train_y = y[~validation_mask]
        if min(train_y.sum(), (~train_y).sum(), validation_mask.sum()) < MIN_EXAMPLES:
            log.warning("Too few edges or non-edges to learn from: scoring by short paths alone")
            return []
        log.info(f"Learning from {y.sum():,} edges and {(~y).sum():,} non-edges")
        target = ClassificationTarget(2, "log_loss")
        folds = Folds(target, y.astype(np.int64), [validation_mask], 0, seed, trainer)
        return [member.fit(x, folds) for member in self.members.values() if member is not None]


def _generate_examples(
    observed: Observed,
    edges: np.ndarray,
    model: PairModel,
    content: Content | None,
    fold_count: int,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield for each fold the P x f features, the P labels and the P x 2 pairs."""
    adjacency, edge_count = observed.adjacency, edges.shape[1]
    rng = np.random.default_rng([observed.seed, 1])
    splits = (
        np.array_split(rng.permutation(edge_count), min(FOLD_COUNT, edge_count))
        for _ in itertools.count()
    )
    for fold in itertools.islice(itertools.chain.from_iterable(splits), fold_count):
        fold_adjacency = remove_edges(adjacency, fold)
        positive_count = math.ceil(model.edge_fraction * len(fold))
        sampled = NonEdgeSampler().sample_pairs(fold_adjacency, positive_count, rng)
        pairs = np.hstack(
            [edges[:, fold[:positive_count]], sampled[:, is_non_edge(adjacency, sampled)]]
        )
        pairs = deduplicate_pairs(pairs if adjacency.directed else np.sort(pairs, 0))[0]
        x = model.build_extractor(replace(observed, adjacency=fold_adjacency), content)(pairs).x
        yield x, is_edge(adjacency, pairs), pairs.T
