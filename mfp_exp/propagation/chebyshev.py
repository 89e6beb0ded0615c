"""A high power of a symmetric Â in fewer products, from its truncated Chebyshev expansion.

A step of weight w is H_next = w ÂH + (1 - w) H_previous. A clamped entry thus keeps its value, and
H_next can overwrite H_previous, so a tile needs no third buffer. A plain step has weight 1.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

# The sum of the truncated coefficients. The polynomial is within twice this of the power.
TRUNCATION_ERROR = 2e-6
# Higher powers have roots too near 1 for float32, so they are split into several polynomials.
MAX_POWER = 48
# Lower powers would save almost no steps.
MIN_POWER = 30


def make_plain_steps(power: int) -> np.ndarray:
    """Return the step weights of Â^`power` without acceleration: `power` ones."""
    return np.ones(power, np.float32)


def make_chebyshev_steps(power: int) -> np.ndarray:
    """Return step weights that approximate Â^`power` for real eigenvalues: 28 for power 40."""
    if power < MIN_POWER:
        return make_plain_steps(power)
    repeat_count = max(1, power // MAX_POWER)
    even_power = min(MAX_POWER, power - power % 2)
    return np.concatenate(
        [
            *[_factorize_power(even_power)] * repeat_count,
            make_chebyshev_steps(power - repeat_count * even_power),
        ]
    )


@cache
def _factorize_power(power: int) -> np.ndarray:
    """Return the step weights of an even `power`, from factors in y = x² that are 1 at y = 1."""
    # T_2k(x) = T_k(2y - 1)
    coefficients = chebyshev.poly2cheb([0] * power + [1])[::2]
    term_count = np.count_nonzero(coefficients[::-1].cumsum() > TRUNCATION_ERROR)
    roots = np.sort_complex((chebyshev.chebroots(coefficients[:term_count]) + 1) / 2)[::-1]
    damping = [(1, 1 / (1 - root.real)) for root in roots if root.imag == 0]
    amplifying = [_factorize_conjugate_pair(root) for root in roots if root.imag > 0]
    # The last steps must damp the rounding errors that the conjugate pairs amplify.
    early_count = 3 * len(damping) // 4
    return np.concatenate(
        [*damping[:early_count], *amplifying, *damping[early_count:]], dtype=np.float32
    )


def _factorize_conjugate_pair(root: complex) -> tuple[float, ...]:
    """Return the four smallest step weights that match the outer coefficients of |y - root|²."""
    distance = abs(1 - root)
    outer = 1 + abs(root) / distance
    return 1, outer, 1 / (distance * outer) ** 2, outer
