import numpy as np
import pytest
import torch

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.imputation.columns import ImputationColumn
from mfp_exp.imputation.features import FeatureExtractor
from mfp_exp.methods.method import Observed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def build_graph():
    """Return a factory of a weighted random graph, as `Observed` and as a dense adjacency."""

    def build(node_count, degree=4, directed=False):
        rng = np.random.default_rng(1)
        mask = np.triu(rng.random((node_count, node_count)) < degree / node_count, 1)
        dense = mask * rng.uniform(0.5, 2, mask.shape)
        edges = np.stack(mask.nonzero())
        adjacency = Adjacency.from_edges(edges, node_count, dense[mask], directed=directed)
        observed = Observed(torch.empty(node_count, 0), adjacency, 0)
        return observed, dense if directed else dense + dense.T

    return build


@pytest.fixture(scope="session")
def extract_features():
    """Return a function from arrays to `ImputationFeatures`. `categorical` holds column indices."""

    def extract(arrays, observed, categorical=(), extractor=None):
        columns = [
            ImputationColumn(np.array(data, float), index in categorical)
            for index, data in enumerate(arrays)
        ]
        return (extractor or FeatureExtractor.fit(columns, observed)).transform(columns, observed)

    return extract
