from dataclasses import replace
from random import Random

import numpy as np
import pytest
from oracles import TINY, fit_job, make_job, make_observed

from mfp_exp.data.target import ClassificationTarget, Labels, RegressionTarget
from mfp_exp.learners import recipient
from mfp_exp.learners.recipient import Supervision, draw_reports, plan_release
from mfp_exp.methods import PrivateMFP
from mfp_exp.privacy import noise, projection
from mfp_exp.privacy.domain import Attribute, Domain


def make_private_observed(x, edges=None, public=0, attributes=None):
    width = x.shape[1]
    domain = Domain(
        np.full(width, -4.0), np.full(width, 4.0), np.arange(width) < public, attributes
    )
    edges = np.empty((2, 0), int) if edges is None else edges
    return make_observed(x.astype("f4"), edges, domain=domain)


def draw_scores(data, y, labelled=None, **settings):
    supervision = Supervision(RegressionTarget.from_labels(y), Labels.from_array(y, labelled))
    return draw_reports(PrivateMFP(**settings), data, supervision, Random(0))[0][:, 0]


def compute_abs_correlation(first, second):
    return abs(np.corrcoef(first, second)[0, 1])


@pytest.mark.parametrize("node", [0, 1999])
@pytest.mark.parametrize("row", [np.inf, np.nan, -3])
def test_given_the_noisy_sums_a_row_affects_only_its_terms_and_report(node, row, monkeypatch):
    """The proof by composition, step by step."""
    x = np.random.default_rng(0).normal(size=(2000, 5))
    y = x[:1000, :3].argmax(1)
    supervision, method = (
        Supervision(ClassificationTarget(3), Labels.from_array(y)),
        PrivateMFP(epsilon=9),
    )
    calls, outputs = [], []

    def replay_sum(blocks, epsilon, _random):
        calls.append((np.vstack(list(blocks)), epsilon))
        if len(outputs) < 4:
            outputs.append(noise.compute_noisy_sum([calls[-1][0]], epsilon, Random(len(calls))))
        return outputs[(len(calls) - 1) % 4].copy()

    monkeypatch.setattr(projection, "compute_noisy_sum", replay_sum)
    changed = x.copy()
    changed[node] = row
    before, after = (
        draw_reports(method, make_private_observed(table), supervision, Random(0))[0]
        for table in (x, changed)
    )
    np.testing.assert_array_equal(np.delete(before, node, 0), np.delete(after, node, 0))
    for (terms, _), (changed_terms, _) in zip(calls[:4], calls[4:], strict=True):
        assert set(np.flatnonzero((terms != changed_terms).any(1))) <= {node}
    queries = plan_release(method, make_private_observed(x), supervision).queries
    assert len(queries) == before.shape[1] == 2
    assert sum(e for _, e in calls[:4]) + sum(query.epsilon for query in queries) == pytest.approx(
        9
    )


def test_the_score_predicts_the_residual_of_the_public_columns():
    x = np.random.default_rng(0).normal(size=(3000, 7))
    x[:, 1], x[:, 3] = x[:, 0], x[:, 2] + 0.6 * x[:, 3]
    residual = x[:, 2] - x[:, 3]
    y = 3 * x[:, 0] + residual
    actual = draw_scores(make_private_observed(x, public=1), y, epsilon=8)
    # Column 3 alone, the only one that correlates with the residual, would give 0.51.
    assert (
        compute_abs_correlation(actual, residual) > 0.65
        and compute_abs_correlation(actual, x[:, 1]) < 0.2
    )
    assert (
        compute_abs_correlation(
            draw_scores(make_private_observed(x, public=1), y, epsilon=8, weights={2: 0, 3: 0}),
            residual,
        )
        < 0.06
    )


def test_only_an_aim_beyond_the_graph_reads_the_edges():
    random = np.random.default_rng(0)
    x, group = random.normal(size=(1000, 4)), np.arange(1000) // 10
    x[:, 1] = random.normal(size=100)[group]
    edges, y = np.argwhere(group[:, None] == group).T, 2 * x[:, 1] + x[:, 2]
    plain, edgeless = (
        draw_scores(make_private_observed(x, pairs, public=1), y, epsilon=8)
        for pairs in (edges, None)
    )
    np.testing.assert_array_equal(plain, edgeless)
    beyond = draw_scores(make_private_observed(x, edges, public=1), y, epsilon=8, beyond_graph=True)
    assert (
        compute_abs_correlation(plain, x[:, 2])
        < 0.6
        < 0.8
        < compute_abs_correlation(beyond, x[:, 2])
    )


def test_a_score_fits_labelled_nodes_no_better_than_others():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 300)), random.normal(size=400)
    assert (
        compute_abs_correlation(draw_scores(make_private_observed(x), y, epsilon=1000, aim=True), y)
        < 0.2
    )


@pytest.mark.parametrize(
    ("columns", "classes", "labels", "epsilon", "is_aimed"),
    [
        *[(4, 2, 100, 8, True), (4, 2, 100, 16, False), (4, 2, 10, 8, False)],
        *[(1, 2, 100, 1, False), (2, 2, 100, 1, True), (2, 3, 100, 1, False)],
    ],
)
def test_public_counts_select_columns_or_scores(columns, classes, labels, epsilon, is_aimed):
    plan = PrivateMFP(epsilon=epsilon).plan_budget(
        make_private_observed(np.zeros((100, columns))), labels, classes - 1
    )
    assert bool(plan.sum_budgets) == is_aimed


def test_a_single_categorical_column_is_reported_directly_unless_its_cardinality_is_high():
    def plan_queries(count):
        kind = Attribute("kind", slice(0, count), categories=tuple(map(str, range(count))))
        return (
            PrivateMFP()
            .plan_budget(make_private_observed(np.zeros((99, count)), attributes=(kind,)), 99)
            .queries
        )

    assert [(query.name, query.code_count) for query in plan_queries(7)] == [("kind", 8)]
    assert [query.name for query in plan_queries(50)] == ["score_1"]


def test_an_experiment_aims_at_the_training_labels_alone(monkeypatch):
    draws = []
    monkeypatch.setattr(
        recipient, "draw_reports", lambda *a: draws.append(draw_reports(*a)) or draws[-1]
    )
    experiment = make_job(
        *TINY, "method=private_mfp", "epsilon=8", "classifier=linear", "protocol=lpgnn"
    )
    graph, split = experiment.preprocessor.graph, experiment.split
    for nodes in (split.test[:0], np.append(split.validation, split.test), split.train[::2]):
        y = graph.y.copy()
        y[nodes] = (y[nodes] + 1) % 5
        masked = replace(experiment.preprocessor, graph=replace(graph, y=y))
        fit_job(replace(experiment, preprocessor=masked, make_split=lambda *_: split))
    assert [np.array_equal(draws[0][0], codes) for codes, _ in draws[1:]] == [True, False]
