from typing import NamedTuple
from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mfp_exp import LinkPredictor
from mfp_exp.link_prediction import pairs


class SplitTables(NamedTuple):
    nodes: pd.DataFrame
    edges: pd.DataFrame
    held_out: pd.DataFrame


@pytest.fixture(autouse=True, scope="module")
def limit_fold_count():
    with patch.object(pairs, "MAX_FOLD_COUNT", 4):
        yield


@pytest.fixture(scope="module")
def tables():
    """A weighted geometric graph with string ids. A tenth of its edges are held out."""
    graph = nx.random_geometric_graph(300, 0.1, seed=0)
    nodes = pd.DataFrame([graph.nodes[node]["pos"] for node in graph], columns=["east", "north"])
    nodes.insert(0, "name", [f"=é{node:03}" for node in graph])
    edges = nx.to_pandas_edgelist(graph).map(nodes["name"].get).sample(frac=1, random_state=0)
    edges["weight"] = np.arange(len(edges)) % 3 + 1
    return SplitTables(nodes, edges[130:], edges[:130])


@pytest.fixture(scope="module")
def model(tables):
    return LinkPredictor(id="name").fit(tables.nodes, tables.edges)


@pytest.fixture(scope="module")
def scorable_pairs(tables):
    """The held-out edges whose nodes both occur in the training edges."""
    ids = tables.edges[["source", "target"]].to_numpy().ravel().tolist()
    return tables.held_out[tables.held_out[["source", "target"]].isin(ids).all(axis=1)]
