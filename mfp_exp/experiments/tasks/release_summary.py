"""The console summary of a release, for its owner. The last lines list what may be shared."""

from pathlib import Path

import numpy as np

from mfp_exp.data.cells import Header, format_values
from mfp_exp.experiments.records.ledger import LEDGER_FILE, Entries, sum_epsilon
from mfp_exp.experiments.tasks.manifest import BEYOND_GRAPH
from mfp_exp.experiments.tasks.release_input import ReleaseInput
from mfp_exp.io import release as layout
from mfp_exp.io.node_table import TableGraph
from mfp_exp.methods.private_mfp import BudgetPlan, PrivateMFP
from mfp_exp.privacy.declarations import DeclaredGraph
from mfp_exp.privacy.inference import standardise_columns
from mfp_exp.privacy.public_columns import PublicColumns
from mfp_exp.propagation.columns import sample_rows

# A correlation with the ids' order is reported from this size on, and this many standard errors.
MIN_ID_CORRELATION, MIN_STANDARD_ERRORS = 0.3, 5


def describe_guarantee(plan: BudgetPlan) -> str:
    if not plan.queries:
        return "No private column was used."
    if not plan.sum_budgets:
        return "The guarantee is local: each node's report depends on its own row alone."
    return (
        f"The guarantee is central: {sum(plan.sum_budgets.values()):.3g} of epsilon fitted a "
        f"model of the label on all rows, and the rest reports {len(plan.queries)} score(s) for "
        "each node. For the columns themselves, and a local guarantee, set method.aim=false."
    )


def describe_edge_use(method: PrivateMFP, plan: BudgetPlan, *, views: bool) -> list[str]:
    lines = []
    if views:
        lines.append(
            f"WARNING: {layout.VIEWS} is computed from the edges and shows the graph, with all "
            "that it implies about private columns. Share it only if you would share the edges."
        )
    if plan.sum_budgets and method.beyond_graph:
        lines.append(BEYOND_GRAPH)
    return lines or ["Nothing in the release is computed from the edges."]


def describe_columns(public: PublicColumns) -> list[str]:
    declared = public.declared
    private_count = len(declared.domain.attributes)
    lines = [f"Columns: {private_count:,} private, {len(public.columns):,} public"]
    if left_out := _list_left_out(declared):
        lines.append(
            "Left out, as they are not in dataset.bounds, dataset.categories or dataset.public: "
            + format_values(left_out, 100)
        )
    if public.inexact_names:
        lines.append(
            f"{format_values(public.inexact_names)} have more categories or digits than "
            f""
            f"{layout.FEATURES} holds. {layout.PUBLIC_PARQUET} holds them exactly."
        )
    advice = "The release was made anyway, as an error would depend on private cells"
    return lines + [f"WARNING: {error}. {advice}." for error in declared.errors]


def _list_left_out(declared: DeclaredGraph) -> list[str]:
    """Unlike the manifest's list, this has the attributes that exist only in some node's cells."""
    graph = declared.graph
    if not isinstance(graph, TableGraph) or graph.table.attributes is None:
        return declared.left_out
    header = Header(list(graph.table.raw_columns), "")
    unnamed = sorted(name for name in graph.table.attributes.columns if header.get(name) is None)
    return declared.left_out + unnamed


def describe_id_leak(nodes: ReleaseInput) -> list[str]:
    """Return a warning if the order of the ids correlates with a private column."""
    graph, public = nodes.declared.graph, nodes.declared.domain.public_mask
    rows = sample_rows(graph.num_nodes, graph.x.shape[1], seed=0)
    values = graph.x[nodes.order[rows]].clip(nodes.declared.domain.low, nodes.declared.domain.high)
    correlations = (
        standardise_columns(rows[:, None])[:, 0] @ standardise_columns(values) / len(rows)
    )
    threshold = max(MIN_ID_CORRELATION, MIN_STANDARD_ERRORS / len(rows) ** 0.5)
    features = np.flatnonzero((np.abs(correlations) > threshold) & ~public)
    names = [graph.columns[index].name for index in np.unique(graph.feature_to_column[features])]
    warning = (
        f"WARNING: the order of the ids correlates with {format_values(names)}, and epsilon does "
        "not cover ids. Delete this release unshared, and make another with task.random_ids=true."
    )
    return [warning] if names else []


def describe_spending(out: Path, entries: Entries) -> str:
    total = f"{out} has spent a total epsilon of {sum_epsilon(entries):g}"
    if len(entries) == 1:
        return f"{total}, in 1 release."
    return f"WARNING: {total}, in {len(entries)} releases, which add up: see {out / LEDGER_FILE}."


def describe_sharing(out: Path, mapping_path: Path | None, edge_only_count: int) -> list[str]:
    release, unprotected = out / layout.RELEASE, out / layout.UNPROTECTED
    edges = "the edges and any labels"
    if edge_only_count:
        edges += f", with the ids of {edge_only_count:,} node(s) that have no row"
    contents = {layout.GRAPH: edges, layout.LABELS: "the labels alone"}
    lines = [
        "",
        f"Do not share {out} as a whole, or this output: the records and the rest are yours.",
    ]
    if mapping_path is not None:
        lines.append(f"Keep, and do not share, the mapping to the random ids: {mapping_path}")
    return [
        *lines,
        "Share only if you accept that epsilon does not cover it (task=audit shows the risk):",
        *(
            f"  {unprotected / name}: {content}"
            for name, content in contents.items()
            if (unprotected / name).exists()
        ),
        f"Share: {release} ({', '.join(sorted(path.name for path in release.iterdir()))})",
    ]
