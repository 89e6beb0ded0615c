"""The queries that a release's reports answer, and the decoding of reports into features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mfp_exp.data.graph import Column
from mfp_exp.encoders.category_codes import encode_one_hot
from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.utils.memory import require_memory

MISSING_CODE = -1


@dataclass(frozen=True, kw_only=True)
class Query:
    """One column of reports. A report is a code from 0, `MISSING_CODE`, or NaN if not sampled.

    The field names are keys in the manifest and in saved models.
    """

    name: str
    epsilon: float
    """The budget that one response spends."""
    asked: float = 1.0
    """The probability that a node is sampled for this query."""
    levels: int
    bounds: Sequence[float] | None = None
    """A number's codes stand for `levels` evenly spaced values, from one bound to the other."""
    categories: Sequence[str] | None = None
    missing: bool = True
    """Whether `MISSING_CODE` is a possible response."""

    @property
    def code_count(self) -> int:
        return self.levels + self.missing

    @property
    def keep_probability(self) -> float:
        return compute_keep_probability(self.epsilon, self.code_count)

    @property
    def column(self) -> Column:
        if self.categories is None:
            return Column(self.name)
        return Column(self.name, get_indicator_categories(self.categories))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return (codes, column width) features: numbers in the column's units, or indicators."""
        codes = np.where(codes == MISSING_CODE, np.nan, codes.astype(np.float64))
        if self.bounds is None:
            return encode_one_hot(codes, np.arange(self.levels - self.column.width, self.levels))
        low, high = self.bounds
        return (low + (high - low) * codes / (self.levels - 1))[:, None]


def compute_keep_probability(epsilon: float, code_count: int) -> float:
    """Return the probability that randomised response keeps a code instead of resampling it."""
    expm1 = math.expm1(min(epsilon, 700))
    return expm1 / (expm1 + code_count)


def get_indicator_categories(categories: Sequence[str]) -> tuple[str, ...]:
    """Return the categories that get an indicator feature: all, or the second of exactly two."""
    return tuple(categories[len(categories) == 2 :])


def decode_reports(
    codes: np.ndarray, queries: Sequence[Query], public_features: np.ndarray
) -> np.ndarray:
    """Return the decoded reports followed by `public_features`, with NaN where there is no value.

    Args:
        codes: Shape (nodes, at least one column for each of `queries`).
        public_features: Shape (nodes, features).
    """
    starts = np.cumsum([0, *(query.column.width for query in queries)])
    node_count, width = len(codes), starts[-1] + public_features.shape[1]
    dtype = np.result_type(public_features, np.float32)
    description = f"reports of {node_count:,} nodes and {width:,} features"
    require_memory(dtype.itemsize * node_count * width, description)
    x = np.full((node_count, width), np.nan, dtype)
    for rows in iter_row_chunks(node_count, min(width, 64)):
        x[rows, starts[-1] :] = public_features[rows]
        for query, responses, start in zip(queries, codes[rows].T, starts, strict=False):
            observed_rows = np.flatnonzero(responses >= 0)
            features = query.decode(responses[observed_rows])
            x[rows.start + observed_rows, start : start + features.shape[1]] = features
    return x
