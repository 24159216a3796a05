"""A request's `where`: conditions on the catalogue's columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.names import AS_LIST, TRUTH, fold
from fairsid.errors import InputError
from fairsid.ragged import Array

_BOOLEANS = TRUTH | {"1": True, "0": False}


def meets(items: pa.Table, where: dict[str, Any], field: str = "where") -> Array:
    """[items] bool. A condition is a value, a list of values, or a mapping with `min` and `max`.

    An empty cell meets none. A cell that is a list meets what one of its values does, too.
    """
    kept = np.ones(len(items), bool)
    for name, condition in where.items():
        try:
            column = column_name(items, name)
            found = _meeting(items[column], condition)
            if column + AS_LIST in items.column_names and not isinstance(condition, dict):
                lists = items[column + AS_LIST].combine_chunks()
                owners = pc.list_parent_indices(lists).to_numpy()
                found[owners[_meeting(pa.chunked_array([lists.flatten()]), condition)]] = True
        except InputError as error:
            raise InputError(f"{field}.{name}: {error}") from None
        kept &= found
    return kept


def column_name(items: pa.Table, name: str) -> str:
    names = [field.name for field in items.schema if not pa.types.is_list(field.type)]
    for column in (name, *(other for other in names if fold(other) == fold(name))):
        if column in names:
            return column
    raise InputError(f'The catalogue has no column "{name}". It has {", ".join(names)}.')


def _meeting(column: pa.ChunkedArray, condition: Any) -> Array:
    return np.all([test.fill_null(False).to_numpy() for test in _tests(column, condition)], 0)


def _tests(column: pa.ChunkedArray, condition: Any) -> list[pa.ChunkedArray]:
    if not isinstance(condition, dict):
        values = condition if isinstance(condition, list) else [condition]
        return [pc.is_in(column, pa.array([_as(column.type, v) for v in values], column.type))]
    bounds = {pc.greater_equal: condition.get("min"), pc.less_equal: condition.get("max")}
    given = {compare: bound for compare, bound in bounds.items() if bound is not None}
    if column.type == pa.string() and any(_is_number(bound) for bound in given.values()):
        raise InputError("This column holds text, so a range of numbers cannot apply.")
    return [compare(column, _as(column.type, bound)) for compare, bound in given.items()]


def _as(kind: pa.DataType, value: Any) -> Any:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind == pa.string():
        return text
    if kind == pa.bool_() and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if kind == pa.bool_() or not _is_number(text):
        raise InputError(
            f"This column holds {'true or false' if kind == pa.bool_() else 'numbers'}."
        )
    return float(text)


def _is_number(value: Any) -> bool:
    try:
        return bool(np.isfinite(float(str(value))))
    except ValueError:
        return False
