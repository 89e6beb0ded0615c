import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from oracles import write_tables

from mfp_exp.data.schema import Schema
from mfp_exp.errors import InputError
from mfp_exp.io.load import from_files, from_frames, from_networkx

nan = np.nan
NODES = pd.DataFrame(
    {
        "key": [30, 10, 20, 40],
        "age": [10.0, nan, 30.0, 20.0],
        "town": ["Oslo", "Rome", "Oslo", None],
        "member": [True, False, True, True],
        "joined": pd.to_datetime(["2020-01-03", "2020-01-01", None, "2020-01-05"]),
        "team": pd.array([7, None, 9, 7], "Int64"),
    }
)
EDGES = pd.DataFrame({"source": [30, 10], "target": [10, 20]})


def fit_graph(**options):
    return from_frames(NODES, EDGES, **{"id": "key", "label": "team", **options})


def test_columns_are_encoded_as_features():
    expected = [[10, 1, 0, 1, 2], [nan, 0, 1, 0, 0], [30, 1, 0, 1, nan], [20, nan, nan, 1, 4]]
    np.testing.assert_array_equal(fit_graph().x, expected)


def test_each_feature_names_its_source_column():
    assert fit_graph().feature_sources == ["age", "town", "town", "member", "joined"]


def test_typed_ids_equal_the_id_column():
    pd.testing.assert_index_equal(fit_graph().typed_ids, pd.Index(NODES["key"]))


def test_classes_keep_their_type():
    graph = fit_graph()
    assert (graph.typed_classes.tolist(), graph.y.tolist()) == ([7, 9], [0, -1, 1, 0])
    assert fit_graph(label="member").typed_classes.tolist() == [False, True]


def test_a_schema_standardises_only_numbers_and_dates():
    graph = fit_graph()
    scaled = graph.schema.standardise(graph.x)
    np.testing.assert_allclose(scaled[0], [-(1.5**0.5), 1, 0, 1, 0], atol=1e-6)


def test_a_schema_round_trips_through_json():
    schema = fit_graph().schema
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema


def test_a_schema_does_not_depend_on_the_order_of_rows():
    schema = fit_graph().schema
    assert from_frames(NODES[::-1], EDGES, id="key", label="team").schema == schema
    wide = pd.DataFrame({"v": 10 ** np.random.default_rng(0).normal(0, 6, 999)})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    assert from_frames(wide, edges).schema == from_frames(wide[::-1], edges).schema


def test_a_schema_encodes_a_later_table_as_the_fitted_one(tmp_path):
    schema = fit_graph().schema
    text = "extra,joined,member,town,age,key,team\n?,2020-02-01,yes,Bonn,5,1,8\n1,,no,ROME,,2,9\n"
    graph = from_files(*write_tables(tmp_path, text, "1,2\n2,3\n"), schema=schema)
    np.testing.assert_array_equal(graph.x, [[5, 0, 0, 1, 31], [nan, 0, 1, 0, nan], [nan] * 5])
    assert (graph.y.tolist(), graph.num_classes, graph.schema) == ([-1, 1, -1], 2, schema)
    assert (
        sum("'Bonn' in column 'town'" in w or "'8' in column 'team'" in w for w in graph.warnings)
        == 2
    )


def test_a_later_table_may_lack_the_label():
    schema = fit_graph().schema
    for nodes in (NODES.drop(columns="team"), NODES.assign(team=None)):
        assert from_frames(nodes, EDGES, schema=schema).y.tolist() == [-1] * 4


def test_a_later_table_must_have_every_feature():
    schema = fit_graph().schema
    with pytest.raises(InputError, match="no column 'town'"):
        from_frames(NODES.drop(columns="town"), EDGES, schema=schema)


def test_ids_keep_their_type_wherever_they_come_from():
    edges = pd.DataFrame({"source": [30, 10, 5], "target": [10, 20, 40]})
    for nodes, name in ((NODES, "key"), (NODES.set_index("key"), None)):
        assert from_frames(nodes, edges, id=name).typed_ids.tolist() == [30, 10, 20, 40, 5]
    alone = from_frames(None, edges)
    assert (alone.typed_ids.tolist(), alone.x.shape) == ([5, 10, 20, 30, 40], (5, 0))


def test_networkx_nodes_keep_their_types():
    grid = nx.grid_2d_graph(2, 2)
    nx.set_node_attributes(grid, {(0, 0): True, (1, 1): False}, "lit")
    graph = from_networkx(grid, label="lit")
    assert (graph.typed_ids.tolist(), graph.statistics["edges"]) == (list(grid), 8)
    assert graph.typed_classes[graph.y[[0, 3]]].tolist() == [True, False]


def test_a_label_is_read_as_numbers_or_classes():
    graph = fit_graph(label="age", label_kind="numbers")
    np.testing.assert_array_equal(graph.y, NODES["age"])
    assert (graph.typed_classes, graph.statistics["classes"]) == (None, 0)


def test_the_kind_of_a_label_is_inferred():
    edges = pd.DataFrame({"source": [0], "target": [1]})

    def infer_kind(values):
        graph = from_frames(pd.DataFrame({"y": values}), edges, label="y", label_kind="auto")
        return graph.schema.label_kind

    assert [infer_kind([0.5, 1]), infer_kind(["a", "b"]), infer_kind(range(20))] == [
        "numbers",
        "classes",
        "classes",
    ]
    with pytest.raises(InputError, match=r"task=regress .* label_kind=classes"):
        infer_kind([*range(21)] * 2)
    assert infer_kind(range(21)) == "numbers"


def test_a_column_gives_the_split():
    options = {"id": "key", "label": "team", "split": "part"}
    graph = from_frames(NODES.assign(part=["Train", "train", "VAL", "test"]), EDGES, **options)
    assert [nodes.tolist() for nodes in graph.split] == [[0], [2], [3]]
    assert "part" not in graph.feature_sources
    with pytest.raises(InputError, match="'tset'"):
        from_frames(NODES.assign(part=["train", "", None, "tset"]), EDGES, **options)


def test_the_largest_component_keeps_its_ids_and_cells():
    part = fit_graph().largest_component
    assert part.typed_ids.tolist() == [30, 10, 20]
    np.testing.assert_array_equal(part.table.encode_column("age").data, [10, nan, 30])


def test_an_id_attribute_or_index_is_found_in_any_letter_case():
    graph = nx.path_graph(2)
    nx.set_node_attributes(graph, {0: "p", 1: "q"}, "ID")
    assert from_networkx(graph, id="id").ids.tolist() == ["p", "q"]
    assert from_frames(NODES.set_index("key"), EDGES, id="KEY").typed_ids[0] == 30


def test_markers_may_name_a_column_that_a_later_table_lacks():
    missing = {"team": [9], "age": [30]}
    schema = fit_graph(missing=missing).schema
    graph = from_frames(NODES.drop(columns="team"), EDGES, schema=schema, missing=missing)
    np.testing.assert_array_equal(graph.x[:, 0], [10, nan, nan, 20])
