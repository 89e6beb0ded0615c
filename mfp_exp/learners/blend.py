"""Learners that average the predictions, optionally refined, that validate best together."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch

from mfp_exp.data.target import Labels, Target
from mfp_exp.learners.learner import Fit, FitTimings, Learner, Model, Training
from mfp_exp.learners.net import limit_threads_if_small
from mfp_exp.learners.refinements import LabelContext, Refinement, make_candidate_refinements
from mfp_exp.methods.method import Observed
from mfp_exp.model_selection.blending import select_greedy_blend
from mfp_exp.settings import Count


@dataclass(frozen=True)
class BlendMember:
    """One term of a blend: the name of a model, a refinement of its predictions, and a weight."""

    member: str
    refinement: Refinement
    weight: float


@dataclass(frozen=True)
class BlendModel(Model):
    """A weighted mean of the members' refined predictions."""

    members: dict[str, Model]
    terms: Sequence[BlendMember]
    target: Target

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        predictions = {
            name: model.predict(observed, train_labels) for name, model in self.members.items()
        }
        context = LabelContext.from_labels(train_labels, self.target, observed)
        return _blend_predictions(self.terms, predictions, context)

    @property
    def reads_labels(self) -> bool:
        models = self.members.values()
        return _has_refinement(self.terms) or any(model.reads_labels for model in models)


@dataclass(frozen=True)
class FixedBlend(Learner):
    """A `Blend` whose terms are already selected."""

    members: Mapping[str, Learner]
    terms: Sequence[BlendMember]

    def fit(self, observed: Observed, training: Training) -> Fit:
        training = replace(training, requested_nodes=None)
        fits = {name: member.fit(observed, training) for name, member in self.members.items()}
        return _combine_fits(fits, self.terms, observed, training)


@dataclass(frozen=True)
class Blend(Learner):
    """Greedy ensemble selection with replacement, on validation nodes (Caruana et al., 2004)."""

    members: Mapping[str, Learner]
    """The candidate learners, by name."""
    pick_count: Count = 5
    """The number of greedy steps."""
    refine: bool = False
    """Whether each pick may be corrected with the training labels around each node."""
    correct_priors: bool = False
    """Whether that correction may also change the class priors."""

    def fit(self, observed: Observed, training: Training) -> Fit:
        # A refinement needs every node's prediction.
        training = replace(training, requested_nodes=None) if self.refine else training
        selection, target = training.ensure_validation(observed.seed), training.target
        fits = {name: member.fit(observed, selection) for name, member in self.members.items()}
        start_time, validation = time.perf_counter(), selection.validation
        context = LabelContext.from_labels(selection.train, target, observed)
        refinements = {"": Refinement()}
        if self.refine:
            refinements = make_candidate_refinements(
                target, context, correct_priors=self.correct_priors
            )
        candidates = list(product(fits, refinements))

        def predict_validation(member: str, refinement_name: str) -> torch.Tensor:
            predictions = fits[member].predictions.to(observed.device)
            refinement = refinements[refinement_name].fit(predictions, context)
            return refinement(predictions, context)[validation.nodes].cpu()

        with limit_threads_if_small(len(observed.x)):
            indices = select_greedy_blend(
                [predict_validation(*candidate) for candidate in candidates],
                partial(target.score, y=validation.y),
                self.pick_count,
            )
        weights = {
            candidates[index]: count / len(indices) for index, count in Counter(indices).items()
        }
        terms = [
            BlendMember(member, refinements[refinement_name], weight)
            for (member, refinement_name), weight in weights.items()
        ]
        timings = FitTimings(train_seconds=time.perf_counter() - start_time)
        fit = _combine_fits(fits, terms, observed, training)
        choice = {**fit.choice, "refinement" if self.refine else "blend": _format_weights(weights)}
        return replace(fit, timings=fit.timings.add_seconds([timings]), choice=choice)


@dataclass(frozen=True)
class Refine(Learner):
    """Corrects the predictions of `learner` with the refinement that validates best."""

    learner: Learner

    @property
    def full_batch(self) -> bool:
        return self.learner.full_batch

    def fit(self, observed: Observed, training: Training) -> Fit:
        return Blend({"": self.learner}, pick_count=1, refine=True).fit(observed, training)


def _combine_fits(
    fits: dict[str, Fit], terms: Sequence[BlendMember], observed: Observed, training: Training
) -> Fit:
    """Fit the refinements of `terms` to all training labels, and return the blend's `Fit`."""
    context = LabelContext.from_labels(training.train, training.target, observed)
    selected = {term.member: fits[term.member] for term in terms}
    predictions = {name: fit.predictions.to(observed.device) for name, fit in selected.items()}
    terms = [
        replace(term, refinement=term.refinement.fit(predictions[term.member], context))
        for term in terms
    ]
    first, *others = fits.values()
    return Fit(
        BlendModel({name: fit.model for name, fit in selected.items()}, terms, training.target),
        _blend_predictions(terms, predictions, context),
        FixedBlend({name: fit.settled for name, fit in selected.items()}, terms),
        first.timings.add_seconds([fit.timings for fit in others]),
        first.choice,
        importance=first.importance if next(iter(fits)) in selected else None,
    )


def _has_refinement(terms: Sequence[BlendMember]) -> bool:
    return any(type(term.refinement) is not Refinement for term in terms)


def _blend_predictions(
    terms: Sequence[BlendMember], predictions: dict[str, torch.Tensor], context: LabelContext
) -> torch.Tensor:
    if _has_refinement(terms):
        context.adjacency.warn_undirected("Refining")
    total = torch.zeros(context.labels.shape)
    with limit_threads_if_small(len(total)):
        for term in terms:
            refined = term.refinement(predictions[term.member].to(context.labels.device), context)
            total.add_(refined.cpu(), alpha=term.weight)
    return total


def _format_weights(weights: dict[tuple[str, str], float]) -> str:
    by_name = {", ".join(filter(None, names)): weight for names, weight in weights.items()}
    return " + ".join(
        name if weight == 1 else f"{weight:.0%} ({name})" for name, weight in by_name.items()
    )
