from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from mfp_exp.imputation.categorical_model import fit_conditional_logit
from mfp_exp.imputation.category_features import GraphVotes, RowVotes
from mfp_exp.imputation.class_means import ClassMeans, select_class_means
from mfp_exp.imputation.joint_model import JointGaussianModel

NODE_COUNT = 120
NODES = np.arange(NODE_COUNT)


@pytest.fixture
def grouped(rng):
    """Standardised values with their categories and folds, and the shrinkage that they imply."""
    frame = pd.DataFrame({"rank": rng.integers(4, size=NODE_COUNT), "fold": NODES % 5})
    y = frame["rank"] + rng.normal(size=NODE_COUNT)
    frame["y"] = (y - y.mean()) / y.std()
    deviations = frame["y"] - frame.groupby("rank")["y"].transform("mean")
    within = ((deviations**2).sum() + 1) / (NODE_COUNT - 4 + 1)
    arrays = [frame[name].to_numpy() for name in ("rank", "y", "fold")]
    return frame, arrays, ClassMeans.fit(0, arrays[0], 1, *arrays[1:]), within / (1 - within)


def test_a_missing_value_reads_the_shrunk_mean_of_its_category(grouped):
    frame, (ranks, y, folds), model, shrinkage = grouped
    groups = frame.groupby("rank")["y"]
    expected = groups.transform("sum") / (groups.transform("size") + shrinkage)
    np.testing.assert_allclose(model.transform(ranks, y * np.nan, folds), expected, atol=1e-6)


def test_an_observed_value_reads_the_mean_without_its_fold(grouped):
    _, (ranks, y, folds), model, shrinkage = grouped
    donors = (ranks[:, None] == ranks) & (folds[:, None] != folds)
    expected = donors @ y / (donors.sum(1) + shrinkage)
    np.testing.assert_allclose(model.transform(ranks, y, folds), expected, atol=1e-6)


def test_a_missing_category_has_no_class_mean(grouped):
    assert np.isnan(grouped[2].transform(np.array([-1]), np.zeros(1), np.zeros(1, int))).all()


def test_only_a_predictive_class_mean_is_selected(grouped, rng):
    _, (ranks, _, folds), model, _ = grouped
    noise = ClassMeans.fit(0, ranks, 2, rng.normal(size=NODE_COUNT), folds)
    assert [selected.feature_index for selected in select_class_means([noise, model])] == [1]


@pytest.fixture(scope="module")
def case(build_graph, extract_features):
    """A target column with missing values, a second categorical column, and a numeric one."""
    rng, (observed, dense) = np.random.default_rng(0), build_graph(NODE_COUNT)
    codes, other = rng.integers(3, size=(2, NODE_COUNT))
    x = np.where(NODES < 20, np.nan, codes), other, codes + rng.normal(size=NODE_COUNT)
    features = extract_features(x, observed, [0, 1])
    joint_model, prior_means = JointGaussianModel.fit(features, NODES >= 0)

    def build_rows(hidden_columns):
        hidden_mask = np.tile(np.isin(range(3), hidden_columns), (NODE_COUNT, 1))
        return joint_model.condition_rows(features, prior_means, 0, NODES, hidden_mask)

    return SimpleNamespace(
        features=features,
        build_rows=build_rows,
        votes=RowVotes.fit(features, joint_model, 0, build_rows([0]).take(NODES >= 20)),
        x=x,
        indicators=1.0 * (features.ranks[0][:, None] == range(3)),
        walk=dense / dense.sum(1, keepdims=True).clip(1e-9),
        degrees=(dense > 0).sum(1, keepdims=True),
        other_fold=features.propagator.folds[:, None] != features.propagator.folds,
    )


def test_one_hop_votes_are_the_weighted_counts_among_the_neighbours(case):
    actual = next(GraphVotes(case.features, 0).count_votes(NODES))
    np.testing.assert_allclose(actual, case.walk @ case.indicators * case.degrees, atol=1e-5)


def test_two_hop_votes_of_an_observed_node_exclude_its_fold(case):
    masses = (case.walk @ case.walk * (case.other_fold | (NODES < 20)[:, None])) @ case.indicators
    expected = 10 * masses / masses.sum(1, keepdims=True).clip(1e-6)
    actual = list(GraphVotes(case.features, 0).count_votes(NODES))[1]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_rows_with_an_equal_category_vote_from_the_other_folds(case):
    voters = (case.x[1][:, None] == case.x[1]) & case.other_fold
    actual = next(case.votes.count_votes(case.features, case.build_rows([0])))
    np.testing.assert_array_equal(actual, voters @ case.indicators)


def test_a_masked_related_column_casts_no_vote(case):
    assert not next(case.votes.count_votes(case.features, case.build_rows([0, 1]))).any()


def test_the_twelve_nearest_other_rows_vote(case, monkeypatch):
    query = type(case.votes._tree).query
    monkeypatch.setattr("scipy.spatial.KDTree.query", lambda tree, x, k, eps: query(tree, x, k))
    distances = cdist(case.x[2][:, None], case.x[2][:, None])
    distances[:, :20] = distances[NODES, NODES] = np.inf
    expected = case.indicators[distances.argsort(1)[:, :12]].sum(1)
    actual = list(case.votes.count_votes(case.features, case.build_rows([0])))[1]
    np.testing.assert_array_equal(actual, expected)


def test_the_conditional_logit_maximises_the_penalised_likelihood(rng):
    x = rng.normal(size=(60, 3, 2))
    padded = np.pad(x, ((0, 0), (0, 1), (0, 0)))
    choices = (padded @ [1.5, -1] + rng.gumbel(size=(60, 4))).argmax(1)

    def compute_loss(weights):
        scores = padded @ weights
        return (logsumexp(scores, 1) - scores[np.arange(60), choices]).sum() + weights @ weights / 2

    actual = fit_conditional_logit(x, choices[:, None] == range(3))
    np.testing.assert_allclose(actual, minimize(compute_loss, np.zeros(2)).x, atol=2e-3)
