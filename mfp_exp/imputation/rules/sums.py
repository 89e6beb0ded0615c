"""Find columns that add up to a constant or to other columns.

Within a block of columns, each one is regressed on those with the largest partial correlations,
over the rows where they are all observed. The coefficients are rounded to -1, 0 or 1, and tested.
"""

from collections.abc import Iterator
from math import comb, log

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.linalg import solve_triangular
from scipy.spatial.distance import squareform

from mfp_exp.imputation.gaussian import Gaussian
from mfp_exp.imputation.rules.rule import MIN_ROW_COUNT, SIGNIFICANCE, ColumnRule
from mfp_exp.imputation.rules.sample import MAX_DECIMALS, RowSample

# A wider table is searched in overlapping blocks of columns.
BLOCK_WIDTH, BLOCK_STRIDE = 72, 48
# The rows that a block's covariance is fitted to, and those of one regression.
COVARIANCE_ROWS, REGRESSION_ROWS = 1000, 500
# A regression leaves out the columns that would reduce its complete rows below these fractions.
MIN_ROW_FRACTIONS = (0.1, 0.0)
# Each further term must reduce the residual variance by this factor.
TERM_PENALTY = 1.2
RIDGE = 1e-9
# As a fraction of a sum's largest term.
MIN_FLOAT_ERROR = 1e-11
# The probability of a match is estimated from this many rows of shuffled columns.
SHUFFLED_ROWS = 4000
# A sum that needs a rounding tolerance may match at most this fraction of the shuffled rows.
MAX_ROUNDED_MATCH_RATE = 0.5


def find_sums(sample: RowSample) -> list[ColumnRule]:
    """Return candidate sums, shortest first."""
    rules: dict[tuple[int, ...], ColumnRule] = {}
    for block in _list_blocks(sample):
        if len(block) > 1 and not sample.is_binary[block].all():
            rules |= {tuple(rule.columns): rule for rule in _BlockSearch(sample, block).run()}
    return sorted(rules.values(), key=lambda rule: (len(rule.columns), rule.columns))


def _list_blocks(sample: RowSample) -> list[np.ndarray]:
    """Return sorted positions in `sample`, of adjacent or of partially correlated columns."""
    positions = np.flatnonzero(sample.is_varying)
    if len(positions) <= BLOCK_WIDTH or sample.is_binary[positions].all():
        return [positions]
    values = sample.values[positions]
    values -= np.nanmean(values, 1, keepdims=True)
    values = np.nan_to_num(values, copy=False)
    values = (values / np.linalg.norm(values, axis=1, keepdims=True)).astype(np.float32)
    # Unlike plain correlations, partial ones are not dominated by factors that all columns share.
    penalty = np.float32(max(0.05, len(values) / values.shape[1]))
    precision = np.linalg.inv(values @ values.T + penalty * np.eye(len(values), dtype=np.float32))
    scales = np.sqrt(np.diag(precision))
    distances = squareform(1 - np.abs(precision) / np.outer(scales, scales), checks=False)
    return [
        np.sort(order[start : start + BLOCK_WIDTH])
        for order in (positions, positions[leaves_list(linkage(distances, "single"))])
        for start in range(0, len(positions) - BLOCK_WIDTH + BLOCK_STRIDE, BLOCK_STRIDE)
    ]


