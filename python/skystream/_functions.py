"""The skyline, layers and groups of data that are all at hand."""

from typing import Any, Literal, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Maximize
from ._errors import QueryError
from ._json import Line
from ._question import Question

Data = TypeVar("Data")


def skyline(data: Data, query: str | None = None, *, maximize: Maximize = False, **options: Any) -> Data:
    """The rows that no other beats, in a table or an array of the same kind.

    `data` is a pandas, polars or Arrow table, or a list of dicts, with a `query`; or a 2-D array or list of
    lists, with `maximize`: one bool, or one for each column. Other keywords are the command's flags.

    >>> hotels = [{"price": 400, "stars": 4}, {"price": 60, "stars": 2}, {"price": 500, "stars": 3}]
    >>> skyline(hotels, "price min, stars max", sort="price")
    [{'price': 60, 'stars': 2}, {'price': 400, 'stars': 4}]
    >>> skyline([[400, 4], [60, 2], [500, 3]], maximize=[False, True])
    [[400, 4], [60, 2]]
    """
    question = Question(data, query, maximize, options)
    if question.is_plain():
        positions = np.flatnonzero(_native.mask(question.array, question.highest, question.threads()))
    elif question.makes_rows() and question.table is not None:
        return cast(Data, question.table.of_dicts([line["row"] for line in question.lines("skyline")]))
    else:
        positions, _ = question.ranks("skyline")
        # Under each(…), a row may win several times.
        positions = positions[np.sort(np.unique(positions, return_index=True)[1])]
    if question.table is not None:
        return cast(Data, question.table.take(positions))
    if isinstance(data, list | tuple):
        return cast(Data, type(data)(data[position] for position in positions.tolist()))
    return cast(Data, np.asanyarray(data)[positions])


def mask(data: Any, query: str | None = None, *, maximize: Maximize = False, **options: Any) -> NDArray[np.bool_]:
    """For each row, whether it is in the skyline. The arguments are those of `skyline`.

    Equal rows all win, NaN and null are worst, and integers of 64 bits are exact.

    >>> mask([[1, 2], [1, 2], [float("nan"), 2], [2, 1]]).tolist()
    [True, True, False, True]
    """
    question = Question(data, query, maximize, options)
    if question.is_plain():
        return _native.mask(question.array, question.highest, question.threads())
    winners = np.zeros(question.rows, dtype=np.bool_)
    winners[question.ranks("skyline")[0]] = True
    return winners


def layers(data: Any, query: str | None = None, *, maximize: Maximize = False, **options: Any) -> NDArray[np.int64]:
    """For each row, its layer: 1 in the skyline, 2 in the skyline of the rest, and so on.

    A row that is left out, as by `where` or `depth`, has 0. The arguments are those of `skyline`.

    >>> layers([[1, 1], [3, 3], [2, 2]]).tolist()
    [1, 3, 2]
    >>> layers([[1, 1], [3, 3], [2, 2]], depth=2).tolist()
    [1, 0, 2]
    """
    question = Question(data, query, maximize, options)
    if question.is_plain():
        return _native.layers(question.array, question.highest, question.threads())
    positions, found = question.ranks("layers")
    # Under each(…), a row has a layer for each key, and its best counts.
    best = np.full(question.rows, question.rows + 1, dtype=np.int64)
    np.minimum.at(best, positions, found)
    return best % (question.rows + 1)


def chances(data: Any, query: str | None = None, *, maximize: Maximize = False, **options: Any) -> NDArray[np.float64]:
    """For each row, its chance of being true and unbeaten; 0 if that is below `threshold`.

    It takes `probability` and `threshold`, and the other arguments of `skyline`.

    >>> rows = [{"x": 1, "p": 0.5}, {"x": 2, "p": 0.8}, {"x": 3, "p": 0.5}]
    >>> chances(rows, "x min", probability="p", threshold=0.1).tolist()
    [0.5, 0.4, 0.0]
    """
    question = Question(data, query, maximize, options)
    question.require_rows()
    if "probability" not in question.options:
        raise QueryError("say how likely each row is, as in probability='confidence', threshold=0.3")
    found = np.zeros(question.rows)
    for line in question.lines("skyline"):
        # Under each(…), a row has a chance for each key, and its best counts.
        found[line["n"] - 1] = max(found[line["n"] - 1], line["probability"])
    return found


def why(data: Any, query: str, target: object, **options: Any) -> list[Line]:
    """Whether each row with the id `target` is in the skyline, and if not, what beats it.

    Ids are the column `id`, or the one that `id=` names, or else the rows' numbers from 1. The lines are those
    of the command.

    >>> hotels = [{"id": "a", "price": 60}, {"id": "b", "price": 400}]
    >>> [better["id"] for better in why(hotels, "price min", "b")[0]["by"]]
    ['a']
    """
    return Question(data, query, False, {**options, "target": target}).lines("why")


@overload
def groups(
    data: Any, query: str | None = None, *, k: int, count: Literal[True], maximize: Maximize = False, **options: Any
) -> int: ...


@overload
def groups(
    data: Any,
    query: str | None = None,
    *,
    k: int,
    count: Literal[False] = False,
    maximize: Maximize = False,
    **options: Any,
) -> list[tuple[int, ...]]: ...


def groups(
    data: Any, query: str | None = None, *, k: int, count: bool = False, maximize: Maximize = False, **options: Any
) -> list[tuple[int, ...]] | int:
    """Each set of `k` rows that no other such set beats, as their positions from 0.

    With `count`, their number, over all keys. The other arguments are those of `skyline`.

    >>> points = [[4, 400], [16, 60], [8, 500]]
    >>> groups(points, k=2)
    [(0, 1), (0, 2)]
    >>> groups(points, k=2, count=True)
    2
    """
    question = Question(data, query, maximize, {"k": k, "count": count or None, **options})
    if not count:
        question.require_rows()
    lines = question.lines("groups", int(k) if isinstance(k, int | np.integer) else 1)
    if count:
        return sum(int(line["count"]) for line in lines)
    return [tuple([n - 1 for n in line["n"]]) for line in lines]
