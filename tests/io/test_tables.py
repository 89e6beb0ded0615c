import gzip
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.arrays import read_arrays
from mfp_exp.io.load import from_files

NODES = "id,height,town,ok,label\nc,1.5,Oslo,yes,x\na,,Rome,no,y\nb,-20.25,NA,yes,\nd,3,Oslo,,x\n"
EDGES = "source,target,weight\na,c,0.5\nb,a,2\n"
FEATURES = [[1.5, 1, 0, 1], [np.nan, 0, 1, 0], [-20.25, np.nan, np.nan, 1], [3, 1, 0, np.nan]]


def load(directory, nodes, edges="a,b\n", **options):
    return from_files(*write_tables(directory, nodes, edges), **{"id": "id", **options})


def assert_sample_graph(graph):
    np.testing.assert_array_equal(graph.x, FEATURES)
    assert graph.y.tolist() == [0, 1, -1, 0]
    assert [value.tolist() for value in graph.adjacency.list_edges()] == [
        [[0, 1], [1, 2]],
        [0.5, 2],
    ]


RESPELLINGS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",,", ",NA,").replace(",\n", ",NA\n").replace(",", "   "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,\n  \n"),
    "title": lambda text: "Exported by the records office\n\n" + text,
    "padded title": lambda text: "Export" + "," * text.split()[0].count(",") + "\n" + text,
    "capitals": lambda text: text.upper(),
    "stray spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "\n".join('"' + row.replace(",", '","') + '"' for row in text.split()),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "twice over": lambda text: text + text,
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_respellings_read_alike(tmp_path, name):
    assert_sample_graph(load(tmp_path, *map(RESPELLINGS[name], (NODES, EDGES)), label="label"))


def test_parquet_nodes_combine_with_gzipped_edges(tmp_path):
    nodes, _ = write_tables(tmp_path, NODES, EDGES)
    pd.read_csv(nodes).to_parquet(tmp_path / "n.parquet")
    (tmp_path / "e.txt.gz").write_bytes(gzip.compress(b"# a comment line here\na c 0.5\nb a 2\n"))
    assert_sample_graph(
        from_files(tmp_path / "n.parquet", tmp_path / "e.txt.gz", id="id", label="label")
    )


def test_edge_columns_are_matched_by_name(tmp_path):
    nodes, edges = write_tables(tmp_path, NODES, EDGES)
    pd.read_csv(edges).assign(day=1)[["day", "weight", "target", "source"]].to_csv(edges)
    assert_sample_graph(from_files(nodes, edges, id="id", label="label"))


@pytest.mark.parametrize(
    ("ids", "edge", "expected"),
    [
        (["7", "007", "8"], "007,8", [1, 2]),
        (["9007199254740993", "9007199254740992", "1"], "9007199254740992,1", [1, 2]),
        (["838", "5", "0"], "8.380000e+02 0.000e+00", [0, 2]),
        (["3.0", "1.0", "2.0"], "1,2", [1, 2]),
        (["NA", "null", "1e3"], "NA,1e3", [0, 2]),
    ],
)
def test_ids_are_opaque(tmp_path, ids, edge, expected):
    graph = load(tmp_path, "id,v\n" + "".join(f"{value},5\n" for value in ids), edge)
    assert (graph.ids.tolist(), graph.adjacency.list_edges()[0].ravel().tolist()) == (ids, expected)


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        ("id,v\n007,1\n8,2\n", "7,8\n", {}, "unknown nodes '7'"),
        ("id,v\n9007199254740992,1\n8,2\n", "9.007199254740992e+15,8\n", {}, "unknown nodes"),
        ("id,v\na,1\nb,2\na,3\n", "a,b\n", {}, r"nodes\.csv has conflicting rows for the ids 'a'"),
        ("id,v\na,1\n,2\n", "a,a\n", {}, "row 2 .* has no id"),
        ("id,v\na,1\nb,2\nc,?\n", "a,b\n", {}, r"also '\?'.* missing"),
        ("id,v\na,1\nb,inf\n", "a,b\n", {}, "also 'inf'"),
        ("id;v\na;1,234\nb;7\n", "a;b\n", {}, " decimal=point"),
        ("id;v\na;1.234\nb;7\n", "a;b\n", {}, " decimal=point"),
        ("id,v,w\na,1,2\nb,2\nc,3,4\n", "a,b\n", {}, "line 3 .* has 2 cells"),
        ("id v w\na 1 2\nb 2\nc 3 4\nd 1 1\n", "a,b\n", {}, "line 3 .* has 2 cells"),
        ("id,v\na,1\nb,2\nc,3,4\n", "a,b\n", {}, "line 4 .* has 3 cells"),
        ("id,v,v\na,1,2\nb,2,3\n", "a,b\n", {}, "more than one column named 'v'"),
        ("id,v\na,1\nb,2\n", "a,b,-1\n", {}, "negative weights"),
        ("id,v\na,1\nb,2\n", "n,p,q\na,a,b\n", {}, "the settings source and target"),
        ("id,v\na,1\nb,2\n", "a,b\n", {"label": "w"}, "^label: .* no column 'w'"),
        ("id,v\n1,1\n0,2\n", "0,1\n", {"id": None}, "looks like an id"),
        ("1,2\n3,4\n", "0,1\n", {"id": None}, "needs a header"),
        ("u,v\n1,1\n,\n2,2\n3,3\n", "0,2\n", {"id": None}, "may or may not be a node"),
        ("", "a,b\n", {}, "is empty"),
        ("id,v\na,1\nb,2\nTotal,3\n", "a,b\n", {}, "is a total"),
        ("id,v\na,1 kg\nb,2 kg\n", "a,b\n", {}, "units in its cells"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, nodes, edges, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, nodes, edges, **options)


def test_an_empty_row_is_a_node_if_the_edges_count_it(tmp_path):
    graph = load(tmp_path, "u,v\n5,5\n,\n2,2\n,\n", "0,2\n", id=None)
    np.testing.assert_array_equal(graph.x[:, 0], [5, np.nan, 2, np.nan])


@pytest.mark.parametrize(("decimal", "value"), [("comma", 1.234), ("point", 1234)])
def test_the_decimal_setting_resolves_ambiguity(tmp_path, decimal, value):
    assert load(tmp_path, "id;v\na;1,234\nb;7\n", decimal=decimal).x[0, 0] == pytest.approx(value)


def test_numbers_as_they_are_printed(tmp_path):
    graph = load(tmp_path, "id;v\na;1 234,5\nb;−7\nc;12\u00a0000\n")
    assert graph.x[:, 0].tolist() == [1234.5, -7, 12000]


@pytest.fixture
def load_mixed(tmp_path):
    rows = "".join(f"n{i},{i % 3},{i % 4 - 1},remark number {i},{7 * i},k{i}\n" for i in range(30))
    nodes = "id,code,level,remark,user_id,key\n" + rows
    return partial(load, tmp_path, nodes, "n0,n1\nn1,n0\nn0,n1\nn2,n2\nn2,n3\n")


def test_free_text_and_ids_are_left_out(load_mixed):
    assert [column.name for column in load_mixed().columns] == ["code", "level"]


def test_the_summary_names_unused_columns(load_mixed):
    text = "\n".join(load_mixed().describe())
    assert "remark: free text, 0.0% missing, left out" in text
    assert "user_id: id-like" in text


def test_the_summary_counts_irregular_edges(load_mixed):
    text = "\n".join(load_mixed().describe())
    assert "1 duplicates merged, 1 self-loops, 1 one-way" in text


def test_categorical_overrides_the_inferred_kind(load_mixed):
    assert load_mixed(categorical=["code"]).columns[0].categories == ("0", "1", "2")


def test_a_missing_marker_may_apply_to_one_column(load_mixed):
    assert np.isnan(load_mixed(missing={"LEVEL": [-1]}).x).sum(0).tolist() == [0, 8]


def test_a_missing_marker_may_apply_to_all_columns(load_mixed):
    assert np.isnan(load_mixed(missing=[0], ignore=["level"]).x).sum(0).tolist() == [10]


def test_features_selects_any_column_but_the_id_and_the_label(load_mixed):
    graph = load_mixed(features=["user_id", "id", "code"], label="code")
    assert [column.name for column in graph.columns] == ["user_id"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([5, -1, 2], [1, -1, 0]),
        ([1, -1, 1], [1, 0, 1]),
        ([1, np.nan, 0], [1, -1, 0]),
        (["b", "", "a"], [1, -1, 0]),
    ],
)
def test_array_labels(tmp_path, labels, expected):
    for name, values in {"x": np.ones((3, 2)), "e": [[0.0, 2.0]], "y": labels}.items():
        np.save(tmp_path / name, values)
    graph = read_arrays(*(tmp_path / f"{name}.npy" for name in "xey"))
    assert (graph.y.tolist(), graph.adjacency.list_edges()[0].tolist()) == (expected, [[0], [2]])


