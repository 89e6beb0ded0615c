"""Matrix Market, Pajek, JSON and adjacency matrices, as their usual writers produce them."""

import gzip
import json
import pickle
import sqlite3
from contextlib import closing

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow.feather
import pytest
import scipy.io
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io import limits
from mfp_exp.io.load import from_files

NAMES = ["e", "a b", "c", "d", "lone"]
ARCS = {(0, 1): 2.0, (1, 2): 0.5, (2, 0): 1.0, (3, 2): 3.0}
GRAPH = nx.DiGraph()
GRAPH.add_nodes_from(NAMES)
GRAPH.add_weighted_edges_from((NAMES[u], NAMES[v], weight) for (u, v), weight in ARCS.items())
MATRIX = nx.to_pandas_adjacency(GRAPH)


def list_edges(graph):
    links, weights = graph.adjacency.list_edges()
    weights = np.ones(links.shape[1]) if weights is None else weights
    return dict(zip(map(tuple, graph.ids[links.T].tolist()), weights.tolist(), strict=True))


def name_arcs(names):
    return {(str(names[u]), str(names[v])): weight for (u, v), weight in ARCS.items()}


def read_text(directory, text, suffix=".txt", **options):
    return from_files(edges=write_tables(directory, "", text, suffix)[1], **options)


def write_node_link(path, edges_key):
    path.write_text(json.dumps(nx.node_link_data(GRAPH, edges=edges_key), indent=1))


def write_matrix_market(path, matrix=None, **options):
    with path.open("wb") as file:
        matrix = nx.to_scipy_sparse_array(GRAPH) if matrix is None else matrix
        scipy.io.mmwrite(file, matrix, **options)


NAMED_WRITERS = {
    "graph.net": lambda path: nx.write_pajek(GRAPH, path),
    "links.json": lambda path: write_node_link(path, "links"),
    "edges.json": lambda path: write_node_link(path, "edges"),
    "graph.graphml": lambda path: nx.write_graphml(GRAPH, path),
    "graph.gexf": lambda path: nx.write_gexf(GRAPH, path),
    "graph.gml": lambda path: nx.write_gml(GRAPH, path),
    "matrix.csv": MATRIX.to_csv,
    "permuted.csv": MATRIX[NAMES[::-1]].to_csv,
    "blanks.csv": MATRIX.replace(0, np.nan).to_csv,
    "semicolons.csv": lambda path: MATRIX.to_csv(path, sep=";", decimal=",", index_label="from"),
    "r.txt": lambda path: MATRIX.to_csv(path, sep=" ", index_label=False),
    "header.csv": lambda path: MATRIX.to_csv(path, index=False),
    "index.csv": lambda path: MATRIX.to_csv(path, header=False),
    "matrix.xlsx": MATRIX.to_excel,
}
NUMBERED_WRITERS = {
    "graph.mtx": write_matrix_market,
    "dense.mtx": lambda path: write_matrix_market(path, MATRIX.to_numpy()),
    "matrix.txt": lambda path: np.savetxt(path, MATRIX),
    "matrix.xlsx": lambda path: MATRIX.to_excel(path, index=False, header=False),
}


@pytest.mark.parametrize("variant", ["plain", "gzip", "wrong suffix"])
@pytest.mark.parametrize("name", NAMED_WRITERS)
def test_a_named_graph_keeps_direction_weights_and_isolated_nodes(tmp_path, name, variant):
    path = tmp_path / name
    NAMED_WRITERS[name](path)
    if variant == "gzip":
        data, path = path.read_bytes(), tmp_path / f"{name}.gz"
        path.write_bytes(gzip.compress(data))
    elif variant == "wrong suffix":
        path = path.rename(tmp_path / "renamed.csv")
    graph = from_files(edges=path, directed=True)
    assert (sorted(graph.ids), list_edges(graph)) == (sorted(NAMES), name_arcs(NAMES))
    assert graph.x.shape[1] == 0


@pytest.mark.parametrize("name", NUMBERED_WRITERS)
def test_an_unnamed_matrix_alone_numbers_its_nodes_by_convention(tmp_path, name):
    NUMBERED_WRITERS[name](tmp_path / name)
    graph = from_files(edges=tmp_path / name, directed=True)
    numbers = np.arange(5) + name.endswith(".mtx")
    assert (graph.ids.tolist(), list_edges(graph)) == (list(map(str, numbers)), name_arcs(numbers))


