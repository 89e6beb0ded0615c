"""The estimator that imputes the missing values of a graph's node table."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mfp_exp.data.graph import Graph
from mfp_exp.data.schema import Schema
from mfp_exp.data.table import convert_to_pandas, restore_frame_type
from mfp_exp.errors import InputError, format_setting
from mfp_exp.estimators.base import GraphEstimator
from mfp_exp.imputation.baselines import impute_with_baseline
from mfp_exp.imputation.column_group import ColumnGroupImputer
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.columns import ImputedColumn
from mfp_exp.imputation.grouping import ColumnGroup
from mfp_exp.imputation.imputer import (
    DEFAULT_IMPUTER,
    DrawCount,
    ImputerName,
    impute_groups,
    plan_groups,
)
from mfp_exp.imputation.rules.buffering import RuleBuffer
from mfp_exp.imputation.rules.discovery import extend_rules, find_rules
from mfp_exp.imputation.rules.rule import RuleSet
from mfp_exp.imputation.summary import (
    RULE_FIELDS,
    build_uncertainty_frame,
    describe_rules,
    summarize_column,
)
from mfp_exp.imputation.table_columns import (
    list_empty_fields,
    read_fitted_columns,
    read_formerly_empty_columns,
)
from mfp_exp.io.frames import convert_networkx_to_frames
from mfp_exp.io.imputed_tables import build_imputed_frame
from mfp_exp.io.node_table import TableGraph
from mfp_exp.preprocessing.observed import FittedStatistics, Observed
from mfp_exp.propagation.out_of_core.workspace import Workspace
from mfp_exp.settings import Fraction, Storable, check_setting, check_settings


@dataclass(frozen=True, kw_only=True)
class FittedImputer(Storable):
    """The fitted state of a `NodeImputer`."""

    schema: dict[str, Any] | None
    """The schema for reading a table. None for arrays."""
    column_schema: dict[str, Any] | None
    """A schema of the imputed columns, with all their categories."""
    column_count: int
    directed: bool
    group_imputers: list[ColumnGroupImputer]
    statistics: dict[str, object]
    column_summaries: dict[str, dict[str, Any]]
    """The result of `summarize_column`, by column name."""
    rules: RuleSet = field(default_factory=RuleSet)
    missing_markers: list[tuple[str, ...]] | None = None
    """Each column's declared markers, without the sentinels that its field also reads as NaN."""
    empty_column_schema: dict[str, Any] | None = None
    """A schema of the table's columns that had no observed value."""


