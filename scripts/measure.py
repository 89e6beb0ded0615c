"""Timing, peak memory and tables for the benchmarks. Memory is read from Linux's /proc."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from hydra import compose, initialize_config_dir

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.assemble import assemble_job
from mfp_exp.cli.config import resolve_config
from mfp_exp.experiments.report.output import format_markdown_table
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.run import CONFIG_DIRECTORY
from mfp_exp.utils.threads import run_over_range


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """For a call, the peak increase in resident memory. For a command, the total peak."""


def _read_status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


def measure_call(call: Callable[[], object], repeats: int = 1) -> Cost:
    """Return the minimum time over `repeats` calls, and the memory of the first."""
    costs = []
    # Let the previous call's idle threads stop spinning. Between repeats they keep spinning.
    time.sleep(0.05)
    for _ in range(repeats):
        Path("/proc/self/clear_refs").write_text("5")
        initial_megabytes, start_time = _read_status_megabytes("VmRSS"), time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        costs.append(
            Cost(
                time.perf_counter() - start_time,
                _read_status_megabytes("VmHWM") - initial_megabytes,
            )
        )
    return Cost(min(costs).seconds, costs[0].megabytes)


def measure_command(*arguments: str, prefix: tuple[str, ...] = ()) -> Cost:
    """Measure `python -m mfp_exp.run` with these `arguments`, in a subprocess."""
    return measure_python("-m", "mfp_exp.run", *arguments, prefix=prefix)


def measure_python(*arguments: str, prefix: tuple[str, ...] = ()) -> Cost:
    """Measure a Python subprocess. `prefix` is a wrapper command, such as `prlimit`."""
    # A child process inherits its parent's peak RSS, so GNU time is the intermediate parent.
    command_line = [*prefix, "time", "-f", "%e %M", sys.executable, *arguments]
    process = subprocess.run(
        command_line, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"}
    )
    if process.returncode:
        sys.exit(process.stderr)
    seconds, kilobytes = process.stderr.split()[-2:]
    return Cost(float(seconds), int(kilobytes) * 1024e-6)


def build_job(*arguments: str) -> Job:
    """Assemble a job from command-line `arguments`, without running it."""
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = resolve_config(compose("config", rewrite_arguments(list(arguments), sweep=False)))
        return assemble_job(config, Path())[0]


def measure_read_bandwidth(byte_count: int) -> float:
    """Return the bytes per second at which all cores read `byte_count` bytes sequentially."""
    data = np.ones(byte_count // 8, np.int64)
    pass_count = max(1, 2**31 // byte_count)

    def read_range(start: int, stop: int) -> None:
        for _ in range(pass_count):
            data[start:stop].max()

    return (
        pass_count
        * byte_count
        / measure_call(lambda: run_over_range(read_range, len(data)), 3).seconds
    )


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    """Print `rows` as a Markdown table under `title`."""

    def format_cell(cell: Any) -> Any:
        return (
            cell if not isinstance(cell, float) else f"{cell:,.0f}" if cell > 99 else f"{cell:.3g}"
        )

    table = pd.DataFrame([{name: format_cell(cell) for name, cell in row.items()} for row in rows])
    print(f"\n## {title}\n\n{format_markdown_table(table)}", flush=True)


def compute_geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.log(values).mean()))
