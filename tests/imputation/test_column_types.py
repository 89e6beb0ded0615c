import datetime

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from polars.testing import assert_frame_equal

from mfp_exp import NodeImputer, load

PATH_EDGES = np.array([[0, 1], [1, 2]])
FIRST_DAY, MIDDLE_DAY, LAST_DAY = (datetime.date(2024, 1, day) for day in (1, 3, 5))


def build_ring(row_count):
    return pd.DataFrame({"source": range(row_count), "target": np.roll(range(row_count), 1)})


def test_every_pandas_dtype_is_preserved():
    days = pd.to_datetime(["2024-01-01", None, "2024-01-05"])
    columns = {
        "float32": pd.array([1.5, np.nan, 2.5], "float32"),
        "integer": pd.array([1, None, 5], "Int8"),
        "marked": [1, -99, 5],
        "boolean": pd.array([True, None, True], "boolean"),
        "object": pd.array([True, None, True], object),
        "text": pd.array(["a", None, "a"], "string"),
        "interval": pd.cut([1, np.nan, 1], [0, 2, 4]),
        "day": days,
        "zoned": days.tz_localize("Asia/Tokyo"),
        "date": [FIRST_DAY, None, LAST_DAY],
        "duration": pd.to_timedelta([2, None, 4], "D"),
        7: pd.array([1.0, None, 2.5], "float64[pyarrow]"),
    }
    frame = pd.DataFrame(columns, [10, 11, 12])
    before, edges = frame.copy(), pd.DataFrame({"source": [10, 11], "target": [11, 12]})
    actual = NodeImputer(missing={"marked": [-99]}).fit_transform(frame, edges)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(actual.drop(11), frame.drop(11))
    middle = pd.Timestamp(MIDDLE_DAY)
    assert actual.loc[11].tolist() == [
        *(2, 3, 3, True, True, "a", pd.Interval(0, 2), middle, middle.tz_localize("Asia/Tokyo")),
        *(MIDDLE_DAY, pd.Timedelta(3, "D"), 1.75),
    ]


@pytest.fixture
def typed_tables():
    """A complete Arrow table, the same with its middle row missing, and a path's edges."""
    timestamps = [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (1, 3, 5)]
    columns = {
        "float32": pa.array([1.5, 2, 2.5], pa.float32()),
        "integer": pa.array([1, 3, 5], pa.int8()),
        "boolean": pa.array([True] * 3),
        "text": pa.array(["a"] * 3),
        "category": pa.array(["b"] * 3).dictionary_encode(),
        "date": pa.array([FIRST_DAY, MIDDLE_DAY, LAST_DAY]),
        "timestamp": pa.array(timestamps, pa.timestamp("ms", "Asia/Tokyo")),
        "duration": pa.array([2000, 3000, 4000], pa.duration("ms")),
        "time": pa.array([datetime.time(hour) for hour in (1, 2, 3)]),
    }
    complete, ids = pa.table(columns), pa.array([10, 11, 12], pa.uint16())
    tables = (table.add_column(0, "id", [ids]) for table in (complete, complete.take([0, None, 2])))
    return *tables, pa.table({"source": [10, 11], "target": [11, 12]})


def test_an_arrow_table_is_returned_with_its_schema(typed_tables):
    expected, nodes, edges = typed_tables
    assert NodeImputer(id="id").fit_transform(nodes, edges).equals(expected)


@pytest.mark.parametrize("frame_type", [pl.DataFrame, pl.LazyFrame])
def test_a_polars_frame_is_returned_with_its_dtypes(typed_tables, frame_type):
    expected, nodes, edges = map(frame_type, typed_tables)
    imputer = NodeImputer(id="id").fit(nodes, edges)
    assert_frame_equal(imputer.transform(nodes, edges), expected)


def test_draws_of_a_polars_frame_have_its_schema(typed_tables):
    expected, nodes, edges = map(pl.DataFrame, typed_tables)
    (draw,) = NodeImputer(id="id").fit(nodes, edges).draw(nodes, edges, 1)
    assert_frame_equal(draw.drop_nulls()[::2], expected[::2])


def test_the_uncertainty_of_an_arrow_table_has_typed_values(typed_tables):
    expected, nodes, edges = typed_tables
    cells = NodeImputer(id="id").fit(nodes, edges).uncertainty(nodes, edges)
    assert cells.loc[11, "value"].to_dict() == expected.drop(["id"]).to_pylist()[1]


def test_a_model_fitted_on_pandas_imputes_a_polars_frame(typed_tables):
    expected, nodes, edges = typed_tables
    imputer = NodeImputer(id="id").fit(nodes.to_pandas(), edges.to_pandas())
    assert_frame_equal(imputer.transform(pl.DataFrame(nodes), edges), pl.DataFrame(expected))


def test_a_tensor_is_returned_as_a_tensor():
    x = torch.tensor([[1.5], [torch.nan], [2.5]])
    actual = NodeImputer().fit_transform(x, torch.from_numpy(PATH_EDGES))
    torch.testing.assert_close(actual, torch.tensor([[1.5], [2], [2.5]]))


def test_a_networkx_graph_is_returned_as_a_dataframe():
    graph = nx.path_graph("abc")
    nx.set_node_attributes(graph, {"a": 1.5, "c": 2.5}, "v")
    assert NodeImputer().fit_transform(graph)["v"].to_dict() == {"a": 1.5, "b": 2, "c": 2.5}


