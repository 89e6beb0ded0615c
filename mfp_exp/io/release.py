"""The files of a release, and loading a release as a dataset."""

import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.cells import Header, match_regex, take_or_empty, trim_text
from mfp_exp.data.graph import UNLABELLED, Column, Graph
from mfp_exp.encoders.columns import MISSING_MARKERS, RawColumn
from mfp_exp.errors import InputError
from mfp_exp.io import files
from mfp_exp.io.arrays import map_npy_file
from mfp_exp.io.data_tables import write_table
from mfp_exp.io.frames import render_series
from mfp_exp.io.ids import UNKNOWN, locate_ids
from mfp_exp.io.labels import convert_to_y, read_label
from mfp_exp.io.reports import Query, decode_reports
from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.utils.atomic import replace_atomically, write_text

FORMAT = 2
FEATURES, VIEWS, MANIFEST, IDS = "features.npy", "views.npy", "manifest.json", "ids.json"
PUBLIC_CSV, PUBLIC_PARQUET = "public.csv", "public.parquet"
RELEASE, UNPROTECTED, GRAPH, LABELS = "release", "unprotected", "graph.npz", "labels.npz"


def write_ids(directory: Path, id_name: str, ids: np.ndarray) -> None:
    """Write `ids` to ids.json exactly, and to ids.csv escaped for spreadsheets."""
    write_text(directory / IDS, json.dumps({id_name: ids.tolist()}))
    write_csv(directory / "ids.csv", pd.DataFrame({id_name: ids}))


def write_public_cells(directory: Path, cells: pd.DataFrame) -> None:
    """Write `cells` to public.parquet exactly, and to public.csv escaped for spreadsheets."""
    if len(cells.columns):
        write_table(directory / PUBLIC_CSV, cells)


def write_unprotected(
    directory: Path,
    release_directory: Path,
    adjacency: Adjacency,
    edge_only_ids: np.ndarray,
    y: np.ndarray | None,
    class_names: np.ndarray | None,
) -> None:
    """Write the edges with the labels, and the labels alone for a recipient who gets no edges.

    `adjacency` numbers the release's nodes first, and then those of `edge_only_ids`.
    """
    edges, weights = adjacency.list_edges()
    names = None if class_names is None else class_names.astype(str)
    labels: dict[str, Any] = {"y": y, "class_names": names}
    edge_arrays: dict[str, Any] = {
        "edges": edges,
        "weights": weights,
        "directed": adjacency.directed or None,
        "edge_only_ids": edge_only_ids.astype(str) if len(edge_only_ids) else None,
    }
    ids_digest = _digest_ids(release_directory)
    for name, arrays in {GRAPH: edge_arrays | labels, LABELS: labels}.items():
        (directory / name).unlink(missing_ok=True)
        if present := {key: array for key, array in arrays.items() if array is not None}:
            with (
                replace_atomically(directory / name) as temporary_path,
                temporary_path.open("wb") as file,
            ):
                np.savez(file, allow_pickle=False, ids_digest=ids_digest, **present)


