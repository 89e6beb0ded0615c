"""Refinements: post-processing that corrects predictions with the training labels nearby."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.target import ClassificationTarget, Labels, Target
from mfp_exp.methods.method import Observed
from mfp_exp.propagation.engine import smooth_features
from mfp_exp.settings import Storable

SMOOTHING_STEPS = 20
VOTING_ROUNDS = 3
# Voting requires this mean number of edges between training nodes per pair of classes.
MIN_EDGES_PER_CLASS_PAIR = 10
# Keeps the frequency ratio finite and positive for a class that is never predicted or trained on.
FREQUENCY_SMOOTHING = 0.01


class LabelContext(NamedTuple):
    """The training labels on the graph, which every refinement takes as input."""

    labels: torch.Tensor
    """The encoded labels, of shape (nodes, target.width), with 0 for an unlabelled node."""
    labelled_mask: torch.Tensor
    """Shape (nodes, 1)."""
    adjacency: Adjacency

    @classmethod
    def from_labels(cls, labels: Labels, target: Target, observed: Observed) -> "LabelContext":
        """Encode `labels` on the graph and the device of `observed`."""
        adjacency, device = observed.adjacency, observed.device
        mask = torch.zeros(adjacency.num_nodes, 1, dtype=torch.bool)
        mask[labels.nodes] = True
        matrix = target.encode_all_nodes(labels, adjacency.num_nodes, device)
        return cls(matrix, mask.to(device), adjacency)

    def clamp_labels(self, predictions: torch.Tensor) -> torch.Tensor:
        """Return `predictions` with the rows of labelled nodes replaced by their labels."""
        return torch.where(self.labelled_mask, self.labels, predictions)

    def sum_neighbours(self, values: torch.Tensor) -> torch.Tensor:
        """Sum `values` over the neighbours, with edge weights scaled to total the edge count."""
        adjacency = self.adjacency
        counts = torch.from_numpy(adjacency.row_lengths[:, None]).to(values)
        loops = torch.from_numpy(adjacency.loop_weights / adjacency.degree)[:, None].to(values)
        return counts * (smooth_features(values, adjacency, symmetric=False) - loops * values)

    def propagate(self, initial: torch.Tensor, alpha: float) -> torch.Tensor:
        """Iterate P <- αÂP + (1 - α)P₀ from P₀ = `initial`, of shape (nodes, columns)."""
        scores = initial
        for _ in range(SMOOTHING_STEPS):
            scores = initial.lerp(smooth_features(scores, self.adjacency), alpha)
        return scores


@dataclass(frozen=True)
class Refinement(Storable):
    """The identity refinement, and the base class of the others."""

    def fit(self, predictions: torch.Tensor, context: LabelContext) -> "Refinement":
        """Return a copy with the statistics that it estimates on the training graph."""
        return self

    def __call__(self, predictions: torch.Tensor, context: LabelContext) -> torch.Tensor:
        """Return the refined `predictions`, of shape (nodes, target.width)."""
        return predictions


@dataclass(frozen=True)
class Smoothing(Refinement):
    """P <- αÂP + (1 - α)P₀, where P₀ is clamped to the training labels (Huang et al., 2021)."""

    alpha: float

    def __call__(self, predictions: torch.Tensor, context: LabelContext) -> torch.Tensor:
        scores = context.propagate(context.clamp_labels(predictions), self.alpha)
        return scores / scores.sum(1, keepdim=True)


@dataclass(frozen=True)
class ResidualCorrection(Refinement):
    """For regression: adds the mean residual of the labelled nodes nearby."""

    alpha: float
    weight: float
    """The weight of the mean residual."""

    def __call__(self, predictions: torch.Tensor, context: LabelContext) -> torch.Tensor:
        residuals = context.clamp_labels(predictions) - predictions
        initial = torch.cat([residuals, context.labelled_mask.to(residuals)], 1)
        totals, coverage = context.propagate(initial, self.alpha).split(1, dim=1)
        return context.clamp_labels(predictions + self.weight * totals / (coverage + 1e-6))


@dataclass(frozen=True)
class NeighbourVoting(Refinement):
    """Naive Bayes over the neighbours' classes, which does not assume homophily."""

    own_weight: float
    """The weight of the model's log-probabilities, against the class prior."""
    vote_weight: float
    """The weight of each neighbour's log-likelihood."""
    prior: torch.Tensor = field(default_factory=lambda: torch.ones(1))
    affinity: torch.Tensor = field(default_factory=lambda: torch.ones(1))
    """P(neighbour's class | node's class) / prior, counted on edges between training nodes."""

    def fit(self, predictions: torch.Tensor, context: LabelContext) -> Refinement:
        labels = context.labels
        counts = (labels.T @ context.sum_neighbours(labels)).clamp_min(0) + 0.5
        prior = (labels.sum(0) + 1) / (labels.sum() + labels.shape[1])
        return replace(self, prior=prior, affinity=counts / counts.sum(1, keepdim=True) / prior)

    def __call__(self, predictions: torch.Tensor, context: LabelContext) -> torch.Tensor:
        prior, affinity = self.prior.to(predictions), self.affinity.to(predictions)
        logits = (
            self.own_weight * predictions.clamp_min(1e-6).log()
            + (1 - self.own_weight) * prior.log()
        )
        beliefs = logits.softmax(1)
        for _ in range(VOTING_ROUNDS):
            messages = (context.clamp_labels(beliefs) @ affinity.T).log()
            beliefs = (logits + self.vote_weight * context.sum_neighbours(messages)).softmax(1)
        return context.clamp_labels(beliefs)


