"""Identify a file's format by its first bytes, or else by its suffix."""

import re
from enum import Enum
from pathlib import Path

from mfp_exp.errors import InputError
from mfp_exp.io.contents import COMPRESSIONS, UTF8_BOM

HEAD_BYTES = 2**13


class Format(Enum):
    DELIMITED = "delimited text"
    PARQUET = "Parquet"
    WORKBOOK = "Excel workbook"
    JSON = "JSON"
    SIF = "SIF"
    MATRIX_MARKET = "Matrix Market"
    GRAPHML = "GraphML"
    GEXF = "GEXF"
    GML = "GML"
    PAJEK = "Pajek"


# In both tables, a string is the name of a format that has no reader.
_SUFFIXES: dict[Format | str, str] = {
    Format.PARQUET: ".parquet .pq",
    Format.WORKBOOK: ".xlsx .xlsm",
    Format.JSON: ".json .jsonl .ndjson",
    Format.SIF: ".sif",
    Format.MATRIX_MARKET: ".mtx",
    Format.GRAPHML: ".graphml",
    Format.GEXF: ".gexf",
    Format.GML: ".gml",
    "Graphviz DOT": ".dot .gv",
    "UCINET DL": ".dl",
    "GUESS GDF": ".gdf",
    "LEDA": ".gw .lgr .leda",
    "Tulip": ".tlp",
    "Trivial Graph Format (TGF)": ".tgf",
    "Large Graph Layout (LGL)": ".lgl",
    "METIS": ".metis",
    "graph6 or sparse6": ".g6 .s6",
    "Turtle RDF": ".ttl",
    "Feather (Arrow IPC)": ".feather .arrow .arrows .ipc",
    "Python pickle": ".pkl .pickle .gpickle .joblib",
    "PyTorch": ".pt .pth",
    "NumPy (npy or npz)": ".npy .npz",
    "HDF5": ".h5 .hdf5 .hdf .h5ad",
    "SQLite": ".sqlite .sqlite3",
    "SQL": ".sql",
    "R data (RDS or RData)": ".rds .rda .rdata",
    "SAS": ".sas7bdat .xpt",
    "YAML": ".yaml .yml",
    "HTML": ".html .htm",
    "XML": ".xml .xgmml .rdf",
    "PDF": ".pdf",
    "Excel binary (xls or xlsb)": ".xls .xlsb",
    "OpenDocument": ".ods .odt",
    "Word": ".doc .docx",
    "ZIP": ".zip",
    "tar": ".tar .tgz",
}
_FORMAT_BY_SUFFIX = {
    suffix: file_format
    for file_format, suffixes in _SUFFIXES.items()
    for suffix in suffixes.split()
}


def _skip_comments(marker: bytes) -> bytes:
    return rb"(?:\s|(?:%s)[^\r\n]*+)*+" % marker


