"""Baseline imputers. Each one imputes the table that it receives, and keeps no fitted state."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from mfp_exp.encoders.category_codes import encode_one_hot
from mfp_exp.errors import InputError
from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn, ImputedColumn
from mfp_exp.imputation.harmonic import predict_harmonic
from mfp_exp.learners.lightgbm_backend import get_lightgbm_thread_count
from mfp_exp.methods.fp import FP
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.pcfi import PCFI
from mfp_exp.utils.threads import get_thread_count

BaselineName = Literal["mean", "neighbours", "fp", "pcfi", "iterative", "forest", "miceforest"]
_Column = tuple[FeatureEncoder, np.ndarray]

# The number of most frequent categories that propagation, and chained equations, can impute.
MAX_PROPAGATED_CATEGORIES, MAX_CHAINED_CATEGORIES = 256, 40
ROUNDS = 3


def impute_with_baseline(
    name: BaselineName, columns: list[ImputationColumn], observed: Observed
) -> Iterator[ImputedColumn]:
    """Yield each of `columns` as the baseline `name` imputes it, rounded and within its range."""
    pairs = [(FeatureEncoder.fit(column), column.data) for column in columns]
    varying = [(encoder, data) for encoder, data in pairs if encoder.width]
    predictions = iter(BASELINES[name](varying, observed) if varying else ())
    for encoder, data in pairs:
        nodes = np.flatnonzero(np.isnan(data))
        values = next(predictions) if encoder.width else np.full(len(nodes), encoder.mean_or_mode)
        yield ImputedColumn(
            nodes, encoder.round_and_clip(values), name, {}, {}, np.empty((0, len(nodes)))
        )


def _impute_constant(columns: list[_Column], _: Observed) -> list[np.ndarray]:
    return [np.full(np.isnan(data).sum(), encoder.mean_or_mode) for encoder, data in columns]


def _impute_harmonic(columns: list[_Column], observed: Observed) -> list[np.ndarray]:
    queries = [(encoder, data, np.flatnonzero(np.isnan(data))) for encoder, data in columns]
    return [prediction.values[:, 0] for prediction in predict_harmonic(queries, observed)]


def _impute_by_propagation(
    method: FeatureMethod, columns: list[_Column], observed: Observed
) -> Iterator[np.ndarray]:
    """Run `method` on centred columns, so that a missing value starts at its column's mean."""
    frequent = slice(MAX_PROPAGATED_CATEGORIES)
    blocks = [
        encode_one_hot(data, encoder.codes[frequent]) - encoder.frequencies[frequent]
        if encoder.categorical
        else encoder.standardise(data)[:, None]
        for encoder, data in columns
    ]
    x = torch.from_numpy(np.hstack(blocks, dtype=np.float32))
    observed = replace(observed.unbind_statistics(), x=x, adjacency=observed.adjacency.undirected)
    offsets = np.cumsum([block.shape[1] for block in blocks])[:-1]
    propagated = np.hsplit(method.features(observed).numpy(force=True), offsets)
    for (encoder, data), block in zip(columns, propagated, strict=True):
        imputed = block[np.isnan(data)].astype(np.float64)
        if encoder.categorical:
            yield encoder.codes[(imputed + encoder.frequencies[frequent]).argmax(1)] * 1.0
        else:
            yield encoder.unstandardise(imputed[:, 0])


def _impute_by_chained_equations(
    complete_matrix: Callable[[np.ndarray, np.ndarray, int], np.ndarray],
    columns: list[_Column],
    observed: Observed,
) -> Iterator[np.ndarray]:
    """Pass categories as frequency ranks. The rarest share one rank, which decodes as the mode."""
    inputs = [
        np.where(
            np.isnan(data),
            np.nan,
            encoder.compute_ranks(data).astype(np.uint32).clip(0, MAX_CHAINED_CATEGORIES),
        )
        if encoder.categorical
        else encoder.standardise(data)
        for encoder, data in columns
    ]
    categorical_mask = np.array([encoder.categorical for encoder, _ in columns])
    with warnings.catch_warnings(action="ignore"):
        matrix = complete_matrix(np.column_stack(inputs), categorical_mask, observed.seed % 2**31)
    for (encoder, data), completed in zip(columns, matrix.T, strict=True):
        imputed = completed[np.isnan(data)]
        if encoder.categorical:
            ranks = imputed.round().astype(np.int64)
            rank_count = min(MAX_CHAINED_CATEGORIES, len(encoder.codes))
            yield encoder.codes[np.where(ranks < rank_count, ranks, 0)] * 1.0
        else:
            yield encoder.unstandardise(imputed)


def _run_iterative_imputer(
    x: np.ndarray, categorical_mask: np.ndarray, seed: int, forest: bool
) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.linear_model import BayesianRidge, RidgeClassifier

    from mfp_exp.imputation.mixed_type_estimator import CODE_OFFSET, MixedTypeEstimator

    params: dict[str, Any] = {
        "min_samples_leaf": 5,
        "n_jobs": get_thread_count(),
        "random_state": seed,
    }
    estimator = MixedTypeEstimator(BayesianRidge(), RidgeClassifier(10), one_hot=True)
    if forest:
        estimator = MixedTypeEstimator(
            ExtraTreesRegressor(100, **params), ExtraTreesClassifier(100, **params)
        )
    # `tol` is relative to the largest value, so the offset would end the loop after one round.
    imputer = IterativeImputer(estimator, max_iter=ROUNDS, tol=0, skip_complete=True)
    offsets = CODE_OFFSET * categorical_mask
    return imputer.fit_transform(x + offsets) - offsets


def _run_miceforest(x: np.ndarray, categorical_mask: np.ndarray, seed: int) -> np.ndarray:
    try:
        from miceforest import ImputationKernel
    except ImportError as error:
        raise InputError("imputer=miceforest needs: pip install 'mfp_exp[benchmark]'") from error
    frame = pd.DataFrame(x).add_prefix("column_")
    frame = frame.astype(dict.fromkeys(frame.columns[categorical_mask], "category"))
    if not frame.isna().any(axis=None) or x.shape[1] == 1:
        return np.nan_to_num(x)
    # Without mean matching it imputes its point predictions, which have the lowest error.
    kernel = ImputationKernel(
        frame, mean_match_candidates=0, save_all_iterations_data=False, random_state=seed
    )
    kernel.mice(ROUNDS, num_threads=get_lightgbm_thread_count())
    return kernel.complete_data().to_numpy(np.float64)


BASELINES: dict[str, Callable[[list[_Column], Observed], Iterable[np.ndarray]]] = {
    "mean": _impute_constant,
    "neighbours": _impute_harmonic,
    "fp": partial(_impute_by_propagation, FP()),
    "pcfi": partial(_impute_by_propagation, PCFI(alpha=0.9, beta=1)),
    "iterative": partial(
        _impute_by_chained_equations, partial(_run_iterative_imputer, forest=False)
    ),
    "forest": partial(_impute_by_chained_equations, partial(_run_iterative_imputer, forest=True)),
    "miceforest": partial(_impute_by_chained_equations, _run_miceforest),
}
