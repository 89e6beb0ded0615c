"""The top-scoring new neighbours of each node, without scoring all pairs."""

import logging
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction.candidates import CandidateGenerator
from mfp_exp.link_prediction.learner import Scorer
from mfp_exp.utils.memory import require_memory

log = logging.getLogger(__name__)

# The range of candidates per suggestion. Within it, their total approaches the budget.
CANDIDATES_PER_SUGGESTION, CANDIDATE_BUDGET = (3, 8), 10_000_000
# Smaller requests get as many candidates as this many suggestions would.
MIN_SUGGESTION_COUNT = 10
PAIRS_PER_CHUNK = 1_000_000
# The arrays of `Suggestions`, and a row of the output table.
BYTES_PER_SUGGESTION = 120


class Suggestions(NamedTuple):
    """Grouped by source, and sorted by descending score within each."""

    pairs: np.ndarray
    """2 x P node indices."""
    scores: np.ndarray
    ranks: np.ndarray
    """From 1, within each source."""


class Suggester:
    """Suggests `count` targets for each source, or all of its non-neighbours if there are fewer."""

    def __init__(self, adjacency: Adjacency, scorer: Scorer, count: int, seed: int) -> None:
        minimum, maximum = (
            factor * max(count, MIN_SUGGESTION_COUNT) for factor in CANDIDATES_PER_SUGGESTION
        )
        candidate_count = min(max(minimum, CANDIDATE_BUDGET // adjacency.num_nodes), maximum)
        self.scorer, self.count = scorer, min(count, adjacency.num_nodes - 1)
        self.generator = CandidateGenerator(adjacency, scorer.embeddings, candidate_count, seed)

    def __call__(self, sources: np.ndarray) -> Suggestions:
        """Return the suggestions for the node indices `sources`, in their order."""
        require_memory(
            BYTES_PER_SUGGESTION * self.count * len(sources), f"{self.count:,} suggestions a node"
        )
        chunks = np.array_split(sources, len(sources) * self.generator.count // PAIRS_PER_CHUNK + 1)
        hide_progress = len(chunks) == 1 or not log.isEnabledFor(logging.INFO)
        progress = tqdm(chunks, "Suggesting", leave=False, disable=hide_progress)
        results = map(self._rank_candidates, progress)
        return Suggestions(*(np.concatenate(arrays, -1) for arrays in zip(*results, strict=True)))

    def _rank_candidates(self, sources: np.ndarray) -> Suggestions:
        targets = self.generator(sources)
        scores = self.scorer.score_candidates(sources, targets)
        top = np.argsort(-scores, axis=1, kind="stable")[:, : self.count]
        targets, scores = (np.take_along_axis(array, top, 1) for array in (targets, scores))
        rows, ranks = np.nonzero(targets >= 0)
        pairs = np.stack([sources[rows], targets[rows, ranks]])
        return Suggestions(pairs, scores[rows, ranks], ranks + 1)
