"""Select on validation data, then refit on all of the data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mfp_exp.learners.learner import Fit, FitTimings, HeldOut, Learner, Training
from mfp_exp.methods.method import Observed

Option = TypeVar("Option")
Result = TypeVar("Result")


def select_best(
    candidates: Iterable[Option], fit: Callable[[Option], Result], score: Callable[[Result], float]
) -> tuple[Option, Result]:
    """Return the candidate whose `fit` result has the highest `score`, and that result.

    A tie goes to the earliest. Only the best result so far stays in memory.
    """
    results = ((candidate, fit(candidate)) for candidate in candidates)
    return max(results, key=lambda pair: score(pair[1]))


def make_refit_trainer(
    trainer: Mapping[str, Any] | None, *, needs_validation: bool
) -> dict[str, Any]:
    """Return the Trainer arguments for the refit that follows a selection.

    Curves and checkpoints describe the fit that was scored, so the refit has no logger and no
    callback that monitors a metric.

    Args:
        trainer: The Trainer arguments of the selection.
        needs_validation: Whether the learner selected its epoch count on validation data. The
            refit then trains for that count, not for `max_epochs`.
    """
    arguments: dict[str, Any] = {**(trainer or {}), "logger": None}
    if needs_validation:
        arguments["max_epochs"] = None
    callbacks = arguments.get("callbacks") or []
    arguments["callbacks"] = [
        callback for callback in callbacks if not hasattr(callback, "monitor")
    ]
    return arguments


def select_then_refit(
    candidates: Sequence[Learner], observed: Observed, training: Training, *, freeze: bool
) -> tuple[int, Fit]:
    """Return the index and the fit of the candidate with the best validation score.

    Without validation nodes, some training nodes are held out, and the winner is refitted on all.

    Args:
        candidates: The learners to compare.
        observed: Their input.
        training: Their labels.
        freeze: Whether the refit keeps the winner's own selections, instead of repeating them.
    """
    holdout = training.ensure_validation(observed.seed)
    timings: list[FitTimings] = []

    def fit_candidate(index: int) -> Fit:
        candidate_fit = candidates[index].fit(observed, holdout)
        timings.append(candidate_fit.timings)
        return candidate_fit

    winner, fit = select_best(
        range(len(candidates)), fit_candidate, lambda result: holdout.score(result.predictions)
    )
    if holdout is training:
        del timings[winner]
    elif freeze:
        validation = holdout.validation
        held_out = HeldOut(fit.predictions[validation.nodes].numpy(), validation.y)
        fit = replace(fit.settled.fit(observed, training), choice=fit.choice, held_out=held_out)
    else:
        fit = candidates[winner].fit(observed, training)
    return winner, replace(fit, timings=fit.timings.add_seconds(timings))


@dataclass(frozen=True)
class Select(Learner):
    """The best of `candidates` on validation nodes. A tie goes to the earliest."""

    candidates: Sequence[Learner]
    choices: Sequence[dict[str, Any]] = ()
    """The settings that distinguish each candidate. The winner's are reported."""

    def fit(self, observed: Observed, training: Training) -> Fit:
        winner, fit = select_then_refit(self.candidates, observed, training, freeze=False)
        choice = self.choices[winner] if self.choices else {"candidate": winner}
        return replace(fit, choice=choice | fit.choice)
