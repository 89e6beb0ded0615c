"""Measure what an adversary with a method's output can learn about the features and the edges."""

import logging
import math
from typing import Any

import numpy as np
import torch

from mfp_exp.data.cells import Header
from mfp_exp.data.graph import Graph
from mfp_exp.encoders.category_codes import encode_one_hot, find_most_frequent_codes
from mfp_exp.errors import InputError
from mfp_exp.experiments.report.audit import (
    IDS,
    LABELS,
    OUTPUT,
    PUBLIC,
    REPORTS,
    VIEWS,
    draw_audit,
    format_verdict,
)
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.release_input import find_supervision
from mfp_exp.io.node_table import TableGraph
from mfp_exp.learners.recipient import draw_reports, get_public_features, plan_release
from mfp_exp.methods.fp import FP
from mfp_exp.methods.joint import JointView
from mfp_exp.methods.method import FeatureMethod, Observed
from mfp_exp.methods.mfp import MFP
from mfp_exp.methods.private_mfp import PrivateMFP, centre_reports
from mfp_exp.privacy import recovery
from mfp_exp.privacy.edge_recovery import measure_edge_recovery
from mfp_exp.privacy.exposure import compute_exposure_metrics, split_views
from mfp_exp.privacy.id_features import encode_ids
from mfp_exp.privacy.inference import (
    ALL,
    BASELINE,
    GRAPH,
    AttributeInference,
    TargetColumn,
    standardise_columns,
)
from mfp_exp.privacy.node_order import has_id_column
from mfp_exp.propagation.flow import resolve_along_weight
from mfp_exp.propagation.out_of_core.assembly import concatenate_parts

log = logging.getLogger(__name__)

MAX_CATEGORIES = 64
GRAPH_EMBEDDING = JointView(width=32, depth=2)


def audit(
    job: Job, sensitive: str | None, views: bool = False, random_ids: bool = False
) -> TaskResult:
    """Run the reconstruction and inference attacks on the job's method, and write audit.png.

    Args:
        sensitive: A column to infer at every node, which need not be a feature.
        views: Whether the audited release includes propagated views.
        random_ids: Whether the audited release has random ids.
    """
    method, preprocessor, graph = job.feature_method, job.preprocessor, job.preprocessor.graph
    observed, seed = preprocessor.observe(method), preprocessor.seed
    private_mask = (
        np.ones(graph.x.shape[1], bool) if observed.domain is None else ~observed.domain.public_mask
    )
    if not private_mask.any():
        raise InputError("there are no features to audit: a private method needs dataset.bounds")
    truth, retained = preprocessor.compute_unmasked_features(method), observed.x
    metrics: dict[str, Any] = {}
    if not private_mask.all():
        truth, retained = truth[:, private_mask], retained[:, private_mask]
    missing_mask = retained.isnan().numpy(force=True)
    targets = _list_targets(graph, private_mask, truth.numpy(force=True), missing_mask)
    sensitive_target = None if sensitive is None else _find_target(graph, sensitive, targets)
    if isinstance(method, PrivateMFP):
        source = REPORTS
        output, shared, is_aimed = _simulate_release(method, observed, graph, views)
        metrics |= {
            "epsilon_spent": method.epsilon,
            "advantage_bound": math.tanh(method.epsilon / 2),
        }
    elif views or random_ids:
        raise InputError("task.views and task.random_ids need method=private_mfp")
    else:
        source, output, is_aimed = OUTPUT, method.features(observed), False
        shared = {OUTPUT: output.numpy(force=True)}
    log.info("Reconstructing values")
    metrics |= _compute_recovery_metrics(output, retained, method, graph)
    metrics |= compute_exposure_metrics(truth, output)
    metrics["advantage"] = recovery.compute_advantage(output, retained, is_sign_known=not is_aimed)
    log.info("Reconstructing edges")
    edges = {name: measure_edge_recovery(x, graph.adjacency, seed) for name, x in shared.items()}
    metrics["edges"] = {name: result._asdict() for name, result in edges.items() if result}
    if metrics["edges"]:
        best = max(metrics["edges"].values(), key=lambda result: result["precision"])
        metrics |= {"edge_precision": best["precision"], "edge_chance": best["chance"]}
    log.info("Inferring each column")
    embedding = concatenate_parts(
        GRAPH_EMBEDDING.build_structure_parts(observed), graph.adjacency, preprocessor.workspace
    )
    sources = {GRAPH: embedding.numpy(force=True), **shared}
    # A release is sorted by its ids, and any other output is in the order of the input's rows.
    if source == OUTPUT or (has_id_column(graph) and not random_ids):
        sources[IDS] = encode_ids(graph.node_ids, with_row_order=source == OUTPUT)
    if source == REPORTS and graph.y is not None:
        classes = np.where(graph.y < 0, np.nan, graph.y)
        sources[LABELS] = _encode_indicators(classes) if graph.num_classes else graph.y[:, None]
    aligned = [view.numpy(force=True) for view in split_views(output, truth.shape[1])]
    attack = AttributeInference(
        sources, (source, aligned if source in shared else []), graph.adjacency, seed
    )
    metrics |= _compute_inference_metrics(attack, targets, sensitive_target)
    path = job.reserve_output("audit.png")
    draw_audit(metrics, path)
    return TaskResult(_round_metrics(metrics), [*format_verdict(metrics), f"Figure: {path}"])


