"""`make bench-impute`: the imputer against a forest, and on long and wide tables."""

import sys
import tempfile
from functools import partial
from unittest.mock import patch

import numpy as np

from mfp_exp import NodeImputer
from mfp_exp.datasets.synthetic import sample_planted_edges
from mfp_exp.imputation import baselines
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.preprocessing.masks import Mask
from mfp_exp.propagation.out_of_core.workspace import Workspace
from scripts.bench_scale import make_disk_directory, write_synthetic_table
from scripts.measure import (
    build_job,
    compute_geometric_mean,
    measure_call,
    measure_command,
    print_table,
)

TABLES = ("london", "twitch", "county", "amherst", "openflights", "tolokers")
# IterativeImputer's default `max_iter`.
DEFAULT_ROUNDS = 10


def benchmark_forest() -> None:
    def run_imputer(sheet: ColumnTable, imputer: str) -> None:
        estimator = NodeImputer().set_params(imputer=imputer)
        list(estimator.impute_columns(sheet, Workspace(), fit=True))

    rows, ratios = [], []
    for name in TABLES:
        sheet = ColumnTable(
            build_job("task=impute", f"dataset={name}").preprocessor.graph, mask=Mask(0.3)
        )
        # The first call may load or compile kernels.
        default_seconds = measure_call(partial(run_imputer, sheet, "default"), 2).seconds
        tuned_seconds = measure_call(partial(run_imputer, sheet, "forest")).seconds
        with patch.object(baselines, "ROUNDS", DEFAULT_ROUNDS):
            untuned_seconds = measure_call(partial(run_imputer, sheet, "forest")).seconds
        ratios.append(
            {
                f"× {baselines.ROUNDS} rounds": tuned_seconds / default_seconds,
                f"× {DEFAULT_ROUNDS}": untuned_seconds / default_seconds,
            }
        )
        rows.append({"table": name, "ours s": default_seconds, **ratios[-1]})
    means = {key: compute_geometric_mean([ratio[key] for ratio in ratios]) for key in ratios[0]}
    print_table(
        "Against the forest, with 30% hidden", [*rows, {"table": "geometric mean", **means}]
    )


def _generate_factor_table(
    node_count: int, column_count: int, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (x, edges): ten latent factors, one of them homophilous, and 30% missing values."""
    rng = np.random.default_rng(0)
    edges, y = sample_planted_edges(node_count, degree * node_count // 2, 8, 0.8, 0.5, rng)
    factors = np.column_stack([y / 2, rng.normal(size=(node_count, 9))]).astype(np.float32)
    x = factors @ rng.standard_normal((10, column_count), np.float32)
    x += rng.standard_normal(x.shape, np.float32)
    x[rng.random(x.shape, np.float32) < 0.3] = np.nan
    return x, edges


def benchmark_wide() -> None:
    NodeImputer().fit_transform(*_generate_factor_table(2000, 4, 10))
    rows = []
    for column_count in (20, 200, 2000):
        seconds = measure_call(
            partial(NodeImputer().fit_transform, *_generate_factor_table(2000, column_count, 10))
        ).seconds
        rows.append(
            {"columns": column_count, "s": seconds, "ms a column": 1000 * seconds / column_count}
        )
    print_table("2,000 nodes", rows)


def benchmark_long() -> None:
    with tempfile.TemporaryDirectory() as directory:
        cost = measure_command(*write_synthetic_table(directory), "task=impute")
    print_table("1M nodes, 10M edges and 21 columns from CSV", [cost._asdict()])


def benchmark_budgeted() -> None:
    with make_disk_directory() as directory:
        for name, array in zip(
            ("x", "edges"), _generate_factor_table(500_000, 60, 20), strict=True
        ):
            np.save(f"{directory}/{name}.npy", array)
        files = (
            f"dataset.x={directory}/x.npy",
            f"dataset.edges={directory}/edges.npy",
            f"out={directory}",
        )
        cost = measure_command("task=impute", "dataset=arrays", *files, "memory_gb=2")
        missing_count = int(np.isnan(np.load(f"{directory}/features.npy")).sum())
    row = {**cost._asdict(), "missing values left": missing_count}
    print_table("500,000 nodes, 5M edges and 60 columns with memory_gb=2", [row])


if __name__ == "__main__":
    sections = {
        "forest": benchmark_forest,
        "wide": benchmark_wide,
        "long": benchmark_long,
        "budgeted": benchmark_budgeted,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
