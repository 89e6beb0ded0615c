"""Make the imputed values, intervals, probabilities and draws of some columns obey their rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mfp_exp.imputation.columns import ColumnReader, ImputedColumn
from mfp_exp.imputation.rules.rule import ColumnRule, RuleSet
from mfp_exp.imputation.rules.solver import NOISE, STEP_NOISE, Box, RuleSolver, round_within
from mfp_exp.methods.method import Observed
from mfp_exp.propagation import keyed_random
from mfp_exp.propagation.columns import iter_row_chunks

MIN_PROBABILITY = 1e-6
# The minimum deviation as a fraction of the range, and an interval's width in deviations.
MIN_DEVIATION, INTERVAL_WIDTH = 1e-4, 3.29
# A draw at a spike moves only as if its variance were this fraction of its own.
SPIKE_VARIANCE = 1e-6
# Separates random keys: it exceeds the number of draws.
_KEY_STRIDE = 128


def enforce_rules(
    component: RuleSet, results: dict[int, ImputedColumn], read: ColumnReader, observed: Observed
) -> None:
    """Update `results` in place. It has every column of `component`, with sorted nodes."""
    solver = RuleSolver(component)
    # Integers cannot complete a sum in a later row whose observed terms have become fractions.
    domains = {n: d if d.binary else replace(d, step=0.0) for n, d in component.domains.items()}
    continuous_solver = RuleSolver(replace(component, domains=domains))
    stepped = np.flatnonzero(solver.steps * bool(solver.sums))
    columns = [results[column] for column in solver.columns]
    incomplete_mask = np.zeros(observed.adjacency.num_nodes, bool)
    for column in columns:
        incomplete_mask[column.nodes] = True
    nodes = np.flatnonzero(incomplete_mask)
    for rows in iter_row_chunks(len(nodes), max(solver.matrix.shape)):
        # A word that is neither true nor false has a negative code, and counts as false.
        inputs = read(solver.columns, nodes[rows])
        values = np.array([c.data.clip(0) if c.categorical else c.data for c in inputs])
        multiples = values[stepped] / solver.steps[stepped, None]
        fractional = (np.abs(multiples - multiples.round()) > STEP_NOISE).any(0)
        for batch_solver, mask in ((solver, ~fractional), (continuous_solver, fractional)):
            if mask.any():
                batch_values = values.compress(mask, axis=1)
                _RowBatch(
                    batch_solver, columns, nodes[rows][mask], batch_values, observed
                ).enforce()


class _RowBatch:
    """Some incomplete rows. Arrays are columns x rows."""

    def __init__(
        self,
        solver: RuleSolver,
        columns: list[ImputedColumn],
        nodes: np.ndarray,
        values: np.ndarray,
        observed: Observed,
    ) -> None:
        self.solver, self.columns, self.values = solver, columns, values
        self.missing_mask = np.isnan(values)
        pairs = zip(columns, self.missing_mask, strict=True)
        self.indices = [column.nodes.searchsorted(nodes[mask]) for column, mask in pairs]
        self.seed, self.node_keys = observed.seed, np.asarray(observed.adjacency.random_keys)[nodes]
        self.groups = [rule for rule in solver.sums if rule.kind == "one-hot"]

    def enforce(self) -> None:
        initial = self._gather([column.values for column in self.columns])
        lows, highs, confidences = (
            self._gather([column.uncertainty.get(name) for column in self.columns])
            for name in ("low", "high", "probability")
        )
        # The probability of a one, in a binary column.
        probabilities = np.where(initial == 1, confidences, 1 - confidences)
        probabilities = np.where(np.isnan(probabilities), initial.clip(0, 1), probabilities)
        probabilities = np.where(self.missing_mask, probabilities, initial)
        ranges = np.array([[d.high - d.low or 1] for d in self.solver.domains])
        variances = (MIN_DEVIATION * ranges) ** 2 + np.where(
            np.isnan(lows),
            probabilities * (1 - probabilities),
            ((highs - lows) / INTERVAL_WIDTH) ** 2,
        )

        values, joint_probabilities = initial.copy(), probabilities.copy()
        for rule in self.groups:
            options = self._compute_option_probabilities(rule, probabilities)
            joint_probabilities[rule.columns] = options[:-1]
            self._set_option(rule, values, options.argmax(0))
        values = self.solver.solve(values, self.missing_mask, variances, draw=False)
        box = self.solver.build_box(values, self.missing_mask, widened=True)
        self.solver.tighten_box(box, rounded=True)
        confidences = np.where(values == 1, joint_probabilities, 1 - joint_probabilities)
        confidences[box[1] - box[0] < 1] = 1
        lows, highs = self._constrain_intervals(values, (lows, highs), box)
        self._scatter([column.values for column in self.columns], values)
        for name, array in (("low", lows), ("high", highs), ("probability", confidences)):
            self._scatter([column.uncertainty.get(name) for column in self.columns], array)

        for draw in range(len(self.columns[0].draws)):
            arrays = [column.draws[draw] for column in self.columns]
            self._scatter(arrays, self._constrain_draw(draw, arrays, probabilities, variances))

    def _constrain_intervals(self, values: np.ndarray, intervals: Box, box: Box) -> Box:
        """Return `intervals` within `box`, around `values`, and with their ends in order."""
        solver = self.solver
        lows, highs = np.fmin(intervals[0], values), np.fmax(intervals[1], values)
        for rule in solver.sums:
            # The only missing value of a sum is known, up to the rounding.
            term_mask = self.missing_mask[rule.columns]
            determined = term_mask & (term_mask.sum(0) == 1)
            lows[rule.columns] = np.where(determined, -np.inf, lows[rule.columns])
            highs[rule.columns] = np.where(determined, np.inf, highs[rule.columns])
        for smaller, larger in (rule.columns for rule in solver.orders):
            highs[larger] = np.maximum(highs[larger], highs[smaller].clip(None, box[1][smaller]))
        for smaller, larger in (rule.columns for rule in reversed(solver.orders)):
            lows[smaller] = np.minimum(lows[smaller], lows[larger].clip(box[0][larger]))
        lows, highs = (round_within(end, solver.steps[:, None], *box) for end in (lows, highs))
        exact = highs - lows < NOISE * np.abs(values).max(0) / 100
        return (
            np.where(exact, values, np.minimum(lows, values)),
            np.where(exact, values, np.maximum(highs, values)),
        )

    def _constrain_draw(
        self, draw: int, arrays: list[np.ndarray], probabilities: np.ndarray, variances: np.ndarray
    ) -> np.ndarray:
        drawn = self._gather(arrays)
        values = drawn.copy()
        for rule in self.groups:
            self._set_option(rule, values, self._draw_option(rule, draw, drawn, probabilities))
        pairs = zip(values, self.solver.domains, strict=True)
        at_spike = np.array([np.isin(row, domain.spikes) for row, domain in pairs])
        variances = np.where(at_spike, SPIKE_VARIANCE * variances, variances)
        return self.solver.solve(values, self.missing_mask, variances, draw=True)

    def _compute_option_probabilities(
        self, rule: ColumnRule, probabilities: np.ndarray
    ) -> np.ndarray:
        """Return the probability that each of a group's columns is 1, and last that none is."""
        missing_mask = self.missing_mask[rule.columns]
        undecided = ~(self.values[rule.columns] == 1).any(0)
        options = probabilities[rule.columns].clip(MIN_PROBABILITY) * (missing_mask & undecided)
        remainder = 0 if rule.lower else (1 - options.sum(0)).clip(0)
        options = np.vstack([options, np.where(options.any(0), remainder, 1)])
        return options / options.sum(0)

    def _draw_option(
        self, rule: ColumnRule, draw: int, drawn: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        """Return the first option to arrive, at exponential times with probabilities as rates.

        A column whose own draw is a one arrives early, which keeps the draw's correlations.
        """
        options = self._compute_option_probabilities(rule, probabilities)
        counters = np.array([self.solver.columns[column] for column in rule.columns])
        counters = np.append(2 * counters, 2 * counters[0] + 1)
        keys = keyed_random.derive_keys(
            self.seed * _KEY_STRIDE + draw, keyed_random.Stream.NOISE, counters
        )
        uniform = (
            keyed_random.sample_uniform(keys, self.node_keys, torch.device("cpu"))
            .numpy()
            .T.astype(float)
        )
        rates = probabilities[rule.columns].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        uniform[:-1] = np.where(
            drawn[rule.columns] == 1, rates * uniform[:-1], rates + (1 - rates) * uniform[:-1]
        )
        times = np.full(options.shape, np.inf)
        return np.divide(-np.log1p(-uniform), options, out=times, where=options > 0).argmin(0)

    def _set_option(self, rule: ColumnRule, values: np.ndarray, options: np.ndarray) -> None:
        selected_mask = np.arange(len(rule.columns))[:, None] == options
        values[rule.columns] = np.where(
            self.missing_mask[rule.columns], selected_mask, values[rule.columns]
        )

    def _gather(self, arrays: Sequence[np.ndarray | None]) -> np.ndarray:
        """Return the observed values, with each column's array, or NaN, for the missing ones."""
        values = self.values.copy()
        for row, mask, indices, array in zip(
            values, self.missing_mask, self.indices, arrays, strict=True
        ):
            if array is not None:
                row[mask] = array[indices]
        return values

    def _scatter(self, arrays: Sequence[np.ndarray | None], values: np.ndarray) -> None:
        for row, mask, indices, array in zip(
            values, self.missing_mask, self.indices, arrays, strict=True
        ):
            if array is not None:
                array[indices] = row[mask]
