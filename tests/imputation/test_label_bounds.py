import numpy as np
import pandas as pd
import pytest

from mfp_exp import NodeRegressor, load
from mfp_exp.data.bounds import find_label_bounds
from mfp_exp.data.target import RegressionTarget

INF, LABEL_COUNT = np.inf, 200
EDGES = pd.DataFrame({"source": range(LABEL_COUNT), "target": np.roll(range(LABEL_COUNT), 1)})
DISTRIBUTIONS = {
    "zero-inflated": (lambda r, n: r.normal(size=n).clip(0), (0, INF)),
    "capped": (lambda r, n: r.normal(240, 10, n).clip(None, 250), (-INF, 250)),
    "counts": (lambda r, n: r.poisson(4, n), (0, INF)),
    "prices": (lambda r, n: r.lognormal(12, 0.5, n), (0, INF)),
    "losses": (lambda r, n: -r.exponential(size=n), (-INF, 0)),
    "proportions": (lambda r, n: r.beta(2, 2, n), (0, 1)),
    "percentages": (lambda r, n: 100 * r.beta(5, 1, n), (0, 100)),
    "ratings": (lambda r, n: r.integers(1, 6, n), (1, 5)),
    "normal": (lambda r, n: r.normal(size=n), (-INF, INF)),
    "positive normal": (lambda r, n: r.normal(50, 10, n), (-INF, INF)),
    "rounded normal": (lambda r, n: r.normal(50, 5, n).round(), (-INF, INF)),
    "noisy trend": (lambda r, n: r.uniform(10, 50, n) + r.normal(size=n), (-INF, INF)),
    "exact trend": (lambda r, n: np.arange(n) / 2, (-INF, INF)),
    "repeated trend": (lambda r, n: 20 + 3 * r.integers(20, size=n), (-INF, INF)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_bounds_are_found_only_where_labels_show_them(name):
    generate, expected = DISTRIBUTIONS[name]
    samples = (generate(np.random.default_rng(seed), LABEL_COUNT) for seed in range(40))
    assert np.mean([find_label_bounds(y) == expected for y in samples]) >= 0.9


def test_scores_are_those_of_the_bounded_predictions():
    y = np.array([0.0] * 10 + [1.5, 4.5])
    target = RegressionTarget().fit_bounds(y)
    assert target.compute_metrics(np.where(y > 0, y, -3)[:, None], y)["mae"] == 0


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=LABEL_COUNT)
    return pd.DataFrame({"x": x, "trend": 50 + 10 * x + rng.normal(size=LABEL_COUNT)})


def test_a_saved_regressor_keeps_predictions_and_intervals_within_the_bound(table, tmp_path):
    table["rain"] = (table.pop("trend") - 50).clip(0)
    NodeRegressor("rain", classifier="linear").fit(table, EDGES).save(tmp_path)
    model, later = load(tmp_path), table[["x"]] - 1
    assert model.predict(later, EDGES).min() == model.predict_interval(later, EDGES).low.min() == 0


def test_a_trend_that_ends_near_zero_is_not_bounded_there(table):
    table["trend"] -= table["trend"].min() - 0.01
    model = NodeRegressor("trend", classifier="linear").fit(table, EDGES)
    assert model.predict_interval(table[["x"]] - 6, EDGES).low.min() < 0


def test_the_final_model_takes_its_bounds_from_every_label(run, table, tmp_path):
    table["rain"] = (table.pop("trend") - 50).clip(0, 10)
    table["part"] = np.resize(["test", "validation", "train", "train"], LABEL_COUNT)
    table.loc[1, "rain"] = 13.5
    table.to_csv(tmp_path / "nodes.csv", index_label="id")
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    files = [f"dataset.{name}={tmp_path}/{name}.csv" for name in ("nodes", "edges")]
    columns = "dataset.id=id", "dataset.label=rain", "dataset.split=part"
    run("dataset=table", *files, *columns, "task=regress", "classifier=linear")
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert predictions["low"].min() == 0 and predictions["high"].max() > 10
