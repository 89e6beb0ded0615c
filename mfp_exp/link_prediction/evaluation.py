"""Ranking metrics of held-out edges, against random non-edges and against nearby ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.metrics import compute_ranking_metrics
from mfp_exp.errors import InputError
from mfp_exp.link_prediction.learner import LabelledPairs, Scorer
from mfp_exp.link_prediction.paths import encode_pairs, is_non_edge
from mfp_exp.link_prediction.sampling import sample_hard_negatives, sample_non_edges
from mfp_exp.link_prediction.suggestions import Suggester

HARD_NEGATIVE_COUNT, MAX_RANKED_EDGES, MAX_SCORED_EDGES = 50, 2000, 100_000


def evaluate_examples(
    scorer: Callable[[np.ndarray], np.ndarray], examples: LabelledPairs
) -> dict[str, float]:
    """Return the `auc` and `average_precision` of `scorer` on `examples`."""
    return compute_ranking_metrics(examples.edge_mask, scorer(examples.pairs))


def label_held_out_edges(adjacency: Adjacency, edges: np.ndarray, seed: int) -> LabelledPairs:
    """Return those of the 2 x E `edges` that the graph lacks, and equally many random non-edges.

    Raises:
        InputError: If there is no such edge, or no non-edge.
    """
    # The model was given the other pairs' labels, so they would inflate any metric.
    edges = edges[:, is_non_edge(adjacency, edges)]
    if not edges.size:
        raise InputError(
            "without y, pairs must contain held-out edges between the graph's nodes, but each pair "
            "is already an edge, is a self-loop or names an unknown node"
        )
    all_edges = np.hstack([adjacency.list_edges()[0], edges])
    full_graph = Adjacency.from_edges(all_edges, adjacency.num_nodes, directed=adjacency.directed)
    non_edges = sample_non_edges(full_graph, edges.shape[1], np.random.default_rng([seed, 6]))
    if not non_edges.size:
        raise InputError("the graph has no non-edges to rank pairs against")
    return LabelledPairs.from_edges(edges, non_edges)


class LinkEvaluationSet(NamedTuple):
    """Held-out edges and their negative examples, which are the same for every model."""

    edges: np.ndarray
    non_edges: np.ndarray
    ranked_edges: np.ndarray
    """2 x R of `edges`. In an undirected graph, a random endpoint is the source."""
    hard_negatives: np.ndarray
    """R x `HARD_NEGATIVE_COUNT` non-neighbours near each of those sources, padded with -1."""

    @classmethod
    def sample(
        cls, train_graph: Adjacency, full_graph: Adjacency, edges: np.ndarray, seed: int
    ) -> "LinkEvaluationSet":
        """Sample negatives for 2 x E `edges` of `full_graph` that are not in `train_graph`."""
        rng = np.random.default_rng([seed, 5])
        edges = edges[:, rng.permutation(edges.shape[1])[:MAX_SCORED_EDGES]]
        ranked_edges = edges[:, :MAX_RANKED_EDGES]
        if not full_graph.directed:
            keep_order = rng.random(ranked_edges.shape[1]) < 0.5
            ranked_edges = np.where(keep_order, ranked_edges, ranked_edges[::-1])
        non_edges = sample_non_edges(full_graph, edges.shape[1], rng)
        hard_negatives = sample_hard_negatives(
            train_graph, full_graph, ranked_edges[0], HARD_NEGATIVE_COUNT, rng
        )
        return cls(edges, non_edges, ranked_edges, hard_negatives)

    def compute_metrics(self, scorer: Scorer) -> dict[str, float]:
        """Return `auc`, `average_precision` and `mrr`. Tied scores get their mean rank."""
        sources, targets = self.ranked_edges
        scores = scorer.score_candidates(sources, np.column_stack([targets, self.hard_negatives]))
        positive, negatives = scores[:, :1], scores[:, 1:]
        ranks = 1 + ((negatives > positive) + (negatives == positive) / 2).sum(1)
        examples = LabelledPairs.from_edges(self.edges, self.non_edges)
        return {**evaluate_examples(scorer, examples), "mrr": float(np.mean(1 / ranks))}

    def compute_recall(
        self, train_graph: Adjacency, scorer: Scorer, count: int, seed: int
    ) -> float:
        """Return the fraction of `ranked_edges` among their source's `count` suggestions."""
        suggester = Suggester(train_graph, scorer, count, seed)
        suggested = suggester(np.unique(self.ranked_edges[0])).pairs
        return float(np.isin(encode_pairs(self.ranked_edges), encode_pairs(suggested)).mean())
