"""The jobs table, from which every report is built: one row for each config of each record."""

import logging
from pathlib import Path

import pandas as pd

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.cache_key import get_result_settings
from mfp_exp.experiments.records.store import (
    Config,
    Record,
    get_last_request_time,
    get_record_configs,
    read_records,
)
from mfp_exp.experiments.report.style import METRIC_AXIS_LABELS
from mfp_exp.utils.hashing import compute_digest

log = logging.getLogger(__name__)

SHORT_NAMES = {
    **{f"{group}.name": group for group in ("dataset", "method", "task", "protocol", "classifier")},
    "sparsity.pattern": "mask",
    **{f"{group}.value": group for group in ("sparsity", "eta", "gamma", "homophily")},
    **{name: name for name in ("epsilon", "standardise", "seed")},
}
MAIN_SETTINGS = [name for name in SHORT_NAMES.values() if name != "seed"]


def load_jobs(source: Path) -> pd.DataFrame:
    """Load the jobs table, oldest first.

    If two code versions recorded the same job, the later record is used.

    Args:
        source: A directory of records, or the `jobs.csv` of an earlier report.

    Returns:
        One row per job, with its settings, metrics and graph statistics as columns. The column
        `settings` is a digest of the config without the seed.
    """
    if source.is_file():
        dtypes = {"settings": str, "label": str}
        jobs = pd.read_csv(source, dtype=dtypes, keep_default_na=False, na_values=[""])
        if not {"settings", "tags", *MAIN_SETTINGS} <= set(jobs):
            raise InputError(f"{source} is not the jobs.csv of a report")
        return jobs.assign(label=jobs.get("label", "")).fillna({"tags": "", "label": ""})
    records = sorted(read_records(source), key=get_last_request_time)
    if not records:
        raise InputError(f"directory {source} contains no records")
    rows = [
        _make_row(record, config) for record in records for config in get_record_configs(record)
    ]
    jobs = _keep_latest_user_code(
        pd.DataFrame(rows).drop_duplicates(["settings", "seed"], keep="last")
    )
    settings = [name for name in jobs if name.startswith("config.")]
    distinguishing = find_distinguishing_columns(jobs, MAIN_SETTINGS, settings)
    return jobs.drop(columns=[name for name in settings if name not in distinguishing])


def _keep_latest_user_code(jobs: pd.DataFrame) -> pd.DataFrame:
    """Drop jobs from earlier versions of the user's code, so that versions are never averaged."""
    is_latest = jobs["own_code"] == jobs.groupby("settings")["own_code"].transform("last")
    if not is_latest.all():
        log.warning(f"skipped {(~is_latest).sum()} jobs that ran an earlier version of your code")
    return jobs[is_latest].drop(columns="own_code")


def _make_row(record: Record, requested_config: Config) -> dict[str, object]:
    config = {**get_result_settings(requested_config), "data_version": record["data_version"]}
    flat = _flatten(config)
    return {
        **{short_name: flat.pop(name) for name, short_name in SHORT_NAMES.items()},
        **{f"config.{name}": str(value) for name, value in flat.items()},
        # Per-column details of an imputation or an audit stay in their records.
        **{name: value for name, value in record["metrics"].items() if not isinstance(value, dict)},
        **{f"graph_{name}": value for name, value in record["graph"].items()},
        "label": str(config["dataset"].get("label") or ""),
        "metric": _get_main_metric(config, record),
        "tags": " ".join(map(str, requested_config["tags"])),
        "own_code": record.get("own_code_version") or "",
        "settings": compute_digest({**config, "seed": None}),
    }


def _get_main_metric(config: Config, record: Record) -> str:
    """Return the metric to plot: the task's if `METRIC_AXIS_LABELS` has it, or the default."""
    task_metric = config["task"].get("metric")
    if task_metric in METRIC_AXIS_LABELS:
        return task_metric
    return "r2" if "r2" in record["metrics"] else config["protocol"]["metric"]


def _flatten(section: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in section.items():
        key = f"{prefix}{name}"
        flat.update(_flatten(value, f"{key}.") if isinstance(value, dict) else {key: value})
    return flat


def find_distinguishing_columns(
    jobs: pd.DataFrame, base_columns: list[str], candidates: list[str]
) -> list[str]:
    """Return the `candidates` that separate jobs which the preceding columns do not."""
    distinct = jobs.drop_duplicates("settings")
    selected: list[str] = []
    group_count = len(distinct.drop_duplicates(base_columns))
    for name in candidates:
        refined_count = len(distinct.drop_duplicates([*base_columns, *selected, name]))
        if refined_count > group_count:
            group_count, selected = refined_count, [*selected, name]
    return selected


def select_experiment(jobs: pd.DataFrame, name: str, group_keys: list[str]) -> pd.DataFrame:
    """Return the jobs tagged `name`, with only the latest settings in each `group_keys` group."""
    tagged = jobs[[name in tags.split() for tags in jobs["tags"]]]
    is_latest = tagged["settings"] == tagged.groupby(group_keys)["settings"].transform("last")
    if not is_latest.all():
        log.warning(f"{name}: skipped {(~is_latest).sum()} earlier jobs that had other settings")
    return tagged[is_latest]
