"""Arrays and lists, against the oracle and moocore."""

import math

import moocore
import numpy as np
import oracle
import pytest
import skystream
from hypothesis import given
from hypothesis import strategies as st

FLOATS = st.sampled_from([0.0, -0.0, 1.0, 2.0, 0.5, -3.0, math.nan, math.inf, -math.inf, 5e-324])
LARGE = st.sampled_from([2**53, 2**53 + 1, 2**63 - 1, 2**63 - 2, -(2**63), 0])
MIXED = st.one_of(FLOATS, LARGE, st.none(), st.just(2**64 - 1))


@st.composite
def cases(draw, most=40):
    width, values = draw(st.integers(1, 4)), draw(st.sampled_from([FLOATS, LARGE, MIXED, st.integers(0, 4)]))
    points = draw(st.lists(st.lists(values, min_size=width, max_size=width), max_size=most))
    return points, draw(st.lists(st.booleans(), min_size=width, max_size=width))


@pytest.mark.filterwarnings("ignore::skystream.DataWarning")
@given(cases())
def test_masks_and_layers_are_the_oracles(case):
    points, maximize = case
    expected = oracle.mask(points, maximize)
    assert skystream.mask(points, maximize=maximize).tolist() == expected
    assert skystream.mask(points, maximize=maximize, band=1).tolist() == expected
    assert skystream.layers(points, maximize=maximize).tolist() == oracle.layers(points, maximize)
    winners = skystream.skyline(points, maximize=maximize)
    assert list(map(id, winners)) == [id(point) for point, wins in zip(points, expected, strict=True) if wins]


@pytest.mark.filterwarnings("ignore::skystream.DataWarning")
@given(cases(most=7), st.integers(1, 3))
def test_groups_are_the_oracles(case, k):
    points, maximize = case
    expected = oracle.groups(points, maximize, k)
    assert skystream.groups(points, k=k, maximize=maximize) == expected
    assert skystream.groups(points, k=k, maximize=maximize, count=True) == len(expected)


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize(("rows", "width"), [(200, 3), (700, 2), (30_000, 2), (20_000, 5)])
def test_large_arrays_agree_with_moocore(rows, width, workers):
    points = np.random.default_rng(rows).random((rows, width))
    for case in [points, points / points.sum(axis=1, keepdims=True) + points[:, :1] / 9, np.floor(points * 9)]:
        expected = moocore.is_nondominated(case, maximise=True, keep_weakly=True)
        assert np.array_equal(skystream.mask(case, maximize=True, workers=workers), expected)
        assert np.array_equal(skystream.mask(case, maximize=True, workers=workers, ties="all"), expected)
        assert np.array_equal(skystream.layers(case, workers=workers), moocore.pareto_rank(case) + 1)


LAYOUTS = {
    "strided": lambda a: np.repeat(np.repeat(a, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": lambda a: np.frombuffer(b"x" + a.astype("f8").tobytes(), "f8", offset=1).reshape(a.shape),
    "masked": np.ma.array,
    **{name: lambda a, name=name: a.astype(name) for name in "f2 f4 >f8 g i1 i4 u1 u8 M8[s] m8[ms] O".split()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_type_ranks_alike(layout):
    plain = np.random.default_rng(1).integers(0, 9, (50, 3))
    points, maximize = LAYOUTS[layout](plain), [True, False, False]
    assert skystream.layers(points, maximize=maximize).tolist() == oracle.layers(plain.tolist(), maximize)
    assert skystream.groups(points, k=2, maximize=maximize) == skystream.groups(plain, k=2, maximize=maximize)
    assert skystream.skyline(points).dtype == points.dtype


def test_what_is_masked_or_no_time_is_worst():
    assert skystream.mask(np.ma.array([[1], [2]], mask=[[True], [False]])).tolist() == [False, True]
    assert skystream.mask(np.array([["NaT"], ["2024-01-01"]], "M8[D]")).tolist() == [False, True]


@pytest.mark.parametrize("points", [[], np.empty((0, 3))])
def test_no_points_give_empty_results(points):
    assert skystream.mask(points).dtype == bool and len(skystream.layers(points)) == 0
    assert len(skystream.skyline(points)) == 0 and skystream.groups(points, k=2) == []


@pytest.mark.parametrize(
    ("points", "keywords", "error", "phrase"),
    [
        ([[1, 2], [3]], {}, skystream.DataError, "row 0 has 2 values and row 1 has 1"),
        (np.zeros(3), {}, skystream.DataError, r"2-D array.*\(3,\)"),
        (np.zeros((2, 2, 2)), {}, skystream.DataError, r"2-D array.*\(2, 2, 2\)"),
        (np.zeros((2, 65)), {}, skystream.DataError, "64 columns"),
        (None, {}, skystream.DataError, "NoneType"),
        ([[1, "x"]], {}, skystream.DataError, "row 0 has 'x' in column 1"),
        (np.zeros((2, 2), complex), {}, skystream.DataError, "complex"),
        ([[1, 2]], {"maximize": [True]}, skystream.QueryError, "2 for the 2 columns, but got 1"),
        ([[1, 2]], {"maximize": ["min", "max"]}, skystream.QueryError, "bool"),
        ([[1, 2]], {"query": "a min"}, skystream.QueryError, "pass maximize"),
        ([[1, 2]], {"workers": 0}, skystream.QueryError, "from 1 to 256"),
        ([[1, 2]], {"bnad": 2}, skystream.QueryError, "band"),
        ([[1, 2]], {"output": "x.csv"}, skystream.QueryError, "--output"),
    ],
)
def test_bad_calls_say_what_was_expected(points, keywords, error, phrase):
    with pytest.raises(error, match=phrase):
        skystream.mask(points, **keywords)
    assert issubclass(error, ValueError)
