"""A simulated release and the model that its recipient trains, as one learner."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Column, Graph
from mfp_exp.data.target import Labels, Target
from mfp_exp.io.reports import Query, decode_reports
from mfp_exp.learners.ensemble import Ensemble
from mfp_exp.learners.learner import Fit, Learner, Model, Training
from mfp_exp.learners.pipeline import Pipeline
from mfp_exp.learners.tabular.linear import Linear
from mfp_exp.methods.hops import Hops
from mfp_exp.methods.method import DiffusionMethod
from mfp_exp.methods.neighbourhoods import Neighbourhoods
from mfp_exp.methods.private_mfp import BudgetPlan, PrivateMFP, get_domain
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.preprocessing.preprocessor import GraphPreprocessor
from mfp_exp.privacy.projection import PrivateProjection, Residuals, project_rows
from mfp_exp.propagation.blocks import Part
from mfp_exp.utils.state import compute_keyed_digest


class Supervision(NamedTuple):
    """The labels that a release's scores may be fitted to."""

    target: Target
    labels: Labels


def plan_release(
    method: PrivateMFP, observed: Observed, supervision: Supervision | None
) -> BudgetPlan:
    """Return how `draw_reports` spends ε for the same arguments."""
    if supervision is None:
        return method.plan_budget(observed)
    target, labels = supervision
    return method.plan_budget(observed, len(labels), max(1, target.width - 1))


def draw_reports(
    method: PrivateMFP,
    observed: Observed,
    supervision: Supervision | None,
    random: Random | None = None,
    with_edges: Observed | None = None,
) -> tuple[np.ndarray, PrivateProjection | None]:
    """Run the mechanism that `plan_release` chooses.

    Args:
        random: The source of noise. None draws from the seed, which gives no privacy.
        with_edges: The graph that `method.beyond_graph` reads, if not that of `observed`.
            Its first nodes are those of `observed`.

    Returns:
        The codes, of shape (nodes, queries), and the projection if they are scores.
    """
    plan, projected = plan_release(method, observed, supervision), None
    if plan.sum_budgets and supervision is not None:
        graph = with_edges if with_edges is not None and method.beyond_graph else observed
        residuals = _compute_residuals(graph, supervision, use_edges=method.beyond_graph)
        fit_random = random or Random(f"aim {observed.seed}")
        projected = method.fit_projection(observed, plan, residuals, fit_random)
    random = random or Random(observed.seed)
    codes = method.answer_queries(observed, plan.queries, random, projected)
    return codes, projected.projection if projected else None


def remove_all_edges(adjacency: Adjacency) -> Adjacency:
    """Return an adjacency with the same nodes and no edges."""
    return replace(Adjacency.from_edges(np.empty((2, 0)), adjacency.num_nodes), keys=adjacency.keys)


def get_public_features(observed: Observed) -> torch.Tensor:
    """Return the public columns of `observed.x`."""
    return observed.x[:, get_domain(observed).public_mask]


@dataclass(frozen=True)
class RecipientModel(Model):
    """Randomises new rows as at fit, and applies `model` to the reports."""

    method: PrivateMFP
    views: bool
    queries: list[dict[str, Any]]
    """The fields of each `Query`."""
    projection: tuple[np.ndarray, ...] | None
    """The fields of the `PrivateProjection`, if the reports are scores."""
    scaling: dict[str, object]
    model: Model

    def predict(self, observed: Observed, train_labels: Labels) -> torch.Tensor:
        queries, projected = [Query(**fields) for fields in self.queries], None
        if self.projection is not None:
            x, projection = observed.x.numpy(force=True), PrivateProjection(*self.projection)
            projected = project_rows(x, get_domain(observed), projection)
        codes = self.method.answer_queries(observed, queries, Random(observed.seed), projected)
        received, _ = _build_input(codes, queries, observed, self.method, self.views, self.scaling)
        return self.model.predict(received, train_labels)

    @property
    def reads_labels(self) -> bool:
        return self.model.reads_labels


