"""The Planetoid, Amazon and MixHop graphs, read from their published raw files."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph
from mfp_exp.datasets.downloads import fetch_files
from mfp_exp.errors import InputError


def planetoid(folder: str, url: str) -> Graph:
    """Load Cora, CiteSeer or PubMed from `folder`/raw, downloading absent files from `url`."""
    parts = ("allx", "tx", "ally", "ty", "graph", "test.index")
    *pickles, test_index_path = fetch_files(
        f"{folder}/raw", [f"ind.{folder.lower()}.{part}" for part in parts], url
    )
    other_x, test_x, other_y, test_y, neighbours = map(_unpickle, pickles)
    # Citeseer's test ids have gaps. Those nodes keep zero features and class 0, as in PyG.
    rows = np.concatenate([np.arange(other_x.shape[0]), np.loadtxt(test_index_path, dtype=int)])
    x = np.zeros((rows.max() + 1, other_x.shape[1]), np.float32)
    y = np.zeros(len(x), np.int64)
    x[rows] = sp.vstack([other_x, test_x]).toarray()
    y[rows] = np.vstack([other_y, test_y]).argmax(axis=1)
    return Graph(x, _build_adjacency(neighbours, len(x)), y)


def mixhop(homophily: float, url: str) -> Graph:
    """Load the MixHop graph with this `homophily`, downloading absent files from `url`."""
    if homophily not in [tenths / 10 for tenths in range(10)]:
        raise InputError(f"homophily must be one of 0.0, 0.1, ..., 0.9 for mixhop, got {homophily}")
    names = [f"ind.n5000-h{homophily:.1f}-c10.{part}" for part in ("allx", "ally", "graph")]
    features, labels, neighbours = fetch_files(f"0{round(homophily * 10)}/raw", names, url)
    x = np.load(features).astype(np.float32)
    y = np.load(labels).argmax(axis=1)
    return Graph(x, _build_adjacency(_unpickle(neighbours), len(x)), y)


def amazon(folder: str, url: str) -> Graph:
    """Load Photo or Computers from `folder`/raw, downloading an absent file from `url`."""
    (path,) = fetch_files(f"{folder}/raw", [f"amazon_electronics_{folder.lower()}.npz"], url)
    try:
        # Nothing here is unpickled, and the archive's checksums detect corruption.
        with np.load(path, allow_pickle=False) as arrays:
            features, adjacency_matrix = (_read_csr(arrays, prefix) for prefix in ("attr", "adj"))
            y = arrays["labels"].astype(np.int64)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path} is corrupt ({error}): replace or delete it") from error
    x = (features > 0).toarray().astype(np.float32)
    return Graph(x, Adjacency.from_edges(np.stack(adjacency_matrix.nonzero()), len(x)), y)


def _read_csr(arrays: Any, prefix: str) -> sp.csr_array:
    parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
    return sp.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))


def _unpickle(path: Path) -> Any:
    with warnings.catch_warnings():
        # The files name SciPy and NumPy classes by their former paths.
        warnings.simplefilter("ignore")
        return pickle.loads(path.read_bytes(), encoding="latin1")


def _build_adjacency(neighbours: dict[int, list[int]], num_nodes: int) -> Adjacency:
    pairs = [
        (node, neighbour)
        for node, node_neighbours in neighbours.items()
        for neighbour in node_neighbours
    ]
    return Adjacency.from_edges(np.array(pairs).T, num_nodes)
