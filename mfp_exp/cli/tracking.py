"""W&B: one run for each job, and one for an experiment's tables and figures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mfp_exp.cli.config import Config
from mfp_exp.cli.redaction import WANDB_SETTINGS, redact_config
from mfp_exp.errors import InputError


def require_login(logger: Config) -> None:
    """Raise `InputError` if W&B is online with no key, as it would prompt with no timeout."""
    if logger["mode"] == "online" and not import_wandb().login(prompt=False, verify=False):
        raise InputError("logger=online needs a W&B key: run `wandb login` or set WANDB_API_KEY")


def import_wandb() -> Any:
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    return wandb


@contextmanager
def _open_run(config: Config, /, **init_options: Any) -> Iterator[Any]:
    logger, wandb = config["logger"], import_wandb()
    run = wandb.init(
        mode=logger["mode"],
        project=logger["project"],
        entity=logger["entity"],
        dir=Path(config["out"]).expanduser(),
        group=config["experiment"]["name"],
        settings=wandb.Settings(**WANDB_SETTINGS),
        **init_options,
    )
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)


@contextmanager
def track_job(config: Config) -> Iterator[tuple[Any, Any]]:
    """Yield the job's run and a factory of its Lightning logger, or two Nones if disabled."""
    if config["logger"]["mode"] == "disabled":
        yield None, None
        return
    with _open_run(
        config,
        name=f"{config['dataset']['name']}-{config['method']['name']}-seed{config['seed']}",
        job_type=config["task"]["name"],
        tags=config["tags"],
        config=redact_config(config),
    ) as run:

        @cache
        def get_logger() -> Any:
            from pytorch_lightning.loggers import WandbLogger

            return WandbLogger(experiment=run, save_dir=Path(config["out"]).expanduser())

        yield run, get_logger


def track_report(config: Config, files: list[Path]) -> None:
    if config["logger"]["mode"] == "disabled":
        return
    import pandas as pd

    with _open_run(config, name="report", job_type="report") as run:
        for path in files:
            if path.suffix == ".png":
                run.log({path.stem: import_wandb().Image(str(path))})
            elif path.suffix == ".csv":
                # A `wandb.Table` would be staged outside the run, under a path that the run keeps.
                page = pd.read_csv(path).to_html(index=False, na_rep="")
                run.log({f"{path.stem}_table": import_wandb().Html(page, data_is_not_path=True)})
