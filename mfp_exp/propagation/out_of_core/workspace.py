"""Storage for a job's large matrices: memory up to a budget, and disk beyond it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mfp_exp.propagation.engine import allocate_matrix
from mfp_exp.utils.device import get_free_cuda_bytes
from mfp_exp.utils.memory import (
    get_allocated_bytes,
    get_available_bytes,
    require_disk,
    require_memory,
)

# A matrix stays in memory if this multiple of its size is available, for temporaries.
HEADROOM = 3


@dataclass(frozen=True)
class Workspace:
    """The memory budget, the scratch directory and the compute resources of a job."""

    budget: float | None = None
    """The maximum bytes that the process may allocate. None means the available memory."""
    directory: Path | None = None
    """The directory for matrices that exceed the budget. If None, they must fit in memory."""
    ray: dict[str, Any] | None = None
    """Ray's `address` and `workers`. None computes in this process."""
    device: torch.device | None = None
    """The device that propagates a matrix too large to be stored on it."""

    def get_free_bytes(self) -> float:
        """Return the bytes of host memory that can still be allocated within the budget."""
        available = get_available_bytes()
        return (
            available
            if self.budget is None
            else min(available, self.budget - get_allocated_bytes())
        )

    def require_bytes(self, required_bytes: float, description: str) -> None:
        """Raise `InputError`, naming `description`, unless `required_bytes` fit the budget."""
        if self.budget is not None:
            require_memory(required_bytes + get_allocated_bytes(), description, self.budget)
        require_memory(required_bytes, description)

    @property
    def scratch_directory(self) -> Path:
        """The scratch directory, created on first access."""
        assert self.directory is not None
        self.directory.mkdir(parents=True, exist_ok=True)
        return self.directory

    def fits_in_memory(self, size_bytes: float, device: torch.device) -> bool:
        """Return whether a matrix of `size_bytes` and its temporaries fit on `device`."""
        free_bytes = get_free_cuda_bytes(device) if device.type == "cuda" else self.get_free_bytes()
        return HEADROOM * size_bytes < free_bytes

    def select_block_width(self, max_width: int, column_bytes: int) -> int:
        """Return `max_width`, halved until that many columns of `column_bytes` fit in memory."""
        while max_width > 1 and not self.fits_in_memory(
            max_width * column_bytes, torch.device("cpu")
        ):
            max_width //= 2
        return max_width

    def allocate_matrix(
        self, row_count: int, column_count: int, device: torch.device
    ) -> torch.Tensor:
        """Allocate an uninitialised float32 matrix of shape (`row_count`, `column_count`).

        It is stored on `device` if it fits, else in host memory, else in a memory-mapped file.
        """
        size_bytes, host = 4 * row_count * column_count, torch.device("cpu")
        # Require twice the size, to leave memory for the tiles and blocks derived from it.
        if self.fits_in_memory(2 * size_bytes, device):
            return allocate_matrix(row_count, column_count, device)
        if self.directory is None or not size_bytes or self.fits_in_memory(2 * size_bytes, host):
            return allocate_matrix(row_count, column_count, host)
        require_disk(
            size_bytes, f"a {row_count:,} x {column_count:,} matrix", self.scratch_directory
        )
        # The file is unlinked, so it is deleted when the process exits.
        with tempfile.TemporaryFile(dir=self.scratch_directory) as file:
            return torch.from_numpy(
                np.memmap(file, np.float32, "w+", shape=(row_count, column_count))
            )
