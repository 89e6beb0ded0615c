import numpy as np
import pytest
from oracles import write_tables

from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files

NODES = "id,x\na,1\nb,2\nc,3\n"


def load(directory, edges, nodes=NODES, **options):
    return from_files(*write_tables(directory, nodes, edges), **{"id": "id", **options})


def test_a_node_with_no_row_has_every_feature_missing(tmp_path):
    graph = load(tmp_path, "z,a\na,b\nc,y\n")
    assert graph.ids.tolist() == ["a", "b", "c", "y", "z"]
    np.testing.assert_array_equal(graph.x[:, 0], [1, 2, 3, np.nan, np.nan])
    assert graph.adjacency.list_edges()[0].tolist() == [[0, 0, 2], [1, 4, 3]]
    assert graph.warnings[0].startswith("2 node(s) are in the edges but not in the table")


def test_an_edge_may_name_the_row_after_the_last(tmp_path):
    assert load(tmp_path, "0,1\n1,2\n", "x\n5\n6\n", id=None).typed_ids.tolist() == [0, 1, 2]


def test_a_graph_needs_no_node_table(tmp_path):
    for edges in ("10 9\n9 2.0\n", "from,to\n10,9\n9,2\n", "user,friend\n10,9\n9,2\n"):
        graph = from_files(edges=write_tables(tmp_path, "", edges)[1])
        assert (graph.ids.tolist(), graph.x.shape, graph.warnings) == (["2", "9", "10"], (3, 0), [])


def test_a_node_table_needs_no_feature_column(tmp_path):
    assert load(tmp_path, "a,b\n", "id,y\na,p\nb,q\n", label="y").x.shape == (2, 0)


def test_a_first_row_that_may_be_an_edge_is_not_dropped_unreported(tmp_path):
    edges = write_tables(tmp_path, "", "ann,bob\ncat,dan\n")[1]
    assert "'ann', 'bob' for the header" in from_files(edges=edges).warnings[0]


def test_endpoint_columns_can_be_selected_by_position(tmp_path):
    edges = write_tables(tmp_path, "", "ann,bob\ncat,dan\n")[1]
    assert from_files(edges=edges, source="1", target=2).num_nodes == 4
    assert load(tmp_path, "p,q,r\nc,a,b\n", source=2, target=3).num_nodes == 3


def test_ids_that_start_with_a_hash_are_not_comments(tmp_path):
    edges = write_tables(tmp_path, "", "#ann,#bob\n#bob,#dan\n")[1]
    assert from_files(edges=edges).ids.tolist() == ["#ann", "#bob", "#dan"]


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        (NODES, "a,b\nb,C\n", {}, "spells 'C' as 'c'"),
        (NODES, "a,b\nb,c\u200b\n", {}, "spells .* as 'c'"),
        (NODES, "a,p\np,q\n", {}, "most of the table's ids"),
        ("x\n5\n6\n7\n", "1,2\n2,3\n", {"id": None}, "from 0 and the other from 1"),
        ("id,x\n1,5\n2,6\n3,7\n", "0,1\n1,2\n", {}, "from 0 and the other from 1"),
        ("x\n5\n6\n7\n", "0,1\n2,90\n", {"id": None}, "row number from 0"),
        (NODES, "a,b\nc,\n", {}, "missing end ''"),
        (NODES, "a,b\nc,NA\n", {}, "missing end 'NA'"),
        (NODES, "% bip unweighted\n1 1\n", {}, "bipartite"),
        (NODES, ":START_ID(P),:END_ID(Q)\na,b\n", {}, "two groups of ids"),
        (NODES, "source,target,score,count\na,b,1,2\n", {}, "several columns that may be weights"),
        (NODES, "a,b,1\nb,c,high\n", {}, "non-numeric or negative weights: 'high'"),
    ],
)
def test_invalid_edges_are_rejected(tmp_path, nodes, edges, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, edges, nodes, **options)


# The values of a third column that may hold codes or times rather than weights.
parametrize_ambiguous_values = pytest.mark.parametrize(
    "values", [(0, 1), (1500000000, 1600000000), (2019, 2024)]
)
EDGES_TEMPLATE = "a b {}\nb c {}\n"


@parametrize_ambiguous_values
def test_an_ambiguous_third_column_requires_the_weight_setting(tmp_path, values):
    with pytest.raises(InputError, match=r" weight=true .* weight=false"):
        load(tmp_path, EDGES_TEMPLATE.format(*values))


@parametrize_ambiguous_values
def test_weight_false_ignores_the_third_column(tmp_path, values):
    graph = load(tmp_path, EDGES_TEMPLATE.format(*values), weight="false")
    edges, weights = graph.adjacency.list_edges()
    assert (edges.shape, weights) == ((2, 2), None)


@parametrize_ambiguous_values
def test_weight_true_reads_the_third_column_as_weights(tmp_path, values):
    graph = load(tmp_path, EDGES_TEMPLATE.format(*values), weight=True)
    expected = [value for value in values if value]
    assert graph.adjacency.list_edges()[1].tolist() == expected
    assert graph.notes[1].startswith(f"{len(expected)} edge rows")
    assert len(graph.warnings) == 2 - len(expected)
