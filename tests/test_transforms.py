import numpy as np
import pandas as pd
import pytest
import torch
from oracles import make_random_case
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import Compose, ToUndirected

from mfp_exp import FeaturePropagation, InputError, MultiViewPropagation, from_dataframes, propagate


@pytest.fixture
def graphs(device):
    return [
        Data(*(torch.tensor(array, device=device) for array in make_random_case(seed=seed)))
        for seed in (0, 1)
    ]


def test_the_graphs_of_a_batch_are_propagated_independently(graphs):
    propagated = FeaturePropagation(gamma=7)(Batch.from_data_list(graphs))
    for graph, result in zip(graphs, propagated.to_data_list(), strict=True):
        torch.testing.assert_close(result.x, propagate(graph.x, graph.edge_index, 7))


def test_a_transform_does_not_modify_its_input(graphs):
    batch = Batch.from_data_list(graphs)
    FeaturePropagation(gamma=7)(batch)
    assert batch.x.isnan().any()


def test_transforms_work_in_compose(graphs, device):
    views = Compose([ToUndirected(), MultiViewPropagation(eta=3, seed=0)])(graphs[0])
    assert views.x.shape == (30, 15)
    assert views.x.device == device


@pytest.mark.parametrize("name", ["x", "edge_index"])
def test_the_error_names_an_absent_attribute(graphs, name):
    del graphs[0][name]
    with pytest.raises(InputError, match=rf"FeaturePropagation requires data\.{name},"):
        FeaturePropagation()(graphs[0])


def test_dataframes_are_converted_to_data():
    nodes = pd.DataFrame(
        {
            "age": [10.0, np.nan, 30.0],
            "code": pd.Categorical([7, 9, None]),
            "member": [True, False, True],
            "kind": ["b", None, "a"],
        },
        index=[2**60 + 1, 2**60, 5],
    )
    edges = pd.DataFrame({"source": [2**60], "target": [5], "weight": [0.5]})
    data = from_dataframes(nodes, edges, label="kind")
    expected = [[-1, 1, 0, 1], [np.nan, 0, 1, 0], [1, np.nan, np.nan, 1]]
    np.testing.assert_array_equal(data.x, expected)
    assert data.feature_names == ["age", "code=7", "code=9", "member"]
    assert (data.edge_index.tolist(), data.edge_weight.tolist()) == ([[1, 2], [2, 1]], [0.5, 0.5])
    assert (data.y.tolist(), data.class_names) == ([1, -1, 0], ["a", "b"])
