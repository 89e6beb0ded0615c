"""Regression on a heavy-tailed label: blend a fit to its values with a fit to its normal scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from mfp_exp.data.target import Labels, RegressionTarget, Target
from mfp_exp.learners.learner import Fit, HeldOut, Model, Training
from mfp_exp.methods.method import Observed
from mfp_exp.methods.normal_scores import Knots, compute_normal_scores, fit_normal_knots
from mfp_exp.model_selection.blending import select_greedy_blend

# The kurtosis from which a distribution counts as heavy-tailed. A normal distribution has 3.
HEAVY_KURTOSIS = 12
RESIDUAL_QUANTILE_COUNT = 50
# The candidate weights of the fit to the normal scores.
BLEND_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class InverseRankTransform:
    """Maps predicted normal scores back to the label, by Duan's (1983) smearing estimate."""

    target: Target
    knots: Knots
    residual_quantiles: np.ndarray
    """Quantiles of the held-out residuals, in normal scores. For MAE, only the median."""

    def __call__(self, scores: np.ndarray) -> torch.Tensor:
        """Return the standardised predictions for `scores`. Both have the shape (rows, 1)."""
        knot_values, knot_scores = self.knots
        total = np.zeros(len(scores))
        for residual in self.residual_quantiles:
            total += np.interp(scores[:, 0] + residual, knot_scores, knot_values)
        return self.target.encode(total / len(self.residual_quantiles))


@dataclass(frozen=True)
class HeavyTailModel(Model):
    """A blend of a model of the label's values and a model of its normal scores."""

    value_model: Model
    rank_model: Model
    inverse_transform: InverseRankTransform
    rank_weight: float
    """The weight of the model of the normal scores."""

    @property
    def reads_labels(self) -> bool:
        return self.value_model.reads_labels

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        scores = self.rank_model.predict(
            observed, _to_normal_scores(train_labels, self.inverse_transform.knots)
        )
        predictions = self.value_model.predict(observed, train_labels)
        return predictions.lerp(self.inverse_transform(scores.numpy()), self.rank_weight)


def fit_with_tail_correction(
    fit: Callable[[Observed, Training], Fit], observed: Observed, training: Training
) -> Fit:
    """Return `fit(observed, training)`, blended with a fit to normal scores if tails are heavy.

    `fit` must return held-out predictions, for the same nodes on every call.
    """
    value_fit, target, train = fit(observed, training), training.target, training.train
    if (
        not isinstance(target, RegressionTarget)
        or target.encode(train.y).pow(4).mean() < HEAVY_KURTOSIS
    ):
        return value_fit
    knots = fit_normal_knots(train.y)
    rank_fit = fit(
        observed,
        replace(training, target=RegressionTarget(), train=_to_normal_scores(train, knots)),
    )
    assert value_fit.held_out is not None and rank_fit.held_out is not None
    (predictions, y), (scores, true_scores) = value_fit.held_out, rank_fit.held_out
    count = 1 if target.metric == "mae" else RESIDUAL_QUANTILE_COUNT
    residuals = np.quantile(true_scores - scores[:, 0], (np.arange(count) + 0.5) / count)
    inverse = InverseRankTransform(target, knots, residuals)
    rank_predictions = inverse(scores)
    blends = [torch.from_numpy(predictions).lerp(rank_predictions, w) for w in BLEND_WEIGHTS]

    def score_blend(blend: torch.Tensor) -> float:
        # A few outliers dominate the squared error, so the absolute error counts too.
        metrics = target.compute_metrics(blend.numpy(), y)
        return -metrics["mae"] * metrics["rmse"]

    (best,) = select_greedy_blend(blends, score_blend, pick_count=1)
    if not (weight := BLEND_WEIGHTS[best]):
        return value_fit
    return replace(
        value_fit if weight < 0.5 else rank_fit,
        model=HeavyTailModel(value_fit.model, rank_fit.model, inverse, weight),
        predictions=value_fit.predictions.lerp(inverse(rank_fit.predictions.numpy()), weight),
        choice={**value_fit.choice, "normal_scores": weight},
        held_out=HeldOut(blends[best].numpy(), y),
    )


def _to_normal_scores(labels: Labels, knots: Knots) -> Labels:
    return Labels(labels.nodes, compute_normal_scores(labels.y, knots))
