"""Write imputed values into a table, and leave every other cell unchanged."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mfp_exp.data.cells import TEXT, match_regex
from mfp_exp.data.schema import Field
from mfp_exp.data.table import convert_series
from mfp_exp.encoders.category_codes import find_category_codes
from mfp_exp.encoders.columns import EncodedValues
from mfp_exp.encoders.registry import get_encoder
from mfp_exp.io.frames import render_series
from mfp_exp.io.node_table import NodeTable

ImputedValues = Mapping[str, tuple[EncodedValues, np.ndarray]]
"""Columns by name, each with a value per missing cell in the units of `EncodedValues.data`."""


def format_encoded_values(field: Field, data: np.ndarray) -> pa.Array:
    """Return encoded `data` as text in the format of `field`."""
    return get_encoder(field).inverse_transform(data, TEXT)


def build_imputed_text(table: NodeTable, imputed: ImputedValues) -> pd.DataFrame:
    """Return the rows of `table` as text, with the `imputed` values."""
    columns = {name: column.raw_text for name, column in table.raw_columns.items()}
    for name, (values, data) in imputed.items():
        imputed_text, text = format_encoded_values(values.field, data), columns[name]
        if values.field.decimal == "comma" and table.raw_columns[name].separator == ",":
            imputed_text = pc.replace_substring(imputed_text, ".", ",")
        elif values.field.decimal == "comma" and match_regex(text, ",").any():
            text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        columns[name] = pc.replace_with_mask(text, values.missing_mask, imputed_text)
    return convert_to_text_frame(pa.table(columns).take(table.row_to_node))


def convert_to_text_frame(table: pa.Table) -> pd.DataFrame:
    """Return `table` as a DataFrame whose text columns stay in Arrow's memory."""
    return table.to_pandas(types_mapper={TEXT: pd.StringDtype("pyarrow")}.get)


def build_imputed_frame(
    frame: pd.DataFrame, table: NodeTable, imputed: ImputedValues
) -> pd.DataFrame:
    """Return a copy of `frame`, which `table` was read from, with the `imputed` values.

    A column keeps its dtype if that can hold them.
    """
    result, nodes = frame.copy(), table.frame_row_to_node
    assert nodes is not None
    for name, index in get_column_indices(frame, table).items():
        if name in imputed:
            values, data = imputed[name]
            rows = np.flatnonzero(values.missing_mask[nodes] & (nodes >= 0))
            data = data[np.searchsorted(np.flatnonzero(values.missing_mask), nodes[rows])]
            if len(rows):
                column = frame.iloc[:, index]
                result.isetitem(
                    index,
                    _assign_rows(column, rows, decode_values_like(column, values.field, data)),
                )
    return result


def get_column_indices(frame: pd.DataFrame, table: NodeTable) -> dict[str, int]:
    """Return the index in `frame` of each column of `table`, except one made of its index."""
    return {name: index for index, name in enumerate(list(table.raw_columns)[-frame.shape[1] :])}


def decode_values_like(like: pd.Series, field: Field, data: np.ndarray) -> pd.Series:
    """Return encoded `data` as values of the type that the column `like` holds."""
    inferred_type = pd.api.types.infer_dtype(like.dropna())
    if field.categories is not None:
        return _decode_categories(like, field.categories, inferred_type).take(data.astype(int))
    dtype = convert_series(like).type
    if like.dtype == object and dtype == TEXT and inferred_type != "string":
        dtype = None
    values = get_encoder(field).inverse_transform(data, dtype)
    if values.type == TEXT and field.decimal == "comma":
        values = pc.replace_substring(values, ".", ",")
    return values.to_pandas()


def _decode_categories(like: pd.Series, names: tuple[str, ...], inferred_type: str) -> pd.Series:
    """Return each category as `like` holds it, or else as its name suggests."""
    categories = pd.Series(names, dtype=object)
    is_boolean = {name.casefold() for name in names} <= {"true", "false"}
    if inferred_type == "boolean" or (is_boolean and inferred_type != "string"):
        categories = pd.Series([name.casefold() == "true" for name in names], dtype=object)
    elif inferred_type in ("integer", "floating"):
        categories = pd.to_numeric(categories, errors="coerce").astype(object).fillna(categories)
    is_categorical = inferred_type == "categorical"
    observed = pd.Series(like.cat.categories) if is_categorical else like.dropna().drop_duplicates()
    text = render_series(observed).to_pylist()
    codes = find_category_codes(text, names)
    # The spelling that names a category is assigned last, and so wins.
    matched = np.flatnonzero(~np.isnan(codes))
    for index in sorted(matched, key=lambda index: text[index] == names[int(codes[index])]):
        categories.iat[int(codes[index])] = observed.iloc[index]
    return categories


def _assign_rows(column: pd.Series, rows: np.ndarray, values: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.SparseDtype):
        return _assign_rows(column.sparse.to_dense(), rows, values).astype(column.dtype)
    if isinstance(column.dtype, pd.CategoricalDtype):
        unseen = pd.Index(values.unique().tolist()).difference(column.cat.categories, sort=False)
        column = column.cat.add_categories(unseen)
    elif pd.api.types.is_integer_dtype(column) and values.dtype.kind == "f":
        column = column.astype("float64" if isinstance(column.dtype, np.dtype) else "Float64")
    elif column.dtype == pd.ArrowDtype(pa.null()):
        column = column.astype(object)
    elif column.isna().all() and not pd.api.types.is_numeric_dtype(values.infer_objects()):
        # pandas gives a column with no observed value a float dtype, whatever it is meant to hold.
        column = column.astype(object) if column.dtype.kind == "f" else column
    column = column.copy()
    column.iloc[rows] = values.astype(column.dtype).array
    return column
