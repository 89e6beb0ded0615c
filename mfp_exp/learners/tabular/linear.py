"""Ridge regression and L2-regularised logistic regression."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mfp_exp.data.target import ClassificationTarget
from mfp_exp.learners.tabular.base import FoldEnsemble, Scaler, TabularLearner, to_output_columns
from mfp_exp.model_selection.folds import Folds
from mfp_exp.preprocessing.roles import Role
from mfp_exp.utils.ridge import predict_linear, solve_ridge

# The regularisation path. It descends, so that each fit is warm-started from the previous one.
PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.01)
# The logit of a class that is absent from a fold's training rows.
ABSENT_CLASS_LOGIT = -10.0


@dataclass(frozen=True)
class LinearFoldEnsemble(FoldEnsemble):
    """One linear model for each fold."""

    scaler: Scaler
    weights: np.ndarray
    """Shape (folds, features + 1, outputs). The last row of each fold is the intercept."""

    def compute_outputs(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        weights = self.weights.mean(0) if fold is None else self.weights[fold]
        return predict_linear(weights, self.scaler(x))


@dataclass(frozen=True)
class Linear(TabularLearner):
    """A linear model whose L2 penalty is lowered until the validation loss stops improving."""

    def fit(self, x: np.ndarray, folds: Folds) -> FoldEnsemble:
        from sklearn.exceptions import ConvergenceWarning

        scaler, target = Scaler.fit(x), folds.target
        scaled = scaler(x)
        paths = [
            _iter_logistic_path(scaled[mask], folds.y[mask], target.width)
            if isinstance(target, ClassificationTarget)
            else _iter_ridge_path(scaled[mask], folds.y[mask])
            for mask in map(folds.get_train_mask, range(len(folds)))
        ]
        best_weights, best_loss = None, np.inf
        for _ in PENALTIES:
            with warnings.catch_warnings():
                # An unconverged fit is only more regularised, and is validated like any other.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                fold_weights: list[np.ndarray] = folds.map_fits(next, paths)
            pairs = zip(fold_weights, folds.validation_masks, strict=True)
            outputs = np.vstack([predict_linear(weights, scaled[mask]) for weights, mask in pairs])
            if (loss := folds.compute_mean_loss(outputs, folds.validation_y)) >= best_loss:
                break
            best_weights, best_loss = fold_weights, loss
        return LinearFoldEnsemble(scaler, np.array(best_weights, np.float32))


class OwnLinear(Linear):
    """`Linear` on a node's raw values alone. With few labels per class, other features overfit."""

    roles = (Role.VALUE, Role.OBSERVED)
    reads_labels = False


def _iter_ridge_path(x: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the weights, of shape (features + 1, 1), for each of `PENALTIES`."""
    mean = x.mean(0, np.float64)
    centred = x - mean
    gram, moments = centred.T @ centred, centred.T @ y
    # The generators of all folds are alive at once.
    del x, centred
    for penalty in PENALTIES:
        weights = solve_ridge(gram, moments, penalty)
        yield np.append(weights, y.mean() - mean @ weights)[:, None]


def _iter_logistic_path(x: np.ndarray, y: np.ndarray, class_count: int) -> Iterator[np.ndarray]:
    """Yield the weights, of shape (features + 1, class_count), for each of `PENALTIES`."""
    from sklearn.linear_model import LogisticRegression

    classes, counts = np.unique(y, return_counts=True)
    model = LogisticRegression(max_iter=60, tol=1e-3, warm_start=True)
    for penalty in PENALTIES:
        weights = np.zeros((x.shape[1] + 1, class_count))
        weights[-1] = ABSENT_CLASS_LOGIT
        weights[-1, classes] = np.log(counts / len(y))
        if len(classes) > 1 and x.shape[1]:
            model.set_params(C=(10 if len(classes) > 2 else 3) / penalty).fit(x, y)
            coefficients = np.vstack([model.coef_.T, model.intercept_])
            weights[:, classes] = to_output_columns(coefficients, len(classes))
        yield weights
