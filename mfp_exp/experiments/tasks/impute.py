"""`task=impute`: impute a table or an array, and report each column's held-out error."""

import logging
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from mfp_exp.errors import InputError
from mfp_exp.estimators.imputer import NodeImputer
from mfp_exp.experiments.tasks.imputed_files import ArrayWriter, TableWriter
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.saving import save_model
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.columns import FeatureEncoder, ImputedColumn
from mfp_exp.imputation.imputer import DEFAULT_IMPUTER, DrawCount, ImputerName
from mfp_exp.imputation.rules.rule import RuleSet
from mfp_exp.imputation.summary import describe_rules
from mfp_exp.settings import Fraction

log = logging.getLogger(__name__)

MAX_SUMMARY_ROWS = 40
_HEADINGS = {
    "model_error": "model error",
    "graph_error": "graph error",
    "simple_error": "mean or mode error",
    "used": "strategy",
}
_Batches = Iterator[dict[int, ImputedColumn]]


def impute(
    job: Job, held_out: Fraction, draws: DrawCount = 0, imputer: ImputerName = DEFAULT_IMPUTER
) -> TaskResult:
    """Fit an imputer and write its outputs. With a `sparsity`, only score it on masked cells.

    Args:
        held_out: The fraction of rows on which errors are reported.
        draws: The number of multiple imputations to write.
        imputer: "default", or a baseline's name.
    """
    masked = job.preprocessor
    estimator = job.build_estimator(NodeImputer, imputer=imputer, held_out=held_out)
    table = ColumnTable(masked.graph, mask=masked.mask, seed=masked.seed)
    if masked.mask.sparsity:
        rules = estimator.prepare_rules(table, fit=True)
        batches = _iter_batches(job, estimator, table, rules, True, 0, finished=())
        return _add_rules(_score_masked_cells(table, batches, imputer), rules, table)
    outcome = run_imputation(job, estimator, table, fit=True, draw_count=draws)
    if hasattr(estimator, "model_"):
        outcome.summary.append(save_model(estimator, job))
    return outcome


def run_imputation(
    job: Job, estimator: NodeImputer, table: ColumnTable, *, fit: bool, draw_count: int = 0
) -> TaskResult:
    """Impute `table`, after fitting `estimator` if `fit`, and write the job's output files."""
    writer = (ArrayWriter if table.values is None else TableWriter)(job, table, draw_count)
    finished = writer.finished_columns if fit else None
    if finished:
        log.info(f"Resuming: {len(finished)} of {table.column_count} columns are finished")
    rules = estimator.prepare_rules(table, fit=fit)
    for batch in _iter_batches(job, estimator, table, rules, fit, draw_count, finished):
        writer.add(batch)
    main_path, *other_lines = writer.close()
    report = {name: writer.summaries[index] for index, name in enumerate(table.names)}
    imputed_count = sum(row["missing"] for row in report.values() if row["used"] != "none")
    summary = [_format_report(report)]
    if estimator.imputer == DEFAULT_IMPUTER:
        summary.append(
            f"Errors are on {estimator.held_out:.0%} of the observed values"
            + " of the fitted table" * (not fit)
            + ", excluded from model selection too: the RMSE of a number, in days for a date and "
            "in seconds for a duration, or the error rate of a category."
        )
    if not fit and (unfitted := sorted(estimator.list_unfitted_columns(table))):
        names = ", ".join(table.names[column] for column in unfitted)
        summary.append(f"Empty at fit, so fitted on this table's own values: {names}")
    summary += [f"Imputed {imputed_count:,} cells: {main_path}", *other_lines]
    metrics = {"filled_cells": imputed_count, "columns": report}
    return _add_rules(TaskResult(metrics, summary), rules, table)


def _add_rules(outcome: TaskResult, rule_set: RuleSet, table: ColumnTable) -> TaskResult:
    """Return `outcome` with the rules in its metrics, and in its summary below the report."""
    rules = describe_rules(rule_set, table.names)
    lines = [f"Rule kept: {rule['rule']} ({rule['row_count']:,} rows obey it)" for rule in rules]
    if (omitted_count := len(lines) - MAX_SUMMARY_ROWS) > 0:
        lines[MAX_SUMMARY_ROWS:] = [f"and {omitted_count:,} more rules, in the job's record"]
    report, *other_lines = outcome.summary
    return TaskResult({**outcome.metrics, "rules": rules}, [report, *lines, *other_lines])


def _iter_batches(
    job: Job,
    estimator: NodeImputer,
    table: ColumnTable,
    rules: RuleSet,
    fit: bool,
    draw_count: int,
    finished: Collection[int] | None,
) -> _Batches:
    """Yield the estimator's batches of imputed columns, with a progress bar."""
    log.info("Imputing")
    total, quiet = table.column_count - len(finished or ()), not log.isEnabledFor(logging.INFO)
    workspace = job.preprocessor.workspace
    with tqdm(None, "Columns", total, leave=False, disable=quiet) as progress_bar:
        for batch in estimator.impute_columns(
            table, workspace, fit=fit, draw_count=draw_count, finished=finished, rules=rules
        ):
            yield batch
            progress_bar.update(len(batch))


def _score_masked_cells(table: ColumnTable, batches: _Batches, imputer: str) -> TaskResult:
    """Return each column's standardised RMSE or error rate, and its intervals' coverage."""
    all_nodes, rows = np.arange(table.graph.num_nodes), {}
    for batch in batches:
        columns = table.read_unmasked(list(batch), all_nodes)
        for (index, imputed), column in zip(batch.items(), columns, strict=True):
            encoder = FeatureEncoder.fit(column)
            masked = imputed.take(~np.isnan(column.data[imputed.nodes]))
            truth, scale = column.data[masked.nodes], 1 if column.categorical else encoder.deviation
            if len(truth) and not np.isnan(masked.values).any():
                error = encoder.compute_error(encoder.compute_losses(masked.values, truth)) / scale
                rows[index] = {"hidden": len(truth), "error": error, "used": masked.strategy}
                if "low" in masked.uncertainty:
                    low, high = masked.uncertainty["low"], masked.uncertainty["high"]
                    rows[index]["coverage"] = float(np.mean((low <= truth) & (truth <= high)))
    if not rows:
        raise InputError("sparsity masked no observed value, or all: there is nothing to score")
    report = {name: rows[index] for index, name in enumerate(table.names) if index in rows}
    scores = pd.DataFrame(report.values())
    means = {name: float(scores[name].mean()) for name in ("error", "coverage") if name in scores}
    summary = [
        _format_report(report),
        f"Mean error {means['error']:.3f}: the standardised RMSE of a number, or the error rate of "
        "a category. Observed values were masked for this, so no table is written.",
    ]
    return TaskResult({**means, "imputer": imputer, "columns": report}, summary)


def _format_report(report: dict[str, dict[str, Any]]) -> str:
    frame = pd.DataFrame(report.values(), index=list(report)).dropna(axis=1, how="all")
    frame = frame.rename(columns=_HEADINGS)
    return frame.to_string(max_rows=MAX_SUMMARY_ROWS, na_rep="-", float_format="{:.4g}".format)
