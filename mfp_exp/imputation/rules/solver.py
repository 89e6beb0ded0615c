"""Move the imputed values of many rows to nearby ones that obey a connected set of rules.

Arrays are columns x rows. A value's bounds are equal where it is observed, so it never moves.
"""

from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from mfp_exp.imputation.rules.rule import ColumnRule, RuleSet, build_matrix, compute_excess

PROJECTION_ROUNDS = 20
# Errors below these fractions of a row's magnitude, and of a step, are floating-point noise.
NOISE, STEP_NOISE = 1e-11, 1e-4
SIGNIFICANT_DIGITS = 13

Box = tuple[np.ndarray, np.ndarray]
"""Lower and upper bounds."""


class RuleSolver:
    """Projects rows onto the constraints of one connected `RuleSet`."""

    def __init__(self, rule_set: RuleSet) -> None:
        self.columns = sorted(rule_set.domains)
        self.domains = [rule_set.domains[column] for column in self.columns]
        self.steps = np.array([domain.step for domain in self.domains])
        rules = [
            replace(rule, columns=np.searchsorted(self.columns, rule.columns).tolist())
            for rule in rule_set.rules
        ]
        self.sums = [rule for rule in rules if rule.kind != "order"]
        orders = [rule for rule in rules if rule.kind == "order"]
        sorter: TopologicalSorter[int] = TopologicalSorter()
        for rule in orders:
            sorter.add(rule.columns[1], rule.columns[0])
        ranks = {column: rank for rank, column in enumerate(sorter.static_order())}
        self.orders = sorted(orders, key=lambda rule: ranks[rule.columns[1]])
        """Sorted so that a column's lower bounds come before its upper bounds."""
        self.rules = self.sums + self.orders
        """Their columns are positions in `columns`."""
        self.matrix = build_matrix(self.rules, list(range(len(self.columns))))
        self.tolerances = np.array([[rule.tolerance] for rule in self.rules])

    def solve(
        self, values: np.ndarray, missing_mask: np.ndarray, variances: np.ndarray, *, draw: bool
    ) -> np.ndarray:
        """Return `values`, with the missing ones moved in proportion to their `variances`.

        They stay in the observed range if that is feasible, and otherwise keep its sign. A row
        whose observed values contradict the rules comes as close as those signs allow.
        """
        solved = values.copy()
        rows = np.flatnonzero(self.find_violations(values, missing_mask, rounded=False))
        for widened in (False, True):
            start, free = values[:, rows], missing_mask[:, rows]
            box = self.build_box(start, free, widened=widened)
            solved[:, rows] = self._solve_in_box(start, box, variances[:, rows], draw)
            rows = rows[self.find_violations(solved[:, rows], free, rounded=widened)]
        if self.sums and len(self.rules) > 1:
            # Bounds alone can miss the solution where rules form a cycle.
            free = missing_mask[:, rows]
            box = self.build_box(values[:, rows], free, widened=True)
            for index in np.flatnonzero(self._may_be_feasible(box, free)):
                row, row_box = rows[index], (box[0][:, index], box[1][:, index])
                solved[:, row] = self._solve_exactly(solved[:, row], row_box)
        return solved

    def find_violations(
        self, values: np.ndarray, missing_mask: np.ndarray, *, rounded: bool
    ) -> np.ndarray:
        """Return which rows violate a rule with a missing value. `rounded` allows its tolerance."""
        allowed = rounded * self.tolerances + NOISE * (abs(self.matrix) @ np.abs(values))
        allowed[len(self.sums) :] = 0
        violated = compute_excess(self.rules, self.matrix @ values) > allowed
        return (violated & (abs(self.matrix) @ missing_mask > 0)).any(0)

    def build_box(self, values: np.ndarray, missing_mask: np.ndarray, *, widened: bool) -> Box:
        """Return each missing value's observed range, or if `widened` only the bounds of sign."""
        lows, highs = np.array([(d.low, d.high) for d in self.domains]).T[:, :, None]
        if widened:
            # Finite, so that bounds can be added and subtracted.
            limit = np.ceil(2 * (np.abs(values).sum(0) + np.maximum(-lows, highs).sum()))
            lows, highs = np.array([d.sign_bounds for d in self.domains]).T[:, :, None]
            lows, highs = np.maximum(lows, -limit), np.minimum(highs, limit)
        return (
            np.where(missing_mask, np.minimum(lows, values), values),
            np.where(missing_mask, np.maximum(highs, values), values),
        )

    def tighten_box(self, box: Box, *, rounded: bool) -> None:
        """Narrow `box` in place by what each rule implies. `rounded` allows its tolerance."""
        lows, highs = box
        for _ in range(len(self.sums) + 1):
            previous_widths = highs - lows
            for rule in self.sums:
                _tighten_by_sum(rule, lows, highs, rounded * (rule.tolerance + rule.float_error))
            for smaller, larger in (rule.columns for rule in self.orders):
                lows[larger] = lows[smaller].clip(lows[larger], highs[larger])
            for smaller, larger in (rule.columns for rule in reversed(self.orders)):
                highs[smaller] = highs[larger].clip(lows[smaller], highs[smaller])
            if len(self.rules) == 1 or np.array_equal(highs - lows, previous_widths):
                break

    def _solve_in_box(
        self, values: np.ndarray, box: Box, variances: np.ndarray, draw: bool
    ) -> np.ndarray:
        if not values.size:
            return values
        lows, highs = box
        free = highs > lows
        values = values.copy()
        # Clipping would pile draws at equality, so they are reflected unless the data do so too.
        for rule in (rule for rule in self.orders if draw and not rule.has_ties):
            _project_on_rule(rule, values, box, variances, overshoot=2)
        self.tighten_box(box, rounded=False)
        values = values.clip(lows, highs)
        for _ in range(PROJECTION_ROUNDS if self.sums else 1):
            if not sum(_project_on_rule(rule, values, box, variances) for rule in self.rules):
                break
        if self.sums:
            self._fix_sequentially(values, box, variances, free)
            return self._remove_noise(values, free)
        values = np.where(free, round_within(values, self.steps[:, None], lows, highs), values)
        for smaller, larger in (rule.columns for rule in self.orders):
            minimum = values[smaller].clip(values[larger], highs[larger])
            raised = round_within(minimum, self.steps[larger], minimum, highs[larger])
            values[larger] = np.where(minimum > values[larger], raised, values[larger])
        return values

    def _fix_sequentially(
        self, values: np.ndarray, box: Box, variances: np.ndarray, free: np.ndarray
    ) -> None:
        """Fix one value of each row at a time, in place, within what the earlier ones leave.

        Coarse steps go first and uncertain values last, so that those take up the remainder.
        """
        steps = np.broadcast_to(self.steps[:, None], values.shape)
        sequence, free_counts = np.lexsort((variances, -steps, ~free), axis=0), free.sum(0)
        for position in range(free_counts.max()):
            rows = np.flatnonzero(free_counts > position)
            cells = sequence[position, rows], rows
            fixed = round_within(values[cells], steps[cells], box[0][cells], box[1][cells])
            values[cells] = box[0][cells] = box[1][cells] = fixed
            remaining = box[0][:, rows], box[1][:, rows]
            self.tighten_box(remaining, rounded=False)
            box[0][:, rows], box[1][:, rows] = remaining

    def _remove_noise(self, values: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Turn 33.400000000000006 into 33.4, in the rows where that violates no order."""
        magnitude = max(max(-domain.low, domain.high) for domain in self.domains)
        decimals = SIGNIFICANT_DIGITS - int(np.ceil(np.log10(magnitude)))
        rounded = np.where(free & (self.steps == 0)[:, None], values.round(decimals) + 0.0, values)
        return np.where(self.find_violations(rounded, free, rounded=True), values, rounded)

    def _may_be_feasible(self, box: Box, missing_mask: np.ndarray) -> np.ndarray:
        """Return False for the rows whose bounds already rule out every solution."""
        lows, highs = box[0].copy(), box[1].copy()
        self.tighten_box((lows, highs), rounded=True)
        centres, radii = self.matrix @ (lows + highs) / 2, abs(self.matrix) @ (highs - lows) / 2
        allowed = radii + self.tolerances + NOISE * (abs(self.matrix) @ np.abs(highs))
        violated = compute_excess(self.rules, centres) > allowed
        return ~(violated & (abs(self.matrix) @ missing_mask > 0)).any(0)

    def _solve_exactly(self, values: np.ndarray, box: Box) -> np.ndarray:
        """Return the solution nearest to one row's `values`, or `values` if there is none."""
        free = box[1] > box[0]
        matrix = self.matrix[:, np.flatnonzero(free)].toarray()
        active, units = matrix.any(1), np.where(self.steps > 0, self.steps, 1)[free]
        limits = np.array([(r.lower - r.tolerance, r.upper + r.tolerance) for r in self.rules])
        limits -= (self.matrix @ values)[:, None]
        # The variables are each value's increase and decrease, in its steps.
        moves = matrix[active] * units
        slack = np.append((box[1] - values)[free] / units, (values - box[0])[free] / units)
        result = milp(
            np.tile(units, 2),
            integrality=np.tile(self.steps[free] > 0, 2),
            bounds=Bounds(0, slack.clip(0)),
            constraints=LinearConstraint(np.hstack([moves, -moves]), *limits[active].T),
        )
        if not result.success:
            return values
        moved = values.copy()
        moved[free] += units * np.subtract(*np.split(result.x, 2))
        moved = np.where(free, round_within(moved, self.steps, *box), values)
        # `milp` accepts a violation within its feasibility tolerance, but an order must be exact.
        lows, highs = (np.where(self.steps > 0, moved, bounds) for bounds in box)
        for smaller, larger in (rule.columns for rule in self.orders):
            moved[larger] = moved[smaller].clip(moved[larger], highs[larger])
        for smaller, larger in (rule.columns for rule in reversed(self.orders)):
            moved[smaller] = moved[larger].clip(lows[smaller], moved[smaller])
        return moved


def _tighten_by_sum(
    rule: ColumnRule, lows: np.ndarray, highs: np.ndarray, tolerance: float
) -> None:
    columns, positive = rule.columns, np.array(rule.signs)[:, None] > 0
    term_lows = np.where(positive, lows[columns], -highs[columns])
    term_highs = np.where(positive, highs[columns], -lows[columns])
    term_lows, term_highs = (
        (rule.lower - tolerance - (term_highs.sum(0) - term_highs)).clip(term_lows, term_highs),
        (rule.upper + tolerance - (term_lows.sum(0) - term_lows)).clip(term_lows, term_highs),
    )
    term_highs = np.maximum(term_lows, term_highs)
    lows[columns], highs[columns] = (
        np.where(positive, (term_lows, term_highs), (-term_highs, -term_lows)) + 0.0
    )


def _project_on_rule(
    rule: ColumnRule, values: np.ndarray, box: Box, variances: np.ndarray, overshoot: float = 1
) -> bool:
    """Divide each row's excess among the values that can move, in place. Return whether any did."""
    columns, signs = rule.columns, np.array(rule.signs)[:, None]
    terms, lows, highs = values[columns], box[0][columns], box[1][columns]
    totals = (signs * terms).sum(0)
    changes = signs * (totals.clip(rule.lower, rule.upper) - totals)
    weights = variances[columns] * np.where(changes > 0, terms < highs, terms > lows)
    fractions = np.divide(weights, weights.sum(0), out=np.zeros_like(terms), where=weights > 0)
    values[columns] = (terms + overshoot * fractions * changes).clip(lows, highs)
    return not np.allclose(values[columns], terms, NOISE, 0)


def round_within(
    values: np.ndarray, steps: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> np.ndarray:
    """Clip, and round to a multiple of each nonzero step, within the bounds if one lies there."""
    values, units = values.clip(lows, highs), np.where(steps > 0, steps, 1)
    first, last = np.ceil(lows / units - STEP_NOISE), np.floor(highs / units + STEP_NOISE)
    multiples = (values / units).round()
    multiples = np.where(first <= last, multiples.clip(first, last), multiples)
    return np.where(steps > 0, multiples * units + 0.0, values)
