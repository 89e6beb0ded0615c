"""`python -m mfp_exp.run`: one job, or with `-m` a sweep."""

import os
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.config import resolve_config
from mfp_exp.cli.execute import execute_job
from mfp_exp.cli.failures import exit_on_error
from mfp_exp.cli.help import format_help
from mfp_exp.cli.tracking import require_login
from mfp_exp.errors import prefix_settings
from mfp_exp.utils.console import escape_unencodable_output
from mfp_exp.utils.paths import CONFIG_DIRECTORY


# A launcher may call this in another process, outside the context that `main` enters.
@prefix_settings()
def _run_job(composed: DictConfig) -> None:
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        execute_job(resolve_config(composed), in_sweep=True)
        return
    with exit_on_error():
        config = resolve_config(composed)
        require_login(config["logger"])
        execute_job(config, in_sweep=False)


def main() -> None:
    escape_unencodable_output()
    arguments = sys.argv[1:]
    flags = {argument for argument in arguments if argument.startswith("-")}
    if flags & {"-h", "--help"}:
        # Hydra's own help takes a second to list the groups.
        print(format_help(CONFIG_DIRECTORY))
        overrides = [argument for argument in arguments if argument not in flags]
        arguments, flags = ["--cfg=job", *overrides], set()
    elif not flags and any(argument.startswith("experiment=") for argument in arguments):
        arguments, flags = ["-m", *arguments], {"-m"}
    # Makes Hydra pass errors on, rather than print several lines about each.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with exit_on_error(), prefix_settings():
        sys.argv[1:] = rewrite_arguments(arguments, sweep=bool(flags & {"-m", "--multirun"}))
        hydra.main(str(CONFIG_DIRECTORY), "config", "1.3")(_run_job)()


if __name__ == "__main__":
    main()
