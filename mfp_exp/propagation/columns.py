"""Column statistics that skip missing values."""

from collections.abc import Iterator

import numpy as np
import torch

CHUNK_ENTRIES = 2**20
MIN_SAMPLE_ROWS = 10_000


def iter_row_chunks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield row slices of about `CHUNK_ENTRIES` entries, which keeps temporaries small."""
    chunk_rows = max(1, CHUNK_ENTRIES // max(1, column_count))
    return (
        slice(start, min(start + chunk_rows, row_count))
        for start in range(0, row_count, chunk_rows)
    )


def sample_rows(
    row_count: int,
    column_count: int,
    seed: int,
    max_cells: int = 4_000_000,
    max_rows: int = 50_000,
) -> np.ndarray:
    """Return sorted row indices for fitting a statistic: all rows, or a sample drawn with `seed`.

    The sample has `max_cells` / `column_count` rows, but at least `MIN_SAMPLE_ROWS` and at most
    `max_rows`.
    """
    sample_size = min(max_rows, max(MIN_SAMPLE_ROWS, max_cells // max(1, column_count)))
    if row_count <= sample_size:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, sample_size, replace=False))


def compute_observed_moments(
    x: torch.Tensor, constant_deviation: float = 1
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean and standard deviation of each column's observed values.

    Args:
        x: Shape (rows, columns), with NaN for a missing value.
        constant_deviation: The standard deviation to report for a constant column.

    Returns:
        Two float64 tensors of shape (columns,).
    """
    # Accumulated in place: a list of small results would fragment the heap between the chunks.
    count, mean, squares = torch.zeros(3, x.shape[1], dtype=torch.float64, device=x.device)
    for rows in iter_row_chunks(*x.shape):
        count += (~x[rows].isnan()).sum(0)
        mean += x[rows].double().nansum(0)
    mean /= count.clamp_min_(1)
    for rows in iter_row_chunks(*x.shape):
        squares += (x[rows] - mean).square_().nansum(0)
    deviation = (squares / count).sqrt()
    return mean, torch.where(deviation > 1e-12 * mean.abs(), deviation, constant_deviation)


def impute_column_means(x: torch.Tensor) -> torch.Tensor:
    """Return a copy of `x` with each NaN replaced by its column's mean, or 0 if it has none."""
    return torch.where(x.isnan(), x.nanmean(0).nan_to_num_(0), x)


def has_infinity(x: torch.Tensor) -> bool:
    """Return whether the matrix `x` contains an infinite value."""
    if x.is_cpu and x.dtype != torch.bfloat16:
        # NumPy's test is several times faster, and does not wake torch's threads.
        return any(np.isinf(x.numpy()[rows]).any() for rows in iter_row_chunks(*x.shape))
    return bool(x.isinf().any())
