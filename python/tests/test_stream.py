"""Streams, against the oracle and the command."""

import json

import oracle
import pandas as pd
import pyarrow as pa
import pytest
import skystream
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::skystream.DataWarning")

QUERY = "a min, b max"
ROWS = [{"time": 1_700_000_000 + n, "sensor": f"s{n % 7}", "a": n * 37 % 23, "b": n * 11 % 19} for n in range(120)]


def replay(held, changes):
    for change in changes:
        assert (change["n"] in held) == (change["op"] == "-")
        held ^= {change["n"]}


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=6), max_size=8),
    st.integers(1, 9),
    st.integers(1, 3),
)
def test_each_push_reports_the_oracles_skyline_of_the_window(pushes, window, workers):
    points, held = [], set()
    with skystream.Stream(QUERY, window_rows=window, workers=workers) as stream:
        for turn, push in enumerate(pushes):
            rows = [{"a": a, "b": b} for a, b in push]
            replay(held, stream.push(pa.Table.from_pylist(rows) if rows and turn % 2 else rows))
            points += push
            first = max(0, len(points) - window)
            expected = [first + at + 1 for at, wins in enumerate(oracle.mask(points[first:], [False, True])) if wins]
            assert sorted(held) == expected == [line["n"] for line in stream.result()]


@pytest.mark.parametrize("kind", [list, pd.DataFrame])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("skyline", {"window": "30s", "latest_by": "sensor"}),
        ("skyline", {"tumble": "25s", "pick": 2}),
        ("skyline", {"window": "30s", "slide": "10s", "emit": "snapshots", "probability": "b / 20", "threshold": 0.3}),
        ("skyline", {"window": "30s", "emit": "members", "hold": "5s"}),
        ("layers", {"window": "10s", "depth": 2}),
        ("groups", {"window": "20s", "k": 2, "aggregate": "sum"}),
    ],
)
def test_the_feed_is_that_of_the_command(command, tmp_path, kind, name, keywords):
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    flags = [f"{'-' if key == 'k' else '--'}{key.replace('_', '-')}={value}" for key, value in keywords.items()]
    expected = command(name, "rows.jsonl", "-q", QUERY, "--time", "time", *flags)
    stream = skystream.Stream(QUERY, time="time", **keywords)
    changes = [change for start in range(0, len(ROWS), 17) for change in stream.push(kind(ROWS[start : start + 17]))]
    assert changes + stream.close() == expected
    if "tumble" not in keywords and "emit" not in keywords:
        assert stream.result() == command(
            name, "rows.jsonl", "-q", QUERY, "--time", "time", "--emit=final", "--to=jsonl", *flags
        )


@pytest.mark.parametrize("ending", ["close", "drop"])
@pytest.mark.parametrize("keywords", [{"window_rows": 20}, {"time": "time", "window": "20s"}])
def test_a_stream_goes_on_from_its_checkpoint(tmp_path, keywords, ending):
    held = set()
    for end in [40, 41, 120]:
        stream = skystream.Stream(QUERY, checkpoint=tmp_path / "saved", **keywords)
        replay(held, stream.push(ROWS[stream.rows : end]))
        stream.save()
        if ending == "close" or end == 120:
            replay(held, stream.close())
        last = stream.result()
        del stream
    assert sorted(held) == [line["n"] for line in last]
    assert [line["row"] for line in last] == skystream.skyline(ROWS, QUERY, **keywords)
    with pytest.raises(skystream.DataError, match="another job"):
        skystream.Stream("a max", checkpoint=tmp_path / "saved")


def test_errors_of_a_stream():
    with pytest.raises(skystream.QueryError, match="unit"):
        skystream.Stream(QUERY, time="time", window=10)
    stream = skystream.Stream(QUERY)
    with pytest.raises(skystream.QueryError, match="no column"):
        stream.push(pa.table({"a": [1]}))
    with pytest.raises(skystream.DataError, match="dicts"):
        stream.push([[1, 2]])
    with pytest.raises(skystream.QueryError, match="checkpoint"):
        stream.save()
    assert len(stream.push({"a": 1, "b": 1})) == 1
    for call in [lambda: stream.push({"a": "oops", "b": 1}), stream.result, stream.close]:
        with pytest.raises(skystream.DataError, match='row 2: field "a"'):
            call()
    with skystream.Stream(QUERY) as stream:
        assert stream.result() == []
    with pytest.raises(skystream.QueryError, match="closed"):
        stream.push([])


@pytest.mark.parametrize("form", [list, pd.DataFrame, pa.Table.from_pylist, "file"])
def test_each_of_many_queries_is_a_stream_alone(form, tmp_path):
    listed = [
        {"name": "zoe", "query": "a min, b around 3", "where": "topic = 'x'"},
        {"name": "al", "query": "b max", "where": None},
    ]
    pd.DataFrame(listed).to_csv(tmp_path / "q.csv", index=False)
    queries = tmp_path / "q.csv" if form == "file" else form(listed)
    rows = [{"a": n * 7 % 5, "b": n * 3 % 8, "topic": "xy"[n % 2]} for n in range(20)]
    with skystream.Stream(queries=queries, checkpoint=tmp_path / "saved") as stream:
        lines = stream.push(rows[:9])
    with skystream.Stream(queries=queries, checkpoint=tmp_path / "saved") as stream:
        lines += stream.push(pd.DataFrame(rows[9:]))
        result = stream.result()
    for one in listed:
        with skystream.Stream(one["query"], where=one["where"]) as alone:
            expected = [alone.push(rows[:9]) + alone.push(pd.DataFrame(rows[9:])), alone.result()]
        for found, own in zip([lines, result], expected, strict=True):
            assert [line for line in found if line["query"] == one["name"]] == [
                line | {"query": one["name"]} for line in own
            ]


def test_a_value_stops_one_of_many_queries():
    with pytest.raises(skystream.QueryError, match="row 2"):
        skystream.Stream(queries=[{"name": "a", "query": "a min"}, {"name": "b", "query": "b"}])
    with skystream.Stream(queries=[{"name": "a", "query": "a min"}, {"name": "b", "query": "b min"}]) as stream:
        stream.push({"a": 1, "b": 1})
        with pytest.warns(UserWarning, match='stopping the query "a"'):
            lines = stream.push({"a": "soon", "b": 0})
    assert [(line["query"], line["why"]) for line in lines] == [("a", "removed"), ("b", "dominated"), ("b", "arrived")]


def test_a_query_is_added_read_and_removed(tmp_path):
    options = {"accept_queries": True, "per": "k", "window_rows": 9, "checkpoint": tmp_path / "saved"}
    with skystream.Stream(**options) as stream:
        stream.push([{"k": "x", "a": 1}, {"k": "y", "a": 2}, {"k": "x", "a": 5}])
        with pytest.raises(skystream.QueryError, match="most"):
            stream.add_query("ann", "sum(a) most")
        stream.add_query("ann", "sum(a) max", where="a < 5")
        stream.add_query("bo", "sum(a) min", having="count() > 1")
        assert [[line["id"] for line in stream.result(name)] for name in ["ann", "bo"]] == [["y"], ["x"]]
        stream.remove_query("ann")
        assert [(line["op"], line["query"]) for line in stream.push([])] == [("+", "ann"), ("+", "bo"), ("-", "ann")]
    with skystream.Stream(**options) as stream:
        assert stream.result() == stream.result("bo") != []
        with pytest.raises(skystream.QueryError, match="no query"):
            stream.result("ann")
    with skystream.Stream("a min") as stream, pytest.raises(skystream.QueryError, match="one query"):
        stream.add_query("ann", "a max")
