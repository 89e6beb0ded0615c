"""Open Graph Benchmark node datasets (Hu et al., 2020), read from their raw CSV files."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.csv
from filelock import FileLock

from mfp_exp.data.adjacency import Adjacency
from mfp_exp.data.graph import Graph, Split, validate_undirected
from mfp_exp.datasets.downloads import fetch_files, get_data_directories
from mfp_exp.errors import InputError

MAX_COLUMNS = 1024
# Their files list each edge once, in an arbitrary direction.
UNDIRECTED_ARCHIVES = ("products", "proteins")


def ogb(folder: str, archive: str, split: str, url: str, directed: bool = False) -> Graph:
    """Load an OGB node dataset with its official split.

    Args:
        folder: The dataset's directory under a data directory, as OGB's loader names it.
        archive: The name of the zip file to extract if `folder` has no raw files.
        split: The name of the split's directory, such as "time".
        url: The base URL of the archive.
        directed: Whether to keep edge directions.
    """
    validate_undirected(directed and archive in UNDIRECTED_ARCHIVES, folder)
    root = next(
        (base / folder for base in get_data_directories() if (base / folder / "raw").is_dir()), None
    )
    if root is None:
        (path,) = fetch_files(folder, [f"{archive}.zip"], url)
        root = _extract_archive(path, archive, get_data_directories()[-1] / folder)
    x = _read_csv(root / "raw/node-feat.csv.gz", np.float32)
    y = _read_csv(root / "raw/node-label.csv.gz", np.int64)[:, 0]
    if len(y) != len(x):
        raise InputError(f"{root} has {len(x):,} feature rows but {len(y):,} labels")
    edges = _read_csv(root / "raw/edge.csv.gz", np.int32).T
    adjacency = Adjacency.from_edges(edges, len(x), directed=directed)
    del edges
    split_paths = (root / "split" / split / f"{part}.csv.gz" for part in ("train", "valid", "test"))
    return Graph(
        x,
        adjacency,
        y,
        split=Split(*(np.sort(_read_csv(path, np.int64)[:, 0]) for path in split_paths)),
    )


def _extract_archive(archive: Path, member_directory: str, cache_directory: Path) -> Path:
    cache_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory / ".lock"):
        if not (cache_directory / member_directory).exists():
            with TemporaryDirectory(dir=cache_directory) as temporary_directory:
                try:
                    with ZipFile(archive) as zip_file:
                        zip_file.extractall(temporary_directory)
                except BadZipFile as error:
                    raise InputError(f"{archive} is corrupt: replace or delete it") from error
                Path(temporary_directory, member_directory).rename(
                    cache_directory / member_directory
                )
    return cache_directory / member_directory


def _read_csv(path: Path, dtype: type) -> np.ndarray:
    options = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
    # Arrow infers types from the first rows, and a float column may start with integers.
    column_types = {f"f{column}": pa.from_numpy_dtype(dtype) for column in range(MAX_COLUMNS)}
    try:
        batches = pyarrow.csv.open_csv(
            path, options, None, pyarrow.csv.ConvertOptions(column_types=column_types)
        )
        return np.concatenate([np.column_stack(batch.columns) for batch in batches])
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
