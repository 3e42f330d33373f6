"""From keywords to the command's flags."""

import datetime
import numbers
import os
from collections.abc import Iterable, Mapping

import numpy as np

from . import _native, _tables
from ._errors import QueryError

Flags = list[tuple[str, str]]
Lookups = list[tuple[str, _native.Parts, str]]
Job = tuple[str, "str | _native.Parts", Flags, Lookups]

# Any other flag takes its several values between commas.
REPEATED = {"let", "null", "lookup"}


def flags(options: Mapping[str, object]) -> Flags:
    """A keyword that is None is left out."""
    given: Flags = []
    for keyword, value in options.items():
        name = keyword.replace("_", "-")
        if value is None or name == "lookup" and isinstance(value, Mapping):
            continue
        if isinstance(value, Mapping):
            value = [f"{key} = {text(part)}" for key, part in value.items()]
        parts = list(map(text, value)) if isinstance(value, Iterable) and not isinstance(value, str) else [text(value)]
        given += [(name, part) for part in parts] if name in REPEATED else [(name, ",".join(parts))]
    return given


def lookups(options: Mapping[str, object]) -> Lookups:
    """The tables of `lookup={name: (table, column)}`."""
    given, found = options.get("lookup"), []
    for name, pair in given.items() if isinstance(given, Mapping) else ():
        table = _tables.table(pair[0]) if isinstance(pair, tuple | list) and len(pair) == 2 else None
        if table is None:
            raise QueryError(f"expected lookup={{{name!r}: (table, 'column')}}, or a text such as 'FILE on COLUMN'")
        found.append((str(name), table.parts(None), str(pair[1])))
    return found


def text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def threads(workers: object, is_long: bool) -> int:
    """How many threads a call gets beside the caller's: none if it is short."""
    if workers is not None and not (isinstance(workers, numbers.Integral) and 1 <= int(workers) <= 256):
        raise QueryError(f"workers must be a whole number from 1 to 256, not {workers!r}")
    if not is_long:
        return 0
    if workers is not None:
        return int(workers)
    return min(256, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
