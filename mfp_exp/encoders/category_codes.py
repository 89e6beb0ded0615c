"""Match spellings to categories, and expand category codes to one-hot features."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

BOOLEANS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
_INTEGER = re.compile(r"(0|-?[1-9]\d{0,99})([.,]0*)?")
# As Arrow writes a large integer among floats, and a whole second among finer timestamps.
_EXPONENT_FORM = re.compile(r"-?[1-9](\.\d+)?e\+1[0-5]")
_TIMESTAMP = re.compile(r"(?P<seconds>(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d)(\.0+)?(?P<zone>Z?)")

CategoryKey = tuple[int, int, str]
"""Sorts integers by value, before any other text."""


def build_exact_key(text: str) -> CategoryKey:
    """Return a case-sensitive key that is equal for spellings such as 2008 and 2008.0."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if _EXPONENT_FORM.fullmatch(text) and float(text).is_integer():
        text = f"{float(text):.0f}"
    elif timestamp := _TIMESTAMP.fullmatch(text):
        text = (timestamp["seconds"] + timestamp["zone"]).removesuffix(" 00:00:00")
    integer = _INTEGER.fullmatch(text)
    return (0, int(integer[1]), "") if integer else (1, 0, text)


def build_category_key(text: str) -> CategoryKey:
    """Return `build_exact_key` in any letter case, so that it is equal for Male and male."""
    rank, number, word = build_exact_key(text)
    return rank, number, word.casefold()


def has_case_variants(categories: Sequence[str]) -> bool:
    """Return whether two of `categories` differ only in letter case."""
    return len(set(map(build_category_key, categories))) < len(categories)


def find_category_codes(
    spellings: list[str], categories: Sequence[str], is_case_sensitive: bool = False
) -> np.ndarray:
    """Return each spelling's index in `categories` as a float, or NaN if it has none.

    Unless `is_case_sensitive`, a spelling also matches the only category that equals it in
    another letter case.
    """
    exact_codes = {build_exact_key(name): code for code, name in enumerate(categories)}
    keys = [] if is_case_sensitive else list(map(build_category_key, categories))
    key_counts = Counter(keys)
    folded_codes = {key: code for code, key in enumerate(keys) if key_counts[key] == 1}
    if tuple(name.casefold() for name in categories) in (*BOOLEANS, ("0", "1")):
        for pair in (*BOOLEANS[:2], ("0", "1")):
            folded_codes |= {build_category_key(word): code for code, word in enumerate(pair)}

    def find_code(spelling: str) -> float:
        code = exact_codes.get(build_exact_key(spelling))
        return folded_codes.get(build_category_key(spelling), np.nan) if code is None else code

    return np.array(list(map(find_code, spellings)), float)


def find_most_frequent_codes(data: np.ndarray, max_count: int) -> np.ndarray:
    """Return, in ascending order, the `max_count` most frequent codes in `data`."""
    counts = np.bincount(data[~np.isnan(data)].astype(int))
    return np.sort(np.argsort(-counts, kind="stable")[:max_count])


def encode_one_hot(data: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return float32 indicators of shape (len(data), len(codes)), NaN where `data` is NaN."""
    features = (data[:, None] == codes).astype(np.float32)
    features[np.isnan(data)] = np.nan
    return features
