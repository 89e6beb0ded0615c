"""In pandas, polars and Arrow input, one private cell affects neither another nor the domain."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mfp_exp.io.load import from_frames
from mfp_exp.privacy.declarations import DomainSpec, apply_declarations

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EDGES = pd.DataFrame({"source": ["n0"], "target": ["n1"]})
DECLARATIONS = DomainSpec(
    bounds={"number": [0, 2000], "day": ["2000-01-01", "2030-01-01"]},
    categories={"category": ["1", "12345678901", str(2**60 + 1), "Aa", "2024-02-01", "true"]},
)
COLUMN_NAMES = ["number", "day", "category", "undeclared"]
MIDNIGHT = datetime(2024, 2, 1)
TEXTS = ["", "1", "1.250", "1,250", "2,5", "007", "NA", "Aa", "AA", "01/02/2024", "13/02/2024"]
CELLS_BY_TYPE = {
    pa.float64(): [1.0, 1.5, -0.0, 12345678901.0, 999.0, 1e300, np.inf, np.nan],
    pa.float32(): [1.0, 0.1, 3e38, np.nan],
    pa.int64(): [0, 1, -999, 12345678901, 2**60 + 1],
    pa.bool_(): [True, False],
    pa.decimal128(30, 3): [Decimal(1), Decimal("1.250"), Decimal(10**20)],
    pa.timestamp("us"): [MIDNIGHT, MIDNIGHT.replace(microsecond=1), datetime(9999, 12, 31)],
    pa.date32(): [MIDNIGHT.date(), date(1, 1, 1), date(9999, 12, 31)],
    pa.duration("us"): [timedelta(seconds=1), timedelta(microseconds=1), timedelta(days=10**5)],
    pa.string(): TEXTS,
    pa.dictionary(pa.int32(), pa.string()): TEXTS,
    pa.binary(): [b"1", b"\xff"],
    pa.list_(pa.int64()): [[], [1], [None, 2]],
}
OBJECTS = [None, 2**70, {}, *(c for cells in CELLS_BY_TYPE.values() for c in cells)]
FRAME_BUILDERS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def read_frame(frame):
    """Return each node's features, and the metadata that no private cell may change."""
    declared = apply_declarations(from_frames(frame, EDGES, id="id", private=True), DECLARATIONS)
    return declared.graph.x, (declared.graph.columns, declared.domain.attributes, declared.left_out)


def assert_cells_are_independent(build_frame, cells):
    """Compare each cell read among the others with the same cell read in a column of its own.

    A last row repeats the first id with another cell, so that the rows of one node conflict.
    """
    ids = [f"n{index}" for index in range(len(cells) + 1)]
    x, metadata = read_frame(build_frame([*ids, ids[0]], [cells[0], *cells, cells[-1]]))
    assert len(x) == len(ids)
    for row, cell in enumerate(cells, 1):
        expected_x, expected_metadata = read_frame(build_frame(ids[:2], [cell, cell]))
        assert metadata == expected_metadata
        np.testing.assert_array_equal(x[row], expected_x[0])


@pytest.mark.parametrize("library", FRAME_BUILDERS)
@pytest.mark.parametrize("dtype", CELLS_BY_TYPE, ids=str)
def test_a_typed_cell_affects_only_its_node(library, dtype):
    def build_frame(ids, cells):
        columns = dict.fromkeys(COLUMN_NAMES, pa.array(cells, dtype))
        return FRAME_BUILDERS[library](pa.table({"id": ids} | columns))

    assert_cells_are_independent(build_frame, [*CELLS_BY_TYPE[dtype], None])


@given(st.lists(st.sampled_from(OBJECTS), min_size=2, max_size=3))
@example([2**60 + 1, 1.5])
@example([1, True])
@example(["Aa", "\ud800"])
@example([1.25, "2,5"])
@example([MIDNIGHT, MIDNIGHT.replace(hour=1)])
def test_an_object_cell_affects_only_its_node(cells):
    def build_frame(ids, cells):
        columns = dict.fromkeys(COLUMN_NAMES, pd.Series(cells, dtype=object))
        return pd.DataFrame({"id": ids} | columns)

    assert_cells_are_independent(build_frame, cells)