def _round_metrics(value: Any) -> Any:
    """Round recursively. At full precision, the record would fingerprint the private cells."""
    if isinstance(value, dict):
        return {
            name: entry if name == "epsilon_spent" else _round_metrics(entry)
            for name, entry in value.items()
        }
    return round(float(value), 3) if isinstance(value, float | np.floating) else value


def _simulate_release(
    method: PrivateMFP, observed: Observed, graph: Graph, views: bool
) -> tuple[torch.Tensor, dict[str, np.ndarray], bool]:
    """Return the reports as features, each shared part by name, and whether they are scores."""
    supervision = find_supervision(graph, method)
    queries = plan_release(method, observed, supervision).queries
    codes, projection = draw_reports(method, observed, supervision)
    reports = centre_reports(codes, queries, observed)
    public = standardise_columns(get_public_features(observed).numpy(force=True))
    shared = {REPORTS: reports.numpy(force=True), PUBLIC: public}
    if views:
        parts = method.build_report_parts((codes, queries), observed)
        shared[VIEWS] = concatenate_parts(parts, graph.adjacency, observed.workspace).numpy(
            force=True
        )
    # Halved, so that a report that equals the true value by coincidence is not counted as a copy.
    output = reports / 2 if queries else observed.x.new_zeros(len(codes), 1)
    return output, {name: x for name, x in shared.items() if x.shape[1]}, projection is not None


def _compute_recovery_metrics(
    output: torch.Tensor, retained: torch.Tensor, method: FeatureMethod, graph: Graph
) -> dict[str, Any]:
    width, retained_count = retained.shape[1], int((~retained.isnan()).sum())
    # The adversary knows the direction of propagation.
    along_weight = (
        resolve_along_weight(method.flow, graph.adjacency) if isinstance(method, FP | MFP) else None
    )
    adjacency = graph.adjacency.mix_directions(along_weight)
    results = {
        "repeats": recovery.score_claims(recovery.claim_repeated_values(output, width), retained),
        "residual": recovery.score_claims(
            recovery.claim_largest_residuals(output, width, adjacency, retained_count), retained
        ),
    }
    best = max(results.values(), key=lambda result: result.fraction * result.precision)
    return {
        "retained_entries": retained_count,
        "recovered_fraction": best.fraction,
        "recovered_precision": best.precision,
        **{
            f"{name}_{key}": value
            for name, result in results.items()
            for key, value in result._asdict().items()
        },
        "copied_fraction": recovery.compute_copied_fraction(output, retained),
    }


