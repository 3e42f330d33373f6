"""Tables of each kind, against the oracle and the command."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import skystream
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::skystream.DataWarning")

KINDS = {
    "arrow": lambda table: table,
    "chunked": lambda table: pa.concat_tables([table.slice(0, 1), table.slice(1)]),
    "pandas": lambda table: table.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get
    ),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "dicts": pa.Table.to_pylist,
}
DAY = dt.datetime(2024, 3, 15)
# Each gives a column that rises with its levels.
TYPES = [
    (pa.float64(), lambda level: level / 3),
    (pa.float32(), lambda level: level / 10),
    (pa.int8(), lambda level: level),
    (pa.int64(), lambda level: 2**53 + level),
    (pa.uint64(), lambda level: 2**64 - 9 + level),
    (pa.bool_(), lambda level: level > 1),
    (pa.decimal128(9, 2), lambda level: Decimal(level) / 100),
    (pa.timestamp("us"), lambda level: DAY + dt.timedelta(microseconds=level)),
    (pa.timestamp("ms", "Asia/Tokyo"), lambda level: DAY.replace(tzinfo=dt.timezone.utc) + dt.timedelta(hours=level)),
    (pa.date32(), lambda level: DAY.date() + dt.timedelta(days=level)),
    (pa.duration("us"), lambda level: dt.timedelta(microseconds=level - 2)),
    (pa.string(), lambda level: f"${level}.50"),
]


@given(
    st.lists(st.tuples(*[st.none() | st.integers(0, 3)] * 2), min_size=1, max_size=12),
    st.tuples(*[st.sampled_from(TYPES)] * 2),
)
@pytest.mark.parametrize("kind", KINDS)
def test_every_type_of_column_ranks_as_the_oracle_does(kind, levels, types):
    def value(level, make):
        return None if level is None else make(level)

    arrays = [pa.array([value(row[at], make) for row in levels], type) for at, (type, make) in enumerate(types)]
    points = [
        [value(level, make if type == pa.bool_() else int) for level, (type, make) in zip(row, types, strict=True)]
        for row in levels
    ]
    data = KINDS[kind](pa.table(arrays, ["a", "b"]))
    assert skystream.layers(data, "a min, b max").tolist() == oracle.layers(points, [False, True])
    assert skystream.mask(data, maximize=[False, True]).tolist() == oracle.mask(points, [False, True])


def sensors(rows=400):
    random = np.random.default_rng(2)
    return pa.table(
        {
            "id": [f"r{row}" for row in range(rows)],
            "city": pa.array(random.choice(["a", "b", "c"], rows)).dictionary_encode(),
            "tags": [list(random.choice(["x", "y", "z"], row % 3)) for row in range(rows)],
            "where": [{"lat": float(lat)} for lat in random.integers(0, 50, rows)],
            "time": [DAY + dt.timedelta(seconds=row) for row in range(rows)],
            "took": [dt.timedelta(milliseconds=int(length)) for length in random.integers(1, 900, rows)],
            "temp": random.integers(0, 99, rows) / 10,
            "sure": pa.array(random.integers(1, 10, rows) / 10, pa.float32()),
        }
    )


@pytest.mark.parametrize("kind", ["arrow", "pandas", "polars", "dicts"])
@pytest.mark.parametrize(
    ("query", "keywords"),
    [
        ("temp max, took min", {"by": "city", "band": 2}),
        ("temp max step 0.5, city in (b, a)", {"ties": "first", "where": "took < '0.5s' and sure != 0.3"}),
        ("cost min, where.lat max", {"let": "cost = temp * sure", "sort": "cost max", "limit": 3}),
        ("temp max, took min", {"by": "each(tags)"}),
        ("temp max, took min", {"time": "time", "window": "1m", "latest_by": "city"}),
        ("temp max, took min, sure max", {"pick": 4, "weights": "3,1,1"}),
        ("temp max, took min", {"probability": "sure", "threshold": 0.1}),
    ],
)
def test_the_rows_are_those_of_the_command(command, tmp_path, kind, query, keywords):
    table = sensors()
    pq.write_table(table, tmp_path / "rows.parquet")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
    lines = command("skyline", "rows.parquet", "-q", query, "--to", "jsonl", "--emit", "final", *flags)
    data = KINDS[kind](table)
    winners = skystream.skyline(data, query, **keywords)
    assert type(winners) is type(data)
    ids = [row["id"] for row in winners] if kind == "dicts" else pa.array(winners["id"]).to_pylist()
    assert ids == list(dict.fromkeys(line["id"] for line in lines)) and ids


def test_a_frame_keeps_its_index_and_types():
    frame = pd.DataFrame(
        {
            "price": pd.array([3, None, 1, 2], "Int64"),
            "size": pd.Categorical(["s", "l", "s", "l"]),
            7: [object(), 1, "x", None],
        },
        pd.Index([9, 9, 5, 2], name="rank"),
    )
    pd.testing.assert_frame_equal(skystream.skyline(frame, "price min, size in (l, s)"), frame.iloc[[2, 3]])
    pd.testing.assert_frame_equal(skystream.skyline(frame, "rank max, price min"), frame.iloc[[0, 2]])
    pd.testing.assert_frame_equal(skystream.skyline(frame[:0], "price min"), frame[:0])
    assert skystream.mask(pd.DataFrame({"a": [2, "1.5", None]}), "a min").tolist() == [False, True, False]


@pytest.mark.parametrize("kind", ["arrow", "pandas", "polars"])
def test_entities_come_back_as_a_table_of_their_own(kind):
    data = KINDS[kind](pa.table({"who": ["a", "b", "a"], "x": [1, 2, 4]}))
    best = skystream.skyline(data, "total max", per="who", let={"total": "sum(x)"})
    assert type(best) is type(data) and pa.table(best).to_pylist() == [{"who": "a", "total": 5}]
    assert len(skystream.skyline(data[:0], "x min")) == 0


@pytest.mark.parametrize("kind", ["arrow", "pandas", "polars", "dicts"])
def test_errors_carry_the_commands_message(kind):
    data = KINDS[kind](pa.table({"price": ["1", "oops", "2"]}))
    with pytest.raises(skystream.QueryError, match='did you mean "price"'):
        skystream.skyline(data, "prise min")
    with pytest.raises(skystream.QueryError, match="expected"):
        skystream.skyline(data, "price lowest")
    with pytest.raises(skystream.DataError, match='row 2: field "price": "oops" is not a number'):
        skystream.skyline(data, "price min")
    with pytest.warns(skystream.DataWarning, match="skipping row 2"):
        assert skystream.mask(data, "price max", on_error="skip").tolist() == [False, False, True]


def test_a_named_index_is_a_field_and_no_objective():
    means = pd.DataFrame({"k": [1, 2, 2], "x": [5, 1, 3], "y": [5, 1, 3]}).groupby("k").mean()
    assert skystream.mask(means).tolist() == [False, True]
    assert skystream.mask(means, "k min").tolist() == [True, False]


def test_other_tables_and_types():
    relation = duckdb.sql("from (values (1, 'a'), (2, 'b')) as rows(x, type)")
    assert skystream.skyline(relation, "x max").to_pylist() == [{"x": 2, "type": "b"}]
    table = pa.table(
        {
            " a": [2, 1, 1],
            "name": pa.array(["x", "y", None], pa.string_view()),
            "scores": pa.array([{"k": 1}, {"k": 3}, {}], pa.map_(pa.string(), pa.int64())),
        }
    )
    for data in [table, table.to_batches()[0]]:
        for query, rows in [('" a" min', [1, 2]), ("a min", [1, 2]), ("name in (x, y)", [0]), ("scores.k max", [1])]:
            found = skystream.skyline(data, query)
            assert found.schema == data.schema
            assert found.to_pylist() == [data.to_pylist()[row] for row in rows], query
        assert skystream.skyline(data, "a min", where="a > 5").num_rows == 0
    assert skystream.mask(pd.DataFrame({" a": [2, 1]})).tolist() == [False, True]
    masked = np.ma.array([[0.0, 5], [1, 5], [2, 6]], mask=[[True, False], [False, False], [False, False]])
    assert skystream.skyline(masked).tolist() == [[1, 5]]
    assert skystream.layers(masked).tolist() == [2, 1, 2]


def test_why_gives_the_lines_of_the_command(command, tmp_path):
    table = pa.table({"name": ["a", "b"], "price": [60, 400], "note": ["x", "y"]})
    pq.write_table(table, tmp_path / "in.parquet")
    expected = command("why", "b", "in.parquet", "-q", "price min", "--id", "name")
    assert skystream.why(table, "price min", "b", id="name") == expected
    assert [line["skyline"] for line in skystream.why(table, "price min", 1)] == [True]
    with pytest.raises(skystream.QueryError, match="probability="):
        skystream.chances(table, "price min")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, lambda data: pa.table(data).to_pylist()])
def test_tables_are_doubted_as_files_are(kind):
    sales = {"shop": ["a", "b", "Total", "c"], "n": [1, 2, 3, 2], "sum": [5.0, 6.0, 11.0, 1.0]}
    assert skystream.mask(kind(sales), "n max").tolist() == [False, True, False, True]
    assert skystream.mask(kind(sales), "n max", as_is="totals").tolist() == [False, False, True, False]
    with pytest.raises(skystream.DataError, match="may be a total"):
        skystream.skyline(kind({**sales, "sum": [5.0, 6.0, 7.0, 1.0]}), "n max")
    with pytest.raises(skystream.DataError, match=r"with_unit\(time, time_unit\)"):
        skystream.skyline(kind({"time": [900, 2], "time_unit": ["ms", "s"]}), "time min")
    with pytest.raises(skystream.DataError, match="-9999"):
        skystream.skyline(kind({"t": [30, 31, -9999]}), "t + 1 min", as_is=["totals", "units"])


def test_a_total_in_the_index_is_left_out():
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [3, 2, 1]})
    frame.loc["Total"] = frame.sum()
    assert list(skystream.skyline(frame, "x max").index) == [2]
