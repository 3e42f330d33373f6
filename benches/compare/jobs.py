"""Whole jobs, from the command line."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import moocore
import numpy as np
import polars as pl

from harness import (
    BINARY,
    DATA,
    at_least,
    at_most,
    best,
    classes,
    floats,
    generated,
    header,
    made,
    on_other_core,
    row,
    run,
    run_on_each_core,
)

DOMAIN = "2,3,7,8,4,10"
FLOATS = "--dist ind --dims 4 --rows 5000000"
LATTICE = f"--dist ind --domain {DOMAIN} --rows 5000000"
TWEET_QUERY = "-q 'followers max, statuses max'"


def skyline_size(values: Any) -> int:
    return int(moocore.is_nondominated(np.ascontiguousarray(values, dtype=float), keep_weakly=True).sum())


def full_size_tweets() -> Path:
    """Generated tweets with as many members, and as long, as recorded retweets: about 5 KB each."""

    def filler(prefix: str, count: int) -> dict[str, object]:
        values: list[object] = [None, False, 12345, "http://example.com/" + "path/" * 6, "\u3053\u3093 text " * 4]
        return {f"{prefix}_member_{index}": values[index % 5] for index in range(count)}

    def make(path: Path) -> None:
        with generated("--dist ind --dims 5 --rows 100000", "tweets").open() as small, path.open("w") as large:
            for line in small:
                tweet = json.loads(line) | filler("tweet", 14)
                tweet["user"] |= filler("profile", 30)
                print(json.dumps(tweet | {"retweeted_status": tweet}, separators=(",", ":")), file=large)

    return made("tweets.jsonl", make)


def reading() -> Iterator[str]:
    yield from header("input", "MB", "skystream, s", "polars, s", "DuckDB, s", "ratio", "target")
    database = duckdb.connect(config={"threads": 1})
    for name, options, query, width in [("4 floats", FLOATS, floats(4), 4), ("lattice", LATTICE, classes(DOMAIN), 6)]:
        columns = [f"a{column + 1}" for column in range(width)]
        path = generated(options)
        ours = run(f"skyline {path} {query}")
        whole, _ = best(lambda: pl.read_csv(path))  # noqa: B023
        needed, frame = best(lambda: pl.read_csv(path, columns=columns))  # noqa: B023
        winners = skyline_size(frame.to_numpy())
        assert winners == ours.output.count("\n") - 1
        size = path.stat().st_size // 10**6
        yield row(
            f"CSV, {name}", size, ours.seconds, whole, "", ours.seconds / whole, at_most(ours.seconds / whole, 0.6)
        )
        yield row("the same, polars reading only the query's columns", "", "", needed, "", ours.seconds / needed, "")

        path = generated(options, "jsonl")
        ours = run(f"skyline {path} {query}")
        kind, sql = (pl.Float64, "DOUBLE") if width == 4 else (pl.Int64, "BIGINT")
        polars, _ = best(lambda: pl.read_ndjson(path, schema=dict.fromkeys(columns, kind)))  # noqa: B023
        select = f"select * from read_ndjson('{path}', columns={dict.fromkeys(columns, sql)})"
        duck, read = best(lambda: database.execute(select).fetchnumpy())  # noqa: B023
        assert winners == ours.output.count("\n") and np.allclose(read["a1"], frame["a1"])
        ratio = ours.seconds / min(polars, duck)
        yield row(
            f"JSON Lines, {name}", path.stat().st_size // 10**6, ours.seconds, polars, duck, ratio, at_most(ratio, 0.6)
        )

    path = full_size_tweets()
    ours = run(f"skyline {path} {TWEET_QUERY}")
    user = pl.Struct({"followers_count": pl.Int64, "statuses_count": pl.Int64})
    polars, frame = best(lambda: pl.read_ndjson(path, schema={"user": user}).unnest("user"))
    struct = {"user": "STRUCT(followers_count BIGINT, statuses_count BIGINT)"}
    duck, _ = best(
        lambda: database.execute(f"select \"user\".* from read_ndjson('{path}', columns={struct})").fetchnumpy()
    )
    assert skyline_size(-frame.to_numpy()) == ours.output.count("\n")
    ratio = ours.seconds / min(polars, duck)
    yield row("full-size tweets", path.stat().st_size // 10**6, ours.seconds, polars, duck, ratio, at_most(ratio, 0.8))


def workers() -> Iterator[str]:
    yield from header("input", "-w 1, s", "-w 2, s", "-w 8, s", "1 / 2", "ceiling", "target", "8 / 2", "target")
    part = generated("--dist ind --dims 4 --rows 250000")
    packed = made("part.csv.gz", lambda path: path.write_bytes(gzip.compress(part.read_bytes(), 6)))
    cases = [
        ("CSV, 4 floats", f"{generated(FLOATS)} {floats(4)}"),
        ("CSV, lattice", f"{generated(LATTICE)} {classes(DOMAIN)}"),
        ("full-size tweets", f"{full_size_tweets()} {TWEET_QUERY}"),
        ("8 gzip files", f"{packed} " * 8 + floats(4)),
    ]
    for name, arguments in cases:
        rounds = []
        # In turns, so that a slow spell of the machine falls on all alike.
        for _ in range(8):
            runs = [run(f"skyline {arguments}", count, budget=0) for count in [1, 2, 8]]
            assert len({each.output for each in runs}) == 1
            rounds.append([*(each.seconds for each in runs), run_on_each_core(f"skyline {arguments}")])
        one, two, eight, pair = map(min, zip(*rounds, strict=True))
        gain, loss = one / two, eight / two
        yield row(name, one, two, eight, gain, 2 * one / pair, at_least(gain, 1.7), loss, at_most(loss, 1.2))


def chunks() -> Iterator[str]:
    yield from header("domain", "chunks of 10, s", "of 10,000, s", "ratio", "target")
    for domain in [DOMAIN, "13,35,70", "1,5,2560"]:
        job = f"skyline {generated(f'--dist anti --domain {domain} --rows 2000000')} {classes(domain)} --emit changes"
        small, large = (run(f"{job} --chunk {chunk}").seconds for chunk in [10, 10000])
        yield row(f"[{domain}], anti", small, large, small / large, at_most(small / large, 1.5))


def windows() -> Iterator[str]:
    yield from header("job", "s", "peak MB", "against", "ratio", "target")
    job = f"{generated('--dist ind --dims 2 --rows 5000000')} {floats(2)}"
    plain = run(f"skyline {job}").seconds
    count = f"groups {job} -k 3 --count --time time"
    every, small = (run(f"{count} --window {window}") for window in ["1000s", "10s"])
    sliding = run(f"{count} --window 1000s --slide 10s")
    cases = [
        ("`groups -k 3 --count`, 1M rows live, every instant", every, "the unwindowed skyline", plain, 5),
        ("the same, slide of 1%", sliding, "the unwindowed skyline", plain, 2),
        ("the same, every instant", every, "a window of 10,000 rows", small.seconds, 2),
    ]
    for name, ours, against, theirs, limit in cases:
        ratio = ours.seconds / theirs
        yield row(name, ours.seconds, round(ours.megabytes), against, ratio, at_most(ratio, limit))

    path = generated("--dist anti --dims 4 --rows 400000")
    ours = run(f"skyline {path} {floats(4)} --window-rows 100000 --chunk 1000")
    values = np.ascontiguousarray(pl.read_csv(path, columns=["a1", "a2", "a3", "a4"]).to_numpy())
    changes = [json.loads(line) for line in ours.output.splitlines()]
    theirs = 0.0
    for end in range(5000, len(values), 10000):
        seconds, size = best(lambda: skyline_size(values[max(0, end - 100000) : end]), budget=0)  # noqa: B023
        assert size == sum(1 if change["op"] == "+" else -1 for change in changes if change["at"] <= end)
        theirs += 10 * seconds
    gain = theirs / ours.seconds
    name = "`skyline`, anti, d=4, 100,000 rows live, slide of 1%"
    yield row(
        name, ours.seconds, round(ours.megabytes), "moocore at each report (times as fast)", gain, at_least(gain, 10)
    )


def round_trips(command: list[str]) -> list[float]:
    """Sends 10,000 winning rows a second, and times each until its line comes back."""
    rows = 30000
    sent: list[float] = []
    times: list[float] = []
    with subprocess.Popen(
        command, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, bufsize=0, preexec_fn=on_other_core
    ) as child:
        assert child.stdin and child.stdout
        os.set_blocking(child.stdout.fileno(), False)
        started = time.perf_counter() + 0.2
        while len(times) < rows:
            now = time.perf_counter()
            if len(sent) < rows and now >= started + len(sent) / 10000:
                sent.append(now)
                child.stdin.write(b'{"a1":%d,"a2":%d}\n' % (len(sent), -len(sent)))
            for _ in range((child.stdout.read(1 << 16) or b"").count(b"\n")):
                times.append(time.perf_counter() - sent[len(times)])
    return times


def latency() -> Iterator[str]:
    yield from header("through", "median, µs", "p99, µs", "p99 / cat's", "target")
    job = [BINARY, *shlex.split(f"skyline {floats(2)} --emit changes --chunk 1 -w 1")]
    cat, ours = (
        min((np.percentile(round_trips(command), [50, 99]) * 1e6 for _ in range(3)), key=max)
        for command in [["cat"], job]
    )
    yield row("`cat`", round(cat[0]), round(cat[1]), "", "")
    yield row(
        "`skyline --chunk 1 -w 1`",
        round(ours[0]),
        round(ours[1]),
        float(ours[1] / cat[1]),
        at_most(ours[1] / cat[1], 10),
    )


def scaling() -> Iterator[str]:
    yield from header("what grows tenfold", "to", "s before", "s after", "MB before", "MB after")

    def table(name: str, rows: int, cells: str) -> Path:
        program = f'BEGIN {{ print "key,a1,a2"; n = {rows}; for (i = 0; i < n; i++) print {cells} }}'
        return made(
            f"{name}{rows}.csv", lambda path: path.write_bytes(subprocess.check_output(["awk", "-v", "OFS=,", program]))
        )

    lattice = generated(LATTICE)
    runs = [run("skyline " + f"{lattice} " * copies + f"{classes(DOMAIN)} --ties first") for copies in [1, 10]]
    results = [("lattice rows, `--ties first`", 50_000_000, runs)]
    job = f"groups {generated('--dist ind --dims 2 --rows 5000000')} {floats(2)} -k 3 --count --window-rows"
    results.append(("rows in a window", 1_000_000, [run(f"{job} {size}") for size in [100_000, 1_000_000]]))
    cases = [
        ("keys", "keys", "i, i % 97, i % 89", "--by key"),
        ("tied rows", "ties", "0, i % 2, 1 - i % 2", ""),
        ("rows from worst to best", "improving", "0, n - i, n - i", "--emit changes"),
        ("rows that all win", "winning", "0, i, n - i", ""),
        ("rows from best to worst, a tenth of them live", "worsening", "0, i, i", "--window-rows {tenth}"),
    ]
    for title, name, cells, flags in cases:
        sizes = [100_000, 1_000_000]
        runs = [
            run(f"skyline {table(name, rows, cells)} {floats(2)} {flags.format(tenth=rows // 10)}") for rows in sizes
        ]
        results.append((title, sizes[1], runs))
    for title, size, (small, large) in results:
        yield row(title, f"{size:,}", small.seconds, large.seconds, round(small.megabytes), round(large.megabytes))


def running() -> Iterator[str]:
    yield from header("cost", "measured", "target")
    job = (
        "skyline "
        + f"{generated(FLOATS)} " * 8
        + f"{floats(4)} --window-rows 1000000 --chunk 10000 -o {DATA}/out.jsonl"
    )
    pairs = []
    for _ in range(3):
        shutil.rmtree(DATA / "saved", ignore_errors=True)
        pairs.append([run(f"{job} {flags}", 2).seconds for flags in ["", f"--checkpoint {DATA}/saved"]])
    plain, saving = map(min, zip(*pairs, strict=True))
    cost = 100 * (saving / plain - 1)
    yield row(f"checkpoints every 5 s, in a windowed job of {plain:.0f} s", f"{cost:.1f}%", at_most(cost, 5))

    halves = [generated(FLOATS), generated(f"{FLOATS} --seed 2")]
    commands = [
        f"{BINARY} skyline {half} {floats(4)} --partitioned -v -n 2 -p {process}" for process, half in enumerate(halves)
    ]
    processes = [subprocess.Popen(shlex.split(command), stdout=-1, stderr=-1, text=True) for command in commands]
    outputs = [process.communicate() for process in processes]
    assert outputs[0][0] == run(f"skyline {halves[0]} {halves[1]} {floats(4)}", 2).output
    sent = sum(int(count) for _, log in outputs for count in re.findall(r"bytes_sent=(\d+)", log))
    share = 100 * sent / sum(half.stat().st_size for half in halves)
    name = "input that crosses the network, `--partitioned`, 2 processes, 10M rows of 4 floats"
    yield row(name, f"{share:.2f}% ({sent / 1e6:.1f} MB)", at_most(share, 1))
