"""Write ε-differentially private reports of each node's row, for sharing."""

import json
import logging
import secrets
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from mfp_exp.errors import InputError
from mfp_exp.experiments.records.ledger import add_release, read_ledger, sum_epsilon
from mfp_exp.experiments.records.outputs import disown_output
from mfp_exp.experiments.tasks import release_summary
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.manifest import build_manifest
from mfp_exp.experiments.tasks.release_input import ReleaseInput, declare_rows, find_supervision
from mfp_exp.io import release as layout
from mfp_exp.io.spreadsheet import write_csv
from mfp_exp.learners.recipient import draw_reports, plan_release
from mfp_exp.methods.method import Observed
from mfp_exp.methods.private_mfp import BudgetPlan, PrivateMFP
from mfp_exp.privacy.declarations import DeclaredGraph
from mfp_exp.privacy.mechanism import SYSTEM_RANDOMNESS
from mfp_exp.privacy.node_order import RANDOM_ID_STOP, draw_ids, has_id_column
from mfp_exp.privacy.public_columns import PublicColumns
from mfp_exp.propagation.columns import iter_row_chunks
from mfp_exp.propagation.out_of_core.streaming import stream_parts
from mfp_exp.utils.atomic import replace_atomically, write_text
from mfp_exp.utils.memory import require_disk
from mfp_exp.utils.state import get_state_directory

log = logging.getLogger(__name__)

RELEASE_ID_FILE, RELEASED_ID_COLUMN = "release_id", "released_id"


def release(job: Job, views: bool = False, random_ids: bool = False) -> TaskResult:
    """Write `release/` and `unprotected/` in the job's output directory, and update its ledger.

    Args:
        views: Whether to also write propagated views, which reveal the graph.
        random_ids: Whether to replace the ids by random ones. Row numbers are always replaced.
    """
    method, declared = get_private_method(job, "task=release")
    declared, out = declare_rows(declared, job.declarations), job.output_directory
    random_ids = random_ids or not has_id_column(declared.graph)
    with FileLock(out / ".release.lock"):
        _validate_no_release(out)
        # The scratch directory is named after the job's settings and data, so no other job's
        # reports are ever resumed.
        staging_directory = job.preprocessor.workspace.scratch_directory / layout.RELEASE
        is_resumed = (staging_directory / layout.FEATURES).exists()
        release_id = _get_release_id(staging_directory, is_resumed=is_resumed)
        mapping_path, ids = None, declared.graph.node_ids
        if random_ids:
            mapping_path = get_state_directory() / "id_mappings" / f"{release_id}.csv"
            ids = _get_random_ids(declared, mapping_path, is_resumed=is_resumed)
        nodes = ReleaseInput(job.preprocessor, declared, ids)
        public = PublicColumns(declared, nodes.order)
        plan = _write_reports(staging_directory, method, nodes, public, views=views)
        shape = len(ids), len(plan.queries) + sum(column.width for column in public.columns)
        manifest = build_manifest(method, plan, public, shape, views=views, random_ids=random_ids)
        write_text(
            staging_directory / layout.MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False)
        )
        layout.write_ids(staging_directory, declared.graph.id_name, ids[nodes.order])
        layout.write_public_cells(staging_directory, public.collect_cells())
        _write_unprotected(job, staging_directory, nodes, random_ids=random_ids)
        entries = add_release(out, release_id, method.epsilon)
        staging_directory.rename(out / layout.RELEASE)
        # The ledger does not count the reports of killed jobs that were never resumed.
        for abandoned_directory in list(out.glob(f"scratch-*/{layout.RELEASE}")):
            shutil.rmtree(abandoned_directory.parent, ignore_errors=True)
    summary = [
        f"Released {shape[0]:,} x {shape[1]:,} features at epsilon = {method.epsilon:g}",
        release_summary.describe_guarantee(plan),
        *release_summary.describe_edge_use(method, plan, views=views),
        *release_summary.describe_columns(public),
        *([] if random_ids else release_summary.describe_id_leak(nodes)),
        release_summary.describe_spending(out, entries),
        *release_summary.describe_sharing(out, mapping_path, len(nodes.edge_only_nodes)),
    ]
    return TaskResult(
        {"released_features": shape[1], "total_epsilon": sum_epsilon(entries)}, summary
    )


def get_private_method(job: Job, task: str) -> tuple[PrivateMFP, DeclaredGraph]:
    """Return the job's method and declared graph, or raise an error that names `task`."""
    method, declared = job.feature_method, job.preprocessor.declared
    if not isinstance(method, PrivateMFP) or declared is None:
        raise InputError(
            f"{task} needs method=private_mfp, got {type(method).__name__}: no other output is "
            "safe to share"
        )
    return method, declared


