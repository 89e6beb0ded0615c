"""With `private`, one node's cells affect neither another cell, nor the columns, nor success."""

import json
from datetime import datetime

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files, from_frames, from_networkx

IDS = ["a", "b", "c"]
EDGES = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
VALUES = st.sampled_from([None, 1, 0, True, 1.5, 1.125, 12345678901.0, 2**70, "a;b;c", "1", "NA"])


def write_edges(directory):
    EDGES.to_csv(directory / "edges.csv", index=False)
    return directory / "edges.csv"


def build_records(values):
    return [
        {"id": node} | ({} if value is None else {"v": value})
        for node, value in zip(IDS, values, strict=True)
    ]


def build_graph(values):
    graph = nx.path_graph(IDS)
    graph.add_nodes_from((record.pop("id"), record) for record in build_records(values))
    return graph


def read_csv(directory, values, **options):
    frame = pd.DataFrame({"id": IDS, "v": pd.Series(values, dtype=object)})
    frame.to_csv(directory / "nodes.csv", index=False)
    return from_files(directory / "nodes.csv", write_edges(directory), id="id", **options)


def read_workbook(directory, values, **options):
    workbook = openpyxl.Workbook()
    for row in [("id", "v"), *zip(IDS, values, strict=True)]:
        workbook.active.append(row)
    workbook.save(directory / "nodes.xlsx")
    return from_files(directory / "nodes.xlsx", write_edges(directory), id="id", **options)


def read_json_lines(directory, values, **options):
    (directory / "nodes.jsonl").write_text("\n".join(map(json.dumps, build_records(values))))
    return from_files(directory / "nodes.jsonl", write_edges(directory), id="id", **options)


def read_node_link(directory, values, **options):
    document = {"nodes": build_records(values), "links": EDGES.to_dict("records")}
    (directory / "graph.json").write_text(json.dumps(document))
    return from_files(edges=directory / "graph.json", **options)


def read_gml(directory, values, **options):
    nx.write_gml(build_graph(values), directory / "graph.gml")
    return from_files(edges=directory / "graph.gml", **options)


def read_graphml(directory, values, **options):
    data = ["" if value is None else f'<data key="k">{value}</data>' for value in values]
    nodes = "".join(map('<node id="{}">{}</node>'.format, IDS, data))
    (directory / "graph.graphml").write_text(
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        '<key id="k" for="node" attr.name="v" attr.type="double"/><graph edgedefault="undirected">'
        f'{nodes}<edge source="a" target="b"/><edge source="c" target="stranger"/>'
        "</graph></graphml>"
    )
    return from_files(edges=directory / "graph.graphml", **options)


def read_frame(directory, values, **options):
    return from_frames(pd.DataFrame({"v": values}, IDS, dtype=object), EDGES, **options)


def read_networkx(directory, values, **options):
    return from_networkx(build_graph(values), **options)


def describe_other_nodes(graph):
    table = graph.table.include_columns(["v"])
    column = table.raw_columns["v"]
    cells = column.text.to_pylist()[1:]
    return graph.ids.tolist(), graph.table.candidate_names, cells, column.type, column.separator


@pytest.mark.parametrize(
    "read",
    [
        read_csv,
        read_workbook,
        read_json_lines,
        read_node_link,
        read_gml,
        read_graphml,
        read_frame,
        read_networkx,
    ],
)
@settings(max_examples=12)
@given(st.lists(VALUES, min_size=4, max_size=4), st.sampled_from([None, "comma"]))
@example([1, True, 1, 1], None)
@example([1, None, None, None], None)
@example([1.0, 1.5, 12345678901.0, 1.0], None)
@example([1.5, "a;b;c", 1.125, 1.125], "comma")
def test_one_nodes_value_changes_no_other_node(tmp_path, read, values, decimal):
    before, after = (
        describe_other_nodes(read(tmp_path, [value, *values[2:]], private=True, decimal=decimal))
        for value in values[:2]
    )
    assert before == after


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.5, 12345678901.0, np.nan], ["1.5", "12345678901", ""]),
        (
            [datetime(2024, 1, 1, 1, 0, 0, 500), datetime(2024, 1, 2, 3), datetime(2024, 1, 3)],
            ["2024-01-01 01:00:00.000500", "2024-01-02 03:00:00", "2024-01-03"],
        ),
        ([b"\xff", b"ok", None], ["\\xff", "ok", ""]),
    ],
)
def test_parquet_cells_are_rendered_one_by_one(tmp_path, values, expected):
    pyarrow.parquet.write_table(pa.table({"id": IDS, "v": values}), tmp_path / "nodes.parquet")
    graph = from_files(tmp_path / "nodes.parquet", write_edges(tmp_path), id="id", private=True)
    assert graph.table.raw_columns["v"].text.to_pylist() == expected


def test_a_workbook_keeps_true_apart_from_one(tmp_path):
    table = read_workbook(tmp_path, [True, 1, 0], private=True).table
    assert table.raw_columns["v"].text.to_pylist() == ["True", "1", "0"]


def test_a_category_fitted_in_exponent_form_still_matches(tmp_path):
    files = write_tables(tmp_path, "id,v\na,1.2345678901e+10\nb,1.5\nc,1.5\n", "a,b\n")
    fitted = from_files(*files, id="id", categorical=["v"])
    later = pd.DataFrame({"id": IDS, "v": [12345678901.0, 1.5, 1.5]})
    np.testing.assert_array_equal(from_frames(later, EDGES, schema=fitted.schema).x, fitted.x)


