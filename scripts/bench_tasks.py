"""`make bench-tasks`: each task on a small and a large table, from Python and the command line.

Arguments are numbers of nodes. The tables are generated, and no default was designed on them.
"""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import pandas as pd

from mfp_exp import LinkPredictor, NodeClassifier, NodeImputer, NodeRegressor, load
from mfp_exp.privacy.estimates import estimates
from scripts.bench_scale import write_synthetic_table
from scripts.measure import measure_call, measure_command, print_table

SIZES = (1000, 30_000)
PRIVACY_SETTINGS = "epsilon=4 dataset.bounds=[-3,17] dataset.ignore=[c0,c1,c2,c3]"


def make_commands(directory: str) -> dict[str, str]:
    """Return each task's arguments. A later task may read an earlier one's output directory."""
    return {
        "classify": "dataset.label=label",
        "directed": "dataset.label=label dataset.directed=true",
        "regress": "task=regress dataset.label=n1",
        "predict": f"task=predict model={directory}/classify/model",
        "impute": "task=impute",
        "link": "task=link",
        "release": f"task=release dataset.label=label {PRIVACY_SETTINGS}",
        "columns": f"task=release dataset.label=label {PRIVACY_SETTINGS} method.aim=false",
        "estimate": f"task=estimate dataset=release dataset.path={directory}/columns/release",
        "audit": f"task=audit method=private_mfp dataset.label=label {PRIVACY_SETTINGS}",
        "forecast": (
            f"task=forecast task.repeats=1 task.epsilons=[4] dataset.label=label {PRIVACY_SETTINGS}"
        ),
    }


def make_calls(directory: str) -> dict[str, Callable[[], object]]:
    table = pd.read_csv(f"{directory}/nodes.csv"), pd.read_csv(f"{directory}/edges.csv")
    return {
        "classify": lambda: NodeClassifier(label="label", id="id").fit(*table),
        "directed": lambda: NodeClassifier(label="label", id="id", directed=True).fit(*table),
        "regress": lambda: NodeRegressor(label="n1", id="id").fit(*table),
        "predict": lambda: load(f"{directory}/classify/model").predict(*table),
        "impute": lambda: NodeImputer(id="id").fit_transform(*table),
        "link": lambda: LinkPredictor(id="id").fit(*table).suggest(10),
        "estimate": lambda: estimates(f"{directory}/columns/release"),
    }


def main(sizes: list[int]) -> None:
    rows: dict[str, dict[str, Any]] = {}
    for node_count in sizes:
        with tempfile.TemporaryDirectory() as directory:
            *table, _ = write_synthetic_table(directory, node_count)
            for task, arguments in make_commands(directory).items():
                dataset_arguments = [] if "dataset=" in arguments else table
                cost = measure_command(
                    *dataset_arguments, *arguments.split(), f"out={directory}/{task}"
                )
                rows.setdefault(task, {"task": task})[f"command, {node_count:,}"] = cost.seconds
            for task, call in make_calls(directory).items():
                # The first calls also import, and load kernels.
                rows[task][f"Python, {node_count:,}"] = measure_call(
                    call, 1 + (node_count == sizes[0])
                ).seconds
    print_table("Seconds for each task, by the number of nodes", list(rows.values()))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:] or SIZES)))