@dataclass(frozen=True)
class PriorCorrection(Refinement):
    """Favours the classes that are more frequent in the predictions than in the training labels.

    A net that is trained on equally many nodes of each class assumes a uniform prior.
    """

    probability_exponent: float
    """The exponent of the probabilities. Below 1 it flattens them."""
    ratio_exponent: float
    """The exponent of `ratio`."""
    next_refinement: Refinement
    """Is applied to the corrected probabilities."""
    ratio: torch.Tensor = field(default_factory=lambda: torch.ones(1))
    """Each class's frequency in the predictions over its frequency in the training labels."""

    def fit(self, predictions: torch.Tensor, context: LabelContext) -> Refinement:
        labels = context.labels
        predicted = predictions.argmax(1).bincount(minlength=labels.shape[1]) / len(labels)
        labelled = labels.sum(0) / labels.sum()
        ratio = (predicted + FREQUENCY_SMOOTHING) / (labelled + FREQUENCY_SMOOTHING)
        return replace(self, ratio=ratio)

    def __call__(self, predictions: torch.Tensor, context: LabelContext) -> torch.Tensor:
        weighted = (
            predictions**self.probability_exponent
            * self.ratio.to(predictions) ** self.ratio_exponent
        )
        return self.next_refinement(weighted / weighted.sum(1, keepdim=True), context)


def make_candidate_refinements(
    target: Target, context: LabelContext, *, correct_priors: bool
) -> dict[str, Refinement]:
    """Return the refinements that apply to `target`, mildest first, by their names in records."""
    candidates = {"none": Refinement()}
    if not isinstance(target, ClassificationTarget):
        return candidates | {
            f"correction {alpha}/{weight}": ResidualCorrection(alpha, weight)
            for alpha, weight in product((0.5, 0.9), (0.5, 1))
        }
    candidates |= {f"smoothing {alpha}": Smoothing(alpha) for alpha in (0.5, 0.8, 0.95)}
    if correct_priors:
        candidates |= {
            f"shares {a}/{b}, {name}": PriorCorrection(a, b, candidates[name])
            for a, b in ((1, 0.5), (1, 1), (0.15, 0.3), (0.15, 0.6))
            for name in ("smoothing 0.5", "smoothing 0.95")
        }
    mask = context.labelled_mask.float()
    if (
        mask * context.sum_neighbours(mask)
    ).sum() >= MIN_EDGES_PER_CLASS_PAIR * target.class_count**2:
        candidates |= {
            f"voting {own_weight}/{vote_weight}": NeighbourVoting(own_weight, vote_weight)
            for own_weight, vote_weight in product((1, 0.3), (0.1, 0.3, 1))
        }
    return candidates
