"""Every format must give the path a - b - c, with weights 2 and 1, and x = 1.5, missing, 4."""

import gzip
from datetime import datetime

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io import limits
from mfp_exp.io.load import from_files

NODES, EDGES = "id,x\na,1.5\nb,\nc,4\n", "a,b,2\nb,c,1\n"


def assert_path_graph(graph, weights=(2, 1)):
    assert graph.ids.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(graph.x[:, 0], [1.5, np.nan, 4])
    links, actual = graph.adjacency.list_edges()
    assert (links.tolist(), None if actual is None else tuple(actual)) == (
        [[0, 1], [1, 2]],
        weights,
    )


@pytest.mark.parametrize(
    "nodes",
    [
        'id,"x\n(cm)",note\na,1.5,"two\nlines"\nb,,"say ""hi"""\nc,4,5" disk\n',
        "id,x,,\na,1.5,,\nb,,,\nc,4,,",
        '"id" "x"\n"1" "a" 1.5\n"2" "b" NA\n"3" "c" 4\n',
        "id\tx\tnote\na\t1.5\tp\nb\t\tq,r,s,t,u\nc\t4\tv,w,x,y,z\n",
        "id;x;size, cm\na;1.5;1,5\nb;;2,5\nc;4;3,5\n",
        "Staff, by office\nid;x;y\na;1,5;1\nb;;2,5\nc;4,0;3,5\n",
        "# made on Monday, by a script, v2\nid,x\r\na,1.5\nb,\rc,4\r\n",
        "sep=;\nid;x\na;1,5\nb;\nc;4\n",
        "id:ID(Site),x:float,seen:IGNORE\na,1.5,?\nb,,1\nc,4,2\n",
    ],
)
def test_exported_node_tables(tmp_path, nodes):
    assert_path_graph(
        from_files(*write_tables(tmp_path, nodes, EDGES), id=None if ":ID" in nodes else "id")
    )


@pytest.mark.parametrize(
    ("edges", "weights"),
    [
        ("a b {'weight': 2, 'kind': 'x y'}\nb c {}\n", (2, 1)),
        ("% asym posweighted\n% 2 3 3\na\tb 2  1500000000\nb c 1 1500000001\n", (2, 1)),
        ("% sym unweighted\na b 1 1500000000\nb c 1 1500000001\n", None),
        ("# Nodes: 3\n# FromNodeId\tToNodeId\na\tb\nb\tc\n", None),
        (":START_ID(Site),:TYPE,:END_ID(Site),weight:int\na,NEAR,b,2\nb,NEAR,c,1\n", (2, 1)),
        ("SUID,interaction,name\n71,pp,a (pp) b\n72,pp,b (pp) c\n", None),
        ("a,b,friend\nb,c,rival\n", None),
        ("a\tknows\tb\nb\tknows\tc\n", None),
        ("who,whom,how\na,b,friend\nb,c,rival\n", None),
        ("start,value,weight,source,target\n9,5,2,a,b\n8,6,1,b,c\n", (2, 1)),
        ("Ends,,Strength\nfrom,to,weight\na,b,2\nb,c,1\n", (2, 1)),
        ("source,target,value\na,b,2\nb,c,1\n", (2, 1)),
    ],
)
def test_exported_edge_lists(tmp_path, edges, weights):
    assert_path_graph(from_files(*write_tables(tmp_path, NODES, edges), id="id"), weights)


def test_a_sif_line_may_have_several_targets(tmp_path):
    nodes, edges = write_tables(tmp_path, NODES, "b pp a c\n", ".sif")
    assert_path_graph(from_files(nodes, edges, id="id"), None)


def test_a_sif_line_without_targets_is_an_isolated_node(tmp_path):
    edges = write_tables(tmp_path, NODES, "b\tpp\tc d\nlone\n", ".sif")[1]
    assert from_files(edges=edges).ids.tolist() == ["b", "c d", "lone"]


@pytest.mark.parametrize("name", ["g.graphml", "g.gexf", "g.gml", "g.graphml.gz"])
def test_a_graph_file_includes_its_node_table(tmp_path, name):
    graph = nx.Graph([("a", "b", {"weight": 2.0}), ("b", "c", {})])
    nx.set_node_attributes(graph, {"a": 1.5, "c": 4.0}, "x")
    getattr(nx, f"write_{name.split('.')[1]}")(graph, tmp_path / name)
    loaded = from_files(edges=tmp_path / name)
    assert_path_graph(loaded)
    assert list(loaded.table.raw_columns) == ["id", "x"]
    assert_path_graph(from_files(write_tables(tmp_path, NODES)[0], tmp_path / name, id="id"))


@pytest.fixture
def workbook_path(tmp_path):
    """A workbook with a titled node sheet and the edge sheet `Links`."""
    book, path = openpyxl.Workbook(), tmp_path / "all.xlsx"
    rows = [["Staff"], [], ["id", "x", "since"], ["a", 1.5, datetime(2020, 1, 3)], ["b"]]
    for row in (*rows, ["c", 4, datetime(2020, 1, 1)]):
        book.active.append(row)
    links = book.create_sheet("Links")
    for row in (["from", "to", "weight"], ["a", "b", 2], ["b", "c", 1]):
        links.append(row)
    book.save(path)
    return path


