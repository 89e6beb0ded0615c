"""Label propagation (Zhou et al., 2004)."""

import time
from dataclasses import dataclass

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import ClassificationTarget, Labels, Target
from mfp_exp.learners.learner import Fit, FitTimings, Learner, Model, Training
from mfp_exp.learners.net import limit_threads_if_small
from mfp_exp.methods.method import Observed
from mfp_exp.propagation.engine import smooth_features
from mfp_exp.propagation.flow import Flow, resolve_along_weight
from mfp_exp.settings import OpenFraction, Whole

# Avoids 0 / 0 at a node that no label reaches.
EPSILON = 1e-30


@dataclass(frozen=True, kw_only=True)
class LP(Learner):
    """Label propagation: Y <- clamp(αÂY + (1 - α)Y₀, 0, 1). It uses no features.

    For regression, the prediction is the mean of the labels weighted by their propagated mass.

    Args:
        alpha: The weight of the neighbours, against the initial labels.
        steps: The number of iterations.
        flow: On a directed graph, whether labels move along or against the edges.
    """

    alpha: OpenFraction = 0.9
    steps: Whole = 50
    flow: Flow = "along"

    trains_nets = False

    def fit(self, observed: Observed, training: Training) -> Fit:
        model, start_time = LPModel(self, training.target), time.perf_counter()
        predictions = model.predict(observed, training.train)
        return Fit(model, predictions, self, FitTimings(time.perf_counter() - start_time))

    def propagate(
        self, initial: torch.Tensor, adjacency: Adjacency, *, clamp: bool
    ) -> torch.Tensor:
        """Iterate from Y₀ = `initial`, of shape (nodes, columns), clamping only if `clamp`."""
        scores, along = initial, resolve_along_weight(self.flow, adjacency)
        for _ in range(self.steps):
            scores = smooth_features(scores, adjacency, along_weight=along)
            torch.lerp(initial, scores, self.alpha, out=scores)
            if clamp:
                scores.clamp_(0, 1)
        return scores


@dataclass(frozen=True)
class LPModel(Model):
    """Propagates the labels that `predict` is given. It has no fitted parameters."""

    lp: LP
    target: Target
    reads_labels = True

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        adjacency = observed.adjacency
        labels = self.target.encode_all_nodes(train_labels, adjacency.num_nodes, observed.device)
        with limit_threads_if_small(adjacency.num_nodes):
            if isinstance(self.target, ClassificationTarget):
                scores = self.lp.propagate(labels, adjacency, clamp=True).add_(EPSILON)
                return scores.div_(scores.sum(1, keepdim=True)).cpu()
            weights = torch.zeros_like(labels)
            weights[train_labels.nodes] = 1
            sums = self.lp.propagate(torch.cat([labels, weights], 1), adjacency, clamp=False)
            return (sums[:, :1] / sums[:, 1:].add_(EPSILON)).cpu()
