"""`make bench`: this package against plain PyG. Arguments select sections."""

import sys
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from mfp_exp import InputError, multi_view, propagate
from mfp_exp.data.target import ClassificationTarget, Labels
from mfp_exp.estimators.presets import require_node_learner
from mfp_exp.experiments.records.store import read_records
from mfp_exp.experiments.tasks.classify import classify
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.learners import Training
from mfp_exp.model_selection.splits import get_labels
from mfp_exp.nn import panels
from mfp_exp.propagation.engine import diffuse
from mfp_exp.propagation.plan import Diffusion
from scripts import plain
from scripts.measure import (
    Cost,
    build_job,
    compute_geometric_mean,
    measure_call,
    measure_command,
    measure_python,
    measure_read_bandwidth,
    print_table,
)

PLANETOID = ("cora", "citeseer", "pubmed")
# The tiled CSR loop is timed at each of these, and the fastest is reported.
TILE_WIDTHS = (16, 32, 128)
IMPORTS = "import torch, pytorch_lightning"
SYNTHETIC_SHAPES = {
    "500 x 16, uniform": (500, 16, 0),
    "20,000 x 64, heavy-tailed": (20_000, 64, 0.5),
    "200,000 x 64, heavy-tailed": (200_000, 64, 0.5),
    "150,000 x 48, uniform": (150_000, 48, 0),
    "200,000 x 64, uniform": (200_000, 64, 0),
    "1,000,000 x 2, heavy-tailed": (1_000_000, 2, 0.5),
}


def make_synthetic_settings(node_count: int, feature_count: int, tail: float) -> tuple[str, ...]:
    return (
        f"dataset.num_nodes={node_count}",
        f"dataset.num_features={feature_count}",
        f"dataset.tail={tail}",
    )


@cache
def find_available_datasets(*names: str) -> list[str]:
    try:
        return [name for name in names if build_job(f"dataset={name}")]
    except InputError as error:
        print(f"Skipping the real datasets: {error}")
        return []


def get_inputs(job: Job) -> tuple[torch.Tensor, torch.Tensor]:
    x = job.preprocessor.observe(job.feature_method).x
    return x, plain.get_edge_index(job.preprocessor.graph.adjacency).to(x.device)


def get_graph_settings() -> dict[str, tuple[str, ...]]:
    """Return the settings of each available real graph and each synthetic one, by name."""
    real = {
        name: (f"dataset={name}",)
        for name in find_available_datasets(*PLANETOID, "photo", "computers")
    }
    return real | {
        name: make_synthetic_settings(*shape) for name, shape in SYNTHETIC_SHAPES.items()
    }


def benchmark_library() -> None:
    """Time the functions. On synthetic graphs, PyG runs one view and its time is scaled by 10."""
    real_names = [name for name in get_graph_settings() if name not in SYNTHETIC_SHAPES]
    rows: list[dict[str, Any]] = []
    for name, settings in get_graph_settings().items():
        x, edges = get_inputs(build_job(*settings, "protocol=holdout"))
        view_count = 10 if name in real_names else 1
        repeats = 20 if len(x) < 1000 else 3 if x.numel() < 2e6 else 2
        for call in (multi_view, propagate):
            call(x[:, :64], edges, gamma=1)
        multi_view_cost, propagate_cost = (
            measure_call(partial(call, x, edges), repeats) for call in (multi_view, propagate)
        )
        pyg_cost = measure_call(
            partial(plain.compute_pyg_views, x, edges, view_count),
            1 if name in real_names else repeats,
        )
        column_count = x.shape[1]
        loop_seconds, *tiled_seconds = (
            measure_call(partial(plain.propagate_tiled, x, edges, width), repeats).seconds
            for width in (column_count, *(width for width in TILE_WIDTHS if width < column_count))
        )
        rows.append(
            {
                "graph": name,
                "multi_view s": multi_view_cost.seconds,
                "x PyG": pyg_cost.seconds * 10 / view_count / multi_view_cost.seconds,
                "peak / output": multi_view_cost.megabytes / (40e-6 * x.numel()),
                "propagate s": propagate_cost.seconds,
                "x CSR loop": loop_seconds / propagate_cost.seconds,
                "x tiled loop": min([loop_seconds, *tiled_seconds]) / propagate_cost.seconds,
            }
        )
    if real_names:
        ratios = [name for name in rows[0] if name.startswith("x ")]
        means = {
            key: compute_geometric_mean([row[key] for row in rows[: len(real_names)]])
            for key in ratios
        }
        rows.insert(len(real_names), {"graph": "geometric mean", **means})
    print_table("Library calls", rows)


def benchmark_epochs() -> None:
    """Time one epoch as the difference of a long and a short run, so that set-up cancels."""
    cases: list[tuple[str, str, tuple[str, ...]]] = [
        (name, protocol, (f"dataset={name}",))
        for protocol in ("benchmark", "holdout")
        for name in find_available_datasets(*PLANETOID)
    ]
    cases += [
        (name, "benchmark", make_synthetic_settings(*SYNTHETIC_SHAPES[name]))
        for name in list(SYNTHETIC_SHAPES)[:3]
    ]
    rows = []
    for name, protocol, settings in cases:
        job = build_job(*settings, f"protocol={protocol}")
        observed, graph = job.preprocessor.observe(job.feature_method), job.preprocessor.graph
        data = replace(observed, x=job.feature_method.features(observed))
        train, validation, _ = (Labels.from_array(get_labels(graph), nodes) for nodes in job.split)
        training = Training(ClassificationTarget(graph.num_classes), train, validation)

        def measure_package(
            epoch_count: int, job: Job = job, data: Any = data, training: Training = training
        ) -> Cost:
            shortened = replace(training, trainer={"max_epochs": epoch_count})
            return measure_call(partial(require_node_learner(job.classifier).fit, data, shortened))

        def measure_plain(epoch_count: int, job: Job = job, data: Any = data) -> Cost:
            return measure_call(partial(plain.train_gcn, job, data.x, epoch_count))

        measure_package(2), measure_plain(1)
        package_cost, plain_cost = measure_package(43), measure_plain(13)
        package_seconds = (package_cost.seconds - measure_package(3).seconds) / 40
        plain_seconds = (plain_cost.seconds - measure_plain(3).seconds) / 10
        times = {
            "ours ms": 1000 * package_seconds,
            "plain ms": 1000 * plain_seconds,
            "ratio": plain_seconds / package_seconds,
        }
        memory = {"ours MB": package_cost.megabytes, "plain MB": plain_cost.megabytes}
        rows.append({"graph": name, "protocol": protocol, **times, **memory})
    print_table("One MFP epoch", rows)


