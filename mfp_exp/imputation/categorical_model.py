"""The model of a column with three or more categories.

Vote counts propose a few candidate categories for each row, and a conditional logit ranks them:

    P(candidate k) = exp(xₖ·w) / (1 + Σⱼ exp(xⱼ·w))

xₖ describes the votes for candidate k, and the 1 stands for all other categories. The weights w
are shared by all categories, so a rare one needs no training rows. Trees then rescore the best.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, softmax

from mfp_exp.data.target import ClassificationTarget
from mfp_exp.imputation.boosting import Boosting
from mfp_exp.imputation.calibration import Prediction
from mfp_exp.imputation.category_features import PSEUDO_VOTES, GraphVotes, RowVotes
from mfp_exp.imputation.features import ImputationFeatures
from mfp_exp.imputation.joint_model import JointGaussianModel, JointRows
from mfp_exp.imputation.neighbour_features import CONFIDENCE
from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.settings import Storable

MAX_CANDIDATES, RESCORED_CANDIDATES, MAX_RELATED_FEATURES = 8, 3, 6
# Vote counts are smoothed by this many votes, distributed as the categories' frequencies.
PRIOR_VOTES = 2.0
L2_PENALTY, MAX_NEWTON_STEPS = 1.0, 12


@dataclass(frozen=True)
class CategoricalModel(Storable):
    """Predicts the column at index `column` of its group."""

    column: int
    related_features: np.ndarray
    """The indices of the other columns' encoded features that the trees read."""
    row_votes: RowVotes
    weights: np.ndarray
    """The conditional logit's w."""
    boosting: Boosting

    @classmethod
    def fit(
        cls,
        features: ImputationFeatures,
        joint_model: JointGaussianModel,
        column: int,
        rows: JointRows,
        validation_mask: np.ndarray,
        selected: "CategoricalModel | None" = None,
    ) -> "CategoricalModel":
        """Fit to `rows`, in all of which `column` is observed.

        Args:
            validation_mask: The rows that the logit excludes, and on which the trees stop early.
            selected: An earlier fit with validation rows, whose number of rounds is reused.
        """
        ranks = features.ranks[column][rows.nodes]
        related = joint_model.rank_related_features(features, column)[:MAX_RELATED_FEATURES]
        votes = RowVotes.fit(features, joint_model, column, rows.take(ranks >= 0))
        model = cls(column, related, votes, np.empty(0), Boosting())
        candidates, x = model._propose_candidates(features, rows)
        correct_mask = candidates == ranks[:, None]
        weights = fit_conditional_logit(x[~validation_mask], correct_mask[~validation_mask])
        model = replace(model, weights=weights)
        candidates, _, tree_inputs = model._rank_candidates(features, rows, candidates, x)
        boosting = Boosting.fit(
            tree_inputs,
            (candidates[:, :RESCORED_CANDIDATES] == ranks[:, None]).ravel().astype(np.int64),
            ClassificationTarget(2),
            np.repeat(validation_mask, RESCORED_CANDIDATES),
            features.observed.seed,
            selected.boosting if selected else None,
        )
        return replace(model, boosting=boosting)

    def predict(self, features: ImputationFeatures, rows: JointRows) -> Prediction:
        """Return the candidate categories of `rows`, and their probabilities."""
        candidates, probabilities, tree_inputs = self._rank_candidates(
            features, rows, *self._propose_candidates(features, rows)
        )
        if self.boosting.rounds:
            log_odds = logit(probabilities[:, :RESCORED_CANDIDATES].clip(1e-6, 1 - 1e-6))
            tree_log_odds = self.boosting.predict(tree_inputs).reshape(log_odds.shape)
            probabilities[:, :RESCORED_CANDIDATES] = expit((log_odds + tree_log_odds) / 2)
            probabilities /= probabilities.sum(1, keepdims=True).clip(1)
        order = np.argsort(-probabilities, 1, kind="stable")
        encoder = features.extractor.encoders[self.column]
        codes = encoder.codes[np.take_along_axis(candidates, order, 1)]
        return Prediction(codes.astype(np.float64), np.take_along_axis(probabilities, order, 1))

    def _propose_candidates(
        self, features: ImputationFeatures, rows: JointRows
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return frequency ranks (rows x candidates) and x (rows x candidates x logit inputs)."""
        encoder = features.extractor.encoders[self.column]
        span = features.extractor.spans[self.column]
        graph_votes = features.get_cached(self.column, lambda: GraphVotes(features, self.column))
        prior = encoder.frequencies.astype(np.float32)
        candidate_count = min(MAX_CANDIDATES, len(encoder.codes))
        indicators = encoder.transform(encoder.codes[: encoder.width].astype(float))
        encoded_zero, encoded_one = np.sort(indicators, 0)[[0, -1]]
        candidate_chunks, input_chunks = [], []
        for indices in iter_row_chunks(len(rows.nodes), len(prior)):
            chunk = rows.take(indices)
            joint_votes = np.full((len(chunk.nodes), len(prior)), np.nan, np.float32)
            decoded = (chunk.values[:, span] - encoded_zero) / (encoded_one - encoded_zero)
            joint_votes[:, : encoder.width] = PSEUDO_VOTES * decoded.clip(0, 1)
            fractions = []
            for votes in (
                joint_votes,
                *graph_votes.count_votes(chunk.nodes),
                *self.row_votes.count_votes(features, chunk),
            ):
                votes = np.where(np.isnan(votes), PSEUDO_VOTES * prior, votes).astype(np.float32)
                total = votes.sum(1, keepdims=True) + np.float32(PRIOR_VOTES)
                fractions.append((votes + np.float32(PRIOR_VOTES) * prior) / total)
            partition = np.argpartition(-sum(fractions), candidate_count - 1, 1)
            candidates = partition[:, :candidate_count]
            support = np.stack([np.take_along_axis(part, candidates, 1) for part in fractions], 2)
            priors = prior[candidates, None]
            inputs = np.ones_like(priors), np.log(priors), np.log(support / priors)
            candidate_chunks.append(candidates)
            input_chunks.append(np.dstack([*inputs, 4 * (support - priors)]))
        return np.concatenate(candidate_chunks), np.concatenate(input_chunks)

    def _rank_candidates(
        self, features: ImputationFeatures, rows: JointRows, candidates: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `candidates` and their probabilities, best first, and the trees' inputs.

        The trees have `RESCORED_CANDIDATES` consecutive input rows for each of `rows`.
        """
        probabilities = _compute_probabilities(x @ self.weights)
        order = np.argsort(-probabilities, 1, kind="stable")
        probabilities = np.take_along_axis(probabilities, order, 1)
        feature_index = features.extractor.spans[self.column].start
        row_inputs = (
            rows.values[:, self.related_features],
            features.neighbour_features[feature_index][rows.nodes, CONFIDENCE, None],
            probabilities[:, :2],
            features.structural_features[rows.nodes, :1],
        )
        rescored = order[:, :RESCORED_CANDIDATES, None]
        tree_inputs = np.column_stack(
            [
                probabilities[:, :RESCORED_CANDIDATES].ravel(),
                np.take_along_axis(x, rescored, 1).reshape(-1, x.shape[2]),
                np.repeat(np.hstack(row_inputs), RESCORED_CANDIDATES, 0),
            ]
        ).astype(np.float32)
        return np.take_along_axis(candidates, order, 1), probabilities, tree_inputs


def _compute_probabilities(scores: np.ndarray) -> np.ndarray:
    """Return the softmax of `scores` (rows x candidates) with one implicit extra score of 0."""
    return softmax(np.pad(scores, ((0, 0), (0, 1))), 1)[:, :-1]


def fit_conditional_logit(x: np.ndarray, correct_mask: np.ndarray) -> np.ndarray:
    """Return the L2-penalised weights of McFadden's model, by Newton's method with step halving.

    Args:
        x: Rows x candidates x inputs.
        correct_mask: Rows x candidates. A row is all False if no candidate is its category.
    """
    width = x.shape[2]
    flat_x, weights = x.reshape(-1, width), np.zeros(width)

    def compute_loss(point: np.ndarray) -> float:
        probabilities = _compute_probabilities(x @ point)
        likelihoods = np.where(
            correct_mask.any(1), (probabilities * correct_mask).sum(1), 1 - probabilities.sum(1)
        )
        return float(L2_PENALTY * point @ point / 2 - np.log(likelihoods.clip(1e-30)).sum())

    loss = compute_loss(weights)
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = _compute_probabilities(x @ weights).astype(np.float32)
        weighted_x = probabilities[:, :, None] * x
        means = weighted_x.sum(1)
        hessian = weighted_x.reshape(-1, width).T @ flat_x - means.T @ means
        gradient = (correct_mask - probabilities).ravel() @ flat_x - L2_PENALTY * weights
        step = np.linalg.solve(hessian + L2_PENALTY * np.eye(width), gradient)
        while (new_loss := compute_loss(weights + step)) > loss and np.abs(step).max() > 1e-6:
            step /= 2
        weights, gain, loss = weights + step, loss - new_loss, new_loss
        if gain < 1e-3 * loss:
            break
    return weights
