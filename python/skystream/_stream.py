"""A result that is kept up to date."""

import os
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any

from . import _flags, _json, _native, _tables
from ._errors import DataError, QueryError, warn
from ._question import FEW_ROWS


class Stream:
    """The skyline of the rows pushed so far, or of those in a window.

    Keywords are the command's flags. With `k` the result is of groups,
    with `reference` a hypervolume, and with `command="layers"` of layers.
    `queries`, a table or a file of many, takes the place of `query`. It may be empty, for `add_query` to fill.
    With `checkpoint`, a directory, a new stream goes on from the last that was saved, closed or dropped there.

    >>> with Stream("temp max", latest_by="sensor", id="sensor") as stream:
    ...     for row in [{"sensor": "a", "temp": 30}, {"sensor": "b", "temp": 35}]:
    ...         print([(change["op"], change["id"]) for change in stream.push(row)])
    [('+', 'a')]
    [('-', 'a'), ('+', 'b')]
    >>> stream.result()
    [{'id': 'b', 'n': 2, 'row': {'sensor': 'b', 'temp': 35}}]
    """

    def __init__(
        self, query: str | None = None, *, queries: Any = None, command: str | None = None, **options: Any
    ) -> None:
        given = {name for name, value in options.items() if value is not None}
        if command is None and "reference" in given:
            command = "measure"
        if command is None:
            command = "groups" if "k" in given else "layers" if given & {"depth", "top", "parents"} else "skyline"
        if command not in ("skyline", "layers", "groups", "measure"):
            raise QueryError(f"expected command to be 'skyline', 'layers', 'groups' or 'measure', but got {command!r}")
        asked: str | _native.Parts
        if options.get("accept_queries") and query is None and queries is None:
            asked = ""
        elif queries is None and not options.get("accept_queries"):
            if not isinstance(query, str):
                raise QueryError(f"expected a query such as 'price min', but got {query!r}")
            asked = query
        elif query is not None:
            raise QueryError("queries takes the place of the one query; leave one of them out")
        elif isinstance(queries, str | os.PathLike):
            asked, options["queries"] = "", queries
        elif isinstance(queries, list | tuple) and not queries:
            asked = _tables.Dicts([]).parts(None)
        elif (table := _tables.table(queries)) is not None:
            asked = table.parts(None)
        else:
            raise QueryError("expected queries to be a file or a table, with the columns name, query and where")
        self._stream = _native.Stream((command, asked, _flags.flags(options), _flags.lookups(options)))

    def push(self, rows: Any) -> list[_json.Line]:
        """Takes in a dict, several, or a table. Returns the lines of the change feed since the last call.

        It ends with a report; with a time window, it returns what the watermark has passed. A bad row raises
        DataError and ends the stream, unless `on_error="skip"`.
        """
        table = _tables.Dicts([rows]) if isinstance(rows, dict) else _tables.table(rows)
        if table is None:
            if not isinstance(rows, Iterable) or isinstance(rows, str | bytes):
                raise DataError(f"expected a dict, several, or a table, but got a {type(rows).__name__}")
            table = _tables.Dicts([rows] if isinstance(rows, Mapping) else list(rows))
        return _lines(self._stream.push(table.parts(None), len(table) > FEW_ROWS // 10))

    def result(self, name: str | None = None) -> list[_json.Line]:
        """The lines of the whole result as of the last report, also once the stream is closed.

        Of many queries, `name` chooses one. If that query has stopped, it raises DataError.
        """
        return _lines(self._stream.result(name))

    def add_query(self, name: str, query: str, where: str | None = None, having: str | None = None) -> None:
        """Adds a query to a stream of many, or changes the query that has this name.

        The query starts with the rows that are live. Its first changes come with the next `push`. With `checkpoint`,
        a new stream still has it. A bad query raises QueryError, and the stream goes on.

        >>> with Stream(queries=[], window_rows=10) as stream:
        ...     _ = stream.push([{"id": "x", "price": 60}, {"id": "y", "price": 80}])
        ...     stream.add_query("ann", "price min", where="price > 70")
        ...     [line["id"] for line in stream.result("ann")]
        ['y']
        """
        self._stream.add_query(name, query, where, having)

    def remove_query(self, name: str) -> None:
        """Removes a query. Its rows leave with the next `push`. An unknown name raises QueryError."""
        self._stream.remove_query(name)

    def save(self) -> None:
        """Writes a checkpoint now. One is also written every `checkpoint_every`."""
        self._stream.save()

    def close(self) -> list[_json.Line]:
        """Ends the input, and returns the last changes."""
        return _lines(self._stream.close())

    @property
    def rows(self) -> int:
        """The rows taken in so far, with those of the checkpoint: where to go on from."""
        return self._stream.rows()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.close()
        except Exception:
            # The first error says more.
            if error is None:
                raise


def _lines(output: tuple[list[_json.Line], list[str]]) -> list[_json.Line]:
    warn(output[1], depth=2)
    return output[0]
