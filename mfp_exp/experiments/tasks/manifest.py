"""The contents of a release's manifest.json, none of which depends on a private cell."""

from dataclasses import asdict
from typing import Any

from mfp_exp.io import release as layout
from mfp_exp.methods.private_mfp import BudgetPlan, PrivateMFP
from mfp_exp.privacy.public_columns import PublicColumns

PROTECTED = (
    "Each node's private columns, including which of their cells are missing. For any two rows "
    "that one node might have, the probabilities of this release differ by a factor of at most "
    "e^epsilon."
)
NOT_PROTECTED = [
    "The edges, the labels, the node ids, the column names and the public columns.",
    "Whatever the edges, labels or public columns imply about a private column.",
]
AIMED = "The scores are made to predict the label, so they tell of it."
BEYOND_GRAPH = "The scores' weights were fitted with the edges, and so depend on them."
VIEWS = f"{layout.VIEWS} is computed from the edges and shows the graph."


def build_manifest(
    method: PrivateMFP,
    plan: BudgetPlan,
    public: PublicColumns,
    shape: tuple[int, ...],
    *,
    views: bool,
    random_ids: bool,
) -> dict[str, Any]:
    """Return the manifest of a release whose features.npy has `shape`."""
    is_aimed, queries = bool(plan.sum_budgets), plan.queries
    budgets = plan.sum_budgets | {"reports": sum(query.asked * query.epsilon for query in queries)}
    notes = {AIMED: is_aimed, BEYOND_GRAPH: is_aimed and method.beyond_graph, VIEWS: views}
    is_multibit = method.mechanism == "multibit"
    return {
        "format": layout.FORMAT,
        "epsilon": method.epsilon,
        "guarantee": "central" if is_aimed else "local",
        "budget": [
            {
                "part": part,
                "mechanism": "discrete Laplace"
                if part in plan.sum_budgets
                else "randomised response",
                "epsilon": epsilon,
                "share": epsilon / method.epsilon,
            }
            for part, epsilon in budgets.items()
            if epsilon
        ],
        "mechanism": {
            "name": "multi-bit"
            if is_multibit
            else "scores for the label"
            if is_aimed
            else "columns",
            "reports_per_node": round(sum(query.asked for query in queries)),
            "randomness": "the operating system's, not stored",
            "settings": asdict(method),
        },
        "protected": PROTECTED,
        "not_protected": NOT_PROTECTED + [note for note, applies in notes.items() if applies],
        "shape": shape,
        "reports": list(map(asdict, queries)),
        "public_values_start_at": len(queries),
        "views": views,
        "random_ids": random_ids,
        "columns": _describe_columns(public),
        "inexact_features": public.inexact_names,
        "left_out": public.declared.left_out,
    }


def _describe_columns(public: PublicColumns) -> list[dict[str, Any]]:
    declared, indicators = public.declared, {c.name: c.categories for c in public.columns}
    private, entries = {attribute.name: attribute for attribute in declared.domain.attributes}, []
    for column in declared.graph.columns:
        entry: dict[str, Any] = {"sensitivity": "public", "indicators": indicators.get(column.name)}
        if attribute := private.get(column.name):
            entry = {
                "sensitivity": "private",
                "bounds": attribute.bounds,
                "categories": attribute.categories,
            }
            entry["unit"] = "days since 1970" if column.name in declared.date_names else None
        entries.append({"name": column.name} | {k: v for k, v in entry.items() if v is not None})
    return entries
