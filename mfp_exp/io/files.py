"""Open a file of any supported format with that format's reader."""

from pathlib import Path

from mfp_exp.data.cells import Cells
from mfp_exp.errors import InputError
from mfp_exp.io import edge_lists, graph_files, limits
from mfp_exp.io.contents import convert_to_utf8, read_bytes, translate_read_errors
from mfp_exp.io.delimited import read_delimited
from mfp_exp.io.escaping import unescape_output_cells
from mfp_exp.io.formats import Format, detect_format, get_suffix_format
from mfp_exp.io.graph_files import GraphFile
from mfp_exp.io.json_files import read_json
from mfp_exp.io.matrices import read_matrix_market
from mfp_exp.io.options import FileOptions, Options
from mfp_exp.io.pajek import read_pajek
from mfp_exp.io.parquet import read_parquet
from mfp_exp.io.workbook import read_workbook


def read_cells(
    path: Path,
    options: Options | None = None,
    file_options: FileOptions | None = None,
    *,
    edges: bool = False,
) -> Cells:
    """Read a node table or, with `edges`, a list of node pairs."""
    content = read_file(path, options or Options(), file_options or FileOptions(), edges=edges)
    if isinstance(content, GraphFile) or content.matrix_index is not None:
        raise InputError(f"{path} holds a whole graph, not a table: give it as dataset.edges")
    return content


def read_file(
    path: Path, options: Options, file_options: FileOptions, *, edges: bool
) -> Cells | GraphFile:
    """`edges` says whether `path` holds the edges, and not the node table."""
    # An unsupported suffix is reported without reading the file.
    get_suffix_format(path)
    source = str(path)
    # Of an edge file, only a graph's node attributes can be private.
    table_options = Options(decimal=options.decimal) if edges else options
    with translate_read_errors(path):
        data = read_bytes(path)
        match file_format := detect_format(data, path):
            case Format.PARQUET:
                return read_parquet(data, path, is_edge_list=edges)
            case Format.WORKBOOK:
                return read_workbook(data, path, file_options.sheet, table_options)
            case Format.GRAPHML | Format.GEXF:
                return graph_files.read_xml_graph(data, file_format, options)
        # An edge list is often a program's plain output, beside a table from a spreadsheet.
        data = convert_to_utf8(data, path, file_options.encoding, prefer_utf8=edges)
        if file_options.encoding:
            file_format = detect_format(data, path)
        # Their libraries do not take a lone carriage return for a line's end.
        if file_format in (Format.JSON, Format.MATRIX_MARKET) and b"\n" not in data:
            data = data.replace(b"\r", b"\n")
        if file_format is Format.JSON:
            return read_json(data, source, options, table_options)
        if file_format is Format.GML:
            return graph_files.read_gml(data.decode())
        limits.check_line_lengths(data, source)
        match file_format:
            case Format.MATRIX_MARKET:
                return read_matrix_market(data, source, directed=options.directed)
            case Format.PAJEK:
                return read_pajek(data.decode(), source)
            case Format.GRAPHML | Format.GEXF:
                raise InputError(
                    f"{path} is {file_format.value}: name it *.{file_format.value.lower()}"
                )
            case Format.SIF if edges:
                return edge_lists.read_sif(data.decode(), source)
        if edges and (first_edge := edge_lists.NETWORKX_EDGE.match(data)):
            return edge_lists.read_networkx_edges(data.decode(), first_edge[1].decode(), source)
        cells = read_delimited(
            data, source, file_options.separator, file_options.quote, table_options
        )
        if b"'" in data:
            unescape_output_cells(cells, path)
        return cells
