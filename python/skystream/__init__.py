"""Pareto fronts (skylines) of tables, arrays and streams.

>>> import skystream
>>> skystream.mask([[400, 4], [60, 16], [500, 8]]).tolist()
[True, True, False]
"""

from ._errors import DataError, DataWarning, QueryError
from ._functions import chances, groups, layers, mask, skyline, why
from ._measures import compare, hypervolume, measure
from ._stream import Stream

__all__ = [
    "DataError",
    "DataWarning",
    "QueryError",
    "Stream",
    "chances",
    "compare",
    "groups",
    "hypervolume",
    "layers",
    "mask",
    "measure",
    "skyline",
    "why",
]
