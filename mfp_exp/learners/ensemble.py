"""A stacked ensemble of cross-fitted tabular learners, on a method's features and the labels."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget, Target
from mfp_exp.errors import InputError
from mfp_exp.learners.category_encoder import fit_with_target_encoding
from mfp_exp.learners.deep import DeepGNN
from mfp_exp.learners.ensemble_model import (
    MEMBER_FOLD_COUNT,
    EnsembleMember,
    EnsembleModel,
    compute_label_features,
    move_to_host,
    select_member_inputs,
)
from mfp_exp.learners.heavy_tails import fit_with_tail_correction
from mfp_exp.learners.importance import compute_permutation_importance
from mfp_exp.learners.label_encoder import OutOfFoldLabelEncoder
from mfp_exp.learners.learner import Fit, FitTimings, HeldOut, Learner, Training
from mfp_exp.learners.tabular.base import TabularLearner
from mfp_exp.learners.tabular.gbdt import Trees
from mfp_exp.learners.tabular.linear import Linear, OwnLinear
from mfp_exp.learners.tabular.mlp import MLP
from mfp_exp.methods.hops import Hops
from mfp_exp.methods.method import DiffusionMethod, FeatureMethod, Observed
from mfp_exp.model_selection.blending import fit_blend_weights
from mfp_exp.model_selection.folds import Folds, assign_node_folds
from mfp_exp.model_selection.significance import compare_losses
from mfp_exp.preprocessing.roles import Role, Roles
from mfp_exp.propagation.columns import sample_rows

log = logging.getLogger(__name__)

# With more labels, only one fold is fitted.
MAX_CROSS_FITTED_LABELS = 30_000
# The members train on a sample of the labelled rows that is within both limits.
MAX_TRAIN_ROWS, MAX_TRAIN_CELLS = 200_000, 40_000_000
# Boosting needs one tree per class and round. With more classes, the other members do better.
MAX_GBDT_CLASSES = 32
# The GNN stops early on the nodes that test it, so it must win by this many standard errors.
GNN_Z_SCORE = 2


def _make_default_members() -> dict[str, TabularLearner | None]:
    return {"trees": Trees(), "linear": Linear(), "own_linear": OwnLinear(), "mlp": MLP()}


@dataclass(frozen=True, kw_only=True)
class Ensemble(Learner):
    """Stacks tabular learners by their out-of-fold outputs, so it needs no validation nodes.

    Args:
        members: The tabular learners, by name. None disables one.
        label_views: Whether to add out-of-fold label features.
        gnn: Is trained if the labels suffice and the graph is small, and retained if it is
            significantly better than the members. None disables it.
    """

    members: Mapping[str, TabularLearner | None] = field(default_factory=_make_default_members)
    label_views: bool = True
    gnn: DeepGNN | None = field(default_factory=DeepGNN)

    needs_validation = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self.members.values()):
            raise InputError(f"members must enable at least one member, got {dict(self.members)}")

    @property
    def trains_nets(self) -> bool:
        return bool(self.gnn) or any(isinstance(member, MLP) for member in self.members.values())

    def adapt_method(self, method: FeatureMethod, observed: Observed) -> FeatureMethod:
        # `Hops` can stream the features to disk.
        return Hops(method, (0,)) if isinstance(method, DiffusionMethod) else method

    def fit(self, observed: Observed, training: Training) -> Fit:
        start_time = time.perf_counter()
        fit = fit_with_target_encoding(self._fit_dense, observed, training)
        return replace(fit, timings=FitTimings(train_seconds=time.perf_counter() - start_time))

    def _fit_dense(self, observed: Observed, training: Training) -> Fit:
        return fit_with_tail_correction(self._fit_stack, move_to_host(observed), training)

    def _fit_stack(self, observed: Observed, training: Training) -> Fit:
        target, train, x = training.target, training.train, observed.x.numpy()
        encoder = OutOfFoldLabelEncoder.fit(observed, train, target) if self.label_views else None
        label_features = compute_label_features(encoder, observed, train)
        row_cells = (x.shape[1] + label_features.shape[1]) * max(1, target.width // 2)
        sample = train[
            sample_rows(len(train), row_cells, observed.seed, MAX_TRAIN_CELLS, MAX_TRAIN_ROWS)
        ]
        fold_ids, folds = _make_folds(observed, sample, training)
        features = x[sample.nodes], label_features[sample.nodes]
        members, outputs = self._fit_members(*features, observed.roles, folds)
        model = EnsembleModel(target, encoder, members, fold_ids)
        if self.gnn and self.gnn.is_applicable(observed, len(sample)):
            log.info("Trying a deep GNN")
            model = _add_gnn_if_better(model, self.gnn, observed, sample, folds, outputs)
        validation_rows = np.concatenate([np.flatnonzero(mask) for mask in folds.validation_masks])
        validation_predictions = target.to_predictions(torch.from_numpy(outputs).float()).numpy()
        nodes = training.requested_nodes
        nodes = None if nodes is None else np.union1d(nodes, training.validation.nodes)
        return Fit(
            model,
            model.predict_from_features(observed, label_features, train, nodes),
            settled=self if model.gnn else replace(self, gnn=None),
            choice={"weights": _format_weights(model)},
            held_out=HeldOut(validation_predictions, sample.y[validation_rows]),
            importance=_compute_importance(model, observed, features, folds, training),
        )

    def _fit_members(
        self, x: np.ndarray, label_features: np.ndarray, roles: Roles | None, folds: Folds
    ) -> tuple[dict[str, EnsembleMember], np.ndarray]:
        """Return the members with a positive weight, and the stack's out-of-fold outputs."""
        members, member_outputs = {}, []
        for name, learner in self._select_learners(folds.target).items():
            log.info(f"Training {name} on {len(x):,} rows")
            columns, mask_pairs = _select_columns(learner, roles, x.shape[1])
            label_columns = np.arange(label_features.shape[1] if learner.reads_labels else 0)
            columns = np.append(columns, x.shape[1] + label_columns)
            inputs = select_member_inputs(x, label_features, columns, mask_pairs)
            fold_models = learner.fit(inputs, folds)
            members[name] = EnsembleMember(fold_models, columns, mask_pairs)
            member_outputs.append(fold_models.compute_out_of_fold_outputs(inputs, folds))
        weights = _fit_stacking_weights(member_outputs, folds.validation_y, folds)
        weighted_members = {
            name: replace(member, weight=float(weight))
            for (name, member), weight in zip(members.items(), weights, strict=True)
            if weight > 0
        }
        return weighted_members, np.tensordot(weights, member_outputs, 1)

    def _select_learners(self, target: Target) -> dict[str, TabularLearner]:
        enabled = {name: learner for name, learner in self.members.items() if learner}
        non_trees = {
            name: learner for name, learner in enabled.items() if not isinstance(learner, Trees)
        }
        return non_trees if non_trees and target.width > MAX_GBDT_CLASSES else enabled


