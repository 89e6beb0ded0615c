"""Run a sweep's jobs under Hydra's launcher, so that a killed worker fails its own job alone.

By default, the joblib and submitit launchers raise at the first lost worker, and
report on no other job.
"""

import faulthandler
import io
import os
import signal
import subprocess
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import redirect_stderr
from dataclasses import dataclass, fields
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher

from mfp_exp.cli.failures import format_error
from mfp_exp.errors import InputError

# A launcher holds every job's config until it returns, and Slurm limits an array's size.
JOBS_PER_LAUNCH = 200
# After this long with no job a worker ends, so none outlives a sweep that was killed.
IDLE_TIMEOUT_SECONDS = 60
KILLED_MESSAGE = "its worker was killed, as when memory or time runs out"
_THREAD_LIBRARIES = ("OMP", "MKL", "OPENBLAS", "NUMBA")

Overrides = list[str]
# A job's index, and the cause of its failure or None.
JobStatus = tuple[int, str | None]


def launch_jobs(
    launcher: Launcher, jobs: list[Overrides], devices: set[str]
) -> Iterator[JobStatus]:
    """Run `jobs`, and yield the status of each as it ends. `devices` limits the workers."""
    plugin = type(launcher).__module__
    if jobs and "hydra_joblib_launcher" in plugin:
        yield from _run_on_workers(launcher, jobs, devices)
        return
    for first in range(0, len(jobs), JOBS_PER_LAUNCH):
        batch = jobs[first : first + JOBS_PER_LAUNCH]
        if "hydra_submitit_launcher" in plugin:
            yield from enumerate(_run_on_submitit(launcher, batch, first), first)
        else:
            yield from enumerate(map(_get_failure_cause, launcher.launch(batch, first)), first)


def _get_failure_cause(result: JobReturn) -> str | None:
    try:
        # Hydra prints a line before it raises a job's error.
        with redirect_stderr(io.StringIO()):
            _ = result.return_value
    except Exception as error:
        return format_error(error)
    return None


def _run_on_workers(launcher: Any, jobs: list[Overrides], devices: set[str]) -> Iterator[JobStatus]:
    """Each worker is a pool of its own, because a pool that loses one ends all the others."""
    from loky import ProcessPoolExecutor, cpu_count

    # Loky renews a worker that has grown, as after a larger graph, and would call that a leak.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    count = _get_worker_count(launcher.joblib["n_jobs"], devices)
    threads, count = str(max(1, cpu_count() // count)), min(count, len(jobs))
    limits = {f"{name}_NUM_THREADS": threads for name in _THREAD_LIBRARIES}
    limits = {name: os.environ.get(name, value) for name, value in limits.items()}
    pending, pools = enumerate(jobs), {}
    running: dict[Future, tuple[int, int]] = {}

    def submit_next_jobs(workers: Iterable[int]) -> None:
        for worker, (index, overrides) in zip(workers, pending, strict=False):
            if worker not in pools:
                pools[worker] = ProcessPoolExecutor(
                    1,
                    timeout=IDLE_TIMEOUT_SECONDS,
                    env=limits | _get_worker_environment(worker, count),
                )
            state = Singleton.get_state()
            future = pools[worker].submit(_run_in_worker, launcher, overrides, index, state)
            running[future] = worker, index

    try:
        submit_next_jobs(range(count))
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, index = running.pop(future)
                error = future.exception()
                if error is not None:
                    pools.pop(worker).shutdown(kill_workers=True)
                submit_next_jobs([worker])
                if error is None:
                    yield index, future.result()
                else:
                    stopped = isinstance(error, BrokenExecutor | SystemExit)
                    yield index, KILLED_MESSAGE if stopped else format_error(error)
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=bool(running))


def _get_worker_count(requested: int, devices: set[str]) -> int:
    from joblib import effective_n_jobs

    count = effective_n_jobs(requested)
    if requested > 0 or count == 1 or devices == {"cpu"}:
        return count
    from mfp_exp.utils.device import get_max_workers

    return min(get_max_workers(name) or count for name in {"cpu", *devices})


def _get_worker_environment(worker: int, count: int) -> dict[str, str]:
    """Return the variable by which `select_device` assigns a GPU to each worker."""
    return {"MFP_WORKER": f"{worker}/{count}"}


def _run_in_worker(launcher: Any, overrides: Overrides, index: int, state: Any) -> str | None:
    Singleton.set_state(state)
    timeout = launcher.joblib["timeout"]
    # With one job at a time, joblib stays in this process.
    launcher.joblib = launcher.joblib | {"n_jobs": 1, "timeout": None}
    if timeout:
        faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        return _get_failure_cause(*launcher.launch([overrides], index))
    finally:
        faulthandler.cancel_dump_traceback_later()


def _run_on_submitit(launcher: Any, jobs: list[Overrides], first: int) -> Iterator[str | None]:
    """Submit as the launcher would, but keep the handles to await each job separately."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
    from hydra_plugins.hydra_submitit_launcher.submitit_launcher import LocalLauncher
    from submitit.core.utils import UncompletedJobError

    cluster = "local" if isinstance(launcher, LocalLauncher) else "slurm"
    common = {field.name for field in fields(BaseQueueConf)}
    settings = {n if n in common else f"{cluster}_{n}": v for n, v in launcher.params.items()}
    retries = {name: settings.pop(name) for name in settings.keys() & {"slurm_max_num_timeout"}}
    try:
        executor = submitit.AutoExecutor(settings.pop("submitit_folder"), cluster, **retries)
    except RuntimeError as error:
        raise InputError(f"cannot submit jobs: {error}") from error
    executor.update_parameters(**settings)
    # The local executor starts all of its jobs at once, on one machine.
    environments = [
        _get_worker_environment(n, len(jobs)) if cluster == "local" else {}
        for n in range(len(jobs))
    ]
    task = _RequeueableJob(launcher, Singleton.get_state())
    for job in executor.map_array(task, jobs, range(first, first + len(jobs)), environments):
        try:
            yield job.results()[0]
        except UncompletedJobError:
            yield f"it did not finish, as when memory or time runs out: see {job.paths.stderr}"


@dataclass
class _RequeueableJob:
    """A job that submitit starts again if it is preempted."""

    launcher: Any
    state: Any

    def __call__(self, overrides: Overrides, index: int, environment: dict[str, str]) -> str | None:
        os.environ.update(environment)
        signal.signal(signal.SIGTERM, _requeue)
        return _get_failure_cause(
            self.launcher(overrides, "hydra.sweep.dir", index, "", self.state)
        )

    def checkpoint(self, *arguments: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


def _requeue(*_: Any) -> None:
    """Requeue on SIGTERM, because Lightning exits before submitit's own signal arrives."""
    from submitit import JobEnvironment

    environment = JobEnvironment()
    if environment.cluster == "slurm":
        # `scancel` sends SIGTERM too, once Slurm has ended the job, and must not be undone.
        command = ["squeue", "--noheader", "--format=%T", f"--jobs={environment.job_id}"]
        if subprocess.run(command, capture_output=True, text=True).stdout.strip() != "RUNNING":
            return
    signal.raise_signal(signal.Signals[f"SIG{environment.USR_SIG}"])
