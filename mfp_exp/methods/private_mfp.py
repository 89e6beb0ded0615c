"""The private method: a release's settings, its reports, and their propagated views."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from mfp_exp.data.cells import Header
from mfp_exp.errors import InputError
from mfp_exp.io.reports import Query, decode_reports
from mfp_exp.methods.joint import OWN_VALUES_NORM, JointView, build_scaled_part
from mfp_exp.methods.method import Observed
from mfp_exp.privacy import projection
from mfp_exp.privacy.domain import Attribute, Domain
from mfp_exp.privacy.mechanism import answer_queries, plan_column_queries
from mfp_exp.privacy.multibit import MultiBit
from mfp_exp.privacy.projection import ProjectedRows, Residuals
from mfp_exp.propagation.blocks import Part
from mfp_exp.propagation.columns import compute_observed_moments, iter_row_chunks
from mfp_exp.settings import NonNegative, check_setting

# The approximate number of reports that a propagated value averages.
POOLED_REPORT_COUNT = 16
# A column is reported directly if its ε exceeds the log of its cardinality by this margin.
COLUMN_EPSILON_MARGIN, NUMBER_CARDINALITY = 1.5, 8
# A column of higher cardinality is reported as scores even if it is the only column.
MAX_DIRECT_CARDINALITY = 16
MIN_LABELS = 20
MIN_EPSILON = 1e-6


class BudgetPlan(NamedTuple):
    """How ε is spent. It depends on the declarations and public counts, never on a private row."""

    queries: list[Query]
    sum_budgets: dict[str, float]
    """The ε of each noisy sum over the nodes. If this is empty, the guarantee is local."""


@dataclass(frozen=True, kw_only=True)
class PrivateMFP(JointView):
    """ε-differentially private reports. Its features are the joint view of the local reports.

    As a method it draws from the seed, so that experiments are reproducible. That gives no
    privacy: a release draws from the operating system instead.
    """

    private = True
    epsilon: NonNegative = 1.0
    weights: Mapping[Any, Any] | None = None
    """The relative budget of private columns, by name. The default is 1, and 0 omits a column."""
    aim: Literal["auto", True, False] = "auto"
    """Whether to report scores for the label. `auto` does, unless ε suffices for every column."""
    beyond_graph: bool = False
    """Fit the scores to the label's residuals given the edges, on which the weights then depend."""
    mechanism: Literal["k-ary", "multibit"] = "k-ary"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.weights or {}, Mapping):
            raise InputError(
                f"method.weights must be a mapping, as in {{age:3,city:0.5}}, got {self.weights!r}"
            )
        for name, weight in (self.weights or {}).items():
            check_setting(f"method.weights of {name!r}", weight, NonNegative)
        if self.mechanism == "multibit" and (self.weights or self.aim is True):
            raise InputError(
                "method.mechanism=multibit supports neither method.weights nor method.aim=true"
            )
        if 0 < self.epsilon < MIN_EPSILON:
            raise InputError(f"epsilon must be 0 or at least 1e-6, got {self.epsilon:g}")

    def width_for(self, num_features: int) -> int:
        # Private and public columns are propagated in separate blocks.
        return super().width_for(num_features) + 2 * min(num_features, self.width)

    def parts(self, observed: Observed) -> list[Part]:
        return self.build_report_parts(
            self.draw_local_reports(observed, Random(observed.seed)), observed
        )

    def plan_budget(
        self, observed: Observed, label_count: int = 0, label_dimension: int = 1
    ) -> BudgetPlan:
        """Choose between reporting columns and scores, and split ε.

        Args:
            label_count: The number of labels that scores could be fitted to.
            label_dimension: 1 for a number, and the number of classes minus 1 otherwise.
        """
        domain = get_domain(observed)
        attributes, weights = self._select_attributes(domain)
        if not self.epsilon or not attributes:
            return BudgetPlan([], {})
        if self.mechanism == "multibit":
            return BudgetPlan(self._plan_bit_queries(domain), {})
        if label_count < MIN_LABELS or not self._should_aim(attributes, weights, label_dimension):
            return BudgetPlan(plan_column_queries(attributes, weights, self.epsilon), {})
        width = int((~domain.public_mask).sum())
        budgets = projection.allocate_sum_budgets(self.epsilon, len(observed.x), label_count, width)
        report_epsilon = self.epsilon - sum(budgets.values())
        queries = projection.plan_score_queries(report_epsilon, min(label_dimension, width))
        return BudgetPlan(queries, budgets)

    def fit_projection(
        self, observed: Observed, plan: BudgetPlan, residuals: Residuals, random: Random
    ) -> ProjectedRows:
        """Spend `plan.sum_budgets` on a projection that predicts `residuals`, and apply it."""
        domain, scale = get_domain(observed), np.zeros(observed.x.shape[1])
        for attribute, weight in zip(*self._select_attributes(domain), strict=True):
            scale[attribute.features] = weight
        x, scale = observed.x.numpy(force=True), scale[~domain.public_mask] / scale.max()
        return projection.fit_projection(
            x, domain, scale, residuals, plan.sum_budgets, len(plan.queries), random
        )

    def answer_queries(
        self,
        observed: Observed,
        queries: Sequence[Query],
        random: Random,
        projected: ProjectedRows | None = None,
    ) -> np.ndarray:
        """Return (nodes, queries) randomised codes: of `projected`'s scores, or of the columns."""
        x, domain, cpu = observed.x.numpy(force=True), get_domain(observed), torch.device("cpu")
        out = observed.workspace.allocate_matrix(len(x), len(queries), cpu).numpy()
        if projected is not None:
            bins = projection.quantise_scores(projected, queries[0].levels, random)
            features = [slice(index, index + 1) for index in range(len(queries))]
            answer_queries(bins, features, queries, out, random)
        elif queries and self.mechanism == "multibit":
            private_x = x[:, ~domain.public_mask] if domain.public_mask.any() else x
            self._make_multibit(domain).write_reports(private_x, out, random)
        elif queries:
            features = [attribute.features for attribute in self._select_attributes(domain)[0]]
            answer_queries(x, features, queries, out, random)
        return out

    def draw_local_reports(
        self, observed: Observed, random: Random
    ) -> tuple[np.ndarray, list[Query]]:
        """Return local reports for views, and their queries.

        Views do not estimate missing rates, so a missing number gets no code.
        """
        queries = self.plan_budget(observed).queries
        if queries and self.mechanism != "multibit":
            attributes, weights = self._select_attributes(get_domain(observed))
            queries = plan_column_queries(attributes, weights, self.epsilon, missing=False)
        return self.answer_queries(observed, queries, random), queries

    def build_report_parts(
        self, reports: tuple[np.ndarray, Sequence[Query]], observed: Observed
    ) -> list[Part]:
        """Return the joint view of the public columns and `reports`: codes with their queries."""
        (codes, queries), public_mask, parts = reports, get_domain(observed).public_mask, []
        if queries:
            centred = centre_reports(codes, queries, observed)
            # A report's signal-to-noise ratio, which depends on the queries alone.
            snr = float(np.mean([q.asked * q.keep_probability**2 for q in queries])) ** 0.5
            self_scale = OWN_VALUES_NORM * snr / sum(query.asked for query in queries) ** 0.5
            neighbour_scale = self.balance * min(1, snr * POOLED_REPORT_COUNT**0.5)
            parts.append(build_scaled_part(centred, self_scale))
            parts += self.build_value_parts(centred, observed, neighbour_scale)
        if public_mask.any():
            values = observed.x[:, public_mask]
            mean, std = observed.fitted("public", lambda: compute_observed_moments(values))
            scaled = ((values - mean) / std).float().nan_to_num_(0)
            parts.append(build_scaled_part(scaled, OWN_VALUES_NORM / scaled.shape[1] ** 0.5))
            parts += self.build_value_parts(scaled, observed, self.balance)
        return parts + self.build_structure_parts(observed)

    def _select_attributes(self, domain: Domain) -> tuple[list[Attribute], np.ndarray]:
        """Return the private columns whose weight is not 0, and their weights."""
        attributes = domain.attributes
        header = Header([attribute.name for attribute in attributes], "the list of private columns")
        weights = {header.find(n, "method.weights"): w for n, w in (self.weights or {}).items()}
        selected = [attribute for attribute in attributes if weights.get(attribute.name, 1)]
        return selected, np.array([weights.get(attribute.name, 1) for attribute in selected], float)

    def _should_aim(
        self, attributes: list[Attribute], weights: np.ndarray, label_dimension: int
    ) -> bool:
        if self.aim != "auto":
            return bool(self.aim)
        cardinalities = [len(a.categories or ()) or NUMBER_CARDINALITY for a in attributes]
        # Scores would not reduce the dimension.
        has_few_columns = len(attributes) <= min(label_dimension, projection.MAX_SCORES)
        if has_few_columns and max(cardinalities) <= MAX_DIRECT_CARDINALITY:
            return False
        pairs = zip(cardinalities, self.epsilon * weights / weights.sum(), strict=True)
        return any(budget < math.log(count) + COLUMN_EPSILON_MARGIN for count, budget in pairs)

    def _make_multibit(self, domain: Domain) -> MultiBit:
        return MultiBit(
            self.epsilon, domain.low[~domain.public_mask], domain.high[~domain.public_mask]
        )

    def _plan_bit_queries(self, domain: Domain) -> list[Query]:
        multibit = self._make_multibit(domain)
        names = [
            name if categories is None else f"{name}={category}"
            for name, features, _, categories in domain.attributes
            for category in (categories or "_")[features.start - features.stop :]
        ]
        epsilon, rate = multibit.column_epsilon, multibit.sample_size / len(names)
        return [
            Query(name=name, epsilon=epsilon, asked=rate, levels=2, bounds=bounds, missing=False)
            for name, bounds in zip(names, np.c_[multibit.low, multibit.high].tolist(), strict=True)
        ]


def get_domain(observed: Observed) -> Domain:
    """Return the domain of `observed`, which a private method's input always has."""
    assert observed.domain is not None
    return observed.domain


def centre_reports(codes: np.ndarray, queries: Sequence[Query], observed: Observed) -> torch.Tensor:
    """Decode `codes` into (nodes, features) values from -1 to 1, with 0 where there is none."""
    centres, scales = [], []
    for query in queries:
        (low, high), width = query.bounds or (0, 1), query.column.width
        centres += [(low + high) / 2 if query.bounds else 1 / query.levels] * width
        scales += [(high - low) / 2 if width == 1 else 1] * width
    centred = observed.allocate(len(codes), len(centres))
    for rows in iter_row_chunks(len(codes), min(len(centres), 64)):
        values = decode_reports(codes[rows], queries, codes[rows, :0]) - np.array(centres)
        centred[rows] = torch.from_numpy(np.nan_to_num(values / scales, copy=False))
    return centred
