"""A linear constraint on a row's values, and the set of them that an imputer holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from mfp_exp.settings import Storable

# A rule needs this many complete rows, and a probability below this of being found by chance.
MIN_ROW_COUNT, SIGNIFICANCE = 10, 1e-3


@dataclass(frozen=True)
class ColumnRule(Storable):
    """`lower <= signs @ row[columns] <= upper`, within `tolerance`."""

    kind: Literal["sum", "one-hot", "order"]
    columns: list[int]
    """Column indices. Those of an order are the smaller column, then the larger."""
    signs: list[int]
    lower: float
    upper: float
    tolerance: float = 0.0
    """The largest deviation that the rounding of the observed values explains."""
    float_error: float = 0.0
    """The further deviation that floating-point arithmetic explains."""
    row_count: int = 0
    """The number of complete rows, all of which obey it."""
    has_ties: bool = False
    """Whether the two columns of an order are often equal."""

    def describe(self, names: Sequence[str]) -> str:
        """Return the rule as text, such as `a + b = 100`. `names` has every column's name."""
        column_names = [str(names[column]) for column in self.columns]
        if self.kind == "order":
            return " <= ".join(column_names)
        if self.kind == "one-hot":
            return f"{'exactly' if self.lower else 'at most'} one of {', '.join(column_names)}"
        left, right = (
            [name for name, sign in zip(column_names, self.signs, strict=True) if sign == side]
            for side in (1, -1)
        )
        if self.upper or not right:
            (left if self.upper < 0 and right else right).append(
                f"{abs(self.upper) if right else self.upper:.12g}"
            )
        rounding = f", within {self.tolerance:.3g}" if self.tolerance else ""
        return f"{' + '.join(left)} = {' + '.join(right)}{rounding}"


@dataclass(frozen=True)
class ColumnDomain(Storable):
    """The range, step and spikes of the observed values of a rule's column."""

    low: float
    high: float
    step: float
    """Every value is a multiple of it. 0 for a continuous column."""
    binary: bool
    spikes: list[float]

    @property
    def sign_bounds(self) -> tuple[float, float]:
        """The bounds that hold even where a rule takes a value out of the observed range."""
        if self.binary:
            return 0.0, 1.0
        return 0.0 if self.low >= 0 else -np.inf, 0.0 if self.high <= 0 else np.inf


@dataclass(frozen=True)
class RuleSet(Storable):
    """Rules, with the domains of their columns."""

    rules: list[ColumnRule] = field(default_factory=list)
    domains: dict[int, ColumnDomain] = field(default_factory=dict)
    """By column index, for each column of a rule."""

    def merge(self, other: "RuleSet") -> "RuleSet":
        return RuleSet(self.rules + other.rules, other.domains | self.domains)

    def select(self, rules: list[ColumnRule]) -> "RuleSet":
        """Return the set of `rules` alone, with the domains of their columns."""
        return RuleSet(rules, {column: self.domains[column] for column in list_columns(rules)})

    def split_components(self) -> list["RuleSet"]:
        """Split into the smallest sets that share no column."""
        if not self.rules:
            return []
        incidence = abs(build_matrix(self.rules, list_columns(self.rules)))
        graph = sp.block_array([[None, incidence], [incidence.T, None]])
        components: dict[int, list[ColumnRule]] = {}
        for rule, label in zip(self.rules, connected_components(graph)[1], strict=False):
            components.setdefault(label, []).append(rule)
        return [self.select(rules) for rules in components.values()]


def list_columns(rules: list[ColumnRule]) -> list[int]:
    return sorted({column for rule in rules for column in rule.columns})


def build_matrix(rules: list[ColumnRule], columns: list[int]) -> sp.csr_array:
    """Return the signs, as rules x `columns`. `columns` is sorted."""
    indices = np.searchsorted(columns, [column for rule in rules for column in rule.columns])
    signs = np.array([sign for rule in rules for sign in rule.signs], np.float64)
    offsets = np.cumsum([0, *(len(rule.columns) for rule in rules)])
    return sp.csr_array((signs, indices, offsets), shape=(len(rules), len(columns)))


def compute_excess(rules: list[ColumnRule], totals: np.ndarray) -> np.ndarray:
    """Return how far each of `totals` (rules x rows) lies outside its rule's bounds."""
    lower, upper = np.array([(rule.lower, rule.upper) for rule in rules]).T[:, :, None]
    return np.maximum(lower - totals, totals - upper).clip(0)