@dataclass(eq=False, repr=False)
class NodeImputer(TransformerMixin, GraphEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Imputes each missing value from the rest of its row and from the graph.

    Every method takes `nodes` and `edges`: a node table and an edge list, as pandas, polars or
    Arrow tables; a NetworkX graph; a PyG `Data`; or an array of nodes x features with its edges.
    A table or an array is returned with its own type and dtypes, a NetworkX graph as a pandas
    DataFrame, and a `Data` as its feature tensor.

    Args:
        id: The column that the edges refer to. By default, the table's index.
        imputer: "default", or a baseline, which keeps no state and is refitted on each table.
        held_out: The fraction of rows on which errors are reported. That fraction of the other
            rows selects each column's strategy.

    The remaining arguments are the `dataset.*` settings of a table, and a job's own.
    """

    id: Any = None
    _: KW_ONLY
    imputer: ImputerName = DEFAULT_IMPUTER
    held_out: Fraction = 0.2

    reads_labels = False

    def fit(self, nodes: Any, edges: Any = None) -> Self:
        """Fit a model of each column, and return this estimator."""
        self._impute(nodes, edges, fit=True)
        return self

    def fit_transform(self, nodes: Any, edges: Any = None) -> Any:
        """Fit, and return a copy of `nodes` with its missing values imputed."""
        return self._impute(nodes, edges, fit=True).build_output()

    def transform(self, nodes: Any, edges: Any = None) -> Any:
        """Return a copy of `nodes`, imputed by the fitted models from its own observed values."""
        return self._impute(nodes, edges).build_output()

    def draw(self, nodes: Any, edges: Any = None, draws: int = 5) -> list[Any]:
        """Return `draws` multiple imputations, which keep the variances and the correlations."""
        check_setting("draws", draws, DrawCount)
        imputation = self._impute(nodes, edges, draw_count=draws)
        return [imputation.build_output(draw) for draw in range(draws)]

    def uncertainty(self, nodes: Any, edges: Any = None) -> pd.DataFrame:
        """Return a pandas row for each missing value, indexed by node id and column.

        It has the imputed `value`, and a 90% interval (`low`, `high`) or a `probability`.
        """
        imputation = self._impute(nodes, edges)
        return build_uncertainty_frame(imputation.table, imputation.results, imputation.frame)

    @property
    def errors_(self) -> pd.DataFrame:
        """For each column: its missing count, three strategies' test errors, and the one used."""
        return pd.DataFrame.from_dict(self.model_.column_summaries, orient="index")

    @property
    def rules_(self) -> pd.DataFrame:
        """For each rule found: its kind, its text, its columns, and the rows that support it."""
        rules = describe_rules(self.model_.rules, list(self.model_.column_summaries))
        return pd.DataFrame(rules, columns=RULE_FIELDS)

    def build_column_table(self, graph: Graph) -> ColumnTable:
        """Return the fitted columns of `graph`, which was read with `reader_options_`."""
        model = self.model_
        if (model.column_schema is None) != (graph.schema is None):
            expected, actual = ("a table", "an array")[:: 1 if model.column_schema else -1]
            raise InputError(f"the model was fitted on {expected}, but nodes is {actual}")
        if graph.adjacency.directed != model.directed:
            raise InputError(
                f"{format_setting('directed')}={graph.adjacency.directed} does not match the "
                f"fitted model (directed={model.directed})"
            )
        if model.column_schema and isinstance(graph, TableGraph):
            fields = Schema.from_dict(model.column_schema).features
            values = read_fitted_columns(graph.table, fields, model.missing_markers)
            if model.empty_column_schema:
                empty_fields = Schema.from_dict(model.empty_column_schema).features
                values += read_formerly_empty_columns(graph.table, empty_fields)
            return ColumnTable(graph, values)
        table = ColumnTable(graph)
        if table.column_count != model.column_count:
            raise InputError(
                f"the model was fitted on {model.column_count:,} columns, but nodes has "
                f"{table.column_count:,}"
            )
        return table

    def list_unfitted_columns(self, table: ColumnTable) -> set[int]:
        """Return the indices of the columns that were empty at fit but have values in `table`."""
        empty_columns = [
            column
            for imputer in self.model_.group_imputers
            for column, encoder in zip(
                imputer.group.targets, imputer.extractor.encoders, strict=False
            )
            if np.isnan(encoder.low)
        ]
        return {
            column
            for column in [*empty_columns, *range(self.model_.column_count, table.column_count)]
            if not np.isnan(table.read([column])[0].data).all()
        }

    def prepare_rules(self, table: ColumnTable, *, fit: bool) -> RuleSet:
        """Return the rules that the imputed values of `table` must obey. A baseline has none."""
        if self.imputer != DEFAULT_IMPUTER:
            return RuleSet()
        if fit:
            return find_rules(table, self.seed)
        unfitted = self.list_unfitted_columns(table)
        fitted = self.model_.rules
        return extend_rules(fitted, table, unfitted, self.seed) if unfitted else fitted

    def impute_columns(
        self,
        table: ColumnTable,
        workspace: Workspace,
        *,
        fit: bool,
        draw_count: int = 0,
        finished: Collection[int] | None = None,
        rules: RuleSet | None = None,
    ) -> Iterator[dict[int, ImputedColumn]]:
        """Yield batches of imputed columns, by column index and in the input's node order.

        Args:
            fit: Whether to fit new models, or else apply those in `model_`.
            draw_count: The number of multiple imputations.
            finished: Columns to skip. Unless it is None, the work streams and keeps no model.
            rules: By default, those of `prepare_rules`.
        """
        check_settings(type(self), vars(self))
        if draw_count and self.imputer != DEFAULT_IMPUTER:
            raise InputError(f"imputer={self.imputer} makes no draws, got draws={draw_count}")
        statistics = FittedStatistics(None if fit else self.model_.statistics)
        no_features = torch.empty(table.graph.num_nodes, 0)
        observed = statistics.bind(
            Observed(no_features, table.adjacency, self.seed, workspace=workspace)
        )
        rules = self.prepare_rules(table, fit=fit) if rules is None else rules
        buffer = RuleBuffer(rules, table.read, observed, spill=finished is not None)
        skipped = None if finished is None else buffer.skip_finished(finished)
        imputers: list[ColumnGroupImputer] = []
        summaries: dict[int, dict[str, Any]] = {}
        for imputer, results in self._impute_groups(table, observed, fit, draw_count, skipped):
            imputers += [imputer] if imputer and finished is None else []
            for batch in buffer.add(results):
                batch = {n: table.restore_input_order(n, batch.pop(n)) for n in list(batch)}
                summaries |= {n: summarize_column(imputed) for n, imputed in batch.items()}
                yield batch
        if fit and finished is None:
            schema, column_schema = (
                s.to_dict() if s else None for s in table.schemas or [None] * 2
            )
            markers = empty_columns = None
            if isinstance(table.graph, TableGraph):
                markers = [table.graph.table.raw_columns[name].missing for name in table.names]
                empty_columns = Schema(list_empty_fields(table.graph.table)).to_dict()
            self.model_: FittedImputer = FittedImputer(
                schema=schema,
                column_schema=column_schema,
                column_count=table.column_count,
                directed=table.adjacency.directed,
                group_imputers=imputers,
                statistics=statistics.values,
                column_summaries={name: summaries[index] for index, name in enumerate(table.names)},
                rules=rules,
                missing_markers=markers,
                empty_column_schema=empty_columns,
            )

    def _impute_groups(
        self,
        table: ColumnTable,
        observed: Observed,
        fit: bool,
        draw_count: int,
        skipped: set[int] | None,
    ) -> Iterator[tuple[ColumnGroupImputer | None, dict[int, ImputedColumn]]]:
        """Yield each group's imputer and results, before the rules are enforced."""
        indices = list(range(table.column_count))
        if self.imputer != DEFAULT_IMPUTER:
            results = impute_with_baseline(self.imputer, table.read(indices), observed)
            yield None, dict(enumerate(results))
            return
        plan: list[ColumnGroup | ColumnGroupImputer] = (
            [] if fit else list(self.model_.group_imputers)
        )
        if fit:
            plan += plan_groups(table.read, len(indices), observed, skipped or ())
        elif unfitted := self.list_unfitted_columns(table):
            plan += plan_groups(table.read, len(indices), observed, set(indices) - unfitted)
        keeps_model = skipped is None
        yield from impute_groups(
            plan, table.read, observed, self.held_out, draw_count, fit_complete_columns=keeps_model
        )

    def _impute(
        self, nodes: Any, edges: Any, *, fit: bool = False, draw_count: int = 0
    ) -> "_Imputation":
        converted = convert_to_pandas(nodes)
        if fit:
            table = ColumnTable(self._read_input(converted, edges))
        else:
            check_is_fitted(self, "model_")
            table = self.build_column_table(
                self._read_input(converted, edges, **self.reader_options_)
            )
        with self._open_workspace() as workspace:
            batches = self.impute_columns(table, workspace, fit=fit, draw_count=draw_count)
            results = {index: imputed for batch in batches for index, imputed in batch.items()}
        ordered_results = [results[index] for index in range(table.column_count)]
        return _Imputation(nodes, self._extract_frame(converted), table, ordered_results)

    def _extract_frame(self, nodes: Any) -> pd.DataFrame | None:
        networkx = sys.modules.get("networkx")
        if networkx is not None and isinstance(nodes, networkx.Graph):
            return convert_networkx_to_frames(nodes, self.id, self.weight)[0].infer_objects()
        return nodes if isinstance(nodes, pd.DataFrame) else None


class _Imputation(NamedTuple):
    nodes: Any
    """The caller's input."""
    frame: pd.DataFrame | None
    """`nodes` as a pandas DataFrame. None for arrays."""
    table: ColumnTable
    results: list[ImputedColumn]

    def build_output(self, draw: int | None = None) -> Any:
        """Return a copy of `nodes` with the imputed values, or with the draw at index `draw`."""
        graph = self.table.graph
        arrays = [imputed.get_values(draw) for imputed in self.results]
        if isinstance(graph, TableGraph):
            assert self.frame is not None and self.table.values is not None
            pairs = zip(self.table.values, arrays, strict=True)
            frame = build_imputed_frame(
                self.frame, graph.table, {v.name: (v, data) for v, data in pairs}
            )
            return restore_frame_type(frame, self.nodes)
        x = np.array(graph.x)
        for index, (imputed, data) in enumerate(zip(self.results, arrays, strict=True)):
            x[imputed.nodes, index] = data
        template = getattr(self.nodes, "x", self.nodes)
        return torch.from_numpy(x).to(template) if isinstance(template, torch.Tensor) else x
