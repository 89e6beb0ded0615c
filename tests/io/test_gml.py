"""GML as igraph writes it, whose numbers are outside the grammar that NetworkX parses."""

import numpy as np
import pytest

from mfp_exp.io.graph_files import read_gml
from mfp_exp.io.load import from_files


def read_igraph_gml(directory, value="1", weight="2", label="b"):
    """Read a path of three nodes. The arguments are the literals of its second node and edge."""
    path = directory / "graph.gml"
    path.write_text(
        'Creator "igraph version 0.10"\nVersion 1\ngraph\n[\n  directed 0\n  # a 5" comment\n'
        '  node\n  [\n    id 0\n    label "a"\n    p1e5 0.25\n  ]\n'
        f'  node\n  [\n    id 1\n    label "{label}"\n    p1e5 {value}\n  ]\n'
        '  node [ id 2 label "c" p1e5 0.5 ]\n'
        "  edge [ source 0 target 1 weight 3 ]\n"
        f"  edge [ source 1 target 2 weight {weight}]\n]\n"
    )
    return from_files(edges=path)


@pytest.mark.parametrize(
    "literal", ["5e-08", "-5e-08", "1e+05", "2E3", "1.5e-08", "12.25e2", "NaN"]
)
def test_a_node_attribute_keeps_its_value(tmp_path, literal):
    graph = read_igraph_gml(tmp_path, value=literal)
    assert graph.feature_names == ["p1e5"]
    np.testing.assert_allclose(graph.x[:, 0], [0.25, float(literal), 0.5], rtol=1e-6)


def test_a_weight_with_an_exponent_keeps_its_value(tmp_path):
    weights = read_igraph_gml(tmp_path, weight="5e-08").adjacency.list_edges()[1]
    np.testing.assert_allclose(weights, [3, 5e-08], rtol=1e-6)


@pytest.mark.parametrize("label", ["5e-08", "p 5e-08 # NaN ]"])
def test_a_string_is_not_rewritten(tmp_path, label):
    assert read_igraph_gml(tmp_path, label=label).ids.tolist() == ["a", label, "c"]


@pytest.mark.parametrize("literal", ["Inf", "-Inf"])
def test_infinity_is_parsed(literal):
    graph = read_gml(f"graph [ node [ id 0 Inf 1 x {literal} ] ]").graph
    assert graph.nodes[0] == {"Inf": 1, "x": float(literal)}
