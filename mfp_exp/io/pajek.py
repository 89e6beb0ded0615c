"""Read a Pajek network.

NetworkX parses one list of vertices and one of edges. It would misread any further section,
`*Edgeslist` and comments, so the file is first rewritten in that form.
"""

import re
import shlex

from mfp_exp.errors import InputError
from mfp_exp.io import limits
from mfp_exp.io.graph_files import GraphFile, relabel_nodes

_VERTEX = re.compile(r'(\d+)\s*(?:"([^"]*)"|(\S*))(.*)')
_EDGE_SECTIONS = ("edges", "arcs", "edgeslist", "arcslist", "matrix")
_DRAWING_KEYS = {"id", "x", "y", "shape", "ic", "bc", "lc", "x_fact", "y_fact", "s_size", "bw"}
_DRAWING_KEYS |= {"phi", "r", "q", "la", "lr", "lphi", "fos", "font"}


def read_pajek(text: str, source: str) -> GraphFile:
    """Parse the Pajek network `text`. `source` is the file's name, for messages."""
    import networkx as nx

    vertex_count, section, matrix_row = 0, "network", 0
    labels: dict[str, str] = {}
    vertex_attributes: dict[str, str] = {}
    edges: list[tuple[str, ...]] = []
    arcs: list[tuple[str, ...]] = []
    has_arc_section = False
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line[0] == "%":
            continue
        location, words = f"line {line_number} of {source}", line.split()
        if line[0] == "*":
            section, matrix_row = words[0][1:].lower(), 0
            has_arc_section |= section.startswith(("arcs", "matrix"))
            if section == "vertices" and not vertex_count:
                vertex_count = int(words[1])
                limits.check_node_count(vertex_count, len(text), source)
            elif section not in ("network", *_EDGE_SECTIONS):
                raise InputError(
                    f"{location} starts the Pajek section {words[0]}, which is not supported: "
                    "save one network as a .net file"
                )
        elif section == "vertices" and (vertex := _VERTEX.fullmatch(line)):
            (number,) = _check_vertices([vertex[1]], vertex_count, location)
            labels[number] = vertex[2] or vertex[3] or number
            vertex_attributes[number] = _quote_words(vertex[4])
        elif section in _EDGE_SECTIONS:
            matrix_row += 1
            line_edges = _split_edges(words, section, matrix_row, vertex_count, location)
            (edges if section.startswith("edges") else arcs).extend(line_edges)
        else:
            raise InputError(f"{location} is not a Pajek vertex or edge")
    if arcs:
        arcs += [(second, first, *weight) for first, second, *weight in edges if first != second]
    numbers = list(map(str, range(1, vertex_count + 1)))
    graph = nx.parse_pajek(
        [
            f"*Vertices {vertex_count}",
            *(f"{number} {number} {vertex_attributes.get(number, '')}" for number in numbers),
            "*Arcs" if arcs or (has_arc_section and not edges) else "*Edges",
            *map(" ".join, edges + arcs),
        ]
    )
    for number, attributes in graph.nodes(data=True):
        for key in attributes.keys() & _DRAWING_KEYS:
            del attributes[key]
        attributes["label"] = labels.get(number, number)
    # Writers give each edge of an unweighted graph the weight 1.
    if all(weight == 1 for *_, weight in graph.edges(data="weight", default=1)):
        for *_, attributes in graph.edges(data=True):
            attributes.clear()
    return GraphFile(relabel_nodes(graph))


def _quote_words(text: str) -> str:
    """NetworkX splits a line as a shell does, and so fails on an unpaired apostrophe."""
    return shlex.join(quoted or word for quoted, word in re.findall(r'"([^"]*)"|(\S+)', text))


def _split_edges(
    words: list[str], section: str, matrix_row: int, vertex_count: int, location: str
) -> list[tuple[str, ...]]:
    """Return one line's edges, each as two vertex numbers and an optional weight."""
    if section == "matrix":
        if len(words) != vertex_count or matrix_row > vertex_count:
            raise InputError(f"{location} does not fit a {vertex_count} x {vertex_count} *Matrix")
        entries = enumerate(words, 1)
        return [(str(matrix_row), str(column), value) for column, value in entries if float(value)]
    if section.endswith("list"):
        first, *neighbours = _check_vertices(words, vertex_count, location)
        return [(first, neighbour) for neighbour in neighbours]
    if len(words) < 2:
        raise InputError(f"{location} has a Pajek edge with one endpoint")
    # A word that starts with a letter is a drawing key, such as c for the colour.
    weight = [str(float(word)) for word in words[2:3] if not word[0].isalpha()]
    return [(*_check_vertices(words[:2], vertex_count, location), *weight)]


def _check_vertices(words: list[str], vertex_count: int, location: str) -> list[str]:
    for word in words:
        if not (word.isdecimal() and 1 <= int(word) <= vertex_count):
            raise InputError(
                f"{location} names the Pajek vertex {word[:40]!r}, expected 1 to {vertex_count}"
            )
    return [str(int(word)) for word in words]
