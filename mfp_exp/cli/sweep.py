"""Run the jobs of a sweep that have no record yet, and report on all of them."""

import json
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.plugins.launcher import Launcher
from tqdm import tqdm

from mfp_exp.cli.launching import launch_jobs
from mfp_exp.cli.planning import Compose, PlannedJob, plan_jobs
from mfp_exp.cli.tracking import require_login, track_report
from mfp_exp.errors import InputError
from mfp_exp.experiments.records.store import reuse_record
from mfp_exp.utils.hashing import compute_digest


def run_sweep(
    arguments: list[str], compose: Compose, parser: OverridesParser, launcher: Launcher
) -> None:
    """Run the sweep of `arguments`, and raise `InputError` at the end if any job failed."""
    jobs = plan_jobs(arguments, compose, parser)
    if any(job.config["task"]["name"] == "release" for job in jobs):
        raise InputError("task=release cannot be swept: each release would spend epsilon again")
    require_login(jobs[0].config["logger"])
    pending = [job for job in jobs if not job.record.exists()]
    if pending:
        from mfp_exp.cli.assemble import build_components

        for config in {
            compute_digest({**job.config, "seed": 0}): job.config for job in pending
        }.values():
            build_components(config)
    print(f"{len(jobs)} jobs: {len(jobs) - len(pending)} already recorded, {len(pending)} to run")
    failures: dict[str, list[PlannedJob]] = defaultdict(list)
    overrides = [[*job.overrides, f"tags={json.dumps(job.config['tags'])}"] for job in pending]
    devices = {job.config["device"] for job in pending}
    try:
        with _show_progress(pending, failures):
            for index, cause in launch_jobs(launcher, overrides, devices):
                if cause is not None:
                    failures[cause].append(pending[index])
    finally:
        _reuse_records(jobs)
        _write_reports(jobs)
    for cause, failed in failures.items():
        print(f"{len(failed)} failed: {cause}", file=sys.stderr)
        print(*(f"  {' '.join(job.overrides)}" for job in failed), sep="\n", file=sys.stderr)
    if failures:
        raise InputError(f"{sum(map(len, failures.values()))} of {len(jobs)} jobs failed")


def _reuse_records(jobs: list[PlannedJob]) -> None:
    """Add each job's configs to its record, and make that its most recent version."""
    versions = defaultdict(set)
    for directory in {job.record.parent for job in jobs}:
        for path in directory.glob("*.json"):
            versions[str(path).rpartition("-")[0]].add(path)
    for job in jobs:
        if job.record.exists():
            other_versions = versions[str(job.record).rpartition("-")[0]] - {job.record}
            reuse_record(job.record, job.configs, other_versions)


@contextmanager
def _show_progress(
    pending: list[PlannedJob], failures: dict[str, list[PlannedJob]]
) -> Iterator[None]:
    """Count records as they appear, which works wherever the launcher runs the jobs."""
    finished = threading.Event()
    is_hidden = not pending or not pending[0].config["progress"]

    def poll_records() -> None:
        waiting = pending
        with tqdm(total=len(pending), unit=" jobs", smoothing=0, disable=is_hidden) as bar:
            stopping = False
            while not stopping:
                stopping = finished.wait(2)
                waiting = [job for job in waiting if not job.record.exists()]
                failed = sum(map(len, list(failures.values())))
                bar.update(len(pending) - len(waiting) + failed - bar.n)

    watcher = threading.Thread(target=poll_records, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _write_reports(jobs: list[PlannedJob]) -> None:
    for out, config in {job.config["out"]: job.config for job in jobs}.items():
        directory = Path(out).expanduser()
        if config["experiment"]["name"] and any(job.record.exists() for job in jobs):
            from mfp_exp.experiments.report.build import build_report

            track_report(config, build_report(directory, directory).experiment_files)
            print(f"Tables and figures: {directory}")
        else:
            print(f"For a summary: python -m mfp_exp.report {directory}")
