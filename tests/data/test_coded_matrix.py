import numpy as np
import pytest

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.coded_matrix import OTHER_CATEGORY, CodedMatrix, build_feature_matrix
from mfp_exp.data.graph import Graph

NAN = np.nan
VALUES = np.array([[2, 1.5, 0], [OTHER_CATEGORY, NAN, 1], [NAN, -1, NAN], [0, 0, 1]], np.float32)
CATEGORY_COUNTS = [3, 0, 2]
DENSE = np.array(
    [[0, 0, 1, 1.5, 1, 0], [0, 0, 0, NAN, 0, 1], [NAN, NAN, NAN, -1, NAN, NAN], [1, 0, 0, 0, 0, 1]],
    np.float32,
)
MATRIX = CodedMatrix(VALUES, np.array(CATEGORY_COUNTS))
KEYS = [
    *(np.s_[:], np.s_[1], np.s_[0, 2], np.s_[:, 3], np.s_[:, :0], np.s_[1:3, 2:5]),
    *(np.s_[[3, 0]], np.s_[:, [5, 2]], np.ix_([2, 0], [3, 2])),
    np.s_[:, np.arange(6) % 2 == 0],
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing_matches_dense_array(key):
    np.testing.assert_array_equal(MATRIX[key], DENSE[key], strict=True)


def test_sparse_form_has_zero_for_missing_values():
    np.testing.assert_array_equal(MATRIX.to_sparse().toarray(), np.nan_to_num(DENSE))


def test_missing_values_read_as_imputed_values():
    imputed_values = np.arange(6, dtype=np.float32) / 10
    matrix = CodedMatrix(VALUES, MATRIX.category_counts, imputed_values)
    np.testing.assert_array_equal(matrix, np.where(np.isnan(DENSE), imputed_values, DENSE))


def test_small_table_is_dense():
    x = build_feature_matrix(VALUES, CATEGORY_COUNTS)
    assert isinstance(x, np.ndarray)
    np.testing.assert_array_equal(x, DENSE)


def test_large_table_costs_only_its_codes():
    x = build_feature_matrix(np.zeros((30_000, 20), np.float32), [250] * 20)
    assert (x.shape, x.nbytes) == ((30_000, 5000), 30_000 * 20 * 4)


def test_subgraph_keeps_codes():
    graph = Graph(MATRIX, Adjacency.from_edges(np.array([[0], [1]]), 4)).subgraph(np.array([0, 2]))
    assert isinstance(graph.x, CodedMatrix)
    np.testing.assert_array_equal(graph.x, DENSE[[0, 2]])
