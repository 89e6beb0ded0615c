"""A link model bound to one graph: scores and suggestions by the user's node ids."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.io.frames import render_series
from mfp_exp.link_prediction.learner import LinkModel, Scorer
from mfp_exp.link_prediction.suggestions import Suggester
from mfp_exp.methods.method import Observed
from mfp_exp.utils.locks import run_exclusively


@dataclass(frozen=True, eq=False)
class LinkGraph:
    model: LinkModel
    observed: Observed
    ids: pd.Index
    """The user's id of each node."""
    input_indices: np.ndarray
    """The node index of each input row."""
    _suggesters: dict[int, Suggester] = field(default_factory=dict)

    @cached_property
    def id_strings(self) -> pa.Array:
        """`ids` in the form in which the ids of a table are matched."""
        return render_series(self.ids)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.model.build_scorer(self.observed)

    @run_exclusively()
    def score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return a score for each of the 2 x P node indices `pairs`."""
        return self._scorer(pairs)

    def build_score_table(self, pairs: np.ndarray) -> pd.DataFrame:
        """Return `source`, `target` and `score` for each of the 2 x P node indices `pairs`."""
        return self._build_table(pairs, self.score_pairs(pairs))

    @run_exclusively()
    def suggest_links(self, count: int, sources: np.ndarray | None = None) -> pd.DataFrame:
        """Return up to `count` rows of `source`, `target`, `score` and `rank` for each source.

        `sources` are node indices. None means all nodes, in the input's order.
        """
        if count not in self._suggesters:
            adjacency, seed = self.observed.adjacency, self.observed.seed
            self._suggesters.clear()
            self._suggesters[count] = Suggester(adjacency, self._scorer, count, seed)
        sources = self.input_indices if sources is None else sources
        pairs, scores, ranks = self._suggesters[count](sources)
        return self._build_table(pairs, scores).assign(rank=ranks)

    def _build_table(self, pairs: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        sources, targets = (self.ids.take(nodes) for nodes in pairs)
        return pd.DataFrame({"source": sources, "target": targets, "score": scores})