def _validate_no_release(out: Path) -> None:
    spent_epsilon = sum_epsilon(read_ledger(out))
    if (out / layout.RELEASE).exists():
        raise InputError(
            f"{out / layout.RELEASE} exists, and {out} has spent a total epsilon of "
            f"{spent_epsilon:g}. A second release of the same data spends epsilon again, and the "
            "two add up: share the first, or move it away if you accept that"
        )


def _get_release_id(staging_directory: Path, *, is_resumed: bool) -> str:
    """Return the name of this draw of reports, in the ledger and among the id mappings."""
    path = staging_directory.with_name(RELEASE_ID_FILE)
    if not is_resumed:
        write_text(path, secrets.token_hex(8))
    return path.read_text(encoding="utf-8")


def _get_random_ids(declared: DeclaredGraph, mapping_path: Path, *, is_resumed: bool) -> np.ndarray:
    """Return an id for each node. The mapping shows the row order, so it is never in `out`."""
    if is_resumed:
        return pd.read_csv(mapping_path, usecols=[RELEASED_ID_COLUMN]).to_numpy()[:, 0]
    ids = draw_ids(declared, SYSTEM_RANDOMNESS)
    input_column = "input_id" if has_id_column(declared.graph) else "row"
    mapping = pd.DataFrame({input_column: declared.graph.node_ids, RELEASED_ID_COLUMN: ids})
    write_csv(mapping_path, mapping)
    return ids


def _write_reports(
    directory: Path, method: PrivateMFP, nodes: ReleaseInput, public: PublicColumns, *, views: bool
) -> BudgetPlan:
    """Write the features and the views, unless a killed job has. No file stays memory-mapped."""
    observed, with_edges = nodes.observe(with_edges=views or method.beyond_graph)
    supervision = find_supervision(nodes.declared.graph, method, nodes.order)
    plan = plan_release(method, observed, supervision)
    if not (directory / layout.FEATURES).exists():
        log.info("Randomising")
        codes, _ = draw_reports(method, observed, supervision, SYSTEM_RANDOMNESS, with_edges)
        _write_features(directory / layout.FEATURES, codes, public)
        del codes
    if views and not (directory / layout.VIEWS).exists():
        _write_views(directory, method, with_edges, plan)
    return plan


def _write_features(path: Path, codes: np.ndarray, public: PublicColumns) -> None:
    """Write the reports and the public features. A resumed job reuses this file."""
    shape = len(codes), codes.shape[1] + sum(column.width for column in public.columns)
    dtype = np.dtype(public.dtype)
    require_disk(dtype.itemsize * shape[0] * shape[1], "the release", path.parents[1])
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    # Not memory-mapped, as Windows cannot rename a mapped file.
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in iter_row_chunks(*shape):
            file.write(
                np.hstack([codes[rows], public.encode_features(rows)], dtype=dtype).tobytes()
            )


def _write_views(directory: Path, method: PrivateMFP, observed: Observed, plan: BudgetPlan) -> None:
    """Propagate over all nodes, and write rows only for those in the release."""
    log.info("Propagating")
    method.warn_if_symmetrised(observed.adjacency)
    codes = np.load(directory / layout.FEATURES, mmap_mode="r")[:, : len(plan.queries)]
    row_count, path = len(codes), directory.with_name(layout.VIEWS)
    if edge_only_count := len(observed.x) - row_count:
        codes = np.pad(codes, ((0, edge_only_count), (0, 0)), constant_values=np.nan)
    parts = method.build_report_parts((codes, plan.queries), observed)
    views = stream_parts(parts, observed.adjacency, observed.workspace, path, "release")
    if edge_only_count:
        with (
            replace_atomically(directory / layout.VIEWS) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.save(file, views[:row_count])
    else:
        # Windows cannot rename a mapped file.
        del views
        path.replace(directory / layout.VIEWS)


def _write_unprotected(
    job: Job, staging_directory: Path, nodes: ReleaseInput, *, random_ids: bool
) -> None:
    graph, directory = nodes.declared.graph, job.reserve_output(layout.UNPROTECTED)
    edge_only_ids = job.preprocessor.graph.node_ids[nodes.edge_only_nodes]
    if random_ids:
        edge_only_ids = RANDOM_ID_STOP + np.arange(len(edge_only_ids))
    layout.write_unprotected(
        directory,
        staging_directory,
        nodes.renumber_edges(),
        edge_only_ids,
        None if graph.y is None else graph.y[nodes.order],
        graph.class_names,
    )
    # A later release by the same job may have other ids, and must not overwrite these files.
    disown_output(directory)