@pytest.mark.parametrize("name", ["graph.mtx", "matrix.txt"])
@pytest.mark.parametrize(
    ("ids", "expected_names"),
    [
        (None, range(5)),
        ([5, 4, 3, 2, 1], range(1, 6)),
        ([4, 3, 2, 1, 0], range(5)),
        ([5, 2, 1], range(1, 6)),
        (NAMES, NAMES),
    ],
)
def test_an_unnamed_matrix_joins_a_node_table(tmp_path, name, ids, expected_names):
    NUMBERED_WRITERS[name](tmp_path / name)
    table = pd.DataFrame({"x": [0.5] * 5} if ids is None else {"id": ids, "x": 0.5})
    table.to_csv(tmp_path / "nodes.csv", index=False)
    graph = from_files(tmp_path / "nodes.csv", tmp_path / name, id=ids and "id", directed=True)
    assert (graph.num_nodes, list_edges(graph)) == (5, name_arcs(expected_names))


def test_an_unnamed_matrix_of_another_size_than_the_table_is_rejected(tmp_path):
    write_matrix_market(tmp_path / "graph.mtx")
    nodes = write_tables(tmp_path, "id,x\np,1\nq,2\n")[0]
    with pytest.raises(InputError, match="5 unnamed nodes, and the node table has 2"):
        from_files(nodes, tmp_path / "graph.mtx", id="id")


@pytest.mark.parametrize("banner", ["%%MatrixMarket", "%MatrixMarket"])
def test_a_symmetric_pattern_is_unweighted(tmp_path, banner):
    text = f"{banner} matrix coordinate pattern symmetric\n% note\n4 4 2\n2 1\n3 2\n"
    graph = read_text(tmp_path, text)
    assert (graph.num_nodes, graph.adjacency.weights) == (4, None)
    assert list_edges(graph) == {("1", "2"): 1, ("2", "3"): 1}


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3\n2 3 4\n3 1 5\n",
        "source,target,weight\n1,2,3\n2,3,4\n3,1,5\n",
        "u1,u2,value\n1,2,3\n2,3,4\n3,1,5\n",
        "% sym positive\n1 2 3 9\n2 3 4 9\n3 1 5 9\n3 1 5 9\n",
    ],
)
def test_a_square_edge_list_is_not_taken_for_a_matrix(tmp_path, text):
    assert list_edges(read_text(tmp_path, text)) == {("1", "2"): 3, ("2", "3"): 4, ("1", "3"): 5}


def test_a_matrix_stays_one_whatever_columns_are_named(tmp_path):
    graph = read_text(tmp_path, MATRIX.to_csv(), source=1, target=2, directed=True)
    assert list_edges(graph) == name_arcs(NAMES)


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ("*Arcs\n1 2 2\n% note\n\n*Edges\n2 3 1 c Red\n", {"ab": 2, "b3": 1, "3b": 1}),
        ("*Arcslist\n1 2 3\n*Edges\n", {"ab": 1, "a3": 1}),
        ('*Arcs :1 "likes"\n1 2\n*Arcs :2 "knows"\n3 1\n', {"ab": 1, "3a": 1}),
        ("*Matrix\n0 0.5 0\n0 0 0\n1 0 0\n", {"ab": 0.5, "3a": 1}),
    ],
)
def test_pajek_sections(tmp_path, sections, expected):
    vertices = '*Network x\n*Vertices 3\n 1 "a" 0.1 0.2 0.5 ic Red\n 2 b\n'
    graph = read_text(tmp_path, vertices + sections, directed=True)
    assert list_edges(graph) == {tuple(pair): weight for pair, weight in expected.items()}
    assert list(graph.table.raw_columns) == ["id"]


def test_pajek_vertices_with_one_label_stay_apart(tmp_path):
    graph = read_text(tmp_path, '*Vertices 2\n1 "O\'Hara"\n2 "O\'Hara"\n*Edges\n1 2\n')
    assert list_edges(graph) == {("1", "2"): 1}


