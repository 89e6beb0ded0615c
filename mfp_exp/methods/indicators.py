"""The missing indicator method: GNNmim's input."""

import numpy as np
import torch

from mfp_exp.methods.method import FeatureMethod, Observed


class MissingIndicators(FeatureMethod):
    """Concatenates the zero-imputed values and indicators that are 1 for a missing value.

    Features that are missing together, as one-hot features are, share one indicator.
    """

    needs_symmetry = False

    def width_for(self, num_features: int) -> int:
        return 2 * num_features

    def features(self, observed: Observed) -> torch.Tensor:
        missing_mask = observed.x.isnan()
        columns = observed.fitted("flagged", lambda: _find_distinct_columns(missing_mask))
        return torch.cat(
            [observed.x.masked_fill(missing_mask, 0), missing_mask[:, columns].float()], 1
        )


def _find_distinct_columns(missing_mask: torch.Tensor) -> torch.Tensor:
    packed = np.packbits(missing_mask.numpy(force=True), axis=0).T
    indices = {column.tobytes(): index for index, column in enumerate(packed)}
    return torch.tensor(sorted(indices.values()), dtype=torch.long)
