"""The inputs of the imputation models: a column group's encoded values, and graph features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from threading import Lock
from typing import Any

import numpy as np

from mfp_exp.imputation.class_means import ClassMeans, select_class_means
from mfp_exp.imputation.columns import MAX_INDICATORS, FeatureEncoder, ImputationColumn
from mfp_exp.imputation.gaussian import Gaussian
from mfp_exp.imputation.neighbour_features import (
    OutOfFoldPropagator,
    assign_row_folds,
    compute_neighbour_features,
    select_depths,
)
from mfp_exp.methods.method import Observed
from mfp_exp.methods.neighbourhoods import compute_degree_features
from mfp_exp.propagation.columns import sample_rows
from mfp_exp.settings import Storable
from mfp_exp.utils.threads import Result, map_parallel

# A Gaussian is fitted to a sample of this many cells.
GAUSSIAN_CELLS = 200_000
# The number of columns that are processed at once, and the approximate memory for each.
MAX_THREADS, COLUMN_BYTES = 16, 100_000_000


@dataclass(frozen=True)
class FeatureExtractor(Storable):
    """The fitted transformation from a group's columns to `ImputationFeatures`."""

    encoders: list[FeatureEncoder]
    class_means: list[ClassMeans]
    row_gaussian: Gaussian
    """A Gaussian of the encoded features, which imputes from a node's row without the graph."""
    depths: tuple[int, ...]
    """The numbers of propagation steps."""
    observed_fractions: np.ndarray
    """The fraction of nodes in which each encoded feature was observed."""

    @classmethod
    def fit(cls, columns: list[ImputationColumn], observed: Observed) -> "FeatureExtractor":
        """Fit to `columns`, whose rows are the nodes of `observed`."""
        encoders, folds = list(map(FeatureEncoder.fit, columns)), assign_row_folds(observed)
        encoded, class_means = _encode_columns(encoders, columns), []
        pairs = zip(encoders, _compute_spans(encoders), strict=True)
        targets = [span.stop - 1 for encoder, span in pairs if 0 < encoder.width < 3]
        for index, (encoder, column) in enumerate(zip(encoders, columns, strict=True)):
            if len(encoder.codes) > MAX_INDICATORS:
                ranks = encoder.compute_ranks(column.data)
                class_means += select_class_means(
                    [ClassMeans.fit(index, ranks, n, encoded[:, n], folds) for n in targets]
                )
        fractions = 1 - np.isnan(encoded).mean(0)
        depths = select_depths(observed.adjacency, float(fractions.min(initial=1)))
        rows = sample_rows(len(encoded), encoded.shape[1], observed.seed, GAUSSIAN_CELLS)
        return cls(encoders, class_means, Gaussian.fit(encoded[rows]), depths, fractions)

    def transform(
        self, columns: list[ImputationColumn], observed: Observed
    ) -> "ImputationFeatures":
        """Return the features of `columns` on the graph of `observed`."""
        encoded, folds = _encode_columns(self.encoders, columns), assign_row_folds(observed)
        completed = self.row_gaussian.condition(encoded)[0]
        propagator = OutOfFoldPropagator(observed.adjacency, folds, self.depths)
        neighbour_features = compute_neighbour_features(
            observed, propagator, encoded, completed, self.observed_fractions
        )
        del completed
        features = ImputationFeatures(
            self,
            columns,
            observed,
            propagator,
            encoded,
            neighbour_features,
            compute_degree_features(observed),
        )
        means = [
            encoding.transform(
                features.ranks[encoding.column], encoded[:, encoding.feature_index], folds
            )
            for encoding in self.class_means
        ]
        return replace(features, encoded=np.column_stack([encoded, *means])) if means else features

    @cached_property
    def spans(self) -> list[slice]:
        """The encoded features of each column. The class means follow the last span."""
        return _compute_spans(self.encoders)

    @cached_property
    def feature_to_column(self) -> np.ndarray:
        """The column that each encoded feature, including each class mean, is derived from."""
        widths = [encoder.width for encoder in self.encoders]
        columns = np.repeat(np.arange(len(widths)), widths)
        return np.append(columns, [means.column for means in self.class_means]).astype(np.int64)


@dataclass(frozen=True)
class ImputationFeatures:
    """The features of one column group on one graph."""

    extractor: FeatureExtractor
    columns: list[ImputationColumn]
    observed: Observed
    propagator: OutOfFoldPropagator
    encoded: np.ndarray
    """Nodes x encoded features, with NaN where missing."""
    neighbour_features: np.ndarray
    """Encoded features (without the class means) x nodes x statistics."""
    structural_features: np.ndarray
    """Nodes x statistics of the graph alone, such as the degree."""
    _cache: dict[int, Any] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def get_cached(self, column: int, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, cached until `map_columns` finishes `column`."""
        # Propagation is itself parallel, so only one thread computes at a time.
        with self._lock:
            if column not in self._cache:
                self._cache[column] = compute()
            return self._cache[column]

    def map_columns(self, function: Callable[[int], Result], column_count: int) -> list[Result]:
        """Apply `function` to the first `column_count` column indices, in parallel."""

        def call_and_evict(column: int) -> Result:
            result = function(column)
            self._cache.pop(column, None)
            return result

        thread_count = self.observed.workspace.select_block_width(MAX_THREADS, COLUMN_BYTES)
        return map_parallel(call_and_evict, range(column_count), thread_count)

    @cached_property
    def ranks(self) -> dict[int, np.ndarray]:
        """Each node's frequency rank, or -1, by the index of a discrete column."""
        return {
            index: encoder.compute_ranks(self.columns[index].data)
            for index, encoder in enumerate(self.extractor.encoders)
            if encoder.is_discrete
        }


def _encode_columns(encoders: list[FeatureEncoder], columns: list[ImputationColumn]) -> np.ndarray:
    pairs = zip(encoders, columns, strict=True)
    return np.hstack([encoder.transform(column.data) for encoder, column in pairs])


def _compute_spans(encoders: list[FeatureEncoder]) -> list[slice]:
    offsets = accumulate((encoder.width for encoder in encoders), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]
