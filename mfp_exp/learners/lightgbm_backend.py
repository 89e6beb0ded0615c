"""The only wrapper of LightGBM: its common parameters, training, loading and prediction."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mfp_exp.data.target import ClassificationTarget, Target
from mfp_exp.utils.threads import get_thread_count

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset


class EarlyStopping(NamedTuple):
    """Stop when `patience` rounds improve the score on `data` by less than `min_delta`."""

    data: "Dataset"
    patience: int
    min_delta: float = 0.0
    score: Callable[[np.ndarray], float] | None = None
    """Scores the predictions for `data`; higher is better. The default is the training loss."""


def get_lightgbm_thread_count() -> int:
    """Return 1 on macOS, where LightGBM's OpenMP crashes beside torch's (pytorch#191933)."""
    return 1 if _is_macos() else get_thread_count()


def make_params(
    target: Target, seed: int, *, multithreaded: bool = True, absolute_error: bool = False
) -> dict[str, Any]:
    """Return the LightGBM parameters for silent, deterministic training on `target`.

    Args:
        target: Selects the objective.
        seed: Seeds the sampling of rows, columns and thresholds.
        multithreaded: False limits training to one thread.
        absolute_error: For regression, minimise the absolute error instead of the squared error.
    """
    objective: dict[str, Any] = {"objective": "l1" if absolute_error else "l2"}
    if isinstance(target, ClassificationTarget):
        multiclass = {"objective": "multiclass", "num_class": target.width}
        objective = {"objective": "binary"} if target.width == 2 else multiclass
    return {
        **objective,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": get_lightgbm_thread_count() if multithreaded else 1,
        "verbosity": -1,
    }


def make_dataset(
    x: np.ndarray, y: np.ndarray, params: Mapping[str, Any], reference: "Dataset | None" = None
) -> "Dataset":
    """Bin `x`, of shape (rows, features). A validation set reuses the bins of `reference`."""
    import lightgbm

    return lightgbm.Dataset(x, y, reference, params=dict(params)).construct()


def train_booster(
    params: Mapping[str, Any], data: "Dataset", rounds: int, stopping: EarlyStopping | None
) -> "Booster":
    """Train for up to `rounds` rounds. With `stopping`, the best round is the last one kept."""
    import lightgbm

    if stopping is None:
        return lightgbm.train(dict(params), data, rounds)
    score, options = stopping.score, {}
    if score is not None:
        params = {**params, "metric": "None"}
        options = {"feval": lambda predictions, _data: ("score", score(predictions), True)}
    stop = lightgbm.early_stopping(stopping.patience, verbose=False, min_delta=stopping.min_delta)
    return lightgbm.train(dict(params), data, rounds, [stopping.data], callbacks=[stop], **options)  # type: ignore[arg-type]


def load_boosters(model_strings: Sequence[str]) -> list["Booster"]:
    """Parse each result of `Booster.model_to_string`."""
    import lightgbm

    # The parser takes no `num_threads`, and follows OpenMP's setting.
    with threadpool_limits(1, "openmp") if _is_macos() else nullcontext():
        return [lightgbm.Booster(model_str=model_string) for model_string in model_strings]


def predict_booster(booster: "Booster", x: np.ndarray, *, raw_score: bool) -> np.ndarray:
    """Return the outputs, of shape (rows, classes) for over two classes and otherwise (rows,)."""
    thread_count = get_lightgbm_thread_count()
    return np.asarray(booster.predict(x, raw_score=raw_score, num_threads=thread_count))


def _is_macos() -> bool:
    return platform.system() == "Darwin"
