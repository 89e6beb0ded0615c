"""The default imputer. It handles one column group at a time, which bounds its memory use."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from numbers import Integral
from typing import Annotated, Literal

from mfp_exp.imputation.baselines import BaselineName
from mfp_exp.imputation.column_group import ColumnGroupImputer
from mfp_exp.imputation.columns import ColumnReader, ImputedColumn
from mfp_exp.imputation.features import FeatureExtractor
from mfp_exp.imputation.grouping import MIN_FEATURES, ColumnGroup, group_columns
from mfp_exp.imputation.model_selection import fit_column_models
from mfp_exp.methods.method import Observed
from mfp_exp.settings import make_number_rule

DEFAULT_IMPUTER: Literal["default"] = "default"
ImputerName = Literal["default", BaselineName]
DrawCount = Annotated[
    int, make_number_rule("an integer from 0 to 100", lambda n: 0 <= n <= 100, Integral)
]

# Memory for each node: for all the copies of one encoded feature, and for everything else.
FEATURE_BYTES, NODE_BYTES = 110, 200
# On a large graph a group is narrowed to this many cells, but not below this many features.
GROUP_CELLS, MIN_NARROWED_FEATURES = 56_000_000, 24


def plan_groups(
    read: ColumnReader, column_count: int, observed: Observed, finished: Container[int] = ()
) -> list[ColumnGroup]:
    """Return groups that fit the memory budget. The `finished` columns are only auxiliary."""
    workspace, node_count = observed.workspace, observed.adjacency.num_nodes
    fixed_bytes = 2 * observed.adjacency.nbytes + NODE_BYTES * node_count
    feature_bytes = FEATURE_BYTES * node_count
    workspace.require_bytes(
        fixed_bytes + MIN_FEATURES * feature_bytes, f"imputing {node_count:,} nodes"
    )
    max_features = min(
        int(workspace.get_free_bytes() - fixed_bytes) // feature_bytes,
        max(MIN_NARROWED_FEATURES, GROUP_CELLS // node_count),
    )
    groups = group_columns(read, (node_count, column_count), max_features, observed.seed)
    return [
        ColumnGroup(remaining, [column for column in targets if column in finished] + auxiliary)
        for targets, auxiliary in groups
        if (remaining := [column for column in targets if column not in finished])
    ]


def impute_groups(
    plan: Sequence[ColumnGroup | ColumnGroupImputer],
    read: ColumnReader,
    observed: Observed,
    held_out: float,
    draw_count: int,
    *,
    fit_complete_columns: bool,
) -> Iterator[tuple[ColumnGroupImputer, dict[int, ImputedColumn]]]:
    """Yield the imputer of each step of `plan`, and its results by table index.

    Args:
        plan: Groups to fit, and imputers to apply as they are. A column that is a target of
            several steps is yielded only by the last.
        held_out: The fraction of rows in the test set.
        fit_complete_columns: Whether a column with no missing value gets a model, for new data.
    """
    previous: dict[int, ImputedColumn] = {}
    groups = [step.group if isinstance(step, ColumnGroupImputer) else step for step in plan]
    pending_uses = Counter(column for group in groups for column in group.auxiliary if draw_count)
    last_groups = {column: group for group in groups for column in group.targets}
    for step, group in zip(plan, groups, strict=True):
        indices = group.targets + group.auxiliary
        columns = read(indices, slice(None))
        if isinstance(step, ColumnGroupImputer):
            imputer, features = step, step.extractor.transform(columns, observed)
        else:
            extractor = FeatureExtractor.fit(columns, observed)
            features = extractor.transform(columns, observed)
            models = fit_column_models(
                features, len(group.targets), held_out, fit_complete_columns=fit_complete_columns
            )
            imputer = ColumnGroupImputer(indices, extractor, *models)
        results = {
            column: imputed
            for column, imputed in zip(
                group.targets, imputer.impute(features, draw_count, previous), strict=True
            )
            if last_groups[column] is group
        }
        del columns, features
        pending_uses -= Counter(group.auxiliary)
        previous = {n: imputed for n, imputed in (previous | results).items() if pending_uses[n]}
        yield imputer, results