class _BlockSearch:
    """Its column indices are positions in `block`."""

    def __init__(self, sample: RowSample, block: np.ndarray) -> None:
        self.sample, self.block = sample, block
        values = sample.values[block]
        self.means, self.deviations = np.nanmean(values, 1), np.nanstd(values, 1)
        self.standardised = (values - self.means[:, None]) / self.deviations[:, None]
        stride = -(-values.shape[1] // COVARIANCE_ROWS)
        rows = np.ascontiguousarray(self.standardised[:, ::stride].T, np.float32)
        self.covariance = Gaussian.fit(rows).covariance
        self.observed_mask = ~np.isnan(values)
        self.observed_bits = [int.from_bytes(row) for row in np.packbits(self.observed_mask, 1)]

    def run(self) -> Iterator[ColumnRule]:
        # Totals are larger than their parts, so they go first.
        by_size = np.argsort(-np.abs(self.means), kind="stable")
        targets = by_size[~self.sample.is_binary[self.block[by_size]]].tolist()
        pool = np.arange(len(self.block))
        precision = np.linalg.inv(self.covariance)
        rules = {target: self._find_sum(target, pool, precision) for target in targets}
        yield from filter(None, rules.values())
        # Overlapping sums hide one another, so each explained column is removed in turn.
        for target in (target for target, rule in rules.items() if rule):
            if rule := self._find_sum(target, pool, precision):
                yield rule
                pool = pool[pool != target]
                precision = np.linalg.inv(self.covariance[np.ix_(pool, pool)])

    def _find_sum(self, target: int, pool: np.ndarray, precision: np.ndarray) -> ColumnRule | None:
        """Find a sum of `target` and others in `pool`, whose inverse covariance is `precision`."""
        strengths = np.abs(precision[np.searchsorted(pool, target)]) / np.diag(precision) ** 0.5
        ranking = pool[np.argsort(-strengths, kind="stable")]
        ranking = ranking[ranking != target].tolist()
        selections = [self._select_regressors(target, ranking, f) for f in MIN_ROW_FRACTIONS]
        for regressors in filter(None, dict.fromkeys(selections)):
            columns = np.array([*regressors, target])
            signs = self._fit_signs(columns)
            if rule := _test_sum(self.sample, self.block[columns[signs != 0]], signs[signs != 0]):
                return rule
        return None

    def _select_regressors(
        self, target: int, ranking: list[int], min_fraction: float
    ) -> tuple[int, ...]:
        complete_bits = self.observed_bits[target]
        min_count = min_fraction * complete_bits.bit_count()
        regressors: list[int] = []
        for column in ranking:
            remaining_bits = complete_bits & self.observed_bits[column]
            if remaining_bits.bit_count() >= max(min_count, len(regressors) + MIN_ROW_COUNT):
                complete_bits = remaining_bits
                regressors.append(column)
        return tuple(regressors)

    def _fit_signs(self, columns: np.ndarray) -> np.ndarray:
        """Regress the last column on every prefix of the others, and return the best signs."""
        rows = np.flatnonzero(self.observed_mask[columns].all(0))[:REGRESSION_ROWS]
        x = self.standardised[np.ix_(columns, rows)].T
        x = np.vstack([x - x.mean(0), RIDGE * np.eye(len(columns))])
        factor = np.asarray(np.linalg.qr(x, "r"))
        inverse = solve_triangular(factor[:-1, :-1], np.eye(len(columns) - 1))
        scales = self.deviations[columns, None] / self.deviations[columns[-1]]
        signs = ((inverse * factor[:-1, -1]).cumsum(1) / scales[:-1]).round()
        signs = np.vstack([np.where(np.abs(signs) > 1, 0, signs), -np.ones(len(signs))])
        variances = np.square(factor @ (signs * scales)).sum(0)
        return signs[:, np.argmin(variances * TERM_PENALTY ** np.abs(signs).sum(0))]


def _test_sum(sample: RowSample, positions: np.ndarray, signs: np.ndarray) -> ColumnRule | None:
    """Return the rule that `signs @ values` is constant, if the sample obeys it beyond chance."""
    if len(positions) < 2:
        return None
    terms = signs[:, None] * sample.get_complete_rows(positions)
    totals, resolutions = terms.sum(0), sample.resolutions[positions]
    float_errors = sample.precisions[positions] @ np.abs(terms)
    size = np.abs(terms).max()
    centre, tolerance = float(np.median(totals)), 0.0
    margin = float(np.median(float_errors))
    if (np.abs(totals - centre) > float_errors + margin).any():
        # A rounding error is uniform, with a variance of resolution² / 12.
        if sample.is_binary[positions].any() or totals.var() > np.square(resolutions).sum() / 6:
            return None
        centre, tolerance = float(totals.mean()), float(resolutions.sum() / 2)
        margin = max(3 * totals.std() / len(totals) ** 0.5, resolutions.max() / 2)
    constant = _find_roundest(centre, margin)
    excess = np.abs(totals - constant) - tolerance
    if (excess > float_errors).any():
        return None
    repeated = np.tile(terms, -(-SHUFFLED_ROWS // len(totals)))
    shuffled = np.random.default_rng(0).permuted(repeated, axis=1).sum(0)
    match_count = np.count_nonzero(np.abs(shuffled - constant) <= tolerance + float_errors.mean())
    match_rate = (match_count + 1) / (len(shuffled) + 1)
    log_candidates = log(comb(len(sample.columns), len(positions))) + len(positions) * log(2)
    if (len(totals) - 1) * log(match_rate) + log_candidates > log(SIGNIFICANCE):
        return None
    if tolerance and match_rate > MAX_ROUNDED_MATCH_RATE:
        return None
    # A value that is derived from short decimals is exact.
    is_exact = (terms == terms.round(MAX_DECIMALS)).all() and excess.max() < MIN_FLOAT_ERROR * size
    error = 0.0 if is_exact else float(2 * max(excess.max(), MIN_FLOAT_ERROR * size))
    order = np.argsort(positions)
    # The side with more terms is the positive one.
    direction = int(np.sign(signs.sum()) or signs[order[0]])
    columns, signs = sample.columns[positions[order]], direction * signs[order].astype(int)
    constant = direction * constant + 0.0
    return ColumnRule("sum", columns.tolist(), signs.tolist(), constant, constant, tolerance, error)


def _find_roundest(centre: float, margin: float) -> float:
    """Return the number with the fewest significant digits within `margin` of `centre`."""
    candidates = [0.0, *(float(f"{centre:.{digits}g}") for digits in range(1, 18))]
    return next(value for value in candidates if abs(value - centre) <= margin)