@pytest.mark.parametrize(
    "text",
    [
        '{"source": "a", "target": "b"}\n{"target": "c", "source": "b"}\n',
        '{"source": "a", "target": "b"}\r\n\r\n{"source": "b", "target": "c", "note": [1]}',
        '[{"from": "a", "to": "b"},\n {"from": "b", "to": "c"}]',
        '{"source": "a", "target": "b"}\r{"source": "b", "target": "c"}\r',
        '[["a", "b"], ["b", "c"]]',
        '["a", "b"]\n["b", "c"]\n',
        '{"nodes": [{"id": "a"}, {"id": "b"}, {"id": "c"}],'
        ' "links": [{"source": 0, "target": 1}, {"source": 1, "target": 2}]}',
        '{"nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}],'
        ' "edges": [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]}',
    ],
)
def test_json_layouts(tmp_path, text):
    assert list_edges(read_text(tmp_path, text, directed=True)) == {("a", "b"): 1, ("b", "c"): 1}


def test_json_ids_stay_exact(tmp_path):
    ids = [1, 2**63 + 1, 2**63 + 2, "2024-01-01T00:00:00"]
    text = "\n".join(json.dumps({"source": 0, "target": node}) for node in ids)
    assert set(read_text(tmp_path, text).ids) == {"0", *map(str, ids)}


@pytest.mark.parametrize("lines", [True, False])
def test_json_records_are_a_node_table(tmp_path, lines):
    table = pd.DataFrame({"id": ["a", "b", "c"], "x": [1.5, None, 4], "area": ["NA", "EU", "EU"]})
    table.to_json(tmp_path / "nodes.json", orient="records", lines=lines)
    graph = from_files(tmp_path / "nodes.json", write_tables(tmp_path, "", "a,b\n")[1], id="id")
    np.testing.assert_array_equal(graph.x, [[1.5, 0, 1], [np.nan, 1, 0], [4, 1, 0]])


@pytest.mark.parametrize("id_name", ["name", "town"])
@pytest.mark.parametrize("names", [["p", "q", "r"], ["n1", "n2", "n0"]])
def test_a_table_joins_on_igraphs_name_attribute(tmp_path, id_name, names):
    graph = nx.Graph()
    graph.add_nodes_from((f"n{index}", {"name": name}) for index, name in enumerate(names))
    graph.add_edge("n0", "n1")
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    nodes = write_tables(tmp_path, "\n".join([id_name, *names]))[0]
    joined = from_files(nodes, tmp_path / "graph.graphml", id=id_name)
    assert (joined.ids.tolist(), list_edges(joined)) == (names, {tuple(names[:2]): 1})


def test_a_table_joins_on_keys_that_match_better_than_an_attribute(tmp_path):
    graph = nx.path_graph("ab")
    nx.set_node_attributes(graph, {"a": "Ann", "b": "Bob"}, "name")
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    nodes = write_tables(tmp_path, "name,x\na,1\nb,2\n")[0]
    assert list_edges(from_files(nodes, tmp_path / "graph.graphml", id="name")) == {("a", "b"): 1}


GENERAL = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        (GENERAL + "2 3 1\n1 3\n", ".mtx", "must be square"),
        (GENERAL + "2 2 999999999999\n1 2\n", ".mtx", "truncated"),
        (GENERAL + "999999999 999999999 1\n1 2\n", ".mtx", "states 999,999,999 nodes"),
        ("2 2 1\n1 2 1\n", ".mtx", "lacks the first line of Matrix Market"),
        ("*Vertices 999999999\n", ".net", "states 999,999,999 nodes"),
        ("*Vertices 2\n*Edges\n1 3\n", ".net", "line 3 .* vertex '3', expected 1 to 2"),
        ("*Vertices 2\n*Edges\n1 2\n*Partition p\n", ".paj", r"section \*Partition"),
        ('{"source": 1, "target": 2}\n{"source": 1\n', ".jsonl", "line 2 .* invalid JSON"),
        ('{"a": ["b", "c"]}', ".json", "JSON in an unsupported layout"),
        ('{"nodes": [{"id": 1}, {"id": 1}], "links": []}', ".json", "several nodes with one 'id'"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nz,0,1,0\n", ".csv", "adjacency matrix, but"),
        (",a,b,Total\na,0,1,1\nb,1,0,1\nTotal,1,1,2\n", ".csv", "are totals"),
        (",a,b,c\na,0,NA,0\nb,1,0,1\nc,0,1,0\n", ".csv", "missing, non-numeric or negative"),
    ],
)
def test_a_malformed_graph_is_rejected_with_its_cause(tmp_path, text, suffix, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text, suffix)


