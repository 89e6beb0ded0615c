"""Decide whether spellings that differ only in letter case are one category."""

from collections import Counter, defaultdict

import numpy as np

from mfp_exp.data.cells import format_values
from mfp_exp.encoders.category_codes import (
    BOOLEANS,
    CategoryKey,
    build_category_key,
    build_exact_key,
)
from mfp_exp.encoders.columns import RawColumn

# A rarer spelling is a typo if it has at most this count, or this fraction of the cells of all
# the spellings of its value.
MAX_TYPO_COUNT, MAX_TYPO_FRACTION = 2, 0.02
# In a code this short, such as Aa or Ms, the letter case usually has a meaning.
MAX_CODE_LENGTH = 2


def resolve_categories(
    column: RawColumn, spellings: list[str], counts: np.ndarray
) -> tuple[tuple[str, ...], list[str]]:
    """Return the sorted categories, each under its most frequent spelling, and any warnings.

    Letter case tells categories apart in a typed source, except in yes/no and true/false. In a
    text file it does so only between frequent spellings of a code, such as AA, Aa and aa.

    Args:
        column: The column, for its name and type.
        spellings: Its distinct values.
        counts: The number of cells with each spelling.
    """
    groups: dict[CategoryKey, list[tuple[int, str]]] = defaultdict(list)
    for count, spelling in sorted(zip(counts.tolist(), spellings, strict=True), reverse=True):
        groups[build_category_key(spelling)].append((count, spelling))
    keys = sorted(groups)
    is_boolean = tuple(word for *_, word in keys) in BOOLEANS[:2]
    categories: list[str] = []
    separated: list[str] = []
    merged: list[str] = []
    for key in keys:
        names = [groups[key][0][1]]
        if len(groups[key]) > 1 and not is_boolean:
            variants = _count_case_variants(groups[key])
            frequent = _list_frequent(variants)
            if column.type is not None:
                names = sorted(variants)
            elif len(frequent) > 1 and _is_code(frequent):
                names = sorted(variants)
                separated += names
            elif len(frequent) > 1:
                merged += frequent
        categories += names
    warnings = [
        f"Column {column.name!r} has {format_values(names)}, which differ only in letter case, "
        f"and are read as {outcome}"
        for names, outcome in (
            (separated, "different categories: if they are one, spell them alike"),
            (merged, "respellings: if they are different categories, use a Parquet file"),
        )
        if names
    ]
    return tuple(categories), warnings


def _count_case_variants(group: list[tuple[int, str]]) -> Counter[str]:
    """Count the cells of each letter case, under its first spelling in `group`."""
    names: dict[CategoryKey, str] = {}
    counts: Counter[str] = Counter()
    for count, spelling in group:
        counts[names.setdefault(build_exact_key(spelling), spelling)] += count
    return counts


def _list_frequent(counts: Counter[str]) -> list[str]:
    threshold = max(MAX_TYPO_COUNT, MAX_TYPO_FRACTION * counts.total())
    return sorted(name for name, count in counts.items() if count > threshold)


def _is_code(variants: list[str]) -> bool:
    """Return whether `variants` are short, or have several mixed cases, as AaBb and AABb do."""
    irregular = [name for name in variants if not (name[1:].islower() or name.isupper())]
    irregular = [name for name in irregular if not name.istitle()]
    return sum(map(str.isalpha, variants[0])) <= MAX_CODE_LENGTH or len(irregular) > 1
