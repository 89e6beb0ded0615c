"""Expand a sweep's arguments into its distinct jobs, seed by seed."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from mfp_exp.cli.arguments import rewrite_arguments
from mfp_exp.cli.config import Config, resolve_config
from mfp_exp.datasets.downloads import is_dataset_present
from mfp_exp.experiments.records.identity import compute_job_key
from mfp_exp.experiments.records.store import get_record_path
from mfp_exp.settings import Whole, check_setting

Compose = Callable[[list[str]], DictConfig]
Grid = dict[str, list[str]]


@dataclass
class PlannedJob:
    overrides: list[str]
    configs: list[Config]
    """Every config that requests this job. They differ in tags or unused settings."""
    record: Path

    @property
    def config(self) -> Config:
        return self.configs[0]


def plan_jobs(arguments: list[str], compose: Compose, parser: OverridesParser) -> list[PlannedJob]:
    """Return the distinct jobs of a sweep's `arguments`, validated and sorted by seed."""

    def parse_grid(texts: list[str]) -> Grid:
        return {
            override.get_key_element(): list(override.sweep_string_iterator())
            if override.is_sweep_override()
            else [override.get_value_element_as_str()]
            for override in parser.parse_overrides(texts)
        }

    # Composing takes a tenth of a second, so all seeds share one composition.
    @cache
    def compose_cached(overrides: tuple[str, ...]) -> DictConfig:
        return compose(list(overrides))

    def iter_grids(name: str) -> Iterator[Grid]:
        """Yield a grid for each of the experiment's grids and datasets. User overrides win."""
        experiment = compose_cached((f"experiment={name}",)).experiment

        def parse_text(text: str) -> Grid:
            return parse_grid(rewrite_arguments(shlex.split(text), sweep=True))

        common = parse_text(f"seed=range({experiment.seeds}) {experiment.get('common', '')}")
        absent = (
            set() if "dataset" in user_grid else _find_absent_datasets(experiment, compose_cached)
        )
        optional = experiment.get("if_installed", {})
        for package in (entry for entry in optional if not find_spec(entry)):
            print(f"Leaving out {optional[package]}: {package} is not installed")
        for text in [*experiment.grids, *(optional[n] for n in optional if find_spec(n))]:
            grid = {**common, **parse_text(text), **user_grid, "experiment": [name]}
            if "dataset" not in grid:
                yield grid
            for dataset in (entry for entry in grid.get("dataset", ()) if entry not in absent):
                dataset_grid = parse_text(experiment.get("by_dataset", {}).get(dataset, ""))
                yield {
                    **grid,
                    **dataset_grid,
                    **user_grid,
                    "experiment": [name],
                    "dataset": [dataset],
                }

    user_grid = parse_grid(arguments)
    jobs: dict[Path, PlannedJob] = {}
    for name in user_grid.get("experiment", ["null"]):
        for grid in [user_grid] if name == "null" else iter_grids(name):
            axes = {key: values for key, values in grid.items() if key != "seed"}
            for values in product(*axes.values()):
                overrides = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
                base = compose_cached(tuple(overrides))
                for text in grid.get("seed", [str(base.seed)]):
                    seed = parser.parse_override(f"seed={text}").value()
                    check_setting("seed", seed, Whole)
                    base.seed = seed
                    config = resolve_config(base)
                    if name != "null" and name not in config["tags"]:
                        config["tags"].append(name)
                    record = get_record_path(config["out"], compute_job_key(config))
                    new_job = PlannedJob([*overrides, f"seed={seed}"], [], record)
                    jobs.setdefault(record, new_job).configs.append(config)
    return sorted(jobs.values(), key=lambda job: job.config["seed"])


def _find_absent_datasets(
    experiment: DictConfig, compose: Callable[[tuple[str, ...]], DictConfig]
) -> set[str]:
    """Return the experiment's optional datasets whose files are absent."""
    absent = set()
    for name in experiment.get("if_present", ()):
        directory = compose((f"dataset={name}",)).dataset.folder
        if not is_dataset_present(directory):
            print(f"Leaving out dataset={name}: MFP_DATA_DIR has no {directory}")
            absent.add(name)
    return absent
