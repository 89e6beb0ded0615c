"""`make bench-links`: a whole job against a plain PyG autoencoder, and a million nodes.

The first argument selects the section `jobs` or `million`. The others are its datasets or its
number of nodes.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GAE, GCNConv, Sequential
from torch_geometric.transforms import FeaturePropagation, RandomLinkSplit

from mfp_exp.datasets.synthetic import sample_planted_edges
from mfp_exp.experiments.records.store import read_records
from mfp_exp.experiments.tasks.link import link
from scripts.measure import build_job, measure_command, print_table

GRAPHS = ("cora", "citeseer", "pubmed", "photo", "computers")
MISSING_RATE, EPOCHS = 0.995, 200


def run_plain_job(data: Data, learning_rate: float, epochs: int = EPOCHS) -> float:
    """Split, mask, propagate, train, and return the test AUC. It omits validation and MRR."""
    torch.manual_seed(0)
    train, _, test = RandomLinkSplit(
        0.05, 0.1, is_undirected=True, split_labels=True, add_negative_train_samples=False
    )(data)
    x = FeaturePropagation(torch.rand_like(train.x) < MISSING_RATE, 40)(train).x
    first, second = GCNConv(x.shape[1], 32, cached=True), GCNConv(32, 16, cached=True)
    layers = [(first, "x, edges -> x"), torch.nn.ReLU(), (second, "x, edges -> x")]
    model = GAE(Sequential("x, edges", layers))
    optimiser = torch.optim.Adam(model.parameters(), learning_rate)
    for _ in range(epochs):
        optimiser.zero_grad()
        model.recon_loss(model.encode(x, train.edge_index), train.pos_edge_label_index).backward()
        optimiser.step()
    with torch.no_grad():
        z = model.encode(x, train.edge_index)
        return model.test(z, test.pos_edge_label_index, test.neg_edge_label_index)[0]


def _time_call(call: Callable[[], float]) -> tuple[float, float, float]:
    """Return the wall-clock seconds, the CPU seconds, and the result of `call`."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    result = call()
    return time.perf_counter() - wall_start, time.process_time() - cpu_start, result


def _compare_on_dataset(name: str) -> dict[str, Any]:
    job = build_job("task=link", f"dataset={name}", f"sparsity={MISSING_RATE}", "device=cpu")
    graph, learning_rate = job.preprocessor.graph, 0.01 if name in ("cora", "pubmed") else 0.003
    data = Data(torch.tensor(graph.x), torch.from_numpy(graph.adjacency.to_edge_index()[0]).long())
    link(job), run_plain_job(data, learning_rate, 1)
    package_result = _time_call(lambda: link(job).metrics["auc"])
    plain_result = _time_call(lambda: run_plain_job(data, learning_rate))
    row: dict[str, Any] = {"dataset": name, "x faster": plain_result[0] / package_result[0]}
    for unit, package_value, plain_value in zip(
        ("s", "CPU s", "AUC"), package_result, plain_result, strict=True
    ):
        row |= {f"ours, {unit}": package_value, f"plain, {unit}": plain_value}
    return row


def benchmark_jobs(*names: str) -> None:
    """Time from a loaded graph to its test scores, after one warm-up run of each job."""
    title = (
        f"A whole link job at {MISSING_RATE:.1%} missing, on {torch.get_num_threads()} thread(s)"
    )
    print_table(title, list(map(_compare_on_dataset, names or GRAPHS)))


def benchmark_million(size: str = "1000000") -> None:
    """Time the whole command: read a CSV, score held-out edges, refit, suggest and save."""
    node_count, rng = int(size), np.random.default_rng(0)
    # Communities of 100 with uneven degrees, and one node that is linked to a tenth of all.
    edges, _ = sample_planted_edges(node_count, 10 * node_count, node_count // 100, 0.8, 0.5, rng)
    edges[0, : node_count // 10] = 0
    ids = pa.array([f"user{index}" for index in rng.permutation(node_count)])
    with tempfile.TemporaryDirectory() as directory:
        table = pa.table([ids.take(endpoints) for endpoints in edges], ["source", "target"])
        pyarrow.csv.write_csv(table, f"{directory}/edges.csv")
        arguments = "dataset=table", f"dataset.edges={directory}/edges.csv", f"out={directory}/out"
        cost = measure_command("task=link", *arguments, "logger=disabled")
        (record,) = read_records(Path(directory, "out"))
        suggestion_count = pyarrow.csv.read_csv(f"{directory}/out/links.csv").num_rows
    scores = {name: record["metrics"][name] for name in ("auc", "recall", "allocation_recall")}
    row = {
        "s": cost.seconds,
        "peak MB": cost.megabytes,
        "suggestions": f"{suggestion_count:,}",
        **scores,
    }
    print_table(
        f"{record['graph']['nodes']:,} nodes and {record['graph']['edges'] // 2:,} edges from CSV",
        [row],
    )


if __name__ == "__main__":
    sections: dict[str, Any] = {"jobs": benchmark_jobs, "million": benchmark_million}
    for section in sys.argv[1:2] or sections:
        sections[section](*sys.argv[2:])
