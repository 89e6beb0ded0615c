"""Fit a column group, and select and calibrate each column's strategy on held-out cells."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mfp_exp.imputation.calibration import (
    ConformalInterval,
    Prediction,
    ProbabilityCalibrator,
    predict_constant,
)
from mfp_exp.imputation.categorical_model import CategoricalModel
from mfp_exp.imputation.columns import FeatureEncoder
from mfp_exp.imputation.features import ImputationFeatures
from mfp_exp.imputation.harmonic import predict_harmonic
from mfp_exp.imputation.holdout import ColumnSplit, HoldoutSplit
from mfp_exp.imputation.joint_model import JointGaussianModel
from mfp_exp.imputation.numeric_model import NumericModel
from mfp_exp.imputation.spikes import SpikeSampler
from mfp_exp.model_selection.significance import compare_losses
from mfp_exp.settings import Storable

# The strategies, in order of preference: the full model, harmonic interpolation, the mean or mode.
MODEL, GRAPH, SIMPLE = "model", "graph", "simple"
# A column with fewer observed values gets no model.
MIN_OBSERVED_COUNT = 12
# Up to this fraction of the observed values, one harmonic solve masks validation and test cells.
MAX_JOINTLY_MASKED_FRACTION = 0.05
# A later strategy must win by two standard errors, or by this many variances if that is less.
MARGIN_IN_VARIANCES = 8
# The weight, in held-out cells, of a strategy's uncalibrated probabilities. GRAPH's are not fitted.
CALIBRATION_PRIOR_COUNTS = {MODEL: 300, GRAPH: 10, SIMPLE: 300}


@dataclass(frozen=True)
class ColumnModel(Storable):
    """Everything that is fitted for one target column."""

    strategy: str
    """The selected strategy."""
    errors: dict[str, float]
    """Each strategy's error on the test cells."""
    model: NumericModel | CategoricalModel | None
    """Refitted to all observed cells. None unless `MODEL` was selected."""
    calibrator: ConformalInterval | ProbabilityCalibrator


def fit_column_models(
    features: ImputationFeatures, target_count: int, held_out: float, *, fit_complete_columns: bool
) -> tuple[JointGaussianModel | None, list[ColumnModel]]:
    """Return the joint model, and a model for each of the first `target_count` columns.

    Args:
        held_out: The fraction of test rows.
        fit_complete_columns: Whether `MODEL` is a candidate for a column with no missing value.
    """
    holdout, encoders = HoldoutSplit(features, held_out), features.extractor.encoders
    splits = [holdout.split_column(column) for column in range(target_count)]
    has_model = [
        bool(encoders[column].width)
        and len(split.train) > 2
        and sum(map(len, split)) >= MIN_OBSERVED_COUNT
        and (fit_complete_columns or not holdout.observed_mask[:, column].all())
        for column, split in enumerate(splits)
    ]
    final_joint = None
    if any(has_model):
        train_joint, train_means = JointGaussianModel.fit(features, holdout.train_mask)
        all_nodes = np.ones_like(holdout.train_mask)
        final_joint, final_means = JointGaussianModel.fit(features, all_nodes, train_joint.gaussian)
    harmonic = _predict_held_out_harmonic(features, splits)

    def fit_column(column: int) -> ColumnModel:
        encoder, split, data = encoders[column], splits[column], features.columns[column].data
        truth, model = data[split.held_out], None
        model_class = CategoricalModel if len(encoder.codes) > 2 else NumericModel
        predictions = {GRAPH: harmonic[column], SIMPLE: predict_constant(encoder, len(truth))}
        if has_model[column]:
            nodes = np.concatenate(split)
            rows = holdout.build_masked_rows(train_joint, train_means, column, nodes)
            validation_mask = np.arange(len(nodes) - len(split.test)) >= len(split.train)
            fit_rows = rows.take(slice(len(validation_mask)))
            candidate = model_class.fit(features, train_joint, column, fit_rows, validation_mask)
            held_out_rows = rows.take(slice(len(split.train), None))
            prediction = (
                candidate.predict(features, held_out_rows) if len(truth) else harmonic[column]
            )
            predictions = {MODEL: prediction, **predictions}
        strategy, errors = select_strategy(encoder, predictions, truth, len(split.validation))
        if strategy == MODEL:
            assert final_joint is not None
            nodes = holdout.sample_train_nodes(column)
            rows = holdout.build_masked_rows(final_joint, final_means, column, nodes)
            no_rows = np.zeros(len(nodes), bool)
            model = model_class.fit(features, final_joint, column, rows, no_rows, candidate)  # type: ignore[arg-type]
        calibrator = _fit_calibrator(encoder, strategy, predictions[strategy], truth, data)
        return ColumnModel(strategy, errors, model, calibrator)

    return final_joint, features.map_columns(fit_column, target_count)


def select_strategy(
    encoder: FeatureEncoder,
    predictions: dict[str, Prediction],
    truth: np.ndarray,
    validation_count: int,
) -> tuple[str, dict[str, float]]:
    """Return the best strategy on the validation cells, and each one's error on the test cells.

    Args:
        predictions: By strategy, in order of preference.
        truth: The values of `validation_count` validation cells, and then of the test cells.
    """
    losses = {
        name: encoder.compute_losses(encoder.round_and_clip(prediction.values[:, 0]), truth)
        for name, prediction in predictions.items()
    }
    best, *alternatives = losses
    for name in alternatives:
        if _is_better(losses[name][:validation_count], losses[best][:validation_count]):
            best = name
    if len(truth) == validation_count:
        return best, {}
    return best, {name: encoder.compute_error(losses[name][validation_count:]) for name in losses}


def _is_better(candidate_losses: np.ndarray, best_losses: np.ndarray) -> bool:
    if len(candidate_losses) < 2 or not best_losses.any():
        return False
    scale = (best_losses + candidate_losses).mean() / 2
    improvement = compare_losses(best_losses / scale, candidate_losses / scale, small_sample=True)
    return improvement.is_significant(min(2, MARGIN_IN_VARIANCES * improvement.standard_error))


def _predict_held_out_harmonic(
    features: ImputationFeatures, splits: list[ColumnSplit]
) -> list[Prediction]:
    """Return the `GRAPH` strategy's prediction of each column's validation and test cells."""
    queries, offsets = [], [0]
    for index, split in enumerate(splits):
        data, nodes = features.columns[index].data, split.held_out
        is_small = len(nodes) <= MAX_JOINTLY_MASKED_FRACTION * np.count_nonzero(~np.isnan(data))
        parts = [nodes] if is_small else [split.validation, split.test]
        queries += [(features.extractor.encoders[index], data, part) for part in parts]
        offsets.append(len(queries))
    predictions = predict_harmonic(queries, features.observed)
    return [Prediction.concatenate(predictions[start:stop]) for start, stop in pairwise(offsets)]


def _fit_calibrator(
    encoder: FeatureEncoder,
    strategy: str,
    prediction: Prediction,
    truth: np.ndarray,
    data: np.ndarray,
) -> ConformalInterval | ProbabilityCalibrator:
    """Calibrate `prediction` against the held-out `truth`. `data` is the whole column."""
    if encoder.is_discrete:
        return ProbabilityCalibrator.fit(prediction, truth, CALIBRATION_PRIOR_COUNTS[strategy])
    means, scales = prediction.values[:, 0], prediction.weights[:, 0]
    sampler = SpikeSampler.fit(data, encoder.step, means, scales, truth)
    return replace(ConformalInterval.fit(prediction, truth), spike_sampler=sampler)
