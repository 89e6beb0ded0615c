"""What the ids and the order of an output's rows offer to the audit's readers."""

import numpy as np
import pandas as pd

from mfp_exp.encoders.category_codes import encode_one_hot, find_most_frequent_codes
from mfp_exp.privacy.node_order import sort_by_id

KNOT_COUNT, MAX_CHARACTERS = 17, 16


def encode_ids(ids: np.ndarray, *, with_row_order: bool) -> np.ndarray:
    """Return nodes x features: each id's rank, its first and last character, and its row."""
    blocks = [_encode_ranks(np.argsort(sort_by_id(ids)))]
    if with_row_order:
        blocks.append(_encode_ranks(np.arange(len(ids))))
    text = pd.Series(ids).astype("string[pyarrow]")
    for characters in (text.str[:1], text.str[-1:]):
        codes = pd.factorize(characters, sort=True)[0].astype(float)
        blocks.append(encode_one_hot(codes, find_most_frequent_codes(codes, MAX_CHARACTERS)))
    return np.hstack(blocks)


def _encode_ranks(ranks: np.ndarray) -> np.ndarray:
    """Return a piecewise-linear basis, in which a ridge regression fits any smooth trend."""
    scaled = ranks.astype(np.float32) * (KNOT_COUNT - 1) / max(1, len(ranks) - 1)
    return (1 - np.abs(scaled[:, None] - np.arange(KNOT_COUNT, dtype=np.float32))).clip(0)