def test_a_symmetric_matrix_market_file_has_no_direction(tmp_path):
    with pytest.raises(InputError, match="have no direction"):
        read_text(tmp_path, GENERAL.replace("general", "symmetric") + "2 2 1\n2 1\n", directed=True)


def test_a_graph_is_no_node_table(tmp_path):
    write_matrix_market(tmp_path / "graph.mtx")
    with pytest.raises(InputError, match=r"give it as dataset\.edges"):
        from_files(tmp_path / "graph.mtx", tmp_path / "graph.mtx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([{f"key{index}": 1} for index in range(60)]), "60 columns"),
        ('{"a": 1}\n' + json.dumps({"a": "x" * 600}), "a line of"),
        ("*Vertices 1\n1 " + "x" * 600, "a line of"),
        (GENERAL + "2 2 9999\n" + "1 2\n" * 9999, "unpacks to over"),
    ],
    ids=["json columns", "json line", "pajek line", "matrix market size"],
)
def test_size_limits_apply(tmp_path, monkeypatch, text, message):
    for name, value in {
        "MAX_LINE_BYTES": 500,
        "MAX_COLUMNS": 50,
        "MAX_DECOMPRESSED_BYTES": 10_000,
    }.items():
        monkeypatch.setattr(limits, name, value)
    (tmp_path / "edges.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match=message):
        from_files(edges=tmp_path / "edges.gz")


def write_sqlite(file):
    with closing(sqlite3.connect(file.name)) as database:
        database.execute("create table edges (source, target)")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"// made by hand\ndigraph G {\n a -> b [x=1, y=2];\n}\n", "Graphviz DOT"),
        (b"dl n=3, format=edgelist1\ndata:\n1,2\n", "UCINET DL"),
        (b"nodedef>name VARCHAR,label VARCHAR\na,b\n", "GDF"),
        (b"LEDA.GRAPH\nstring\nint\n", "LEDA"),
        (b"c comment\np edge 2 1\ne 1 2\n", "DIMACS"),
        (b"edges:\n- [a, b]\n- [b, c]\n", "YAML"),
        (b"- source: a\n  target: b\n", "YAML"),
        (b"<!DOCTYPE html>\n<p>a, b</p>\n", "HTML"),
        (MATRIX.to_html().encode(), "HTML"),
        (b'<?xml version="1.0"?>\n<edges>a,b</edges>\n', "XML"),
        (b"%PDF-1.7\na,b\n", "PDF"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"X\n\0\0\0\x03", "RDS"),
        (b"{'source': 'a', 'target': 'b'}\n", "Python literal"),
        (lambda file: pickle.dump(ARCS, file), "pickle"),
        (lambda file: np.save(file, MATRIX), "NumPy"),
        (lambda file: np.savez(file, edges=MATRIX), "NumPy"),
        (lambda file: scipy.io.savemat(file, {"edges": MATRIX.to_numpy()}), "MATLAB"),
        (lambda file: pyarrow.feather.write_feather(MATRIX, file), "Feather"),
        (write_sqlite, "SQLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_format_is_named_by_its_first_bytes(tmp_path, content, name):
    with (tmp_path / "edges.csv").open("wb") as file:
        file.write(content) if isinstance(content, bytes) else content(file)
    with pytest.raises(InputError, match=f"is in .*{name}.* format, which is not supported"):
        from_files(edges=tmp_path / "edges.csv")


@pytest.mark.parametrize(("name", "expected"), [("g.tgf", "TGF"), ("g.YML.gz", "YAML")])
def test_an_unsupported_format_is_named_by_its_suffix(tmp_path, name, expected):
    (tmp_path / name).write_text("a,b\n")
    with pytest.raises(InputError, match=f"{expected}.* format"):
        from_files(edges=tmp_path / name)


@pytest.mark.parametrize(
    "first_edge",
    ["graph tree {}", "{A-1},{B-2}", "[a],[b]", "<http://a> <http://b>", "dl,n", "c p", "PAR1,x"],
)
def test_ids_that_resemble_a_signature_are_read(tmp_path, first_edge):
    assert len(list_edges(read_text(tmp_path, first_edge + "\n", ".net"))) == 1
