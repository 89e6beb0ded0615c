"""`make gpu`'s timings, against PyG and cuSPARSE on one GPU. Arguments select sections."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from mfp_exp import multi_view, propagate
from mfp_exp.data.adjacency import to_torch_csr
from mfp_exp.experiments.tasks.classify import classify
from scripts import plain
from scripts.bench import PLANETOID, find_available_datasets, get_graph_settings, get_inputs
from scripts.bench_scale import PRODUCTS_SETTINGS
from scripts.measure import build_job, compute_geometric_mean, measure_call, print_table


def measure_seconds(call: Callable[..., object], *arguments: Any, repeats: int = 5) -> float:
    return measure_call(partial(call, *arguments), repeats).seconds


def measure_with_kernel(
    kernel: str, call: Callable[..., object], *arguments: Any, repeats: int = 5
) -> float:
    with patch.dict(os.environ, MFP_KERNEL=kernel):
        return measure_seconds(call, *arguments, repeats=repeats)


def benchmark_library() -> None:
    """The package and PyG start from an edge list on the GPU. The cuSPARSE loop is given Â."""
    rows = []
    for name, settings in get_graph_settings().items():
        job = build_job(*settings, "protocol=holdout", "device=cuda")
        x, edges = get_inputs(job)
        matrix = to_torch_csr(job.preprocessor.graph.adjacency.normalised, x.device)
        package_seconds = measure_with_kernel("triton", multi_view, x, edges)
        pyg_seconds = measure_seconds(plain.compute_pyg_views, x, edges, 10, repeats=3)
        loop_seconds = 10 * measure_seconds(plain.propagate_csr, x, matrix)
        csr_seconds = measure_with_kernel("csr", multi_view, x, edges, repeats=3)
        rows.append(
            {
                "graph": name,
                "multi_view with triton, ms": 1000 * package_seconds,
                "x PyG": pyg_seconds / package_seconds,
                "x cuSPARSE loop": loop_seconds / package_seconds,
                "x csr": csr_seconds / package_seconds,
            }
        )
    print_table(f"Library calls on {torch.cuda.get_device_name()}", rows)


def benchmark_products() -> None:
    job = build_job(*PRODUCTS_SETTINGS, "standardise=false", "device=cuda")
    x, graph = job.preprocessor.observe(job.feature_method).x, job.preprocessor.graph.adjacency
    # Compiles the kernels.
    measure_with_kernel("triton", propagate, x[:2], torch.tensor([[0], [1]]))
    call_arguments = (propagate, x, graph)
    rows = {
        "triton, sending the graph to the GPU": measure_with_kernel(
            "triton", *call_arguments, repeats=1
        ),
        "triton, with the graph there": measure_with_kernel("triton", *call_arguments, repeats=3),
        "csr, with the graph there": measure_with_kernel("csr", *call_arguments, repeats=2),
        "PyG": measure_seconds(
            plain.compute_pyg_views, x, plain.get_edge_index(graph).to(x.device), 1, repeats=2
        ),
    }
    print_table(
        "40 FP steps at ogbn-products' size",
        [{"engine": name, "s": elapsed} for name, elapsed in rows.items()],
    )


def benchmark_jobs() -> None:
    """Time whole jobs. Plain PyG runs as many epochs as the package's job did on the GPU."""

    def measure_job(*settings: str) -> tuple[float, dict[str, Any]]:
        metrics: dict[str, Any] = {}
        cost = measure_call(lambda: metrics.update(classify(build_job(*settings)).metrics))
        return cost.seconds, metrics

    def run_plain_job(name: str, epochs: int) -> None:
        job = build_job(f"dataset={name}", "device=cuda")
        plain.train_gcn(
            job, torch.cat(plain.compute_pyg_views(*get_inputs(job), 10), dim=1), epochs
        )

    for device in ("cpu", "cuda"):
        measure_job("protocol.epochs=2", f"device={device}")
    run_plain_job("synthetic", 2)
    rows: list[dict[str, Any]] = []
    for name in find_available_datasets(*PLANETOID):
        package_seconds, metrics = measure_job(f"dataset={name}", "device=cuda")
        rows.append(
            {
                "graph": name,
                "ours s": package_seconds,
                "epochs": metrics["epochs"],
                "x plain": measure_seconds(run_plain_job, name, metrics["epochs"], repeats=1)
                / package_seconds,
                "x device=cpu": measure_job(f"dataset={name}", "device=cpu")[0] / package_seconds,
            }
        )
    if rows:
        means = {
            key: compute_geometric_mean([row[key] for row in rows])
            for key in ("x plain", "x device=cpu")
        }
        print_table("A whole MFP job, after imports", [*rows, {"graph": "geometric mean", **means}])


if __name__ == "__main__":
    sections = {
        "library": benchmark_library,
        "products": benchmark_products,
        "jobs": benchmark_jobs,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
