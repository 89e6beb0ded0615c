"""Find the rules of a table: propose them on a sample of rows, and verify them on every row."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.grouping import SEARCH_WIDTH
from mfp_exp.imputation.rules.one_hot import find_one_hot_groups
from mfp_exp.imputation.rules.orders import find_orders
from mfp_exp.imputation.rules.rule import (
    MIN_ROW_COUNT,
    ColumnDomain,
    ColumnRule,
    RuleSet,
    build_matrix,
    compute_excess,
    list_columns,
)
from mfp_exp.imputation.rules.sample import RowSample
from mfp_exp.imputation.rules.sums import find_sums
from mfp_exp.imputation.spikes import find_spikes
from mfp_exp.propagation.columns import iter_row_chunks, sample_rows

SAMPLE_CELLS, SAMPLE_ROW_RANGE = 2_000_000, (2000, 10_000)


def find_rules(table: ColumnTable, seed: int) -> RuleSet:
    """Return the rules that every complete row of `table` obeys, less the redundant ones."""
    rule_set = RuleSet()
    for columns in np.array_split(
        np.arange(table.column_count), -(-table.column_count // SEARCH_WIDTH)
    ):
        row_count = int(np.clip(SAMPLE_CELLS // len(columns), *SAMPLE_ROW_RANGE))
        rows = sample_rows(table.graph.num_nodes, 1, seed, max_rows=row_count)
        numeric = [column for column in columns.tolist() if table.is_numeric(column)]
        inputs = {
            column: values
            for column, values in zip(numeric, table.read(numeric, rows), strict=True)
            if np.count_nonzero(~np.isnan(values.data)) >= MIN_ROW_COUNT
        }
        if len(inputs) > 1:
            sample = RowSample.from_columns(inputs, table.date_columns)
            rule_set = rule_set.merge(_search_sample(table, sample))
    return rule_set


def extend_rules(fitted: RuleSet, table: ColumnTable, columns: set[int], seed: int) -> RuleSet:
    """Return `fitted` with those rules of `table` that involve any of `columns`."""
    discovered = find_rules(table, seed)
    added = discovered.select(
        [rule for rule in discovered.rules if columns.intersection(rule.columns)]
    )
    return _remove_redundant_rules(fitted.merge(added))


def _search_sample(table: ColumnTable, sample: RowSample) -> RuleSet:
    alternatives = find_one_hot_groups(sample)
    alternatives += [[rule] for rule in find_sums(sample) + find_orders(sample)]
    if not alternatives:
        return RuleSet()
    row_counts, domains = _verify_rules(table, sample, list(chain(*alternatives)))
    counts, rules = iter(row_counts), []
    for candidates in alternatives:
        counted = [replace(rule, row_count=next(counts)) for rule in candidates]
        rules += [rule for rule in counted if rule.row_count >= MIN_ROW_COUNT][:1]
    return _remove_redundant_rules(RuleSet(rules, domains))


def _verify_rules(
    table: ColumnTable, sample: RowSample, rules: list[ColumnRule]
) -> tuple[list[int], dict[int, ColumnDomain]]:
    """Return each rule's number of supporting rows, or 0 if any violates it, and the domains."""
    columns = list_columns(rules)
    positions, matrix = np.searchsorted(sample.columns, columns), build_matrix(rules, columns)
    kinds = np.array([rule.kind for rule in rules])
    at_most_one = np.array([rule.kind == "one-hot" and not rule.lower for rule in rules])
    tolerances = np.array([[rule.tolerance] for rule in rules])
    error_matrix = abs(matrix) * sample.precisions[positions] * (kinds == "sum")[:, None]
    row_counts, violated = np.zeros(len(rules), np.int64), np.zeros(len(rules), bool)
    lows, highs = np.full((2, len(columns)), np.nan)
    steps = np.full(len(columns), np.inf)
    for rows in iter_row_chunks(table.graph.num_nodes, max(matrix.shape)):
        inputs = table.read(columns, rows)
        values = np.array([column.data for column in inputs])
        totals, observed = matrix @ values, np.nan_to_num(values)
        allowed = tolerances + error_matrix @ np.abs(observed)
        # Two ones violate a one-hot group even where its other columns are missing.
        ones = matrix[kinds == "one-hot"] @ observed
        violated[kinds == "one-hot"] |= (ones > 1).any(1)
        violated |= (compute_excess(rules, totals) > allowed).any(1)
        supporting = ~np.isnan(totals)
        supporting[at_most_one] |= (ones > 0)[at_most_one[kinds == "one-hot"]]
        row_counts += supporting.sum(1)
        lows = np.fmin(lows, np.fmin.reduce(values, 1))
        highs = np.fmax(highs, np.fmax.reduce(values, 1))
        steps = np.minimum(steps, [column.step or column.categorical for column in inputs])
    binary = sample.is_binary[positions] & (steps == 1) & (lows >= 0) & (highs <= 1)
    violated |= (kinds == "one-hot") & (abs(matrix) @ ~binary > 0)
    domains = {
        column: ColumnDomain(low, high, step, is_binary, find_spikes(data, step).tolist())
        for column, low, high, step, is_binary, data in zip(
            columns,
            *(array.tolist() for array in (lows, highs, steps, binary)),
            sample.values[positions],
            strict=True,
        )
    }
    return np.where(violated, 0, row_counts).tolist(), domains


