"""How good a front is, and whether it has got worse."""

from typing import Any

import numpy as np

from . import _json, _native
from ._arrays import Maximize
from ._errors import QueryError, warn
from ._question import Question


def hypervolume(
    data: Any, query: str | None = None, *, reference: Any, maximize: Maximize = False, **options: Any
) -> Any:
    """The volume that the rows dominate, up to `reference`, which has a value for each preference.

    With `by`, it is a dict by key. The other arguments are those of `skyline`.

    >>> hypervolume([[1, 3], [2, 1]], reference=[4, 4])
    7.0
    """
    question = Question(data, query, maximize, options)
    if "tumble" in question.options:
        raise QueryError("tumble gives a volume for each window; use Stream with command='measure'")
    ends = np.asarray(reference)
    if question.is_plain() and ends.dtype.kind in "iuf" and ends.ndim <= 1:
        # Few points may take long, in many columns.
        threads = max(question.threads(), int(question.array.shape[1] > 5))
        point = ends.tolist() if ends.ndim else [float(ends)] * question.array.shape[1]
        return _native.hypervolume(question.array, question.highest, point, threads)
    if question.table is None and not question.rows and "by" not in question.options:
        return 0.0
    question.options["reference"] = reference
    lines = question.lines("measure")
    if "by" not in question.options:
        return lines[0]["hypervolume"]
    keys = [tuple(line["key"]) if isinstance(line["key"], list) else line["key"] for line in lines]
    return {key: line["hypervolume"] for key, line in zip(keys, lines, strict=True)}


def measure(data: Any, query: str | None = None, *, maximize: Maximize = False, **options: Any) -> list[_json.Line]:
    """The size and the hypervolume of each key's skyline: the lines of the command `measure`.

    It takes `reference`, `normalize` and `along`, and the other arguments of `skyline`. Without `reference`, it
    chooses one, and gives it in each line.

    >>> measure([[0, 10], [10, 0]])
    [{'size': 2, 'hypervolume': 21.0, 'reference': [11, 11]}]
    """
    return Question(data, query, maximize, options).lines("measure")


def compare(
    old: Any, new: Any, query: str | None = None, *, maximize: Maximize = False, **options: Any
) -> list[_json.Line]:
    """What the skyline of `new` has lost and gained against that of `old`: the command's line for each key.

    It takes `tolerance` and `reference`, and the other arguments of `skyline`.

    >>> (line,) = compare([[1, 3], [2, 1]], [[1.04, 3], [2.2, 1]], tolerance="5%")
    >>> line["verdict"], [row["n"] for row in line["lost"]]
    ('worse', [2])
    """
    sides = [Question(data, query, maximize, dict(options)) for data in (old, new)]
    if len({side.text() for side in sides if side.rows}) > 1:
        raise QueryError("old and new have different columns; name those to compare in a query")
    job, _, is_long = max(sides, key=lambda side: side.rows).job("compare")
    text, warnings = _native.compare(job, sides[0].parts(None), sides[1].parts(None), is_long)
    warn(warnings, depth=1)
    return _json.lines(text)
