from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error as compute_rmse

from mfp_exp import InputError, NodeImputer, impute, load

NODE_COUNT = 1200


@pytest.fixture(scope="module")
def case():
    """On a ring: `smooth` follows the graph, `linear` and `square` follow `x`, and `kind` both."""
    rng, indices = np.random.default_rng(0), np.arange(NODE_COUNT)
    x, wave = rng.normal(size=NODE_COUNT), np.sin(indices / 25)
    truth = pd.DataFrame(
        {
            "x": x,
            "linear": 3 * x + 10 + 0.5 * rng.normal(size=NODE_COUNT),
            "smooth": wave + 0.3 * rng.normal(size=NODE_COUNT),
            "square": x**2 + 0.3 * rng.normal(size=NODE_COUNT),
            "kind": np.array(["a", "b", "c"])[(x > 0) * 1 + (wave > 0)],
        },
        pd.Index([f"n{index}" for index in indices], name="name"),
    )
    pairs = [(truth.index[n], truth.index[n - step]) for n in indices for step in (1, 2)]
    return SimpleNamespace(
        truth=truth,
        table=truth.mask(np.random.default_rng(1).random(truth.shape) < 0.25),
        edges=pd.DataFrame(pairs, columns=["source", "target"]),
    )


@pytest.fixture(scope="module")
def fitted(case, tmp_path_factory):
    imputer, directory = NodeImputer(), tmp_path_factory.mktemp("model")
    imputed = imputer.fit_transform(case.table, case.edges)
    imputer.save(directory)
    cells = imputer.uncertainty(case.table, case.edges).assign(truth=case.truth.stack())
    return SimpleNamespace(imputer=imputer, imputed=imputed, loaded=load(directory), cells=cells)


def test_observed_values_are_unchanged(case, fitted):
    pd.testing.assert_frame_equal(fitted.imputed.mask(case.table.isna()), case.table)


@pytest.mark.parametrize(("name", "max_rmse"), [("linear", 0.6), ("smooth", 0.37), ("square", 0.6)])
def test_a_number_is_imputed_from_its_row_or_the_graph(case, fitted, name, max_rmse):
    mask = case.table[name].isna() & case.table["x"].notna()
    assert compute_rmse(fitted.imputed[name][mask], case.truth[name][mask]) < max_rmse


def test_a_category_is_imputed_from_both_sources(case, fitted):
    assert (fitted.imputed == case.truth)["kind"][case.table["kind"].isna()].mean() > 0.85


def test_the_errors_show_that_the_model_beats_the_graph(fitted):
    errors = fitted.imputer.errors_.loc["linear"]
    assert errors["used"] == "model" and errors["model_error"] < errors["graph_error"] / 2


def test_uncertainty_has_a_row_for_each_missing_value(case, fitted):
    assert len(fitted.cells) == case.table.isna().sum().sum()


def test_intervals_have_their_nominal_coverage(fitted):
    cells = fitted.cells.dropna(subset="low")
    assert 0.86 < cells["truth"].between(cells["low"], cells["high"]).mean() < 0.94


def test_probabilities_match_the_accuracy(fitted):
    cells = fitted.cells.dropna(subset="probability")
    accuracy = (cells["value"] == cells["truth"]).mean()
    assert cells["probability"].mean() == pytest.approx(accuracy, abs=0.05)


def test_a_saved_imputer_gives_equal_values_in_any_order(case, fitted):
    shuffled = case.table.sample(frac=1, random_state=0)
    actual = fitted.loaded.transform(shuffled, case.edges[::-1])
    pd.testing.assert_frame_equal(actual, fitted.imputed.loc[shuffled.index], check_exact=True)


@pytest.mark.parametrize("method", ["fit_transform", "draw"])
def test_fitting_does_not_depend_on_the_order_of_rows_or_edges(case, method):
    def run_imputer(table, edges):
        imputer = NodeImputer()
        imputed = imputer.fit_transform(table, edges)
        return (imputer.draw(table, edges, 1)[0] if method == "draw" else imputed).sort_index()

    table, edges = case.table[["x", "linear", "kind"]][:80], case.edges[4:160]
    actual = run_imputer(table.sample(frac=1, random_state=0), edges[::-1])
    pd.testing.assert_frame_equal(actual, run_imputer(table, edges), check_exact=True)


