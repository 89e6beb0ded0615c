"""Resource allocation (Zhou, Lü and Zhang, 2009): Σ 1 / degree over the common neighbours."""

from dataclasses import dataclass

import numpy as np

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction.learner import LinkLearner, LinkModel, LinkTraining, Scorer
from mfp_exp.link_prediction.paths import deduplicate_pairs, sum_common_neighbours
from mfp_exp.methods.method import Observed


@dataclass(frozen=True)
class ResourceAllocation(LinkLearner, LinkModel):
    """A heuristic without parameters. It ignores features, edge weights and edge directions."""

    score_description = "the sum of 1 / degree over the pair's common neighbours"
    trains_nets = False

    def fit_links(self, observed: Observed, training: LinkTraining) -> LinkModel:
        return self

    def build_scorer(self, observed: Observed) -> Scorer:
        observed.adjacency.warn_undirected("Resource allocation")
        return ResourceAllocationScorer(observed.adjacency)


@dataclass
class ResourceAllocationScorer(Scorer):
    adjacency: Adjacency

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        pairs, inverse = deduplicate_pairs(pairs)
        neighbours = self.adjacency.without_loops
        return sum_common_neighbours(neighbours, neighbours, neighbours, pairs)[inverse, 1]