def _digest_ids(release_directory: Path) -> str:
    """Return a digest of the published ids, which ties an edge or label file to their order."""
    with (release_directory / IDS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Release:
    """A release directory, with its manifest parsed and its features memory-mapped."""

    directory: Path
    manifest: dict[str, Any]
    features: np.ndarray
    queries: list[Query]
    """One for each of the first columns of `features`. Format 1 has none."""

    @classmethod
    def open(cls, path: str | Path) -> "Release":
        """Open a release of format 1 or 2. Raise an `InputError` if it is absent or corrupt."""
        directory = Path(path).expanduser().resolve()
        for name in (MANIFEST, FEATURES, IDS):
            if not (directory / name).is_file():
                raise InputError(f"dataset.path: {directory} has no {name}, so it is not a release")
        try:
            manifest = json.loads((directory / MANIFEST).read_text(encoding="utf-8"))
            version = manifest["format"]
            if is_supported := version in (1, FORMAT):
                queries = [Query(**fields) for fields in manifest.get("reports", ())]
                shape = tuple(manifest["shape"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{directory / MANIFEST} is corrupt: {error!r}") from error
        if not is_supported:
            raise InputError(
                f"{directory} has format {version}, expected 1 or {FORMAT}: upgrade mfp_exp"
            )
        features = map_npy_file(directory / FEATURES)
        if features.shape != shape:
            raise InputError(
                f"{directory / FEATURES} has shape {features.shape}, but its manifest says {shape}"
            )
        return cls(directory, manifest, features, queries)

    def get_public_features(self) -> dict[Column, np.ndarray]:
        """Return each public column's features, of shape (nodes, column width)."""
        columns, start = {}, self.manifest["public_values_start_at"]
        for entry in self.manifest["columns"]:
            if entry["sensitivity"] == "public":
                names = entry.get("indicators")
                column = Column(entry["name"], None if names is None else tuple(names))
                columns[column] = self.features[:, start : start + column.width]
                start += column.width
        return columns

    def read_public_cells(self, name: str) -> pd.Series | None:
        """Return a public column's exact cells, or None if only `features` holds it."""
        path = self.directory / PUBLIC_PARQUET
        try:
            if not path.is_file() or name not in pyarrow.parquet.read_schema(path).names:
                return None
            cells = pd.read_parquet(path, columns=[name])[name]
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is corrupt: {error!r}") from error
        if len(cells) != len(self.features):
            raise InputError(f"{path} has {len(cells):,} rows, expected {len(self.features):,}")
        return cells


@dataclass(frozen=True, eq=False, kw_only=True)
class ReleasedGraph(Graph):
    """A graph whose features are decode_reports from `release`."""

    release: Release


def load_release(
    path: str | Path,
    graph: str | Path | None = None,
    label: str | None = None,
    nodes: str | Path | None = None,
    use_graph: bool = True,
    views: bool | None = None,
    label_kind: str | None = None,
) -> ReleasedGraph:
    """Load a release as a graph whose features are its decoded reports and public columns.

    Args:
        path: The release's directory.
        graph: A graph.npz or labels.npz file. By default both are looked up in the release, and in
            the `unprotected` directory beside it.
        label: The column to predict: one of `nodes`, or else a public column.
        nodes: The recipient's table of labels, with the release's id column.
        use_graph: Whether to use the edges, if there are any.
        views: Whether the features are the propagated views. None uses them if there are no edges.
        label_kind: How to parse `label`. None infers it.
    """
    release = Release.open(path)
    directory, row_count = release.directory, len(release.features)
    ((id_name, ids),) = json.loads((directory / IDS).read_text()).items()
    ids, unprotected = pd.Series(ids, name=id_name, dtype=object), directory.with_name(UNPROTECTED)
    sources = [Path(graph).expanduser()] if graph else [unprotected / LABELS, unprotected / GRAPH]
    arrays: dict[str, np.ndarray] = {}
    for source in (directory / LABELS, directory / GRAPH, *sources):
        arrays |= _read_arrays(source, release) if source.is_file() else {}
    edges = arrays.get("edges") if use_graph else None
    notes = [f"A release at epsilon = {release.manifest['epsilon']:g}"]
    edge_only_ids = [] if edges is None else arrays.get("edge_only_ids", np.empty(0)).tolist()
    if edges is None:
        notes.append("There are no edges, so each node is predicted from its own row")
        adjacency = Adjacency.from_edges(np.empty((2, 0)), row_count)
    else:
        directed, node_count = "directed" in arrays, row_count + len(edge_only_ids)
        adjacency = Adjacency.from_edges(
            edges, node_count, arrays.get("weights"), directed=directed
        )
    public, y, class_names = (
        release.get_public_features(),
        arrays.get("y"),
        arrays.get("class_names"),
    )
    if views is None:
        views = edges is None and (directory / VIEWS).is_file()
    views = views or release.manifest["format"] == 1
    if nodes is not None or label is not None:
        raw = (
            _read_table_label(nodes, label, ids)
            if nodes
            else _read_public_label(release, label, views)
        )
        values = read_label(raw, label_kind or "auto")
        y, names = convert_to_y(values), values.categories
        class_names = None if names is None else np.array(names, object)
        public = {column: x for column, x in public.items() if column.name != raw.name}
    if y is None:
        notes.append(
            f"To train, it needs labels: set dataset.graph to its {GRAPH} or {LABELS}, or "
            "dataset.label to a public column or one of dataset.nodes"
        )
    if views:
        x = _read_views(release)
        columns = tuple(Column(str(index), scalable=False) for index in range(x.shape[1]))
        notes.append("Its columns are propagated already, which method=as_given suits best")
    else:
        public_x = np.hstack([release.features[:, :0], *public.values()])
        x = decode_reports(release.features, release.queries, public_x)
        columns = (*(query.column for query in release.queries), *public)
    if edge_only_ids:
        notes.append(f"{len(edge_only_ids):,} node(s) are only in the edges, with no features")
        x = _pad_missing(x, len(edge_only_ids))
        y = None if y is None else _pad_missing(y, len(edge_only_ids))
    return ReleasedGraph(
        x,
        adjacency,
        y,
        class_names,
        ids=np.append(ids.to_numpy(), np.array(edge_only_ids, object)),
        id_name=id_name,
        named_columns=columns,
        notes=notes,
        warnings=notes[1:] if edges is None and use_graph and y is not None else [],
        release=release,
    )


def _read_views(release: Release) -> np.ndarray:
    if release.manifest["format"] == 1:
        # The raw public values at the end repeat, unscaled, what the columns before them hold.
        return release.features[:, : release.manifest["public_values_start_at"]]
    if not (release.directory / VIEWS).is_file():
        raise InputError(f"dataset.views: {release.directory} was released without task.views=true")
    return map_npy_file(release.directory / VIEWS)


def _pad_missing(values: np.ndarray, row_count: int) -> np.ndarray:
    """Append `row_count` rows of missing features, or of unknown labels."""
    missing = np.nan if values.dtype.kind == "f" else UNLABELLED
    return np.concatenate([values, np.full((row_count, *values.shape[1:]), missing, values.dtype)])


def _read_arrays(path: Path, release: Release) -> dict[str, np.ndarray]:
    row_count = len(release.features)
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a release's {GRAPH} or {LABELS}") from error
    if "y" in arrays and len(arrays["y"]) != row_count:
        raise InputError(
            f"{path} has {len(arrays['y']):,} nodes, and the release has {row_count:,}"
        )
    if "ids_digest" in arrays and arrays["ids_digest"] != _digest_ids(release.directory):
        raise InputError(
            f"{path} belongs to a release with other ids than {release.directory}: set "
            "dataset.graph "
            "to the file that was made with it"
        )
    return arrays


def _read_public_label(release: Release, label: str | None, views: bool) -> RawColumn:
    if views:
        raise InputError(
            f"dataset.label={label} is a public column, from which the views are computed"
        )
    source, public = "the release's public part", release.get_public_features()
    name = Header([column.name for column in public], source).find(label, "dataset.label")
    column, x = next(pair for pair in public.items() if pair[0].name == name)
    values, cells = pd.Series(x[:, 0]), release.read_public_cells(name)
    if cells is not None and (column.categories is not None or _is_self_describing(cells, values)):
        values = cells.where(values.notna())
    elif column.categories is not None:
        values = pd.Series(np.array(column.categories, object)[x.argmax(1)]).where(x.max(1) == 1)
    # Missing markers were resolved when the release was written.
    return RawColumn(name, render_series(values), source, not_missing=MISSING_MARKERS)


def _is_self_describing(cells: pd.Series, features: pd.Series) -> bool:
    """Return whether the cells are integers or words, which parse with no reader settings."""
    text = render_series(cells[features.notna()])
    return bool(match_regex(text, r"^(-?\d+|\pL+)$").all())


def _read_table_label(nodes: str | Path, label: str | None, ids: pd.Series) -> RawColumn:
    """Return the column `label` of the recipient's table `nodes`, in the order of `ids`."""
    if label is None:
        raise InputError("dataset.nodes gives a release its labels, so it needs dataset.label")
    cells = files.read_cells(Path(nodes).expanduser())
    names = cells.take_header()
    header, columns = Header(names, cells.source), dict(zip(names, cells.columns, strict=True))
    table_ids = trim_text(
        columns[header.find(ids.name, "dataset.nodes needs the release's id column")]
    )
    name, rows = header.find(label, "dataset.label"), locate_ids(render_series(ids), table_ids)
    if len(table_ids.unique()) < len(table_ids) or (rows == UNKNOWN).all():
        raise InputError(f"{cells.source} must name some of the release's nodes, each once")
    written = take_or_empty(columns[name], rows)
    return RawColumn(name, written, cells.source, cells.separator, (cells.types or {}).get(name))