def test_a_workbook_holds_both_tables(workbook_path):
    graph = from_files(workbook_path, workbook_path, id="id", sheet={"edges": "Links"})
    assert_path_graph(graph)
    np.testing.assert_array_equal(graph.x[:, 1], [2, np.nan, 0])
    assert "'Staff'" in graph.warnings[0] and "only the sheet" in graph.warnings[1]


def test_a_private_workbook_requires_an_id(workbook_path):
    with pytest.raises(InputError, match=r"needs id for privacy"):
        from_files(workbook_path, workbook_path, private=True)


def test_an_oversized_sheet_is_rejected(workbook_path):
    book = openpyxl.load_workbook(workbook_path)
    book.active["XFD1000000"] = 1
    book.save(workbook_path)
    with pytest.raises(InputError, match="reaches to XFD1000000"):
        from_files(workbook_path, workbook_path, id="id")


@pytest.fixture(params=["cp1252", "utf-16", "utf-16-le"])
def encoded_files(request, tmp_path):
    """The node file, the edge file, and the encoding of the node file."""
    nodes, edges = write_tables(tmp_path, "", EDGES)
    nodes.write_text(NODES.replace("x", "größe"), request.param)
    return nodes, edges, request.param


def test_an_undeclared_encoding_is_rejected(encoded_files):
    nodes, edges, _ = encoded_files
    with pytest.raises(InputError, match=r"dataset\.encoding"):
        from_files(nodes, edges, id="id")


def test_a_declared_encoding_is_read(encoded_files):
    nodes, edges, encoding = encoded_files
    graph = from_files(nodes, edges, id="id", encoding=encoding)
    assert_path_graph(graph)
    assert graph.feature_names == ["größe"]


def test_an_unclosed_quote_is_rejected(tmp_path):
    files = write_tables(tmp_path, NODES, 'source,target,note\na,b,"5 inch\nb,c,ok\n')
    with pytest.raises(InputError, match=r"line 2 of .*edges\.csv has a quote"):
        from_files(*files, id="id")


def test_quoting_can_be_disabled(tmp_path):
    files = write_tables(tmp_path, NODES, 'source,target,note\na,b,"5 inch\nb,c,ok\n')
    assert_path_graph(from_files(*files, id="id", quote="none"), None)


def test_a_quoted_cell_that_may_contain_rows_warns(tmp_path):
    files = write_tables(tmp_path, NODES, 'source,target,note\na,b,"5 inch\nb,c,6"\n')
    assert "may be rows" in from_files(*files, id="id").warnings[0]


def test_a_path_is_not_a_glob_pattern(tmp_path):
    nodes, edges = write_tables(tmp_path, NODES, EDGES)
    (tmp_path / "n1.csv").write_text("id,x\nz,1\n")
    assert_path_graph(from_files(nodes.rename(tmp_path / "n[1].csv"), edges, id="id"))


def test_a_separator_can_be_set_for_one_file(tmp_path):
    files = write_tables(tmp_path, NODES.replace(",", ":"), EDGES)
    assert_path_graph(from_files(*files, id="id", separator={"nodes": ":"}))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".graphml", ".gml", ".csv.gz"])
def test_a_damaged_file_gets_one_line(tmp_path, suffix):
    with pytest.raises(InputError, match=r"\Acannot read [^\n]+\Z"):
        from_files(edges=write_tables(tmp_path, "", "PK\x03 <no\n", suffix)[1])


@pytest.fixture
def low_limits(monkeypatch):
    for name, value in {
        "MAX_LINE_BYTES": 500,
        "MAX_COLUMNS": 50,
        "MAX_DECOMPRESSED_BYTES": 10_000,
    }.items():
        monkeypatch.setattr(limits, name, value)


def test_a_file_above_the_decompression_limit_is_rejected(tmp_path, low_limits):
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 100_000))
    pd.DataFrame({"source": np.zeros(10**6, int), "target": 1}).to_parquet(tmp_path / "e.parquet")
    for name in ("e.csv.gz", "e.parquet"):
        with pytest.raises(InputError, match="unpacks to over"):
            from_files(edges=tmp_path / name)


def test_a_line_above_a_limit_is_rejected(tmp_path, low_limits):
    for text, message in (("a," * 51 + "b\n", "52 columns"), ("a,b\nc," + "d" * 499, "a line of")):
        with pytest.raises(InputError, match=message):
            from_files(edges=write_tables(tmp_path, "", text)[1])


def test_a_line_at_the_length_limit_is_read(tmp_path, low_limits):
    longest = "c," + "d" * 498 + "\n"
    assert from_files(edges=write_tables(tmp_path, "", "a,c\n" + longest * 5)[1]).num_nodes == 3
