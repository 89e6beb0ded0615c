"""`make bench-scale`: a generated graph of ogbn-products' size, and a table of a million rows."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch

from mfp_exp.data.adjacency import to_torch_csr
from mfp_exp.datasets.synthetic import sample_planted_edges, synthetic
from mfp_exp.experiments.records.store import read_records
from mfp_exp.io.load import from_files
from mfp_exp.model_selection.splits import get_labels
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.propagation import cpu
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion
from scripts import plain
from scripts.measure import (
    build_job,
    measure_call,
    measure_command,
    measure_read_bandwidth,
    print_table,
)

NODE_COUNT, DEGREE = 2_450_000, 50.7
# The split fractions of ogbn-products.
SPLIT_SETTINGS = (
    "protocol=stratified",
    "protocol.split.train=0.08",
    "protocol.split.validation=0.02",
)
PRODUCTS_SETTINGS = (
    *(f"dataset.num_nodes={NODE_COUNT}", f"dataset.degree={DEGREE}"),
    *("dataset.num_features=100", "dataset.num_classes=47"),
    *SPLIT_SETTINGS,
)
# Every step costs the same, so the slower variants run a few and are scaled to 40.
SAMPLED_STEPS = 4


def benchmark_propagation() -> None:
    job = build_job(*PRODUCTS_SETTINGS, "standardise=false", "device=cpu")
    x, graph = job.preprocessor.observe(job.feature_method).x, job.preprocessor.graph.adjacency

    def time_steps(steps: int) -> float:
        return measure_call(partial(diffuse, x, graph, Diffusion(steps=steps))).seconds

    def extrapolate_to_40_steps(time_call: Callable[[int], float]) -> float:
        one_step_seconds = time_call(1)
        return (
            one_step_seconds
            + (time_call(1 + SAMPLED_STEPS) - one_step_seconds) * 39 / SAMPLED_STEPS
        )

    with patch.object(cpu, "MIN_CLUSTERING_WORK", np.inf):
        rows = {
            "ours, without clustering": measure_call(
                partial(graph.get_layout, clustered=False)
            ).seconds
        }
        rows["ours, without clustering"] += extrapolate_to_40_steps(time_steps)
    reordering = measure_call(partial(graph.get_layout, clustered=True)).seconds
    rows["ours"] = reordering + time_steps(40)
    matrix = to_torch_csr(graph.normalised, x.device)
    rows["torch CSR loop"] = extrapolate_to_40_steps(
        lambda steps: measure_call(partial(plain.propagate_csr, x, matrix, steps)).seconds
    )
    traffic, limit = 40 * 4 * 100 * (len(graph.indices) + NODE_COUNT), measure_read_bandwidth(2**31)
    print_table(
        f"40 FP steps on {len(graph.indices) - NODE_COUNT:,} edges. "
        f"Clustering took {reordering:.1f} s. Memory reads at {limit / 1e9:.1f} GB/s",
        [
            {
                "engine": name,
                "s": seconds,
                "x the loop": rows["torch CSR loop"] / seconds,
                "fraction of bandwidth": traffic / seconds / limit,
            }
            for name, seconds in rows.items()
        ],
    )


def benchmark_linearity() -> None:
    rows = []
    for degree, column_count in [(5, 32), (50, 32), (5, 320)]:
        graph = synthetic(
            num_nodes=NODE_COUNT // 4, num_features=column_count, num_classes=47, degree=degree
        )
        x = Mask(0.99).apply(graph.x, 0, torch.empty(graph.x.shape))
        graph.adjacency.get_layout(clustered=True)
        seconds = measure_call(partial(diffuse, x, graph.adjacency, Diffusion(steps=40))).seconds
        edge_count = len(graph.adjacency.indices)
        rate = {"ns per edge, column and step": 1e9 * seconds / (edge_count * column_count * 40)}
        rows.append({"edges": f"{edge_count:,}", "columns": column_count, "s": seconds, **rate})
    print_table(f"40 FP steps on {NODE_COUNT // 4:,} nodes", rows)


def _run_with_memory_limit(*settings: str, output_directory: str) -> tuple[float, dict[str, Any]]:
    """Run a job whose allocations are limited to 6 GB, excluding memory-mapped files."""
    cost = measure_command(
        *settings, "memory_gb=6", f"out={output_directory}", prefix=("prlimit", "--data=6000000000")
    )
    return cost.seconds, read_records(Path(output_directory))[0]["metrics"]


def benchmark_capped() -> None:
    rows = []
    for method in ("mfp", "zero"):
        with make_disk_directory() as output_directory:
            seconds, metrics = _run_with_memory_limit(
                *PRODUCTS_SETTINGS,
                f"method={method}",
                "classifier=sign",
                output_directory=output_directory,
            )
        times = {name: metrics[name] for name in ("propagate_seconds", "train_seconds")}
        error = {"% of test nodes wrong": 100 * (1 - metrics["accuracy"])}
        rows.append({"method": method, "s": seconds, **times, **error})
    print_table("Classification under a hard cap of 6 GB", rows)


def make_disk_directory() -> tempfile.TemporaryDirectory[str]:
    # The system's temporary directory may be in memory (tmpfs).
    return tempfile.TemporaryDirectory(dir="outputs")


def _write_masked_arrays(directory: str) -> tuple[str, ...]:
    """Write the graph as .npy files with 50% missing values, and return the dataset settings."""
    graph = synthetic(num_nodes=NODE_COUNT, num_features=100, num_classes=47, degree=DEGREE)
    x = Mask(0.5).apply(graph.x, 0, torch.empty(graph.x.shape)).numpy()
    arrays = {"x": x, "edges": graph.adjacency.list_edges()[0], "y": get_labels(graph)}
    for name, array in arrays.items():
        np.save(f"{directory}/{name}.npy", array)
    return "dataset=arrays", *(f"dataset.{name}={directory}/{name}.npy" for name in arrays)


def benchmark_release() -> None:
    with make_disk_directory() as directory:
        settings = *_write_masked_arrays(directory), "task=release", "dataset.bounds=[-3,3]"
        seconds, metrics = _run_with_memory_limit(*settings, output_directory=directory)
        size = Path(directory, "release", "features.npy").stat().st_size / 1e9
        row = {"s": seconds, "columns": metrics["released_features"], "GB": size}
        print_table("task=release under a hard cap of 6 GB", [row])


def write_synthetic_table(directory: str, node_count: int = 1_000_000) -> tuple[str, ...]:
    """Write nodes.csv and edges.csv to `directory`, and return the job's settings.

    The table has text ids, 16 numeric and 4 categorical columns, a label, and a third of its values
    missing.
    """
    rng = np.random.default_rng(0)
    edges, y = sample_planted_edges(node_count, 10 * node_count, 8, 0.8, 0.5, rng)
    ids = pa.array([f"user{index}" for index in rng.permutation(node_count)])
    columns = {
        f"n{column_index}": (y * (column_index % 3) + rng.normal(size=node_count)).round(4)
        for column_index in range(16)
    }
    categories = np.array(list("abcdefgh"))
    columns |= {
        f"c{column_index}": categories[(y + (rng.random(node_count) < 0.2 * column_index)) % 8]
        for column_index in range(4)
    }
    columns["label"] = categories[np.where(rng.random(node_count) < 0.3, rng.permutation(y), y) % 5]
    # One node is linked to all others.
    edges[:, :node_count] = np.stack([np.zeros(node_count), np.arange(node_count)])
    masked_columns = {
        name: pa.array(values, mask=rng.random(node_count) < 1 / 3)
        for name, values in columns.items()
    }
    files = f"{directory}/nodes.csv", f"{directory}/edges.csv"
    pyarrow.csv.write_csv(pa.table({"id": ids, **masked_columns}), files[0])
    edge_table = pa.table([ids.take(endpoints) for endpoints in edges], ["source", "target"])
    pyarrow.csv.write_csv(edge_table, files[1])
    arguments = f"dataset.nodes={files[0]}", f"dataset.edges={files[1]}", "dataset.id=id"
    return "dataset=table", *arguments, f"out={directory}/out"


def benchmark_tables() -> None:
    with tempfile.TemporaryDirectory() as directory:
        settings = write_synthetic_table(directory)
        files = f"{directory}/nodes.csv", f"{directory}/edges.csv"
        costs = {"load": measure_call(partial(from_files, *files, id="id"))}
        costs["task=classify"] = measure_command(*settings, "dataset.label=label")
    rows = [
        {"step": name, "s": cost.seconds, "peak MB": cost.megabytes} for name, cost in costs.items()
    ]
    print_table("1M nodes, 10M edges and 20 columns from CSV", rows)


if __name__ == "__main__":
    sections = {
        "tables": benchmark_tables,
        "linearity": benchmark_linearity,
        "propagation": benchmark_propagation,
        "capped": benchmark_capped,
        "release": benchmark_release,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