_XML_PROLOG = rb"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+"
# The first match decides. No pattern may match the first rows of a plain table or edge list.
_SIGNATURES: dict[Format | str, bytes] = {
    Format.PARQUET: rb"PAR1\x15",
    "NumPy (npy or npz)": rb"\x93NUMPY|PK\x03\x04.{26}[\w.-]+\.npy",
    "OpenDocument": rb"PK\x03\x04.{26}mimetype",
    Format.WORKBOOK: rb"PK\x03\x04.*xl/",
    "ZIP": rb"PK\x03\x04",
    "Feather (Arrow IPC)": rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff",
    "Python pickle": rb"\x80[\x02-\x05]",
    "HDF5": rb"\x89HDF",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb".{8}DUCK.\0",
    "R data (RDS or RData)": rb"RD[ABX][23]\n|X\n\0\0\0",
    "Stata": rb"<stata_dta>",
    "SPSS": rb"\$FL[23]@",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC[\0-\x08\x11]",
    "PDF": rb"%PDF-",
    "Excel binary (xls) or encrypted Office": rb"\xd0\xcf\x11\xe0",
    "gzip (without the suffix .gz)": rb"\x1f\x8b",
    "bzip2 (without the suffix .bz2)": rb"BZh\d1AY&SY",
    "Zstandard (without the suffix .zst)": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ",
    "7-Zip": rb"7z\xbc\xaf",
    "tar": rb".{257}ustar(?:\0|  \0)",
    "PNG or JPEG": rb"\x89PNG|\xff\xd8\xff",
    "RTF": rb"\{\\rtf",
    Format.GRAPHML: _XML_PROLOG + rb"<graphml[\s>]",
    Format.GEXF: _XML_PROLOG + rb"<gexf[\s>]",
    "HTML": rb"(?i:\s*<!DOCTYPE html|%s<(?:html|table)(?:\s|>\s*<))" % _XML_PROLOG,
    "XML": rb"\s*<(?:\?xml|!--|[A-Za-z][\w:.-]*(?:\s+[\w:]+=[\"']|><|>[\r\n]\s*<))",
    Format.MATRIX_MARKET: rb"(?i:\s*%%?MatrixMarket\s)",
    Format.PAJEK: _skip_comments(rb"%") + rb"(?i:\*(?:vertices\s+\d|network\s))",
    Format.GML: _skip_comments(rb"#|Creator\s|Version\s") + rb"graph\s*\[\s",
    Format.JSON: rb'\s*(?:\{\s*(?:"|\}\s*[\r\n])|\[\s*[\[{]|\[[^\]\r\n]*,[^\]\r\n]*\]\s*[\r\n]\[)',
    "Python literal": rb"\s*\{\s*'[^']*'\s*:",
    "Graphviz DOT": _skip_comments(rb"#|//|/\*.*?\*/")
    + rb"(?i:(?:strict\s+)?(?:di)?graph\b\s*(?:\"[^\"]*\"|\w+)?\s*\{(?!['}]))",
    "UCINET DL": rb"(?i:\s*dl[\s,]+(?:n|nr|nc|nm|format)\s*=)",
    "GUESS GDF": rb"(?i:\s*nodedef>)",
    "LEDA": _skip_comments(rb"#") + rb"LEDA\.GRAPH",
    "Tulip": rb"\s*\(tlp\s",
    "DIMACS": _skip_comments(rb"c\b") + rb"p (?:edge|col|sp|max|min) +\d+ +\d+",
    "graph6 or sparse6": rb">>(?:graph|sparse)6<<",
    "Turtle RDF": _skip_comments(rb"#") + rb"@prefix\s+\w*:",
    "ARFF": _skip_comments(rb"%") + rb"(?i:@relation\s[^\r\n]*+)" + _skip_comments(rb"%") + b"@",
    "SQL": _skip_comments(rb"--") + rb"(?:CREATE TABLE|INSERT INTO) ",
    "YAML": _skip_comments(rb"#")
    + rb"(?:%YAML|(?:---\s+)?(?:- \w+: |\w+: *\r?\n\s*(?:- |\w+:\s)))",
}
_ADVICE = {"NumPy (npy or npz)": "use dataset=arrays for .npy files"}


def get_suffix_format(path: Path) -> Format:
    """Raise `InputError` if the suffix, after any of a compression, names an unsupported format."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    suffix = (path.with_suffix("") if is_compressed else path).suffix.lower()
    return _require_supported(_FORMAT_BY_SUFFIX.get(suffix, Format.DELIMITED), path)


def detect_format(data: bytes, path: Path) -> Format:
    """Return the format of `data`, the decompressed content of `path`, or raise `InputError`."""
    suffix_format = get_suffix_format(path)
    # A workbook may start with any member of its ZIP archive.
    if suffix_format is Format.WORKBOOK:
        return suffix_format
    head = data[:HEAD_BYTES].removeprefix(UTF8_BOM)
    for file_format, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            if file_format == "XML" and suffix_format in (Format.GRAPHML, Format.GEXF):
                break
            return _require_supported(file_format, path)
    return suffix_format


def _require_supported(file_format: Format | str, path: Path) -> Format:
    if isinstance(file_format, Format):
        return file_format
    advice = _ADVICE.get(file_format, "convert it to CSV, Parquet or GraphML")
    raise InputError(f"{path} is in {file_format} format, which is not supported: {advice}")
