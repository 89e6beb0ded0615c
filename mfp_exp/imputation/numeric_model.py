"""The model of a numeric or binary column.

    prediction = m + s · (missingness + kernel + nearest + trees)

m and s are the joint model's conditional mean and standard deviation. Each correction is fitted to
the residuals of the terms before it, and the last three are kept only if they reduce the error.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from mfp_exp.data.target import RegressionTarget
from mfp_exp.imputation.boosting import Boosting
from mfp_exp.imputation.calibration import Prediction
from mfp_exp.imputation.features import ImputationFeatures
from mfp_exp.imputation.joint_model import JointGaussianModel, JointRows
from mfp_exp.imputation.nearest_neighbours import KNeighborsCorrector
from mfp_exp.imputation.neighbour_features import CONFIDENCE
from mfp_exp.imputation.nystroem_ridge import NystroemRidge
from mfp_exp.model_selection.blending import fit_least_squares_blend_weights
from mfp_exp.settings import Storable
from mfp_exp.utils.ridge import fit_ridge_loo, predict_linear

# The trees also read the residuals and prior means of this many encoded features.
MAX_RELATED_FEATURES = 6
MIN_KERNEL_ROWS, MAX_KERNEL_ROWS = 40, 10_000
# Fractions of the squared error that the kernel must remove: to be kept, for the nearest rows to
# be tried, and to be refitted with as many landmarks as fit in `LANDMARK_CELLS`.
MIN_KERNEL_GAIN, NEAREST_KERNEL_GAIN, LARGE_KERNEL_GAIN = 0.003, 0.03, 0.06
LANDMARK_RANGE, LANDMARK_CELLS = (160, 512), 1_200_000
# A model without signal can remove the error of up to this many rows.
NOISE_ROWS = 4
# A prediction with a larger conditional standard deviation is clipped to the observed range.
MAX_UNCLIPPED_DEVIATION = 0.3
MIN_SCALE = 1e-4
# A quantile transform with more knots than this ignores its two extreme ones.
MAX_UNTRIMMED_KNOTS = 10
_QUADRATURE_NODES = ndtri((np.arange(24) + 0.5) / 24).astype(np.float32)
_BLEND_PRIOR = np.array([0.25, 0.75])


@dataclass(frozen=True)
class NumericModel(Storable):
    """Predicts the column at index `column` of its group."""

    column: int
    related_features: np.ndarray
    """The indices of the most related encoded features of other columns."""
    explained_variance_ratio: float
    """The ratio of the variance that the graph explains to the residual variance."""
    blend_weights: np.ndarray
    """For a heavy-tailed column, the weights of m from its z-score and from its normal score."""
    missingness_weights: np.ndarray | None = None
    """A ridge regression on the row's missingness indicators."""
    kernel: NystroemRidge | None = None
    kernel_gain: float = 0.0
    nearest: KNeighborsCorrector | None = None
    boosting: Boosting = field(default_factory=Boosting)

    @classmethod
    def fit(
        cls,
        features: ImputationFeatures,
        joint_model: JointGaussianModel,
        column: int,
        rows: JointRows,
        validation_mask: np.ndarray,
        selected: "NumericModel | None" = None,
    ) -> "NumericModel":
        """Fit to `rows`, in all of which `column` is observed.

        Args:
            validation_mask: The rows that only serve the trees' early stopping.
            selected: An earlier fit with validation rows, whose hyperparameters are reused.
        """
        span = features.extractor.spans[column]
        y, deviations = features.encoded[rows.nodes, span.start], rows.deviations[:, 0]
        related = joint_model.rank_related_features(features, column)[:MAX_RELATED_FEATURES]
        variance = joint_model.gaussian.covariance[span.stop - 1, span.stop - 1]
        model = cls(column, related, float(np.clip(1 / variance - 1, 0, 100)), np.ones(1))
        estimates, train = model._estimate(features, rows)[0], np.flatnonzero(~validation_mask)
        if estimates.shape[1] > 1:
            model = replace(model, blend_weights=_fit_blend_weights(estimates[train], y[train]))
        # Scaling by s keeps the uncertain rows from adding noise to the nearly exact ones.
        residuals = (y - estimates @ model.blend_weights) / deviations
        if len(train) >= MIN_KERNEL_ROWS:
            train = train[:: -(-len(train) // MAX_KERNEL_ROWS)]
            model, loo_residuals = model._fit_corrections(
                rows.take(train),
                residuals[train],
                joint_model.compute_squared_correlations(span) ** 0.5,
                selected,
                try_nearest=len(y) <= MAX_KERNEL_ROWS,
            )
            others = np.setdiff1d(np.arange(len(y)), train, assume_unique=True)
            residuals[others] -= model._predict_corrections(rows.take(others))
            residuals[train] = loo_residuals
        boosting = Boosting.fit(
            model._build_tree_inputs(features, rows, y - residuals * deviations),
            _winsorize_residuals(residuals),
            RegressionTarget(),
            validation_mask,
            features.observed.seed,
            selected.boosting if selected else None,
        )
        return replace(model, boosting=boosting)

    def predict(self, features: ImputationFeatures, rows: JointRows) -> Prediction:
        """Return each row's value and error scale, or its category and that one's probability."""
        encoder, deviations = features.extractor.encoders[self.column], rows.deviations[:, 0]
        estimates, scales = self._estimate(features, rows)
        values = estimates @ self.blend_weights + deviations * self._predict_corrections(rows)
        if self.boosting.rounds:
            tree_inputs = self._build_tree_inputs(features, rows, values)
            values += deviations * self.boosting.predict(tree_inputs)
        if encoder.is_discrete:
            first, second = encoder.transform(encoder.codes.astype(np.float64))[:, 0]
            probabilities = ((values - first) / (second - first)).clip(0, 1)[:, None]
            codes = encoder.codes[(probabilities > 0.5) * 1].astype(float)
            return Prediction(codes, np.maximum(probabilities, 1 - probabilities))
        # Without observed neighbours, the variance that the graph explains is added back.
        feature_index = features.extractor.spans[self.column].start
        confidence = features.neighbour_features[feature_index][rows.nodes, CONFIDENCE]
        scales *= np.sqrt(
            1 + self.explained_variance_ratio * (1 - confidence.astype(np.float32)) ** 3
        )
        values = encoder.unstandardise(values)
        clipped = values.clip(encoder.low, encoder.high)
        values = np.where(deviations < MAX_UNCLIPPED_DEVIATION, values, clipped)
        return Prediction(values[:, None], encoder.deviation * scales.clip(MIN_SCALE)[:, None])

    def _fit_corrections(
        self,
        rows: JointRows,
        residuals: np.ndarray,
        relevance: np.ndarray,
        selected: "NumericModel | None",
        *,
        try_nearest: bool,
    ) -> tuple["NumericModel", np.ndarray]:
        """Return the model with every useful correction, and its leave-one-out residuals."""
        y = _winsorize_residuals(residuals)
        weights, loo = fit_ridge_loo(_build_missingness_indicators(rows), y[:, None])
        model, residuals = replace(self, missingness_weights=weights[:, 0]), residuals - loo[:, 0]
        is_large = selected is not None and selected.kernel_gain > LARGE_KERNEL_GAIN
        landmark_count = int(np.clip(is_large * LANDMARK_CELLS // len(y), *LANDMARK_RANGE))
        y, noise_gain = _winsorize_residuals(residuals), NOISE_ROWS / len(y)
        kernel, loo = NystroemRidge.fit(rows.values, y, relevance, landmark_count)
        gain = _compute_gain(residuals, loo)
        if gain > max(MIN_KERNEL_GAIN, noise_gain):
            model, residuals = replace(model, kernel=kernel, kernel_gain=gain), residuals - loo
        if try_nearest and gain > NEAREST_KERNEL_GAIN and (not selected or selected.nearest):
            y = _winsorize_residuals(residuals)
            nearest, loo = KNeighborsCorrector.fit(rows.values, y, kernel.feature_scales)
            if _compute_gain(residuals, loo) > max(NEAREST_KERNEL_GAIN / 3, noise_gain):
                model, residuals = replace(model, nearest=nearest), residuals - loo
        return model, residuals

    def _predict_corrections(self, rows: JointRows) -> np.ndarray | float:
        total = sum(model.predict(rows.values) for model in (self.kernel, self.nearest) if model)
        if self.missingness_weights is None:
            return total
        return predict_linear(self.missingness_weights, _build_missingness_indicators(rows)) + total

    def _estimate(
        self, features: ImputationFeatures, rows: JointRows
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimates of m (rows x 1 or 2) and the error scales, both standardised."""
        encoder, deviations = features.extractor.encoders[self.column], rows.deviations
        values = rows.values[:, features.extractor.spans[self.column]].astype(np.float64)
        if encoder.knots is None:
            return values, deviations[:, 0].astype(np.float64)
        # Integrate the inverse quantile transform over the normal score's distribution.
        scores = values[:, 1:] + deviations[:, 1:] * _QUADRATURE_NODES
        knot_values, knot_scores = encoder.knots
        if len(knot_values) > MAX_UNTRIMMED_KNOTS:
            knot_values = knot_values.clip(knot_values[1], knot_values[-2])
        samples = encoder.standardise(np.interp(scores, knot_scores, knot_values))
        linear = values[:, 0].clip(*encoder.standardise(np.array([encoder.low, encoder.high])))
        return np.column_stack([linear, samples.mean(1)]), samples.std(1) + 0.01 * deviations[:, 0]

    def _build_tree_inputs(
        self, features: ImputationFeatures, rows: JointRows, predicted: np.ndarray
    ) -> np.ndarray:
        feature_index = features.extractor.spans[self.column].stop - 1
        parts = (
            predicted,
            rows.deviations[:, -1],
            rows.values,
            features.structural_features[rows.nodes],
            rows.prior_means[:, [feature_index, *self.related_features]],
            rows.residuals[:, self.related_features],
            features.neighbour_features[feature_index][rows.nodes],
        )
        return np.column_stack([np.asarray(part, np.float32) for part in parts])


def _compute_gain(residuals: np.ndarray, predicted: np.ndarray) -> float:
    """Return the fraction of the squared `residuals` that `predicted` removes."""
    return float(1 - ((residuals - predicted) ** 2).sum() / ((residuals**2).sum() + 1e-12))


def _build_missingness_indicators(rows: JointRows) -> np.ndarray:
    return np.isnan(rows.residuals).astype(np.float32)


def _winsorize_residuals(residuals: np.ndarray) -> np.ndarray:
    """Clip the largest magnitude to the second largest, so that no model fits a single outlier."""
    limit = np.partition(np.abs(residuals), -2)[-2]
    return residuals.clip(-limit, limit).astype(np.float32)


def _fit_blend_weights(estimates: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A few outliers dominate the squared error, so the weights are shrunk towards a prior."""
    scale = min(np.linalg.norm(estimates[:, 0] - other) for other in (estimates[:, 1], y)) + 1e-9
    weights = fit_least_squares_blend_weights(estimates, y, _BLEND_PRIOR, float(scale**2))
    return weights / max(1, weights.sum())
