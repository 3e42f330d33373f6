"""Many queries over one stream, against a job with one of them."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np
import polars as pl

from harness import BINARY, CORES, DATA, RATIOS, Ratio, Runs, against, header, in_turns, job, pinned, row
from workloads import full_size_tweets, generated, made

WAYS = ["min", "max"]
# Eight kinds of query for each number of preferences. `{}` stands for a subscriber's own target.
KINDS = {
    "d=2": [f"{aim} around {{}}, {other} {way}" for aim, other, way in product(["a1", "a2"], ["a3", "a4"], WAYS)],
    "d=4": [
        f"{aim} around {{}}, {other} min, a3 {third}, a4 {fourth}"
        for (aim, other), third, fourth in product(permutations(["a1", "a2"]), WAYS, WAYS)
    ],
}
TWEET_KINDS = [
    f"{count} {way}, {aim} around {{}}"
    for count, way, aim in product(["likes", "retweets"], WAYS, ["followers", "statuses"])
]


def write_rows(path: Path) -> None:
    frame = pl.read_csv(generated("--dist ind --dims 4 --rows 2000000"), infer_schema=False).drop("time")
    topics = pl.Series(np.random.default_rng(1).integers(1000, size=len(frame))).cast(pl.String)
    frame.with_columns(topic="t" + topics).write_csv(path)


def listed(count: int, kinds: list[str], where: Callable[[int], str | None], scale: int = 1) -> Path:
    """The file of so many subscribers, each with a random kind of query and a random target below `scale`."""
    draws = np.random.default_rng(2)
    queries = map(str.format, draws.choice(kinds, count), (scale * draws.random(count)).round(4))
    lines = [{"name": f"s{at}", "query": query, "where": where(at)} for at, query in enumerate(queries)]
    pl.DataFrame(lines).write_csv(DATA / f"queries{count}.csv")
    return DATA / f"queries{count}.csv"


def alone(rows: Path, queries: Path) -> str:
    """The job of the first of `queries`."""
    _, query, where = pl.read_csv(queries, n_rows=1).row(0)
    return f'skyline {rows} -q "{query}" --to jsonl' + (f' --where "{where}"' if where else "")


def check(many: Runs, one: Runs) -> None:
    assert many.result.replace(b'"query":"s0",', b"", one.result.count(b"\n")).startswith(one.result + b'{"query":"s1"')
    many.result = None


def beside(title: str, many: Runs, one: Runs) -> str:
    return row(title, many, "one of them", one, Ratio(many, one).value, "", round(many.megabytes))


def first_result(queries: Path) -> float:
    """The seconds from adding a query to the file of a live job to its first line, with a row every 10 ms."""
    command = [*pinned(CORES), BINARY, "skyline", "--queries", str(queries), "--emit", "changes", "--chunk", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as live:
        assert live.stdin and live.stdout
        live.stdin.write(b"a1,a2,a3,a4,topic\n")
        started = 0.0
        for number in range(1, 10_000):
            # Each row ties with the last, and so joins the result of all ten queries of its topic.
            live.stdin.write(b"0.5,0.5,0,0,t0\n")
            live.stdin.flush()
            while (line := json.loads(live.stdout.readline()))["query"] != "s9000":
                if line["query"] == "new":
                    live.kill()
                    return time.perf_counter() - started
            if number == 50:
                with queries.open("a") as file:
                    print("new,a2 min,", file=file)
                started = time.perf_counter()
            time.sleep(0.01)
    raise AssertionError("the new query has had no result")


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    rows = made("topics.csv", write_rows)

    def on_topic(at: int) -> str:
        return f"topic = 't{at % 1000}'"

    for shape, kinds in KINDS.items():
        for title, queries, limit in [
            ("10,000 queries on 1,000 topics", listed(10_000, kinds, on_topic), 15),
            ("1,000 queries on every row", listed(1000, kinds, lambda _: None), 30),
        ]:
            line = f"skyline {rows} --queries {queries}"
            many, both, one = in_turns(job(line), job(line, workers=2), job(alone(rows, queries)))
            assert many.result == both.result
            check(many, one)
            yield against(f"{title}, {shape}", many, "one of them", one, limit)
            gain = Ratio(many, both)
            yield row(
                f"{title}, {shape}, `-w 1`", many, "`-w 2`", both, gain.value, gain.at_least(1.7), round(both.megabytes)
            )
        if shape == "d=4":
            continue
        small, large = (f"skyline {rows} --queries {listed(count, kinds, on_topic)}" for count in [10_000, 100_000])
        more, fewer = in_turns(job(large), job(small))
        yield against(f"100,000 queries on 1,000 topics, {shape}", more, "10,000", fewer, 10)
    yield row("the first line of a query that is added to 10,000", first_result(DATA / "queries10000.csv"), *[""] * 5)

    queries = listed(1000, KINDS["d=2"], lambda _: None)
    window = "--window-rows 500000 --chunk 10000"
    many, one = in_turns(job(f"skyline {rows} --queries {queries} {window}"), job(f"{alone(rows, queries)} {window}"))
    own = b"".join(line for line in many.result.splitlines(keepends=True) if b'"s0"' in line)
    assert own.replace(b'"query":"s0",', b"") == one.result
    yield beside("1,000 queries on every row, d=2, a feed of a window of 500,000", many, one)

    tweets = full_size_tweets()
    queries = listed(1000, TWEET_KINDS, lambda _: None, scale=100_000)
    many, one = in_turns(job(f"skyline {tweets} --queries {queries}"), job(alone(tweets, queries)))
    check(many, one)
    yield beside("1,000 queries on 100,000 tweets of 5 KB", many, one)
