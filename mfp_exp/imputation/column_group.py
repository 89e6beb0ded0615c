"""Apply the fitted models of a column group: imputed values, their uncertainty, and draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy.special import ndtri

from mfp_exp.imputation.calibration import Prediction, predict_constant
from mfp_exp.imputation.columns import ImputedColumn
from mfp_exp.imputation.features import FeatureExtractor, ImputationFeatures
from mfp_exp.imputation.grouping import ColumnGroup
from mfp_exp.imputation.harmonic import predict_harmonic
from mfp_exp.imputation.joint_model import JointGaussianModel, JointRows
from mfp_exp.imputation.model_selection import GRAPH, SIMPLE, ColumnModel
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.settings import Storable

# Separates random keys: it exceeds a group's number of encoded features, and the number of draws.
_KEY_STRIDE = 512
# The ranks of no more values than this would be nearly the same in every draw.
MAX_UNRANKED_COUNT = 100


@dataclass(frozen=True)
class ColumnGroupImputer(Storable):
    """The fitted models of one `ColumnGroup`."""

    column_indices: list[int]
    """The table indices of the target columns, and then of the auxiliary ones."""
    extractor: FeatureExtractor
    joint_model: JointGaussianModel | None
    """None if no column has enough observed values for a model."""
    column_models: list[ColumnModel]
    """One for each target column."""

    @property
    def group(self) -> ColumnGroup:
        return ColumnGroup(
            self.column_indices[: len(self.column_models)],
            self.column_indices[len(self.column_models) :],
        )

    def impute(
        self, features: ImputationFeatures, draw_count: int, previous: Mapping[int, ImputedColumn]
    ) -> list[ImputedColumn]:
        """Return the result of each target column.

        Args:
            features: The features of all the group's columns.
            draw_count: The number of multiple imputations.
            previous: Earlier groups' results by table index, on which the draws are conditioned.
        """
        encoders, spans = self.extractor.encoders, self.extractor.spans
        targets = features.columns[: len(self.column_models)]
        missing_nodes = [np.flatnonzero(np.isnan(column.data)) for column in targets]
        queries = {
            index: (encoders[index], targets[index].data, missing_nodes[index])
            for index, column_model in enumerate(self.column_models)
            if column_model.strategy == GRAPH
        }
        harmonic = predict_harmonic(list(queries.values()), features.observed)
        predictions = dict(zip(queries, harmonic, strict=True))
        deviations = np.broadcast_to(np.float32(1), features.encoded.shape)
        if self.joint_model is not None:
            prior_means = self.joint_model.predict_prior_means(features)
            completed, deviations = self.joint_model.complete_rows(features, prior_means)
        if byte_count := 8 * draw_count * sum(map(len, missing_nodes)):
            features.observed.workspace.require_bytes(byte_count, f"{draw_count} imputations")
        draws = [np.empty((draw_count, len(nodes))) for nodes in missing_nodes]
        for draw in range(draw_count):
            errors = self._sample_errors(features, draw, previous)
            for column, (nodes, span) in enumerate(zip(missing_nodes, spans, strict=False)):
                draws[column][draw] = self._compute_z_scores(
                    column, errors[nodes, span], deviations[nodes, span]
                )

        def impute_column(column: int) -> ImputedColumn:
            column_model, encoder = self.column_models[column], encoders[column]
            nodes, span = missing_nodes[column], spans[column]
            prediction = predictions.get(column) or predict_constant(encoder, len(nodes))
            if column_model.model is not None and len(nodes):
                parts = []
                for indices in iter_row_chunks(len(nodes), prior_means.shape[1]):
                    chunk = nodes[indices]
                    means = prior_means[chunk]
                    residuals = features.encoded[chunk] - means
                    rows = JointRows(
                        chunk, means, residuals, completed[chunk], deviations[chunk, span]
                    )
                    parts.append(column_model.model.predict(features, rows))
                prediction = Prediction.concatenate(parts)
            values, uncertainty = column_model.calibrator.impute(encoder, prediction)
            if encoder.width:
                self._convert_z_scores(column, prediction, draws[column])
            else:
                draws[column][:] = values
            strategy = column_model.strategy
            if strategy == SIMPLE:
                strategy = "mode" if encoder.is_discrete else "mean"
            return ImputedColumn(
                nodes, values, strategy, column_model.errors, uncertainty, draws[column]
            )

        return features.map_columns(impute_column, len(self.column_models))

    def _sample_errors(
        self, features: ImputationFeatures, draw: int, previous: Mapping[int, ImputedColumn]
    ) -> np.ndarray:
        """Return nodes x encoded features: one joint draw of all the missing values' errors."""
        observed, errors = features.observed, features.encoded * 0
        keys = keyed_random.derive_keys(
            observed.seed * _KEY_STRIDE + draw,
            keyed_random.Stream.IMPUTATION,
            self.column_indices[0] * _KEY_STRIDE + np.arange(errors.shape[1]),
        )
        noise = keyed_random.sample_normal(
            keys, observed.adjacency.random_keys, torch.device("cpu")
        ).numpy()
        if self.joint_model is None:
            return noise
        for column in range(len(self.column_models), len(self.column_indices)):
            if (imputed := previous.get(self.column_indices[column])) is not None:
                encoder = self.extractor.encoders[column]
                shifts = encoder.transform(imputed.draws[draw]) - encoder.transform(imputed.values)
                errors[imputed.nodes, self.extractor.spans[column]] = shifts
        return self.joint_model.gaussian.condition(errors, noise=noise)[0]

    def _compute_z_scores(
        self, column: int, errors: np.ndarray, deviations: np.ndarray
    ) -> np.ndarray:
        """Reduce `errors` (missing values x the column's features) to standard normal scores."""
        if len(self.extractor.encoders[column].codes) > 2 and len(errors) > MAX_UNRANKED_COUNT:
            axis = self._compute_principal_axis(column)
            ranks = (errors @ axis / np.linalg.norm(deviations * axis, axis=1)).argsort().argsort()
            return ndtri((ranks + 0.5) / len(ranks))
        return (errors[:, -1:] / deviations[:, -1:]).sum(1)

    def _convert_z_scores(self, column: int, prediction: Prediction, draws: np.ndarray) -> None:
        """Replace the z-scores in `draws` (draws x missing values) with values, in place."""
        encoder, calibrator = self.extractor.encoders[column], self.column_models[column].calibrator
        sort_keys = np.arange(len(encoder.codes), dtype=np.float64)
        if len(encoder.codes) > 2 and len(draws):
            encoded = encoder.transform(encoder.codes.astype(np.float64))
            sort_keys = encoded @ self._compute_principal_axis(column)
        for draw, rows in product(draws, list(iter_row_chunks(draws.shape[1], len(sort_keys)))):
            draw[rows] = calibrator.draw(encoder, prediction.take(rows), draw[rows], sort_keys)

    def _compute_principal_axis(self, column: int) -> np.ndarray:
        """Return the direction in the column's features that covaries most with other columns."""
        span, other_mask = self.extractor.spans[column], self.extractor.feature_to_column != column
        if self.joint_model is None or not other_mask.any():
            return np.eye(span.stop - span.start)[-1]
        return np.linalg.svd(self.joint_model.gaussian.covariance[span][:, other_mask], False)[0][
            :, 0
        ]