def test_an_empty_column_stays_empty():
    x = np.array([[1.5, np.nan], [np.nan, np.nan], [2.5, np.nan]])
    assert np.isnan(NodeImputer().fit_transform(x, PATH_EDGES)[:, 1]).all()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_the_masked_values_of_a_masked_array_are_imputed(dtype):
    x = np.ma.masked_array([[2], [500], [6]], [[False], [True], [False]], dtype)
    assert NodeImputer().fit_transform(x, PATH_EDGES).tolist() == [[2], [4], [6]]


@pytest.fixture
def genotypes(rng):
    """The true genotypes, and a table in which a trait determines the 30 missing ones."""
    dosage = rng.integers(3, size=150)
    truth = pd.Series(np.array(["aa", "Aa", "AA"])[dosage])
    trait = dosage + 0.1 * rng.normal(size=150)
    return truth, pd.DataFrame({"genotype": truth.mask(truth.index < 30), "trait": trait})


def test_genotypes_that_differ_in_letter_case_stay_distinct(genotypes, tmp_path):
    truth, table = genotypes
    NodeImputer().fit(table, build_ring(150)).save(tmp_path)
    assert load(tmp_path).transform(table, build_ring(150))["genotype"].tolist() == truth.tolist()


def test_genotypes_in_a_text_file_stay_distinct(genotypes, run, tmp_path):
    truth, table = genotypes
    table.to_csv(tmp_path / "nodes.csv", index_label="id")
    build_ring(150).to_csv(tmp_path / "edges.csv", index=False)
    files = [f"dataset.{name}={tmp_path}/{name}.csv" for name in ("nodes", "edges")]
    run("dataset=table", *files, "dataset.id=id", "task=impute")
    assert pd.read_csv(tmp_path / "out/imputed.csv")["genotype"].tolist() == truth.tolist()


def test_a_column_with_250_categories_in_400_rows_is_imputed():
    truth = pd.Series([f"Firm {index % 250}" for index in range(400)])
    table = pd.DataFrame({"employer": truth.mask(truth.index < 40)})
    colleagues = pd.DataFrame({"source": range(150), "target": range(250, 400)})
    assert NodeImputer().fit_transform(table, colleagues)["employer"].tolist() == truth.tolist()


def test_durations_as_text_are_imputed_like_their_seconds(rng):
    def format_times(table):
        return table.assign(time=pd.to_datetime(table["time"], unit="s").dt.strftime("%H:%M:%S"))

    seconds = pd.Series(rng.integers(3600, 20_000, 100))
    distance = seconds / 300 + rng.normal(size=100)
    table = pd.DataFrame({"time": seconds.mask(seconds.index < 20), "distance": distance})
    expected = format_times(NodeImputer().fit_transform(table, build_ring(100)))
    actual = NodeImputer().fit_transform(format_times(table), build_ring(100))
    assert actual["time"].notna().all() and actual["time"].tolist() == expected["time"].tolist()


@pytest.fixture(params=["text", "typed"])
def contracts(request, rng):
    """End dates from 2020 to 2022. Rows 0 to 9 hold the sentinel, and rows 10 to 19 are missing."""
    days = np.datetime64("2020-01-01") + rng.integers(1000, size=80)
    days[:10] = np.datetime64("9999-12-31")
    ends = pd.Series(days.astype(str if request.param == "text" else "datetime64[s]"))
    return pd.DataFrame({"end": ends.mask(ends.index // 10 == 1), "x": rng.normal(size=80)})


def test_a_date_sentinel_is_named(contracts):
    with pytest.warns(UserWarning, match="'end'.*9999-12-31"):
        NodeImputer(imputer="mean").fit(contracts, build_ring(80))


@pytest.mark.filterwarnings("ignore:Column 'end' holds")
def test_a_date_sentinel_is_kept_but_informs_no_imputed_value(contracts):
    edges, without_sentinel = build_ring(80), contracts.copy()
    without_sentinel.loc[:9, "end"] = None
    expected = NodeImputer().fit_transform(without_sentinel, edges)
    expected.loc[:9] = contracts.loc[:9]
    imputer = NodeImputer()
    for actual in imputer.fit_transform(contracts, edges), imputer.transform(contracts, edges):
        pd.testing.assert_frame_equal(actual, expected)


def test_a_date_sentinel_that_first_appears_in_a_later_table_informs_no_value(contracts):
    edges, without_sentinel = build_ring(80), contracts.copy()
    without_sentinel.loc[:9, "end"] = None
    imputer = NodeImputer()
    expected = imputer.fit_transform(without_sentinel, edges)
    expected.loc[:9] = contracts.loc[:9]
    with pytest.warns(UserWarning, match="'end'.*9999-12-31"):
        pd.testing.assert_frame_equal(imputer.transform(contracts, edges), expected)


def test_a_declared_date_marker_is_imputed_in_any_format():
    table = pd.DataFrame({"end": ["21/01/2024", "31/12/9999", "25/01/2024"]})
    edges = pd.DataFrame(PATH_EDGES)
    imputer = NodeImputer(missing=["9999-12-31"]).fit(table, edges)
    assert imputer.transform(table, edges)["end"][1] == "23/01/2024"
