import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from oracles import write_tables

from mfp_exp import NodeImputer, from_dataframes
from mfp_exp.data.table import Table, convert_to_pandas, restore_frame_type
from mfp_exp.encoders.columns import RawColumn
from mfp_exp.errors import InputError, prefix_settings
from mfp_exp.estimators.inputs import convert_to_graph
from mfp_exp.io.ids import locate_ids
from mfp_exp.io.load import from_files, from_frames

nan = np.nan
COLUMNS = {
    "id": [30, 10, 20],
    "size": [2, None, 4],
    "town": ["b", "a", None],
    "flag": [True, None, False],
    "day": [dt.date(2024, 1, 3), dt.date(2024, 1, 1), None],
    "wait": [dt.timedelta(seconds=90), None, dt.timedelta(0)],
    "cost": [Decimal("1.250"), None, Decimal("0.100")],
    "price": ["$1,200.50", None, "$3"],
}
EXPECTED_X = np.float32(
    [
        [2, 0, 1, 1, 2, 90, 1.25, 1200.5],
        [nan, 1, 0, nan, 0, *[nan] * 3],
        [4, nan, nan, 0, nan, 0, 0.1, 3],
    ]
)
EDGES = {"source": [30, 10], "target": [10, 20]}
ROW_EDGES = pd.DataFrame({"source": [0, 1], "target": [1, 2]})
ARROW_BACKED = [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch]


def read_input(nodes, edges, y=None, **options):
    return convert_to_graph(nodes, edges, y, {"label_kind": "classes", **options}, None)


def list_edges(graph):
    return graph.adjacency.list_edges()[0].tolist()


def read_parquet(directory, nodes, edges=EDGES, **options):
    table = pa.Table.from_pandas(nodes) if isinstance(nodes, pd.DataFrame) else pa.table(nodes)
    pyarrow.parquet.write_table(table, directory / "nodes.parquet")
    pd.DataFrame(edges).to_parquet(directory / "edges.parquet")
    return from_files(directory / "nodes.parquet", directory / "edges.parquet", **options)


@pytest.mark.parametrize("build", [pd.DataFrame, *ARROW_BACKED])
def test_every_table_library_gives_the_same_graph(build):
    graph = read_input(build(COLUMNS), build(EDGES), id="id")
    np.testing.assert_array_equal(graph.x, EXPECTED_X)
    assert list_edges(graph) == [[0, 1], [1, 2]]
    pd.testing.assert_index_equal(graph.typed_ids, pd.Index([30, 10, 20], name="id"))


@pytest.mark.parametrize("build", ARROW_BACKED)
def test_a_table_returns_to_its_library_with_its_types(build):
    original = build(COLUMNS)
    restored = restore_frame_type(convert_to_pandas(original), original)
    assert type(restored) is type(original)
    assert Table(restored).columns == Table(original).columns


def test_imputed_values_keep_the_types_of_a_polars_frame():
    nodes = pl.DataFrame(COLUMNS).with_columns(
        grade=pl.Series(["lo", None, "hi"], dtype=pl.Enum(["lo", "hi"])),
        seen=pl.col("day").cast(pl.Datetime("ms", "UTC")),
    )
    frame = NodeImputer(id="id").fit_transform(convert_to_pandas(nodes), pl.DataFrame(EDGES))
    imputed = restore_frame_type(frame, nodes)
    assert imputed.schema == nodes.schema
    assert not any(imputed.null_count().row(0))
    assert imputed.row(0) == nodes.row(0)


def test_from_dataframes_takes_polars():
    nodes, edges = pl.DataFrame(COLUMNS), pl.LazyFrame(EDGES)
    data = from_dataframes(nodes, edges, id="id", standardise=False)
    np.testing.assert_array_equal(data.x, EXPECTED_X)


def test_a_value_that_is_no_table_is_named():
    with pytest.raises(InputError, match=r"the edge list must be a pandas .* got list"):
        from_frames(pd.DataFrame(COLUMNS), [[30, 10]])


def test_typed_numbers_and_ids_are_never_rendered():
    nodes = pd.DataFrame({"id": [30, 10, 20], "v": [0.5, nan, 2.0]})
    columns = from_frames(nodes, pd.DataFrame(EDGES), id="id").table.raw_columns.values()
    assert [column.values.type for column in columns] == [pa.int64(), pa.float64()]
    assert not any(RawColumn.raw_text.attrname in vars(column) for column in columns)


@pytest.mark.parametrize(
    ("requested", "ids", "expected"),
    [
        ([3, 5, 4], [5, 3], [1, 0, -1]),
        ([2**62 + 1, -(2**62), 0], [2**62, 2**62 + 1, -(2**62)], [1, 2, -1]),
        (np.uint64([2**64 - 1, 7]), np.uint64([7, 2**64 - 1]), [1, 0]),
        ([7.0, 7.5, None], [6, 7], [1, -1, -1]),
        ([7, 8], ["007", "8.0"], [-1, 1]),
        (np.array(["007", "7"]), [7], [-1, 0]),
        (["e\u0301"], ["e", "\u00e9"], [1]),
    ],
)
def test_ids_of_any_type_match_as_their_text_does(requested, ids, expected):
    assert locate_ids(pa.array(requested), pa.array(ids)).tolist() == expected


def test_a_missing_typed_edge_end_is_rejected():
    edges = pd.DataFrame({"source": [0, nan], "target": [1, 2]})
    with pytest.raises(InputError, match="missing end"):
        from_frames(pd.DataFrame({"v": [1.5, 2, 3]}), edges)


