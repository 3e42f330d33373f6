"""One call: its data, and the job that is run on them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _flags, _json, _native, _tables
from ._errors import QueryError, warn

# With more rows or more sets of them than these, a call is a long one.
FEW_ROWS = 5000
FEW_GROUPS = 2_000_000

# The flags that show whole rows.
SHOW_ROWS = {"plot", "serve", "rejects", "late", "target"}


class Question:
    def __init__(self, data: Any, query: str | None, maximize: _arrays.Maximize, options: dict[str, Any]) -> None:
        if not isinstance(query, str | None):
            raise QueryError(
                f"expected a query such as 'price min', but got {query!r}; for directions, write maximize="
            )
        if query is not None and maximize is not False:
            raise QueryError("a query says what is better with min and max, so maximize does not go with it")
        self.workers = options.pop("workers", None)
        self.options = {name: value for name, value in options.items() if value is not None}
        self.table = _tables.table(data)
        self.array = _arrays.matrix(data) if self.table is None else np.empty((0, 0))
        self.rows = len(self.array if self.table is None else self.table)
        self.query, self.maximize = query, maximize
        if self.table is None and query is not None and self.rows:
            raise QueryError("a query names the columns of a table; for an array or a list of lists, pass maximize")
        if self.table is None and query is None:
            self.highest = _arrays.directions(maximize, self.array.shape[1] or None)

    def is_plain(self) -> bool:
        """Whether it needs no job: the points can be ranked where they lie."""
        return self.table is None and not self.options and self.rows > 0 and self.array.dtype.kind != "O"

    def threads(self, k: int = 1) -> int:
        is_long = self.rows > FEW_ROWS or 1 < k <= 64 and math.comb(self.rows, k) > FEW_GROUPS
        return _flags.threads(self.workers, is_long)

    def text(self) -> str:
        if self.query is not None:
            return self.query
        if self.table is None:
            highest = self.highest or [False]
            names = _arrays.names(len(highest))
        else:
            names = self.table.objectives()
            highest = _arrays.directions(self.maximize, len(names))
        quoted = ['"' + name.replace('"', '""') + '"' for name in names]
        return ", ".join(f"{name} {'max' if high else 'min'}" for name, high in zip(quoted, highest, strict=True))

    def parts(self, words: str | None) -> _native.Parts:
        """The rows; of a table, only the columns among `words`, if any are given."""
        if self.table is None:
            return _arrays.parts(self.array) if self.rows else _json.parts([])
        return self.table.parts(words)

    def job(self, command: str, k: int = 1) -> tuple[_flags.Job, _native.Parts, bool]:
        if "emit" in self.options:
            raise QueryError("one call gives the last result, so emit does not go with it; for changes, use Stream")
        query, given, threads = self.text(), _flags.flags(self.options), self.threads(k)
        lookups = _flags.lookups(self.options)
        words = " ".join([query, *(value for _, value in given), *(on for _, _, on in lookups)])
        parts = self.parts(None if SHOW_ROWS & self.options.keys() else words)
        given += [("workers", str(max(1, threads)))] + (
            [] if "tumble" in self.options or command == "compare" else [("emit", "final")]
        )
        return (command, query, given, lookups), parts, threads > 0

    def lines(self, command: str, k: int = 1) -> list[_json.Line]:
        text, warnings = _native.run(*self.job(command, k))
        warn(warnings, depth=2)
        return _json.lines(text)

    def ranks(self, command: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The position and the layer of each line of the result."""
        self.require_rows()
        positions, layers, warnings = _native.run_ranks(*self.job(command))
        warn(warnings, depth=2)
        return positions, layers

    def makes_rows(self) -> bool:
        """Whether the rows of the result are none of the data's."""
        return "per" in self.options or "select" in self.options

    def require_rows(self) -> None:
        if self.makes_rows():
            raise QueryError("per and select make rows of their own, which have no position; use skyline or Stream")
