import numpy as np
import pytest

from mfp_exp.imputation.calibration import Prediction
from mfp_exp.imputation.columns import FeatureEncoder, ImputationColumn
from mfp_exp.imputation.holdout import HoldoutSplit
from mfp_exp.imputation.model_selection import fit_column_models, select_strategy

NODE_COUNT = 1000
TRUTH = np.random.default_rng(0).normal(size=200)
IS_VALIDATION = np.arange(200) < 100


def run_selection(**values):
    encoder = FeatureEncoder.fit(ImputationColumn(np.array([-9.0, 9])))
    predictions = {name: Prediction(v[:, None], np.ones((200, 1))) for name, v in values.items()}
    return select_strategy(encoder, predictions, TRUTH, 100)


def test_test_cells_take_no_part_in_the_selection():
    model, graph = TRUTH + np.where(IS_VALIDATION, 1, 0), TRUTH + np.where(IS_VALIDATION, 0, 3)
    assert run_selection(model=model, graph=graph)[0] == "graph"


def test_validation_cells_take_no_part_in_the_reported_errors():
    errors = run_selection(model=TRUTH * ~IS_VALIDATION, graph=TRUTH * IS_VALIDATION)[1]
    assert errors == pytest.approx({"model": 0, "graph": np.sqrt(np.mean(TRUTH[100:] ** 2))})


def test_an_insignificant_improvement_keeps_the_preferred_strategy(rng):
    errors = rng.normal(size=200)
    shuffled = np.append(errors[99::-1], errors[100:])
    assert run_selection(model=TRUTH + errors, graph=TRUTH + 0.99 * shuffled)[0] == "model"


@pytest.fixture(scope="module")
def holdout(build_graph, extract_features):
    """Column 1 is missing in 60% of the rows that lack column 0. Column 2 is independent."""
    rng = np.random.default_rng(0)
    x, uniform = rng.normal(size=(3, NODE_COUNT)), rng.random((3, NODE_COUNT))
    x[0, uniform[0] < 0.4] = x[1, (uniform[0] < 0.4) & (uniform[1] < 0.6)] = np.nan
    x[2, uniform[2] < 0.3] = np.nan
    return HoldoutSplit(extract_features(x, build_graph(NODE_COUNT)[0]), 0.3)


def test_the_split_partitions_the_observed_cells(holdout):
    expected = np.flatnonzero(~np.isnan(holdout.features.columns[0].data))
    np.testing.assert_array_equal(np.sort(np.concatenate(holdout.split_column(0))), expected)


def test_the_split_has_the_requested_proportions(holdout):
    counts = np.array([len(nodes) for nodes in holdout.split_column(1)])
    np.testing.assert_allclose(counts / counts.sum(), [0.49, 0.21, 0.3], atol=0.04)


def test_a_column_is_masked_as_often_as_it_is_missing_with_the_target(holdout):
    rates = holdout.compute_masking_rates(0)
    assert rates.tolist() == [1, pytest.approx(0.6, abs=0.06), 0]


@pytest.mark.parametrize(
    ("observed_count", "fit_complete_columns", "expected"),
    [(11, True, False), (12, False, True), (30, False, False), (30, True, True)],
)
def test_a_model_is_fitted_only_with_enough_values_and_a_use(
    build_graph, extract_features, rng, observed_count, fit_complete_columns, expected
):
    x = np.where(np.arange(30) < observed_count, rng.normal(size=(1, 30)), np.nan)
    features = extract_features(x, build_graph(30)[0])
    joint_model, _ = fit_column_models(features, 1, 0.2, fit_complete_columns=fit_complete_columns)
    assert (joint_model is not None) == expected


@pytest.mark.parametrize("categorical", [(), (0,)])
def test_no_strategy_appears_to_predict_noise(build_graph, extract_features, rng, categorical):
    x = rng.integers(4, size=(2, 400))
    features = extract_features(x, build_graph(400)[0], categorical)
    (column_model,) = fit_column_models(features, 1, 0.3, fit_complete_columns=True)[1]
    best_possible = 0.75 if categorical else x[0].std()
    assert column_model.errors.keys() == {"model", "graph", "simple"}
    assert min(column_model.errors.values()) > 0.85 * best_possible