def _list_targets(
    graph: Graph, private_mask: np.ndarray, truth: np.ndarray, missing_mask: np.ndarray
) -> list[TargetColumn]:
    """Return each private column, to be scored where it is masked, or everywhere with no mask."""
    is_masked, targets = bool((missing_mask & ~np.isnan(truth)).any()), []
    column_indices, starts = np.unique(graph.feature_to_column[private_mask], return_index=True)
    all_nodes = np.ones(len(truth), bool)
    for column, start in zip((graph.columns[i] for i in column_indices), starts, strict=True):
        values, features = truth[:, start : start + column.width], start + np.arange(column.width)
        is_categorical = column.categories is not None or (
            not column.scalable and _is_binary(values)
        )
        evaluation_mask = missing_mask[:, start] if is_masked else all_nodes
        targets.append(TargetColumn(column.name, values, is_categorical, evaluation_mask, features))
    return targets


def _find_target(graph: Graph, requested_name: str, targets: list[TargetColumn]) -> TargetColumn:
    """Return the column `task.sensitive`, which need not be a feature, scored at every node."""
    table = graph.table if isinstance(graph, TableGraph) else None
    targets_by_name = {target.name: target for target in targets}
    names = list(dict.fromkeys([*(table.raw_columns if table else ()), *targets_by_name]))
    name = Header(names, "the data").find(requested_name, "task.sensitive")
    all_nodes = np.ones(graph.num_nodes, bool)
    if table is None or name in targets_by_name:
        target = targets_by_name[name]
        is_categorical = target.is_categorical or _is_binary(target.values)
        return target._replace(evaluation_mask=all_nodes, is_categorical=is_categorical)
    column = table.encode_column(name)
    is_categorical = column.categories is not None
    values = _encode_indicators(column.data) if is_categorical else column.data[:, None]
    return TargetColumn(name, values, is_categorical, all_nodes, np.full(values.shape[1], -1))


def _is_binary(values: np.ndarray) -> bool:
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def _encode_indicators(codes: np.ndarray) -> np.ndarray:
    """Return an indicator for each of the most frequent categories, and one for all the others."""
    indicators = encode_one_hot(codes, find_most_frequent_codes(codes, MAX_CATEGORIES))
    return np.column_stack([indicators, 1 - indicators.sum(1)])


def _compute_inference_metrics(
    attack: AttributeInference, targets: list[TargetColumn], sensitive: TargetColumn | None
) -> dict[str, Any]:
    all_targets = targets if sensitive is None else [*targets, sensitive]
    results = attack.infer_columns(all_targets)
    columns: dict[str, Any] = {
        target.name: {"score": "accuracy" if target.is_categorical else "variance explained"}
        | result._asdict()
        for target, result in zip(all_targets, results, strict=True)
        if result
    }
    metrics: dict[str, Any] = {}
    if sensitive is not None:
        if results[-1] is None:
            raise InputError(
                f"task.sensitive: column {sensitive.name!r} has too few distinct observed values"
            )
        column = columns[sensitive.name]
        sources = {"sensitive_guess": BASELINE, "sensitive_graph": GRAPH, "sensitive_output": ALL}
        metrics |= {key: column["scores"][source] for key, source in sources.items()}
        metrics |= {"sensitive_score": column["score"], "sensitive": sensitive.name}
    pairs = zip(targets, results, strict=False)
    r2_scores = [result.scores for target, result in pairs if result and not target.is_categorical]
    if r2_scores:
        metrics["inferred"] = "all" if targets[0].evaluation_mask.all() else "hidden"
        metrics["hidden_graph"] = float(np.mean([scores[GRAPH] for scores in r2_scores]))
        metrics["hidden_output"] = float(np.mean([scores[ALL] for scores in r2_scores]))
    unchecked = [target.name for target in targets if target.name not in columns]
    return metrics | {"columns": columns, "unchecked": {"columns": unchecked}}