def _fit_stacking_weights(outputs: list[np.ndarray], y: np.ndarray, folds: Folds) -> np.ndarray:
    """Return non-negative weights, shrunk towards uniform. Their free sum calibrates the logits."""
    uniform = np.full(len(outputs), 1 / len(outputs))
    best_loss = min(folds.compute_mean_loss(member_outputs, y) for member_outputs in outputs)
    # This puts a regression loss on the scale of a log-likelihood.
    loss_scale = 1 if isinstance(folds.target, ClassificationTarget) else 2 * best_loss + 1e-12
    weights = fit_blend_weights(
        np.stack(outputs, -1).astype(np.float64),
        lambda blend: folds.compute_mean_loss(blend, y) / loss_scale,
        prior=uniform,
        penalty=2 / len(y),
    )
    # Random labels can drive every weight to 0, which would discard the class frequencies too.
    return weights if weights.any() else uniform


def _make_folds(observed: Observed, sample: Labels, training: Training) -> tuple[list[int], Folds]:
    """Return the ids of the folds to fit, and the `Folds` over the rows of `sample`."""
    row_folds = (
        assign_node_folds(observed.adjacency, observed.seed)[sample.nodes] % MEMBER_FOLD_COUNT
    )
    fold_ids = np.unique(row_folds)[: 1 if len(sample) > MAX_CROSS_FITTED_LABELS else None].tolist()
    target = training.target
    # Members stop early by their loss, which keeps probabilities calibrated under any metric.
    if isinstance(target, ClassificationTarget):
        y, target = sample.y, ClassificationTarget(target.class_count, "log_loss")
    else:
        y, target = target.encode(sample.y)[:, 0].numpy(), RegressionTarget(metric=target.metric)  # type: ignore[arg-type]
    masks = [row_folds == fold for fold in fold_ids]
    roles = observed.roles
    raw_column_count = (
        observed.x.shape[1] if roles is None else len(roles.find_features(Role.VALUE))
    )
    return fold_ids, Folds(target, y, masks, raw_column_count, observed.seed, training.trainer)