def benchmark_jobs() -> None:
    """Time whole jobs. Plain PyG runs as many epochs as the package's job did."""
    classify(build_job("protocol.epochs=2"))
    rows: list[dict[str, Any]] = []
    for name in find_available_datasets(*PLANETOID):
        start_time = time.perf_counter()
        job = build_job(f"dataset={name}")
        epoch_count = classify(job).metrics["epochs"]
        package_seconds, start_time = time.perf_counter() - start_time, time.perf_counter()
        plain.train_gcn(
            job, torch.cat(plain.compute_pyg_views(*get_inputs(job), 10), dim=1), epoch_count
        )
        plain_seconds = time.perf_counter() - start_time
        rows.append(
            {
                "graph": name,
                "ours s": package_seconds,
                "plain s": plain_seconds,
                "ratio": plain_seconds / package_seconds,
            }
        )
    if rows:
        mean = {
            "graph": "geometric mean",
            "ratio": compute_geometric_mean([row["ratio"] for row in rows]),
        }
        print_table("A whole MFP job, after imports", [*rows, mean])


def benchmark_commands() -> None:
    tiny_arguments = " ".join(make_synthetic_settings(200, 8, 0.5)) + " protocol.epochs=1"
    cases = {"--help": "--help", "the built-in graph": "dataset=synthetic"}
    cases |= {
        f"{count} one-epoch jobs": f"-m {tiny_arguments} seed=range({count})" for count in (10, 60)
    }
    rows = []
    with tempfile.TemporaryDirectory() as output_directory:
        costs = {
            name: measure_command(*text.split(), f"out={output_directory}/{index}")
            for index, (name, text) in enumerate(cases.items())
        }
        if find_available_datasets("cora"):
            cora_arguments = (
                "method=mfp",
                "dataset=cora",
                "protocol.epochs=1",
                f"out={output_directory}",
            )
            pairs = [
                (measure_python("-c", IMPORTS), measure_command(*cora_arguments)) for _ in range(3)
            ]
            costs[IMPORTS], costs["one epoch on Cora"] = map(min, zip(*pairs, strict=True))
    for name, cost in costs.items():
        rows.append({"command": name, "s": cost.seconds, "peak MB": cost.megabytes})
    print_table("The command line, imports included", rows)


def benchmark_baselines() -> None:
    """Time each leaderboard job in a subprocess, whose peak memory includes the libraries."""

    def measure_job(dataset: str, method: str) -> Cost:
        with tempfile.TemporaryDirectory() as output_directory:
            cost = measure_command(
                f"dataset={dataset}",
                f"method={method}",
                "logger=disabled",
                f"out={output_directory}",
            )
            return Cost(
                read_records(Path(output_directory))[0]["metrics"]["seconds"], cost.megabytes
            )

    rows = []
    for name in find_available_datasets(*PLANETOID):
        for method in ("fp", "mfp", "pcfi", "fisf", "mfp_plus"):
            seconds, peak = measure_job(name, method)
            rows.append({"graph": name, "method": method, "s": seconds, "peak MB": peak})
    if rows:
        print_table("The leaderboard's jobs", rows)


def benchmark_limits() -> None:
    """Compare each kernel's throughput with the machine's peak on a simpler kernel."""
    rows = []
    for name in find_available_datasets("cora", "pubmed", "computers"):
        job = build_job(f"dataset={name}", "protocol=holdout")
        x, graph = get_inputs(job)[0], job.preprocessor.graph.adjacency
        seconds = measure_call(partial(diffuse, x, graph, Diffusion(steps=40)), 3).seconds
        rate = 40 * 4 * x.shape[1] * (len(graph.indices) + len(x)) / seconds
        limit = measure_read_bandwidth(torch.get_num_threads() * 2 * 128 * len(x))
        rows.append(
            {"kernel": f"diffusion, {name}, GB/s", "ours": rate / 1e9, "limit": limit / 1e9}
        )
    square, wide, weight = (
        torch.rand(3000, 3000),
        panels.allocate_panels(3000, 14400) + 1,
        torch.rand(14400, 64),
    )
    peak = 2 * 3000**3 / measure_call(lambda: square.numpy() @ square.numpy(), 3).seconds
    time.sleep(0.5)
    seconds = measure_call(partial(panels.multiply, wide, 3000, weight.numpy()), 5).seconds
    rows.append(
        {
            "kernel": "first layer, GFLOP/s",
            "ours": 2 * 3000 * weight.numel() / seconds / 1e9,
            "limit": peak / 1e9,
        }
    )
    print_table("Limits", rows)


if __name__ == "__main__":
    sections = {
        "library": benchmark_library,
        "epochs": benchmark_epochs,
        "jobs": benchmark_jobs,
        "commands": benchmark_commands,
        "peers": benchmark_baselines,
        "limits": benchmark_limits,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