@pytest.fixture
def tables_with_unused_columns():
    rows = np.arange(30)
    nodes = pd.DataFrame({"v": rows / 7, "bio": [f"a note on {row}" for row in rows]})
    nodes["tags"] = [["a", "b"][: row % 3] for row in rows]
    edges = pd.DataFrame({"source": rows[1:], "target": rows[:-1], "amount": 2.5})
    return nodes, edges.assign(when=pd.Timestamp("2024-01-01"))


def test_unused_columns_are_named_in_a_warning(tables_with_unused_columns):
    with pytest.warns(UserWarning, match="not used") as caught:
        from_dataframes(*tables_with_unused_columns)
    node_warning, edge_warning = (str(warning.message) for warning in caught)
    assert "'bio' (free text); 'tags' (list)" in node_warning
    assert "'amount', 'when'" in edge_warning
    assert read_input(*tables_with_unused_columns).warnings == [node_warning, edge_warning]


def test_ignored_columns_get_no_warning(tables_with_unused_columns):
    with warnings.catch_warnings(action="error"):
        data = from_dataframes(
            *tables_with_unused_columns, ignore=["bio", "tags", "amount", "when"]
        )
    assert data.feature_names == ["v"]


@pytest.mark.parametrize(("ignore", "is_weighted"), [(None, True), (["count"], False)])
def test_an_ignored_edge_column_is_no_weight(ignore, is_weighted):
    edges = ROW_EDGES.assign(count=[2, 3])
    for schema in (None, from_frames(None, edges, ignore=ignore).schema):
        graph = from_frames(None, edges, ignore=ignore, schema=schema)
        assert (graph.adjacency.weights is not None) == is_weighted


def test_a_rank_in_the_first_column_is_a_feature_if_the_edges_count_from_0():
    nodes = pd.DataFrame({"rank": np.arange(1, 31)})
    assert from_frames(nodes, ROW_EDGES).x[:, 0].tolist() == list(range(1, 31))
    with pytest.raises(InputError, match=r"'rank' .* looks like an id"):
        from_frames(nodes, ROW_EDGES + 1)


def test_masked_features_and_labels_are_missing():
    x = np.ma.masked_equal([[1, 9], [9, 4], [5, 6]], 9)
    graph = read_input(x, ROW_EDGES.to_numpy().T, np.ma.masked_equal([7, 9, 8], 9))
    np.testing.assert_array_equal(graph.x, [[1, nan], [nan, 4], [5, 6]])
    assert (graph.y.tolist(), graph.class_names.tolist()) == ([0, -1, 1], [7, 8])


def test_masked_edges_are_rejected():
    with pytest.raises(InputError, match="edges must have no masked entries"):
        read_input(np.ones((3, 1)), np.ma.masked_equal([[0, 1], [1, 2]], 2))


def test_a_binary_parquet_column_can_be_ignored(tmp_path):
    nodes = {"id": [30, 10, 20], "blob": [b"\xff", b"\0", None], "v": [1.5, 2, 3]}
    assert read_parquet(tmp_path, nodes, id="id", ignore=["blob"]).feature_names == ["v"]


def test_a_parquet_decimal_does_not_depend_on_the_decimal_mark(tmp_path):
    nodes = {name: COLUMNS[name] for name in ("id", "cost")}
    graph = read_parquet(tmp_path, nodes, id="id", decimal="comma")
    np.testing.assert_array_equal(graph.table.encoded_columns["cost"].data, [1.25, nan, 0.1])


@pytest.mark.parametrize("index", [pd.Index([30, 10, 20]), pd.RangeIndex(10, 40, 10)])
@pytest.mark.parametrize(("name", "id"), [(None, None), ("person", None), ("person", "person")])
def test_a_parquet_index_holds_the_ids(tmp_path, index, name, id):
    nodes = pd.DataFrame({"v": [1.5, 2, 3]}, index.rename(name))
    graph = read_parquet(tmp_path, nodes, id=id)
    assert (graph.ids.tolist(), graph.feature_names) == (list(map(str, index)), ["v"])
    assert graph.schema.id == name


def test_an_unnamed_parquet_index_is_neither_a_feature_nor_an_edge_column(tmp_path):
    nodes = pd.DataFrame({"id": [30, 10, 20], "v": [1.5, 2, 3]}, [5, 9, 6])
    edges = pd.DataFrame({"left": [30, 10], "right": [10, 20]}, [20, 30])
    graph = read_parquet(tmp_path, nodes, edges, id="id")
    assert (graph.feature_names, list_edges(graph)) == (["v"], [[0, 1], [1, 2]])


def test_an_error_names_a_setting_as_the_caller_wrote_it(tmp_path):
    files = write_tables(tmp_path, "v\n1\n2\n", "0,1\n")
    with pytest.raises(InputError, match=r"^decimal must be 'point' or 'comma', got 'x'$"):
        from_files(*files, decimal="x")
    with prefix_settings(), pytest.raises(InputError, match=r"^dataset\.decimal must be"):
        from_files(*files, decimal="x")


def test_wide_categorical_columns_cost_memory_as_codes():
    codes = np.random.default_rng(0).integers(250, size=(5000, 20))
    x = from_frames(pd.DataFrame(codes).astype("category"), ROW_EDGES).x
    assert x.shape == (5000, 20 * 250)
    assert x.nbytes < 2 * 4 * codes.size
    np.testing.assert_array_equal(x[7:8].reshape(20, 250).argmax(1), codes[7])
