"""Rows as dicts, to and from JSON Lines."""

import datetime
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _native
from ._errors import DataError

Line = dict[str, Any]


def plain(value: Any) -> object:
    """What JSON has no type for, as the text that the command reads it from."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else f"{value / np.timedelta64(1, 's'):.9f}s"
    if isinstance(value, np.floating):
        return float(str(value))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


ENCODER = json.JSONEncoder(separators=(",", ":"), default=plain)


def parts(rows: Iterable[object]) -> _native.Parts:
    lines = []
    for position, row in enumerate(rows):
        if not isinstance(row, dict | Mapping):
            raise DataError(
                f"expected rows that are dicts, but the one at position {position} is a {type(row).__name__}"
            )
        try:
            lines.append(ENCODER.encode(row))
        except (TypeError, ValueError, RecursionError) as error:
            raise DataError(f"the row at position {position} cannot be read: {error}") from None
    return _native.json_rows("\n".join(lines))


def lines(text: str) -> list[Line]:
    # One call for all. JSON has no line break within a value.
    parsed: list[Line] = json.loads("[" + text.rstrip("\n").replace("\n", ",") + "]")
    return parsed