def _remove_redundant_rules(rule_set: RuleSet) -> RuleSet:
    one_hots, sums, orders = (
        [rule for rule in rule_set.rules if rule.kind == kind]
        for kind in ("one-hot", "sum", "order")
    )
    orders = _remove_implied_orders(orders, sums, rule_set.domains)
    return rule_set.select(one_hots + _remove_dependent_sums(sums) + orders)


def _remove_dependent_sums(sums: list[ColumnRule]) -> list[ColumnRule]:
    """Keep each sum that is not a linear combination of earlier ones."""
    if not sums:
        return []
    matrix, independent = build_matrix(sums, list_columns(sums)).toarray(), []
    for index, rule in enumerate(sums):
        if (norm := np.linalg.norm(matrix[index])) > 1e-6:
            independent.append(rule)
            direction, later = matrix[index] / norm, matrix[index + 1 :]
            overlapping = np.flatnonzero(projections := later @ direction)
            later[overlapping] -= np.outer(projections[overlapping], direction)
    return independent


def _remove_implied_orders(
    orders: list[ColumnRule], sums: list[ColumnRule], domains: dict[int, ColumnDomain]
) -> list[ColumnRule]:
    """Drop the orders that follow from a sum or from other orders, or that would close a cycle."""
    implied = set()
    for rule in sums:
        terms = list(zip(rule.columns, rule.signs, strict=True))
        for side in (1, -1):
            totals = [column for column, sign in terms if sign == -side]
            parts = [column for column, sign in terms if sign == side]
            negative = {part for part in parts if domains[part].low < 0}
            if len(totals) == 1 and side * rule.upper <= 0:
                implied |= {(part, totals[0]) for part in parts if negative <= {part}}
    successors: dict[int, set[int]] = {column: set() for column in domains}
    for smaller, larger in [*implied, *(rule.columns for rule in orders)]:
        successors[smaller].add(larger)
    _break_cycles(successors)
    reachable, indirect = dict.fromkeys(domains, 0), dict.fromkeys(domains, 0)
    for column in TopologicalSorter(successors).static_order():
        for successor in successors[column]:
            indirect[column] |= reachable[successor]
            reachable[column] |= reachable[successor] | 1 << successor
    return [
        rule
        for rule in orders
        for smaller, larger in [rule.columns]
        if larger in successors[smaller]
        and (smaller, larger) not in implied
        and not indirect[smaller] >> larger & 1
    ]


def _break_cycles(successors: dict[int, set[int]]) -> None:
    """Remove an edge of each cycle, which orders that hold on different rows can form."""
    while True:
        try:
            return TopologicalSorter(successors).prepare()
        except CycleError as error:
            larger, smaller = error.args[1][:2]
            successors[smaller].remove(larger)