@pytest.fixture(scope="module")
def imputed_new_nodes(case, fitted):
    table = pd.DataFrame({"x": [1.0, -1], "kind": ["never seen", None]}, ["u", "v"])
    table = table.reindex(columns=case.truth.columns).rename_axis("name")
    with pytest.warns(UserWarning, match="never seen"):
        return fitted.loaded.transform(table, pd.DataFrame({"source": ["u"], "target": ["v"]}))


def test_a_saved_imputer_imputes_new_nodes(imputed_new_nodes):
    assert imputed_new_nodes["linear"].tolist() == pytest.approx([13, 7], abs=1)


def test_an_unseen_category_is_kept_but_not_imputed(imputed_new_nodes):
    assert imputed_new_nodes["kind"].tolist() in (["never seen", "a"], ["never seen", "b"])


def test_a_fitted_column_that_is_absent_is_named(case, fitted):
    with pytest.raises(InputError, match="square"):
        fitted.loaded.transform(case.table.drop(columns="square"), case.edges)


@pytest.fixture(scope="module")
def empty_rows(case):
    """Half of the rows are missing entirely. The tables are restricted to those."""
    mask = np.random.default_rng(2).random(NODE_COUNT) < 0.5
    table, imputer = case.truth.copy(), NodeImputer()
    table[mask] = np.nan
    imputed = imputer.fit_transform(table, case.edges)[mask]
    draws = [draw[mask] for draw in imputer.draw(table, case.edges, 2)]
    return SimpleNamespace(mask=mask, errors=imputer.errors_, imputed=imputed, draws=draws)


def test_reported_errors_reflect_that_whole_rows_are_missing(case, empty_rows):
    # With `x` observed, the error would be a sixth of this.
    expected = compute_rmse(empty_rows.imputed["linear"], case.truth["linear"][empty_rows.mask])
    assert empty_rows.errors.loc["linear", "model_error"] == pytest.approx(expected, rel=0.2)


def test_two_draws_are_independent(empty_rows):
    first, second = empty_rows.draws
    assert abs(first["x"].corr(second["x"])) < 0.15


def test_a_draw_keeps_the_correlations_between_columns(empty_rows):
    draw = empty_rows.draws[0]
    assert draw["x"].corr(draw["linear"]) > 0.93
    assert draw["x"].corr(draw["kind"].map(ord)) > 0.3


def test_a_draw_keeps_the_standard_deviation(case, empty_rows):
    assert empty_rows.draws[0]["linear"].std() == pytest.approx(case.truth["linear"].std(), 0.15)


def test_draws_keep_the_category_frequencies(case, empty_rows):
    columns = (
        pd.concat(empty_rows.draws)["kind"],
        case.truth["kind"][~empty_rows.mask],
    )
    frequencies = [column.value_counts(normalize=True).sort_index() for column in columns]
    np.testing.assert_allclose(*frequencies, atol=0.06)


def test_draws_are_correlated_across_column_groups(rng, monkeypatch):
    x = rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 8))
    x[:150] = np.nan
    monkeypatch.setattr("mfp_exp.imputation.imputer.GROUP_CELLS", 1)
    monkeypatch.setattr("mfp_exp.imputation.imputer.MIN_NARROWED_FEATURES", 6)
    edges = rng.integers(300, size=(2, 600))
    imputer = NodeImputer().fit(x, edges)
    assert len(imputer.model_.group_imputers) == 2
    assert np.corrcoef(imputer.draw(x, edges, 1)[0][:150].T).min() > 0.75