def _select_columns(
    learner: TabularLearner, roles: Roles | None, feature_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features that `learner` uses, and the pairs of a value and its observed mask."""
    if roles is None:
        return np.arange(feature_count), np.empty((2, 0), np.int64)
    mask_columns = roles.find_features(Role.OBSERVED)[: None if learner.reads_missing else 0]
    # The raw values are the first features, so a source index is also a column index.
    return roles.find_features(*learner.roles), np.stack(
        [roles.sources[mask_columns], mask_columns]
    )


def _add_gnn_if_better(
    model: EnsembleModel,
    gnn: DeepGNN,
    observed: Observed,
    sample: Labels,
    folds: Folds,
    out_of_fold_outputs: np.ndarray,
) -> EnsembleModel:
    """Train `gnn`, and stack it with `model` if it is significantly better on the first fold."""
    mask, target = folds.validation_masks[0], folds.target
    member_outputs, y = out_of_fold_outputs[: mask.sum()], folds.y[mask]
    baseline_score = target.score(target.to_predictions(torch.from_numpy(member_outputs)), y)
    gnn_model = replace(gnn.fit(observed, sample.nodes, folds, baseline_score), target=model.target)
    gnn_outputs = gnn_model.compute_outputs(observed, sample[~mask])[sample.nodes[mask]]
    improvement = compare_losses(
        folds.compute_losses(member_outputs, y), folds.compute_losses(gnn_outputs, y)
    )
    if not improvement.is_significant(GNN_Z_SCORE):
        return model
    weights = _fit_stacking_weights([member_outputs, gnn_outputs], y, folds)
    return replace(model, gnn=gnn_model, gnn_stacking_weights=tuple(weights.tolist()))


def _format_weights(model: EnsembleModel) -> str:
    member_weight, gnn_weight = model.gnn_stacking_weights
    weights = {name: member_weight * member.weight for name, member in model.members.items()}
    weights["gnn"] = gnn_weight
    return ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items() if weight >= 0.005)


def _compute_importance(
    model: EnsembleModel,
    observed: Observed,
    features: tuple[np.ndarray, np.ndarray],
    folds: Folds,
    training: Training,
) -> dict[tuple[str, str], float] | None:
    """Return the importances on the first fold, as fractions of a constant prediction's loss."""
    if training.column_names is None or observed.roles is None:
        return None
    mask, loss_scale = folds.validation_masks[0], folds.constant_loss or 1

    def compute_loss(x: np.ndarray, label_features: np.ndarray, y: np.ndarray) -> float:
        outputs = model.compute_member_outputs(x, label_features, 0)
        return folds.compute_mean_loss(outputs, y) / loss_scale

    x, label_features = (matrix[mask] for matrix in features)
    return compute_permutation_importance(
        compute_loss, x, label_features, folds.y[mask], observed.roles, training.column_names
    )
