"""Each source's edges keep their direction on request, or the source says that it has none."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from oracles import make_job, write_tables
from torch_geometric.data import Data

from mfp_exp import from_dataframes
from mfp_exp.cli.assemble import load_graph
from mfp_exp.errors import InputError
from mfp_exp.estimators.inputs import convert_to_graph
from mfp_exp.io.load import from_files

DIRECTED_EDGES = [[0, 1, 2], [1, 0, 0]]
X = np.arange(3.0)[:, None]
FRAMES = pd.DataFrame(X), pd.DataFrame({"target": DIRECTED_EDGES[1], "source": DIRECTED_EDGES[0]})
MATRIX = sp.coo_array((np.ones(3), DIRECTED_EDGES), (3, 3))
DIGRAPH = nx.DiGraph(zip(*DIRECTED_EDGES, strict=True))


def build_data():
    return Data(torch.tensor(X), torch.tensor(DIRECTED_EDGES))


def list_directed_edges(graph):
    return graph.adjacency.list_edges()[0].tolist()


@pytest.mark.parametrize(
    "inputs",
    [
        FRAMES,
        (FRAMES[0], MATRIX),
        (X, MATRIX),
        (X, np.array(DIRECTED_EDGES)),
        (DIGRAPH, None),
        (build_data(), None),
    ],
)
def test_every_estimator_input_keeps_its_direction(inputs):
    for directed, expected in ((True, DIRECTED_EDGES), (False, [[0, 0], [1, 2]])):
        options = {"label_kind": "classes", "directed": directed}
        assert list_directed_edges(convert_to_graph(*inputs, None, options, None)) == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("a,b\n", {}),
        ("to,from\nb,a\n", {}),
        ("dst,weight,who\nb,2,a\n", {}),
        ("cited,citing\nb,a\n", {"source": "citing"}),
        ("source,target\nb,a\n", {"target": 1}),
        ("b,a\n", {"source": 2}),
    ],
)
def test_the_source_is_the_column_that_a_setting_or_the_header_names(text, named, tmp_path):
    graph = from_files(*write_tables(tmp_path, "id\na\nb\n", text), id="id", directed=True, **named)
    assert list_directed_edges(graph) == [[0], [1]]


def test_files_keep_their_direction(tmp_path):
    nx.write_graphml(DIGRAPH, tmp_path / "g.graphml")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "e.npy", np.transpose(DIRECTED_EDGES))
    for settings in (
        ("dataset=table", f"dataset.edges={tmp_path}/g.graphml"),
        ("dataset=arrays", f"dataset.x={tmp_path}/x.npy", f"dataset.edges={tmp_path}/e.npy"),
    ):
        graph = make_job(*settings, "dataset.directed=true").preprocessor.graph
        summary = "\n".join(graph.describe())
        assert list_directed_edges(graph) == DIRECTED_EDGES
        assert "3 directed edges (1 one-way)" in summary and "made undirected" not in summary


def test_a_custom_dataset_keeps_its_direction():
    custom = {"name": "custom", "_target_": "torch_geometric.data.Data", "directed": True}
    custom["edge_index"] = {"_target_": "torch.tensor", "data": DIRECTED_EDGES}
    assert list_directed_edges(load_graph({**custom, "num_nodes": 3})) == DIRECTED_EDGES


def test_from_dataframes_keeps_the_direction():
    assert from_dataframes(*FRAMES, directed=True).edge_index.tolist() == DIRECTED_EDGES


def test_an_undirected_source_is_rejected(tmp_path):
    nx.write_gml(nx.path_graph(3), tmp_path / "g.gml")
    with pytest.raises(InputError, match="have no direction"):
        from_files(edges=tmp_path / "g.gml", directed=True)
    with pytest.raises(InputError, match="have no direction"):
        convert_to_graph(
            nx.path_graph(3), None, None, {"label_kind": "classes", "directed": True}, None
        )
    with pytest.raises(InputError, match="have no direction"):
        make_job("dataset=ogbn_products", "dataset.directed=true")


def test_chameleon_keeps_its_direction(data_dir):
    job = make_job("dataset=chameleon", "dataset.directed=true", "seed=3")
    with np.load(data_dir / "chameleon/raw/chameleon_filtered_directed.npz") as arrays:
        edges = arrays["edges"][arrays["edges"][:, 0] != arrays["edges"][:, 1]]
        assert list_directed_edges(job.preprocessor.graph) == np.unique(edges, axis=0).T.tolist()
        np.testing.assert_array_equal(job.split.test, np.flatnonzero(arrays["test_masks"][3]))


def test_openflights_weights_each_direction_separately(data_dir):
    flights = make_job("dataset=openflights", "dataset.directed=true").preprocessor.graph
    one, other = (flights.typed_ids.get_loc(airport) for airport in (3830, 3682))
    routes = flights.adjacency.outgoing.to_scipy()
    assert (routes[one, other], routes[other, one]) == (20, 19)


def test_an_undirected_built_in_graph_is_rejected(data_dir):
    for name in ("mixhop", "london"):
        with pytest.raises(InputError, match="have no direction"):
            make_job(f"dataset={name}", "dataset.directed=true")