@dataclass(frozen=True)
class Recipient(Learner):
    """Aims a release at the training labels alone, and fits `learner` on that release alone."""

    method: PrivateMFP
    learner: Learner
    views: bool = False
    """Whether `learner` gets the propagated views, which weight the reports by their noise."""

    @property
    def needs_validation(self) -> bool:
        return self.learner.needs_validation

    def fit(self, observed: Observed, training: Training) -> Fit:
        supervision = Supervision(training.target, training.train)
        queries = plan_release(self.method, observed, supervision).queries
        codes, projection = draw_reports(self.method, observed, supervision)
        if training.column_names is not None and not self.views:
            names = [query.name for query in queries for _ in range(query.column.width)]
            public_names = np.array(training.column_names, object)[get_domain(observed).public_mask]
            training = replace(training, column_names=[*names, *public_names])
        received, scaling = _build_input(codes, queries, observed, self.method, self.views)
        fit = self.learner.fit(received, training)
        query_fields = list(map(asdict, queries))
        model = RecipientModel(
            self.method, self.views, query_fields, projection, scaling, fit.model
        )
        return replace(fit, model=model, settled=replace(self, learner=fit.settled))


@dataclass(frozen=True)
class _PrecomputedParts(DiffusionMethod):
    """Wraps parts as a method, so that they stream to disk if they exceed the memory budget."""

    precomputed: list[Part] = field(repr=False)

    needs_symmetry = False

    def width_for(self, num_features: int) -> int:
        return sum(part.width for part in self.precomputed)

    def parts(self, observed: Observed) -> list[Part]:
        return self.precomputed


def _build_input(
    codes: np.ndarray,
    queries: Sequence[Query],
    observed: Observed,
    method: PrivateMFP,
    views: bool,
    scaling: dict[str, object] | None = None,
) -> tuple[Observed, dict[str, object]]:
    """Return what the recipient's learner reads, and its scaling, which is fitted if None."""
    if observed.workspace.directory is not None:
        # Streamed features are cached by their method's name, which is the same for all reports.
        # The digest is keyed, as seeded reports are a function of the private cells.
        checksum = compute_keyed_digest(hashlib.sha256(codes.ravel().data).digest())
        directory = observed.workspace.directory / f"reports-{observed.seed}-{checksum[:16]}"
        observed = replace(observed, workspace=replace(observed.workspace, directory=directory))
    if views:
        method.warn_if_symmetrised(observed.adjacency)
        statistics = FittedStatistics(scaling)
        bound = statistics.bind(observed)
        parts = _PrecomputedParts(method.build_report_parts((codes, queries), bound))
        x = Hops(parts, (0,)).features(bound)
        return replace(observed.unbind_statistics(), x=x, domain=None), statistics.values
    public_x = get_public_features(observed).numpy(force=True)
    columns = (*(query.column for query in queries), *[Column("")] * public_x.shape[1])
    preprocessor = GraphPreprocessor(
        Graph(decode_reports(codes, queries, public_x), observed.adjacency, named_columns=columns),
        seed=observed.seed,
        device=observed.x.device,
        standardise=True,
        workspace=observed.workspace,
    )
    if scaling is None:
        return preprocessor.fit_transform()
    return preprocessor.transform(scaling), scaling


def _compute_residuals(
    observed: Observed, supervision: Supervision, *, use_edges: bool
) -> Residuals:
    """Return the labels minus a linear model's predictions from the public columns and edges."""
    (target, labels), public_x = supervision, get_public_features(observed)
    values = target.encode(labels.y)
    if use_edges or public_x.shape[1]:
        adjacency = observed.adjacency if use_edges else remove_all_edges(observed.adjacency)
        linear = Ensemble(members={"linear": Linear()}, label_views=use_edges, gnn=None)
        public_input = replace(observed, x=public_x, adjacency=adjacency, domain=None)
        training = Training(target, labels, labels[:0], requested_nodes=labels.nodes)
        fit = Pipeline(Neighbourhoods(), linear).fit(public_input, training)
        values = values - fit.predictions[labels.nodes]
    return Residuals(labels.nodes, values.numpy())
