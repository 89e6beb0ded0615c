"""Run one job: assemble it, run its task, then record and track the outcome."""

import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

from mfp_exp.cli.config import Config
from mfp_exp.cli.recording import (
    format_library_warnings,
    get_scratch_directory,
    prepare_output_directory,
    record_job,
    remove_scratch,
    show_warnings,
)
from mfp_exp.cli.startup import import_libraries
from mfp_exp.cli.tracking import track_job
from mfp_exp.errors import InputError
from mfp_exp.experiments.records.cache_key import TASK_TRAITS
from mfp_exp.experiments.records.identity import compute_identity
from mfp_exp.experiments.records.outputs import claim_outputs

log = logging.getLogger("mfp_exp")


def execute_job(config: Config, *, in_sweep: bool) -> None:
    """Run the job of a resolved `config`, and write its record and outputs under `out`."""
    if not log.handlers:
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.propagate = False
    log.setLevel(logging.INFO if config["progress"] and not in_sweep else logging.WARNING)
    import_libraries(tracked=config["logger"]["mode"] != "disabled")
    from mfp_exp.cli.assemble import assemble_job
    from mfp_exp.cli.instantiation import build_classifier, build_factory, read_classifier_section
    from mfp_exp.estimators.auto import select_replacement_classifier

    identity, out = compute_identity(config), Path(config["out"]).expanduser()
    prepare_output_directory(identity, config)
    # A sweep's jobs would overwrite each other's files in one directory.
    with format_library_warnings(in_sweep=in_sweep):
        job, statistics = assemble_job(config, out / "jobs" / identity.key if in_sweep else out)
    is_release = config["task"]["name"] == "release"
    # Its reports would be stored, and later resumed, under the key of other data.
    if is_release and job.preprocessor.workspace.directory != get_scratch_directory(
        config, identity.key
    ):
        raise InputError("an input file changed while it was read, and nothing was released")
    # A sweep compares the classifiers that its configs name, so none of them is replaced.
    is_replaceable = "label_kind" in config["task"] and not (job.explicit_classifier or in_sweep)
    if is_replaceable and (
        name := select_replacement_classifier(job.candidates, job.classifier, job.preprocessor)
    ):
        print(f"Too large for full-batch training: using classifier={name}")
        config = {**config, "classifier": read_classifier_section(name, config["protocol"])}
        identity = identity._replace(name=compute_identity(config).name)
        job = replace(job, classifier=build_classifier(config["classifier"], config["protocol"]))
    log.info(f"{config['task']['name']} on {config['dataset']['name']}, seed {config['seed']}")
    log.info("\n".join(job.preprocessor.graph.describe()))
    show_warnings(job.preprocessor.graph.warnings, in_sweep=in_sweep)
    with (
        track_job(config) as (run, logger),
        format_library_warnings(in_sweep=in_sweep),
        claim_outputs(out, identity.key) as claim,
    ):
        trainer = {"logger": logger, **job.trainer}
        job = replace(job, trainer=trainer, claim=None if in_sweep else claim)
        started = time.perf_counter()
        outcome = build_factory(config["task"], "task", exclude=TASK_TRAITS)(job)
        metrics = {**outcome.metrics, "seconds": time.perf_counter() - started}
        path = record_job(identity, config, metrics, statistics, str(job.preprocessor.device))
        scratch = job.preprocessor.workspace.scratch_directory
        del job
        remove_scratch(scratch)
        if not in_sweep:
            lines = list(outcome.summary)
            # A release's last lines say what may be shared.
            lines.insert(0 if is_release else len(lines), f"Record: {path}")
            print("", *lines, sep="\n")
        if run is not None:
            run.log(outcome.tracked)
