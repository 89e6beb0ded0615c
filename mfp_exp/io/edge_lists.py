"""Edge lists that are not delimited tables: Cytoscape's SIF, and NetworkX's default."""

import re

import pyarrow as pa

from mfp_exp.data.cells import TEXT, Cells
from mfp_exp.errors import InputError
from mfp_exp.io.frames import convert_networkx_to_frames, read_frame_cells

NETWORKX_EDGE = re.compile(rb"(?:#[^\n]*\n)*[^\s,;|]+([ \t,;|])[^\s,;|]+\1\{(?:'.*)?\}\r?(?:\n|\Z)")


def read_sif(text: str, source: str) -> Cells:
    """Read Cytoscape's format: a node, a relation, and any number of neighbours on each line."""
    sources, targets, isolated_ids = [], [], []
    separator = "\t" if "\t" in text else None
    for line_number, line in enumerate(text.splitlines(), 1):
        row = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if len(row) == 2:
            raise InputError(f"line {line_number} of {source} has a relation but no target")
        isolated_ids += row if len(row) == 1 else []
        sources += row[:1] * len(row[2:])
        targets += row[2:]
    columns = [pa.array(sources, TEXT), pa.array(targets, TEXT)]
    return Cells(source, columns, ["source", "target"], isolated_ids=pa.array(isolated_ids, TEXT))


def read_networkx_edges(text: str, separator: str, source: str) -> Cells:
    """Read `write_edgelist`'s default, in which a dict of attributes follows each edge."""
    import networkx as nx

    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    graph = nx.parse_edgelist(lines, None, separator, nx.MultiDiGraph)
    if graph.number_of_edges() < len(lines):
        invalid_line = next(line for line in lines if separator not in line)
        raise InputError(f"{source}: the line {invalid_line[:60]!r} is not an edge")
    return read_frame_cells(convert_networkx_to_frames(graph, None, None)[1], source)
