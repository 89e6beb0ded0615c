"""Graph files with node attributes, read through NetworkX, as a node table and an edge list."""

import io
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import Cells, Header
from mfp_exp.encoders.number_formats import NUMBER
from mfp_exp.io.formats import Format
from mfp_exp.io.frames import convert_networkx_to_frames, read_frame_cells, render_series
from mfp_exp.io.ids import UNKNOWN, locate_ids
from mfp_exp.io.options import Options

if TYPE_CHECKING:
    import networkx as nx

_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    "boolean": lambda text: {"true": True, "1": True, "false": False, "0": False}[text.lower()],
}
# A string is matched only so that its content is skipped.
_GML_TOKEN = re.compile(
    r'"[^"]*"|(?P<comment>#[^\r\n]*)'
    r"|(?<![\w.])(?P<mantissa>\d+)(?=[eE][+-]?\d)"
    r"|(?<=[ \t+-])(?P<non_finite>NaN|Inf)(?=\s*[A-Za-z\]#])"
)


@dataclass(frozen=True)
class GraphFile:
    graph: "nx.Graph"
    declared_nodes: Collection[Any] | None = None
    """The nodes that the file lists, unlike those that only its edges name. None means all."""

    def build_cells(
        self, source: str, id_attribute: Any, options: Options
    ) -> tuple[pd.DataFrame, Cells]:
        """Return the declared nodes' attributes, indexed by id, and the edges' cells."""
        nodes, edges = convert_networkx_to_frames(self.graph, id_attribute, options.weight)
        if self.declared_nodes is not None:
            nodes = nodes.loc[[node in self.declared_nodes for node in self.graph]]
        edge_cells = read_frame_cells(edges, source)
        edge_cells.has_generated_names = True
        return nodes, edge_cells

    def choose_id_attribute(self, table_ids: pa.Array, id_name: Any) -> str | None:
        """Return the node attribute that best matches `table_ids`, or None for the nodes' keys."""
        keys, nodes = list(self.graph), self.graph.nodes
        names = Header(sorted({str(name) for key in keys for name in nodes[key]}), "")
        # igraph numbers its nodes, and keeps the user's ids in the attribute `name`.
        is_numbered = all(key in (index, f"n{index}") for index, key in enumerate(keys))
        match_counts: dict[str | None, int] = {}
        preferred = filter(None, [names.get(id_name), names.get("name") if is_numbered else None])
        fallbacks = filter(None, map(names.get, ("name", "label")))
        # A tie goes to the earliest.
        for attribute in dict.fromkeys([*preferred, None, *fallbacks]):
            values = keys if attribute is None else [nodes[key].get(attribute) for key in keys]
            ids = render_series(pd.Series(values, dtype=object))
            if attribute is None or (len(ids.unique()) == len(ids) and "" not in ids.to_pylist()):
                match_counts[attribute] = int((locate_ids(ids, table_ids) != UNKNOWN).sum())
        return max(match_counts, key=match_counts.__getitem__)


def read_xml_graph(data: bytes, file_format: Format, options: Options) -> GraphFile:
    """Read GraphML or GEXF."""
    import networkx as nx

    read, label = (nx.read_gexf, "label") if file_format is Format.GEXF else (nx.read_graphml, None)
    if not options.private:
        return GraphFile(_remove_drawing_attributes(read(io.BytesIO(data)), label))
    # NetworkX would fail on one value that does not fit its key's type, so it reads all as text.
    root = ElementTree.fromstring(data)
    types = _replace_declared_types(root)
    graph = _remove_drawing_attributes(read(io.BytesIO(ElementTree.tostring(root))), label)
    # Writers derive a declared type from the values, so it must not apply to a private one.
    parsers = {
        name: partial(_parse_private_value, decimal=options.decimal)
        if options.is_private(name)
        else _PARSERS.get(declared_type, str)
        for name, declared_type in types.items()
    }
    for attributes in (graph.graph.get("node_default", {}), *graph.nodes.values()):
        for name in attributes.keys() & parsers.keys():
            with suppress(KeyError, ValueError):
                attributes[name] = parsers[name](str(attributes[name]).strip())
    return GraphFile(graph, {node.get("id") for node in root.iterfind(".//{*}node")})


def _parse_private_value(text: str, decimal: str | None) -> str:
    """XML writes a missing number as NaN, and a number with a decimal point."""
    if text.lower() == "nan":
        return ""
    return text.replace(".", ",") if decimal == "comma" and re.fullmatch(NUMBER, text) else text


def read_gml(text: str) -> GraphFile:
    """Parse the GML document `text`."""
    import networkx as nx

    text = _GML_TOKEN.sub(_normalise_gml_token, text)
    return GraphFile(relabel_nodes(nx.parse_gml(text, label=None)))


def _normalise_gml_token(token: re.Match[str]) -> str:
    """Rewrite what NetworkX misreads: igraph's 5e-08, NaN and Inf, and a quote in a comment."""
    if token["comment"]:
        return ""
    if token["mantissa"]:
        return f"{token[0]}.0"
    return token[0].upper() if token["non_finite"] else token[0]


def relabel_nodes(graph: "nx.Graph") -> "nx.Graph":
    """Key the nodes by their attribute `label`, if each has a different one."""
    import networkx as nx

    labels = nx.get_node_attributes(graph, "label")
    if len(set(labels.values())) == len(graph):
        graph = nx.relabel_nodes(graph, labels)
    return _remove_drawing_attributes(graph, "label")


def _remove_drawing_attributes(graph: "nx.Graph", label_name: str | None) -> "nx.Graph":
    for node, attributes in graph.nodes(data=True):
        attributes.pop("viz", None)
        attributes.pop("graphics", None)
        if attributes.get(label_name) == node:
            del attributes[label_name]
    return graph


def _replace_declared_types(root: ElementTree.Element) -> dict[str, str]:
    """Declare each node attribute as a string, and return its former type by name."""
    declarations = [
        (key, "attr.name", "attr.type")
        for key in root.iterfind("{*}key[@attr.name]")
        if key.get("for", "all") in ("node", "all")
    ] + [
        (attribute, "title", "type")
        for attribute in root.iterfind(".//{*}attributes[@class='node']/{*}attribute")
    ]
    types = {}
    for element, name_key, type_key in declarations:
        types[element.attrib[name_key]] = element.get(type_key, "string")
        element.set(type_key, "string")
    return types
