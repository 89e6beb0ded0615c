"""Buffer a rule's columns until the groups of all of them are imputed."""

import tempfile
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from mfp_exp.imputation.columns import ColumnReader, ImputedColumn
from mfp_exp.imputation.rules.enforcement import enforce_rules
from mfp_exp.imputation.rules.rule import RuleSet
from mfp_exp.methods.method import Observed


class RuleBuffer:
    """Enforces each connected set of rules as soon as all of its columns have arrived."""

    def __init__(
        self, rule_set: RuleSet, read: ColumnReader, observed: Observed, *, spill: bool
    ) -> None:
        """With `spill`, the pending columns are kept on disk."""
        self.components, self.read, self.observed = rule_set.split_components(), read, observed
        self.rule_columns, self.spill = set(rule_set.domains), spill
        self.pending: dict[int, ImputedColumn] = {}
        self.batch_size = 1

    def skip_finished(self, finished: Collection[int]) -> set[int]:
        """Return the columns of `finished` to skip: all but those of a partly finished set."""
        self.components = [
            rules for rules in self.components if rules.domains.keys() - set(finished)
        ]
        return set(finished).difference(*(rules.domains for rules in self.components))

    def add(self, results: dict[int, ImputedColumn]) -> Iterator[dict[int, ImputedColumn]]:
        """Empty a group's `results`, and yield the final columns in batches of a group's size."""
        self.batch_size = max(self.batch_size, len(results))
        ready = {n: results.pop(n) for n in list(results) if n not in self.rule_columns}
        self.pending |= self._copy(results)
        results.clear()
        incomplete = []
        for component in self.components:
            if component.domains.keys() <= self.pending.keys():
                enforce_rules(component, self.pending, self.read, self.observed)
                ready |= {column: self.pending.pop(column) for column in component.domains}
            else:
                incomplete.append(component)
        self.components = incomplete
        while ready:
            yield {column: ready.pop(column) for column in list(islice(ready, self.batch_size))}

    def _copy(self, results: dict[int, ImputedColumn]) -> dict[int, ImputedColumn]:
        """Copy the arrays, which later groups still read unchanged, into one buffer."""
        size = sum(
            (2 + len(imputed.uncertainty) + len(imputed.draws)) * len(imputed.nodes)
            for imputed in results.values()
        )
        if self.spill and size and self.observed.workspace.directory is not None:
            with tempfile.TemporaryFile(dir=self.observed.workspace.scratch_directory) as file:
                remaining: np.ndarray = np.memmap(file, np.float64, "w+", shape=size)
        else:
            remaining = np.empty(size)

        def store(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
            nonlocal remaining
            stored: np.ndarray = remaining[: array.size].view(dtype)
            remaining = remaining[array.size :]
            stored[:] = array.ravel()
            return stored.reshape(array.shape)

        return {
            column: imputed._replace(
                nodes=store(imputed.nodes, np.int64),
                values=store(imputed.values),
                uncertainty={name: store(array) for name, array in imputed.uncertainty.items()},
                draws=store(imputed.draws),
            )
            for column, imputed in results.items()
        }