def test_german_credit_reads_unchanged(data_dir):
    directory = data_dir / "tables" / "german_credit"
    graph = from_files(
        directory / "german.csv", directory / "german_edges.txt", label="GoodCustomer"
    )
    assert (graph.statistics["edges"], len(graph.columns)) == (2 * 21_742, 29)
    assert graph.statistics["homophily"] == pytest.approx(0.587, abs=1e-3)
    assert dict(zip(graph.class_names, np.bincount(graph.y), strict=True)) == {"-1": 300, "1": 700}


def test_sql_null_is_a_missing_value(tmp_path):
    nodes = "id,plan,age\na,pro,\\N\nb,\\N,3\nc,basic,4\n"
    graph = from_files(*write_tables(tmp_path, nodes, "a,b\n"), id="id", label="plan")
    assert graph.y.tolist() == [1, -1, 0]
    np.testing.assert_array_equal(graph.x[:, 0], [np.nan, 3, 4])


def test_sql_null_stays_a_category_of_a_model_fitted_with_it(tmp_path):
    files = write_tables(tmp_path, "id,plan\na,pro\nb,\\N\n", "a,b\n")
    fitted = from_files(*files, id="id", not_missing=["\\N"])
    schema = replace(fitted.schema, features=(replace(fitted.schema.features[0], not_missing=()),))
    np.testing.assert_array_equal(from_files(*files, schema=schema).x, [[0, 1], [1, 0]])
