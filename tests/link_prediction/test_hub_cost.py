"""The kernels' work for a leaf of a star graph does not grow with the degree of the hub."""

import numpy as np
import pytest

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.link_prediction import candidates, paths

LEAVES = np.arange(1, 11)
# Each leaf is paired with the hub, node 0, and with the next leaf.
PAIRS = np.array([(leaf, target) for leaf in LEAVES for target in (0, leaf + 1)]).T


class CountingArray:
    """Wraps `values`, and appends the number of elements of each read to `read_sizes`."""

    def __init__(self, values, read_sizes):
        self.values, self.read_sizes = values, read_sizes

    def __getitem__(self, index):
        selected = self.values[index]
        self.read_sizes.append(np.size(selected))
        return selected


@pytest.fixture
def read_sizes(monkeypatch):
    """The sizes of the kernels' reads from neighbour lists. The kernels run uncompiled."""
    sizes = []
    for module in (paths, candidates):
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, value.py_func)
    monkeypatch.setattr(
        paths.NeighbourLists,
        "from_adjacency",
        lambda graph: paths.NeighbourLists(graph.indptr, CountingArray(graph.indices, sizes)),
    )
    return sizes


def make_star(leaf_count):
    edges = np.stack([np.zeros(leaf_count, int), np.arange(1, leaf_count + 1)])
    return Adjacency.from_edges(edges, leaf_count + 1).without_loops


def assert_reads_are_bounded(read_sizes, compute, inputs):
    """Assert that `compute` reads under 1.5 times as much for the second of the two `inputs`."""
    read_counts = []
    for value in inputs:
        read_sizes.clear()
        compute(value)
        read_counts.append(sum(read_sizes))
    assert 0 < read_counts[1] < 1.5 * read_counts[0]


@pytest.fixture(scope="module")
def stars():
    """Two star graphs, whose hub degrees differ by a factor of 4."""
    return [make_star(factor * paths.HUB_DEGREE) for factor in (2, 8)]


def test_common_neighbour_sums_do_not_scan_a_hub(read_sizes, stars):
    assert_reads_are_bounded(
        read_sizes, lambda star: paths.sum_common_neighbours(star, star, star, PAIRS), stars
    )


def test_long_path_sums_do_not_scan_a_hub(read_sizes, stars):
    assert_reads_are_bounded(
        read_sizes, lambda star: paths.sum_long_paths(star, star, star, star, PAIRS), stars
    )


def test_candidate_generation_does_not_scan_a_hub(read_sizes, stars):
    generators = [candidates.CandidateGenerator(star, None, count=20, seed=0) for star in stars]
    assert_reads_are_bounded(read_sizes, lambda generate: generate(LEAVES), generators)
