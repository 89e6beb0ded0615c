"""Estimate the means and category frequencies of a release's private columns, with intervals."""

from mfp_exp.errors import InputError
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.io.release import ReleasedGraph
from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.privacy.estimates import estimates
from mfp_exp.settings import OpenFraction

MAX_PRINTED_ROWS = 40


def estimate(job: Job, confidence: OpenFraction = 0.95) -> TaskResult:
    """Write estimates.csv, with intervals at the level `confidence`."""
    graph = job.preprocessor.graph
    if not isinstance(graph, ReleasedGraph):
        raise InputError("task=estimate needs dataset=release")
    table = estimates(graph.release.directory, confidence)
    if table.empty:
        raise InputError(f"{graph.release.directory} reports no private column")
    path = job.reserve_output("estimates.csv")
    write_csv(path, table, "%.8g")
    text = table.to_string(index=False, max_rows=MAX_PRINTED_ROWS, float_format="{:.5g}".format)
    summary = [text, f"Intervals are at {100 * confidence:g}%.", f"Estimates: {path}"]
    return TaskResult({"estimates": len(table)}, summary)
