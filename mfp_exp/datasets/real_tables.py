"""Published graphs with tabular node features, read from their raw files.

Each loader takes the `label` column, the `schema` of a saved model if there is one, and
`table_options` for `from_frames`. It looks for its files in the data directories, and downloads
absent ones if it has a `url`.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.io import loadmat

from mfp_exp.data.graph import Graph, Split, validate_undirected
from mfp_exp.data.schema import Schema
from mfp_exp.datasets.downloads import fetch_files
from mfp_exp.errors import InputError
from mfp_exp.io.load import from_frames
from mfp_exp.io.node_table import TableGraph

_LONDON_COLUMNS = {
    **{"0ward": "ward", "4edu": "education", "5age": "age", "6gender": "gender"},
    **{"9income": "income", "10populationsize": "population", "2may16": "vote"},
}
# Pages and their links, without the duplicated pages.
_WIKIPEDIA_GRAPHS = ("chameleon", "squirrel")
_AMHERST_COLUMNS = ["status", "gender", "major", "second_major", "dorm", "year", "high_school"]
# The other columns are identifiers, duplicate the location, or are constant.
_AIRPORT_LABEL_KINDS = {
    **dict.fromkeys(["lat", "lon", "altitude", "utc"], "numbers"),
    "dst": "classes",
}


@dataclass(frozen=True, eq=False)
class MultiSplitGraph(TableGraph):
    """A graph with several published splits."""

    splits: tuple[Split, ...] = ()
    """They stay valid when the nodes are sorted by id, because the ids are the row indices."""


def published_split(graph: Graph, seed: int) -> Split:
    """Return the published split whose index is `seed` modulo the number of splits."""
    if not isinstance(graph, MultiSplitGraph):
        raise InputError("protocol=published requires a dataset with several published splits")
    return graph.splits[seed % len(graph.splits)]


def heterophilous(
    folder: str, url: str, label: str, schema: Schema | None = None, **table_options: Any
) -> MultiSplitGraph:
    """Load a graph of Platonov et al. Its columns are unnamed, so `label` only sets a name."""
    has_direction = folder in _WIKIPEDIA_GRAPHS
    name = f"{folder}_filtered_directed.npz" if has_direction else f"{folder}.npz"
    (path,) = fetch_files(f"{folder}/raw", [name], url)
    with np.load(path, allow_pickle=False) as arrays:
        nodes = pd.DataFrame(arrays["node_features"]).add_prefix("feature_")
        numeric = list(nodes)
        nodes[label] = arrays["node_labels"]
        masks = zip(*(arrays[f"{part}_masks"] for part in ("train", "val", "test")), strict=True)
        splits = tuple(Split(*map(np.flatnonzero, parts)) for parts in masks)
        edges = arrays["edges"]
    graph = _build_graph(
        nodes, edges, schema, table_options, label, "classes", has_direction, numeric=numeric
    )
    return MultiSplitGraph(
        **{field.name: getattr(graph, field.name) for field in fields(graph)}, splits=splits
    )


def county(
    url: str,
    label: Literal["income", "education", "unemployment", "election"],
    schema: Schema | None = None,
    **table_options: Any,
) -> TableGraph:
    """Load the United States counties of 2012, by FIPS code, with edges between adjacent ones."""
    names = ["income", "population", "education", "unemployment", "election"]
    adjacency_path, *paths = fetch_files(
        "county/raw", ["adjacency.txt", *(f"{name}.csv" for name in names)], url
    )
    income, population, education, unemployment, votes = map(_read_county_table, paths)
    # A county is named on the first of its rows only.
    pairs = pd.read_csv(adjacency_path, sep="\t", header=None, usecols=[1, 3], encoding="latin-1")
    edges = pairs.ffill().to_numpy(np.int64)
    republican_votes, democratic_votes = votes["gop_2012"], votes["dem_2012"]
    columns = {
        "income": income["MedianIncome2012"],
        "migration": population["R_NET_MIG_2012"],
        "birth": population["R_birth_2012"],
        "death": population["R_death_2012"],
        "education": education["BachelorRate2012"],
        "unemployment": unemployment["Unemployment_rate_2012"],
        "election": (republican_votes - democratic_votes) / (republican_votes + democratic_votes),
    }
    nodes = pd.DataFrame(columns).reindex(pd.Index(np.unique(edges), name="id"))
    return _build_graph(nodes, _deduplicate_edges(edges), schema, table_options, label, "numbers")


def london(
    url: str, label: Literal["vote"], schema: Schema | None = None, **table_options: Any
) -> TableGraph:
    """Load London's wards, with edges between adjacent ones. Wards with no row are dropped."""
    nodes_path, adjacency_path, codes_path = fetch_files(
        "london/raw", ["MaycoordLondon.csv", "W.csv", "code.csv"], url
    )
    nodes = (
        pd.read_csv(nodes_path)[list(_LONDON_COLUMNS)]
        .rename(columns=_LONDON_COLUMNS)
        .set_index("ward")
    )
    wards = pd.read_csv(codes_path, index_col=0).iloc[:, 0]
    has_row = wards.isin(nodes.index).to_numpy()
    borders = pd.read_csv(adjacency_path, index_col=0).to_numpy()[has_row][:, has_row]
    edges = wards[has_row].to_numpy()[_deduplicate_edges(np.argwhere(borders))]
    return _build_graph(nodes, edges, schema, table_options, label, "numbers")