@pytest.fixture(scope="module")
def towns():
    """For `country` and `height`: imputed and true values, where `town` determines them."""
    rng = np.random.default_rng(0)
    town = rng.integers(60, size=900)
    truth = pd.DataFrame({"town": town, "country": town // 3}).astype(str).radd("x")
    truth["height"] = rng.normal(size=60)[town]
    table = truth.mask(rng.random(truth.shape) < 0.15)
    edges = pd.DataFrame(rng.integers(900, size=(900, 2)), columns=["source", "target"])
    imputed = NodeImputer(categorical=["town", "country"]).fit_transform(table, edges)
    masks = {name: table[name].isna() & table["town"].notna() for name in ("country", "height")}
    return {name: (imputed[name][mask], truth[name][mask]) for name, mask in masks.items()}


def test_a_high_cardinality_column_predicts_another(towns):
    actual, expected = towns["country"]
    assert (actual == expected).mean() > 0.97


def test_a_high_cardinality_column_predicts_a_number(towns):
    assert compute_rmse(*towns["height"]) < 0.15


@pytest.fixture(scope="module")
def extremes():
    """Column 1 is exact and column 2 noisy. Both are missing at column 0's two outliers."""
    rng = np.random.default_rng(0)
    source = np.append([4, -4.5], rng.normal(size=398).clip(-3, 3))
    x = np.column_stack([source, 3 * source + 11.5, 3 * source + rng.normal(size=400)])
    x[:2, 1:] = np.nan
    return NodeImputer().fit_transform(x, rng.integers(400, size=(2, 800)))


def test_an_exact_prediction_may_leave_the_observed_range(extremes):
    assert extremes[0, 1] == pytest.approx(23.5, abs=0.2)


def test_an_exact_prediction_keeps_the_observed_sign(extremes):
    assert extremes[1, 1] == extremes[2:, 1].min() > 0


def test_a_noisy_prediction_stays_in_the_observed_range(extremes):
    assert extremes[:2, 2].tolist() == [extremes[2:, 2].max(), extremes[2:, 2].min()]


def test_the_nearest_rows_capture_high_frequency_structure(rng):
    points = rng.random((1500, 2))
    truth = np.sin(4 * points[:, 0]) + 0.5 * np.sin(40 * points).prod(1)
    x = np.column_stack([points, np.where(np.arange(1500) < 150, np.nan, truth)])
    imputed = NodeImputer().fit_transform(x, rng.integers(1500, size=(2, 1500)))
    # The high-frequency term alone has an RMS of 0.25.
    assert compute_rmse(imputed[:150, 2], truth[:150]) < 0.2


def test_edge_directions_are_aggregated_separately_even_in_float16(rng, monkeypatch):
    monkeypatch.setattr("mfp_exp.imputation.neighbour_features.MAX_FLOAT32_CELLS", 0)
    values, edges = rng.normal(size=500), rng.integers(500, size=(2, 2000))
    means = [
        np.bincount(nodes, values[neighbours], 500) / np.bincount(nodes, minlength=500).clip(1)
        for nodes, neighbours in (edges, edges[::-1])
    ]
    truth = means[0] - means[1]
    x = np.column_stack([values, np.where(np.arange(500) < 100, np.nan, truth)])
    errors = [
        compute_rmse(NodeImputer(directed=directed).fit_transform(x, edges)[:100, 1], truth[:100])
        for directed in (True, False)
    ]
    assert errors[0] < 0.4 * truth.std() and errors[1] > 0.8 * truth.std()


def test_empty_or_duplicate_rows_do_not_shift_the_imputed_values():
    frame = pd.DataFrame({"id": ["a", None, "b", "c", "b"], "v": [1.5, None, None, 2.5, None]})
    edges = pd.DataFrame({"source": ["a", "b", "c"], "target": ["b", "c", "d"]})
    with pytest.warns(UserWarning):
        actual = NodeImputer(id="id").fit_transform(frame, edges)
    np.testing.assert_allclose(actual["v"], [1.5, np.nan, 2, 2.5, 2])


@pytest.mark.parametrize(
    ("baseline", "uses_row", "uses_graph"),
    [
        ("mean", False, False),
        *((name, False, True) for name in ("neighbours", "fp", "pcfi")),
        *((name, True, False) for name in ("iterative", "forest")),
    ],
)
def test_each_baseline_uses_only_its_source(case, baseline, uses_row, uses_graph, monkeypatch):
    monkeypatch.setattr("mfp_exp.imputation.baselines.ROUNDS", 1)
    truth, table = (frame.drop(columns="square")[:300] for frame in (case.truth, case.table))
    imputed = clone(NodeImputer(imputer=baseline)).fit_transform(table, case.edges[4:600])
    for name, expected in (("linear", uses_row), ("smooth", uses_graph)):
        mask = table[name].isna()
        error = compute_rmse(imputed[name][mask], truth[name][mask])
        assert (error < 0.68 * truth[name].std()) == expected
    accuracy = (imputed["kind"] == truth["kind"])[table["kind"].isna()].mean()
    assert set(imputed["kind"]) == {"a", "b", "c"} and accuracy > 0.3


def test_the_neighbour_baseline_matches_the_impute_function(case):
    table = case.table[["x"]]
    pairs = np.stack([table.index.get_indexer(case.edges[end]) for end in case.edges])
    actual = NodeImputer(imputer="neighbours").fit_transform(table, case.edges)
    np.testing.assert_allclose(actual, impute(table.to_numpy(), pairs), atol=1e-5)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 20, 90]), st.sampled_from([0, 0.2, 0.9]))
