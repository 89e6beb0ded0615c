import numpy as np
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.preprocessing import StandardScaler

from mfp_exp.imputation.baselines import impute_with_baseline
from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn
from mfp_exp.imputation.harmonic import predict_harmonic

NODE_COUNT = 50
MISSING_MASK = np.arange(NODE_COUNT) < 15


@pytest.fixture
def graph(build_graph):
    return build_graph(NODE_COUNT, 10)


def run_baseline(name, arrays, observed, categorical=()):
    """Return the imputed values of the first column, which is masked by `MISSING_MASK`."""
    arrays = [np.where(MISSING_MASK, np.nan, arrays[0]), *arrays[1:]]
    columns = [ImputationColumn(1.0 * data, n in categorical) for n, data in enumerate(arrays)]
    return next(impute_with_baseline(name, columns, observed)).values


def solve_harmonic(dense, x):
    laplacian = (np.diag(dense.sum(1)) - dense)[MISSING_MASK]
    right_side = -laplacian[:, ~MISSING_MASK] @ x[~MISSING_MASK]
    return np.linalg.solve(laplacian[:, MISSING_MASK], right_side)


@pytest.mark.parametrize(("strategy", "categorical"), [("mean", ()), ("most_frequent", (0,))])
def test_the_mean_baseline_matches_the_simple_imputer(graph, strategy, categorical):
    data = np.resize([0, 1, 1, 5], NODE_COUNT)
    expected = SimpleImputer(strategy=strategy).fit(data[~MISSING_MASK, None]).statistics_[0]
    np.testing.assert_allclose(run_baseline("mean", [data], graph[0], categorical), expected)


def test_the_neighbour_baseline_solves_the_dirichlet_problem(graph, rng):
    data = rng.normal(size=NODE_COUNT)
    actual = run_baseline("neighbours", [data], graph[0])
    np.testing.assert_allclose(actual, solve_harmonic(graph[1], data), atol=1e-4)


@pytest.mark.parametrize("category_count", [2, 20])
def test_a_harmonic_category_has_the_largest_indicator(graph, rng, category_count):
    data = 1.0 * rng.integers(category_count, size=NODE_COUNT)
    query = FeatureEncoder.fit(ImputationColumn(data, True)), data, np.flatnonzero(MISSING_MASK)
    (prediction,) = predict_harmonic([query], graph[0])
    indicators = solve_harmonic(graph[1], data[:, None] == range(category_count))
    expected = np.column_stack([indicators.argmax(1), indicators.max(1)])
    np.testing.assert_allclose(np.hstack(prediction), expected, atol=1e-4)


def test_the_fp_baseline_propagates_the_centred_column(graph, rng):
    data = rng.normal(50, 3, NODE_COUNT)
    dense = graph[1] + np.eye(NODE_COUNT)
    degrees, mean = dense.sum(1), data[~MISSING_MASK].mean()
    normalised, x = dense / np.sqrt(np.outer(degrees, degrees)), (data - mean) * ~MISSING_MASK
    for _ in range(40):
        x = np.where(MISSING_MASK, normalised @ x, x)
    np.testing.assert_allclose(run_baseline("fp", [data], graph[0]), mean + x[:15], atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_iterative_baseline_matches_scikit_learn_on_numbers(graph, rng):
    x = rng.normal(size=(NODE_COUNT, 3)) @ rng.normal(size=(3, 3)) + 10
    x[MISSING_MASK, 0] = x[-5:, 1] = np.nan
    scaler = StandardScaler().fit(x)
    completed = IterativeImputer(max_iter=3, tol=0).fit_transform(scaler.transform(x))
    expected = scaler.inverse_transform(completed)[:15, 0].clip(x[15:, 0].min(), x[15:, 0].max())
    np.testing.assert_allclose(run_baseline("iterative", x.T, graph[0]), expected)


def test_the_iterative_baseline_treats_codes_as_unordered(graph):
    source = np.arange(NODE_COUNT) % 4
    target = np.array([2, 0, 3, 1])[source]
    actual = run_baseline("iterative", [target, source], graph[0], (0, 1))
    np.testing.assert_array_equal(actual, target[MISSING_MASK])