def twitch(
    url: str,
    label: Literal["mature", "days", "views"],
    schema: Schema | None = None,
    **table_options: Any,
) -> TableGraph:
    """Load the Portuguese-language Twitch streamers and their friendships."""
    nodes_path, edges_path = fetch_files(
        "twitch/raw", ["musae_PTBR_target.csv", "musae_PTBR_edges.csv"], url
    )
    # The edges use `new_id`, and `id` is the account's number.
    nodes = pd.read_csv(nodes_path, index_col="new_id").drop(columns="id").rename_axis("id")
    label_kind = "classes" if label == "mature" else "numbers"
    return _build_graph(
        nodes, pd.read_csv(edges_path).to_numpy(), schema, table_options, label, label_kind
    )


def german(
    folder: str, label: Literal["GoodCustomer"], schema: Schema | None = None, **table_options: Any
) -> TableGraph:
    """Load the German credit table, with edges between customers whose rows are similar."""
    nodes_path, edges_path = fetch_files(folder, ["german.csv", "german_edges.txt"], None)
    edges = np.loadtxt(edges_path).astype(np.int64)
    return _build_graph(pd.read_csv(nodes_path), edges, schema, table_options, label, "classes")


def amherst(
    folder: str,
    label: Literal["year", "gender"],
    schema: Schema | None = None,
    **table_options: Any,
) -> TableGraph:
    """Load a college's Facebook friendships. All columns are categorical, and 0 means missing."""
    (path,) = fetch_files(folder, ["Amherst41.mat"], None)
    arrays = loadmat(path)
    nodes = pd.DataFrame(arrays["local_info"], columns=_AMHERST_COLUMNS).astype("Int64")
    edges = _deduplicate_edges(np.column_stack(arrays["A"].nonzero()))
    categorical_columns = [name for name in _AMHERST_COLUMNS if name != label]
    return _build_graph(
        nodes.mask(nodes == 0),
        edges,
        schema,
        table_options,
        label,
        "classes",
        categorical=categorical_columns,
    )


def openflights(
    folder: str, label: str | None = None, schema: Schema | None = None, **table_options: Any
) -> TableGraph:
    """Load airports and their directed routes, weighted by the number of airlines."""
    nodes_path, edges_path = fetch_files(folder, ["nodes.csv", "edges.csv"], None)
    nodes = pd.read_csv(nodes_path, index_col="id")
    if label is not None and label not in _AIRPORT_LABEL_KINDS:
        raise InputError(
            f"dataset.label must be one of {', '.join(_AIRPORT_LABEL_KINDS)}, got {label!r}"
        )
    if label is not None:
        table_options["label_kind"] = _AIRPORT_LABEL_KINDS[label]
    return from_frames(
        nodes[list(_AIRPORT_LABEL_KINDS)],
        pd.read_csv(edges_path),
        schema=schema,
        summarize=True,
        label=label,
        **table_options,
    )


def _read_county_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, thousands=",", encoding="latin-1")


def _deduplicate_edges(pairs: np.ndarray) -> np.ndarray:
    """Return each undirected edge of the E x 2 `pairs` once, without self-loops."""
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)


def _build_graph(
    nodes: pd.DataFrame,
    pairs: np.ndarray,
    schema: Schema | None,
    table_options: dict[str, Any],
    label: str,
    label_kind: str,
    has_direction: bool = False,
    **columns: list[str],
) -> TableGraph:
    """Build the graph with the dataset's `label_kind`, which overrides the task's."""
    directed = table_options.get("directed") or (schema is not None and schema.directed)
    validate_undirected(directed and not has_direction, "this dataset")
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    options = {**table_options, **columns, "label": label, "label_kind": label_kind}
    return from_frames(nodes, edges, schema=schema, summarize=True, **options)
