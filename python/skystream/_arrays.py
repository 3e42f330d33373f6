"""Points in a 2-D array or a list of lists."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _json, _native
from ._errors import DataError, QueryError

Maximize = bool | np.bool_ | Sequence[bool] | NDArray[np.bool_]

# Those that are read in place.
NATIVE = frozenset(np.dtype(name) for name in ["float64", "float32", "int64", "int32", "uint64"])
EXPECTED = "expected a 2-D array or a list of equally long lists, with a row for each point"


def matrix(points: Any) -> NDArray[Any]:
    """The points in a native type, or as objects where none holds them all exactly."""
    if type(points) is np.ndarray:
        array = points
    elif isinstance(points, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(points), np.array(None), points.data.astype(object))
    elif isinstance(points, list | tuple):
        array = listed(points)
    else:
        array = np.asarray(points)
    if array.ndim != 2:
        found = f"an array of shape {array.shape}" if array.ndim else f"a {type(points).__name__}"
        advice = "; for one value a point, pass points.reshape(-1, 1)" if array.ndim == 1 else ""
        raise DataError(f"{EXPECTED}, but got {found}{advice}")
    if array.shape[0] and not 1 <= array.shape[1] <= 64:
        raise DataError(f"expected from 1 to 64 columns, but got {array.shape[1]}; rows are points")
    return array if array.dtype in NATIVE and array.flags.aligned else converted(array)


def listed(points: Sequence[Any]) -> NDArray[Any]:
    if not points:
        return np.empty((0, 0))
    try:
        array = np.asarray(points)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in points]
        odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        found = (
            "a value is a list" if odd is None else f"row 0 has {lengths[0]} values and row {odd} has {lengths[odd]}"
        )
        raise DataError(f"{EXPECTED}, but {found}") from None
    # Among floats, numpy rounds large integers.
    may_be_rounded = array.dtype.kind == "f" and (np.abs(array[np.isfinite(array)]) >= 2**53).any()
    return np.array(points, dtype=object) if may_be_rounded or array.dtype.kind in "US" else array


def converted(array: NDArray[Any]) -> NDArray[Any]:
    kind = array.dtype.kind
    if kind in "biu":
        return array.astype(np.uint64 if kind == "u" else np.int64)
    if kind in "mM":
        return matrix(
            np.ma.array(array.astype(np.int64), mask=np.isnat(array))
            if np.isnat(array).any()
            else array.astype(np.int64)
        )
    if kind == "f" and np.array_equal(floats := array.astype(np.float64), array, equal_nan=True):
        return floats
    if kind != "O":
        raise DataError(f"expected numbers of up to 64 bits, but the array holds {array.dtype}")
    for (row, column), value in np.ndenumerate(array):
        if not (isinstance(value, numbers.Real | Decimal | np.bool_) or value is None or _json.plain(value) is None):
            advice = "for other values, pass a table and a query"
            raise DataError(f"expected numbers, but row {row} has {value!r} in column {column}; {advice}")
    return array


def directions(maximize: Maximize, columns: int | None) -> list[bool]:
    """One for each of the `columns`, of which an empty list has no number."""
    if isinstance(maximize, bool | np.bool_):
        return [bool(maximize)] * (columns or 0)
    each = list(maximize) if isinstance(maximize, list | tuple | np.ndarray) and np.ndim(maximize) == 1 else None
    if each is None or any(one not in (False, True) for one in each):
        raise QueryError(f"expected maximize to be one bool, or a list with one for each column, but got {maximize!r}")
    if columns is not None and len(each) != columns:
        raise QueryError(
            f"expected maximize to be one bool, or {columns} for the {columns} columns, but got {len(each)}"
        )
    return [bool(one) for one in each]


def names(columns: int) -> list[str]:
    return [f"x{column}" for column in range(columns)]


def parts(array: NDArray[Any]) -> _native.Parts:
    columns = names(array.shape[1])
    if array.dtype in NATIVE:
        return _native.array_rows(array, columns)
    return _json.parts(dict(zip(columns, row, strict=True)) for row in array.tolist())
