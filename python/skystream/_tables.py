"""The kinds of table. None of their libraries is imported unless the caller has a table of it."""

import re
import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _json, _native
from ._errors import DataError

# A total is the last row of its table, or among the last. So many are looked at.
LAST_ROWS = 2000
# The names of columns that say what the numbers beside them mean.
TELLING = re.compile("unit|uom|run_type", re.IGNORECASE)


class Table:
    """An Arrow table. Each other kind says how it differs."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def names(self) -> list[str]:
        return list(self.data.schema.names)

    def objectives(self) -> list[str]:
        """The columns that a call without a query ranks."""
        return self.names()

    def stream(self, kept: list[int]) -> object:
        """The columns at these positions, as something that has `__arrow_c_stream__`."""
        return self.data.select(kept)

    def dicts(self, kept: list[int]) -> Iterable[object]:
        return list(self.data.select(kept).to_pylist())

    def take(self, positions: NDArray[np.int64]) -> Any:
        try:
            return self.data.take(positions)
        except NotImplementedError:
            # pyarrow cannot take from views of strings, but it can slice them.
            rows = [self.data.slice(position, 1) for position in positions.tolist()] or [self.data.slice(0, 0)]
            pyarrow = sys.modules["pyarrow"]
            is_table = isinstance(self.data, pyarrow.Table)
            return pyarrow.concat_tables(rows).combine_chunks() if is_table else pyarrow.concat_batches(rows)

    def of_dicts(self, rows: list[_json.Line]) -> Any:
        return type(self.data).from_pylist(rows)

    def labelled(self) -> "Table":
        """The same table, in which any labels of its rows are a column."""
        return self

    def tail(self, at: int) -> list[object]:
        """The last values of the column at a position, if it holds texts."""
        column = self.data.column(at)
        return list(column[-LAST_ROWS:].to_pylist()) if "string" in str(column.type) else []

    def may_have_totals(self) -> bool:
        """Whether a row has a label for totals, or the last row has none. Only the job can tell more."""
        for texts in islice(filter(None, map(self.tail, range(len(self.names())))), 2):
            if not isinstance(texts[-1], str) or not texts[-1]:
                return True
            if _native.has_total_label([text for text in texts if isinstance(text, str)]):
                return True
        return False

    def parts(self, question: str | None) -> _native.Parts:
        """Its rows, whole, or only with the columns that a `question` or the checks of an input may need."""
        if question is None:
            return self.columns_as_parts(list(range(len(self.names()))), writes_rows=True)
        labelled = self.labelled()
        if any(map(TELLING.search, self.names())) or labelled.may_have_totals():
            return labelled.columns_as_parts(list(range(len(labelled.names()))), writes_rows=False)
        names, words = self.names(), f"{question} id".lower()
        kept = [at for at, name in enumerate(names) if '"' in name or name.strip().lower() in words]
        return self.columns_as_parts(kept or [0][: len(names)], writes_rows=False)

    def columns_as_parts(self, kept: list[int], writes_rows: bool) -> _native.Parts:
        try:
            return _native.table_rows(self.stream(kept), self.names(), kept, writes_rows)
        except (ImportError, TypeError, ValueError, OverflowError, NotImplementedError):
            # pandas has no Arrow without pyarrow, or for a column of mixed objects.
            return _json.parts(self.dicts(kept))


class Pandas(Table):
    def names(self) -> list[str]:
        """The levels of the index that have names of their own come last."""
        return [str(name) for name in [*self.data.columns, *self.levels()]]

    def objectives(self) -> list[str]:
        return [str(name) for name in self.data.columns]

    def levels(self) -> list[object]:
        return [name for name in self.data.index.names if name is not None and name not in self.data.columns]

    def columns(self, kept: list[int]) -> list[Any]:
        frame, width = self.data, self.data.shape[1]
        return [
            frame.iloc[:, at] if at < width else frame.index.get_level_values(self.levels()[at - width]) for at in kept
        ]

    def labelled(self) -> Table:
        """`frame.loc["Total"] = frame.sum()` puts the label into an index that has no name."""
        index = self.data.index
        if index.names != [None] or index.dtype.kind != "O" or " " in self.data.columns:
            return self
        return Pandas(self.data.rename_axis(" ").reset_index())

    def tail(self, at: int) -> list[object]:
        (column,) = self.columns([at])
        return list(column.array[-LAST_ROWS:].tolist()) if column.dtype.kind == "O" else []

    def stream(self, kept: list[int]) -> object:
        import pyarrow

        return pyarrow.table(
            [pyarrow.array(column, from_pandas=True) for column in self.columns(kept)], list(map(str, kept))
        )

    def dicts(self, kept: list[int]) -> Iterable[object]:
        names = [self.names()[at] for at in kept]
        return (
            dict(zip(names, row, strict=True))
            for row in zip(*(column.array for column in self.columns(kept)), strict=True)
        )

    def of_dicts(self, rows: list[_json.Line]) -> Any:
        return sys.modules["pandas"].DataFrame(rows)


class Polars(Table):
    def names(self) -> list[str]:
        return list(self.data.columns)

    def tail(self, at: int) -> list[object]:
        column = self.data.to_series(at)
        is_text = str(column.dtype).startswith(("String", "Categorical", "Enum"))
        return list(column.tail(LAST_ROWS).to_list()) if is_text else []

    def stream(self, kept: list[int]) -> object:
        return self.data[:, kept]

    def dicts(self, kept: list[int]) -> Iterable[object]:
        return list(self.data[:, kept].to_dicts())

    def take(self, positions: NDArray[np.int64]) -> Any:
        return self.data[positions, :]

    def of_dicts(self, rows: list[_json.Line]) -> Any:
        return type(self.data)(rows, infer_schema_length=None)


class Dicts(Table):
    def names(self) -> list[str]:
        return [str(name) for name in self.data[0]] if self.data else []

    def take(self, positions: NDArray[np.int64]) -> Any:
        return [self.data[position] for position in positions.tolist()]

    def of_dicts(self, rows: list[_json.Line]) -> Any:
        return rows

    def parts(self, question: str | None) -> _native.Parts:
        return _json.parts(self.data)


def is_of(data: object, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind, ()))


def table(data: Any) -> Table | None:
    """None if it is no table."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, list | tuple):
        return Dicts(data) if data and isinstance(data[0], Mapping) else None
    if is_of(data, "pandas", "DataFrame"):
        return Pandas(data)
    if is_of(data, "polars", "DataFrame"):
        return Polars(data)
    if is_of(data, "pyarrow", "Table") or is_of(data, "pyarrow", "RecordBatch"):
        return Table(data)
    if is_of(data, "polars", "LazyFrame"):
        raise DataError("expected a table with rows, but got a LazyFrame; call .collect() first")
    is_column = hasattr(type(data), "dtype") or is_of(data, "pyarrow", "ChunkedArray")
    if hasattr(data, "__arrow_c_stream__") and not is_column:
        # Such a stream can be read only once, and its winners must be taken from something.
        import pyarrow

        return Table(pyarrow.table(data))
    return None