@pytest.mark.parametrize(
    ("first_row", "private"),
    [
        ("71.5,NA,38.2", False),
        ("71,,38", False),
        ("alice,71.5,red", False),
        ("71.5,NA,38.2", True),
        ("alice,71,red", True),
        ("alice,2024-01-31,red", True),
        ("alice,NA,red", True),
    ],
)
def test_a_first_row_of_data_is_rejected_unquoted(tmp_path, first_row, private):
    files = write_tables(tmp_path, f"{first_row}\n1,2,3\n4,5,6\n", "0,1\n")
    with pytest.raises(InputError, match="needs a header") as error:
        from_files(*files, private=private)
    assert first_row.split(",")[0] not in str(error.value).replace(str(tmp_path), "")


def test_numbers_may_name_columns_beside_a_named_id(tmp_path):
    files = write_tables(tmp_path, "id,400.5,2019\na,1,2\nb,3,4\n", "a,b\n")
    assert from_files(*files, id="id", private=True).table.candidate_names == ["400.5", "2019"]


@pytest.mark.parametrize(
    ("template", "cell", "options"),
    [
        ("id;size, cm\na;{}\nb;2,5\n", "1,5", {"id": "id"}),
        ("size\n{}\n2;5\n", "1;5", {}),
        ("id,size,,\na,1,{},1\nb,2,,\n", "1", {"id": "id"}),
        ("Staff, by office\nid;size\na;{}\nb;2\n", "1,2,3", {"id": "id"}),
        ("id size\na 1{}\nb 2,5\n", ",5", {"id": "id"}),
        ("id,size\na,1\nb,2\na,{}\n", "1", {"id": "id"}),
        ("id,size\na,1\nb,2\n,{}\n", "1", {"id": "id"}),
        ("size,age\n{},1\n" + "".join(f"{n},1\n" for n in range(2, 11)), "1", {}),
    ],
)
def test_the_layout_of_text_depends_on_no_private_cell(tmp_path, template, cell, options):
    layouts = []
    for value in (cell, ""):
        files = write_tables(tmp_path, template.format(value), "a,b\n" if options else "0,1\n")
        graph = from_files(*files, private=True, **options)
        name = graph.table.candidate_names[0]
        assert name.startswith("size")
        layouts.append(
            (graph.table.candidate_names, graph.ids.tolist(), graph.table.raw_columns[name].text[1])
        )
    assert layouts[0] == layouts[1]


def test_a_conflict_between_repeated_rows_becomes_a_missing_value(tmp_path):
    files = write_tables(tmp_path, "id,v,w\na,1,5\nb,2,6\na,3,5\n", "a,b\n")
    columns = from_files(*files, id="id", private=True).table.raw_columns
    assert [columns[name].text.to_pylist() for name in "vw"] == [["", "2"], ["5", "6"]]


def test_a_conflict_between_labels_is_rejected(tmp_path):
    files = write_tables(tmp_path, "id,y\na,p\nb,q\na,q\n", "a,b\n")
    with pytest.raises(InputError, match="conflicting rows"):
        from_files(*files, id="id", label="y", private=True)


@pytest.mark.parametrize("read", [read_graphml, read_gml, read_json_lines, read_networkx])
def test_attributes_are_no_columns_until_they_are_named(tmp_path, read):
    table = read(tmp_path, [1, None, None], private=True).table
    assert (table.has_fixed_columns, table.candidate_names) == (False, [])
    assert table.include_columns(["v"]).raw_columns["v"].text.to_pylist()[:3] == ["1", "", ""]


def test_features_fix_the_columns_even_if_no_node_has_one(tmp_path):
    table = read_gml(tmp_path, [1, None, None], private=True, features=["V", "absent"]).table
    assert table.has_fixed_columns
    cells = {name: table.raw_columns[name].text.to_pylist() for name in table.candidate_names}
    assert cells == {"V": ["1", "", ""], "absent": ["", "", ""]}


@pytest.mark.parametrize("suffix", ["graphml", "gexf"])
@pytest.mark.parametrize("value", [True, 1.5, "abc"])
def test_a_type_that_the_writer_derived_changes_no_other_node(tmp_path, suffix, value):
    path = tmp_path / f"graph.{suffix}"
    getattr(nx, f"write_{suffix}")(build_graph([value, 1, 0]), path)
    column = from_files(edges=path, private=True, features=["v"]).table.raw_columns["v"]
    assert column.text.to_pylist()[1:] == ["1", "0"]


def test_gexf_keeps_a_value_that_does_not_fit_its_type(tmp_path):
    path = tmp_path / "graph.gexf"
    nx.write_gexf(build_graph([1.5, 2.5, None]), path)
    path.write_text(path.read_text().replace('"1.5"', '"abc"'))
    table = from_files(edges=path, private=True, features=["v"]).table
    assert (table.candidate_names, table.raw_columns["v"].text.to_pylist()) == (
        ["v"],
        ["abc", "2.5", ""],
    )


def test_has_row_marks_the_nodes_that_only_edges_name(tmp_path):
    from_table = from_files(*write_tables(tmp_path, "id,v\na,1\nb,\n", "a,b\nb,z\n"), id="id")
    assert from_table.table.has_row.tolist() == [True, True, False]
    assert from_table.subgraph(np.array([2, 0])).table.has_row.tolist() == [False, True]
    from_graph = read_graphml(tmp_path, [1, None, None], private=True)
    assert from_graph.ids[~from_graph.table.has_row].tolist() == ["stranger"]