def test_any_table_gets_a_valid_completion(seed, row_count, held_out):
    """Observed values are unchanged, and imputed ones have their column's range and type."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    noisy = x + 0.1 * rng.normal(size=(3, row_count))
    columns = [x, noisy[0], noisy[1] * 1e30, noisy[2] * 1e-20 + 1e-10, np.exp(4 * x), x > 1]
    columns += [np.full(row_count, 2.5), *(rng.integers(n, size=row_count) for n in (9, 4))]
    truth = pd.DataFrame(np.column_stack(columns)).sample(4, axis=1, random_state=seed)
    missing_mask = rng.random(truth.shape) < rng.random(4)
    missing_mask[rng.integers(row_count)] = False
    table, categorical = truth.mask(missing_mask), [name for name in truth if name == 8]
    edges = pd.DataFrame(rng.integers(row_count, size=(rng.integers(3 * row_count) + 1, 2)))
    numeric = truth.columns.drop(categorical)
    imputer = NodeImputer(held_out=held_out, categorical=categorical, numeric=numeric)
    for actual in imputer.fit_transform(table, edges), *imputer.draw(table, edges, 1):
        pd.testing.assert_frame_equal(actual.mask(missing_mask), table, check_exact=True)
        assert (actual.ge(table.min()) & actual.le(table.max())).all(axis=None)
        assert not (actual[actual.columns.intersection([5, 7, 8])] % 1).any(axis=None)


def test_an_unknown_imputer_is_rejected(case):
    with pytest.raises(InputError, match="imputer must be one of default, mean"):
        NodeImputer(imputer="best").fit(case.truth, case.edges)


def test_a_baseline_rejects_draws(case):
    with pytest.raises(InputError, match="makes no draws, got draws=5"):
        NodeImputer(imputer="mean").fit(case.truth, case.edges).draw(case.truth, case.edges)


@pytest.mark.parametrize(
    ("nodes", "directed", "message"),
    [
        (
            np.ones((3, 2)),
            True,
            r"directed=True does not match the fitted model \(directed=False\)",
        ),
        (np.ones((3, 5)), False, "fitted on 2 columns, but nodes has 5"),
        (pd.DataFrame({"x": [1.5, 2, 3]}), False, "fitted on an array, but nodes is a table"),
    ],
)
def test_input_that_does_not_match_the_model_is_rejected(nodes, directed, message):
    edges = np.array([[0, 1], [1, 2]])
    imputer = NodeImputer().fit(np.ones((3, 2)), edges).set_params(directed=directed)
    with pytest.raises(InputError, match=message):
        imputer.transform(nodes, pd.DataFrame(edges) if isinstance(nodes, pd.DataFrame) else edges)
