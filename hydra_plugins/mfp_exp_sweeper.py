"""Delegates `mfp_exp`'s sweeps to `mfp_exp.cli.sweep`.

Hydra loads sweepers only from this namespace, and imports it in every application.
"""

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ResumingSweeper(Sweeper):
    """A Hydra sweeper that skips the jobs that already have a record."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.base_config, self.config_loader = config, hydra_context.config_loader
        self.job_launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from mfp_exp.cli.sweep import run_sweep

        def compose_config(overrides: list[str]) -> DictConfig:
            return self.config_loader.load_sweep_config(self.base_config, overrides)

        run_sweep(
            arguments, compose_config, OverridesParser.create(self.config_loader), self.job_launcher
        )
