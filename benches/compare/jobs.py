"""Whole jobs, from the command line."""

import json
import math
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import moocore
import numpy as np
import polars as pl

import workloads
from harness import (
    BINARY,
    CORES,
    RATIOS,
    Contender,
    Ratio,
    Runs,
    against,
    at_most,
    header,
    in_turns,
    job,
    logs,
    on_each_core,
    peer,
    pinned,
    row,
)
from workloads import JOBS, columns, floats, generated

MEGABYTES = 200
NDJSON = "read_ndjson('{}', columns={})"
FILES = ["float CSV", "lattice CSV", "float JSON Lines", "lattice JSON Lines"]


def named(name: str, workers: int = 1) -> Contender:
    return job(JOBS[name](), workers)


def array(frame: pl.DataFrame) -> Any:
    return np.ascontiguousarray(frame.to_numpy(), dtype=float)


def points(options: str, dimensions: int) -> Any:
    return array(pl.read_csv(generated(options), columns=columns(dimensions)))


def winners(values: Any) -> Any:
    return moocore.is_nondominated(values, keep_weakly=True)


def ids_where(mask: Any) -> list[int]:
    """Generated ids count from one."""
    return list(np.flatnonzero(mask) + 1)


def printed_ids(runs: Runs) -> list[int]:
    if runs.result.startswith(b"{"):
        return sorted(int(json.loads(line)["id"]) for line in runs.result.splitlines())
    return sorted(pl.read_csv(runs.result, columns=["id"])["id"])


def memory(runs: Runs) -> str:
    return f"{runs.megabytes:.0f}, {at_most(runs.megabytes, MEGABYTES)}"


def read_by_polars(path: Path, types: dict[str, Any]) -> pl.DataFrame:
    if path.suffix == ".csv":
        return pl.read_csv(path, columns=list(types), schema_overrides=types)
    return pl.read_ndjson(path, schema=types)


def files() -> Iterator[str]:
    yield from header("skyline of", "MB", "skystream, s", "polars, s", "DuckDB, s", "over the faster", "target")
    database = duckdb.connect(config={"threads": 1})

    def compare(name: str, path: Path, types: dict[str, Any], select: str, limit: float) -> tuple[str, Any, Runs]:
        by_duckdb = peer(lambda: database.execute(select).fetchnumpy())
        ours, polars, duck = in_turns(named(name), peer(read_by_polars, path, types), by_duckdb)
        values = array(polars.result.unnest("user") if "user" in types else polars.result)
        assert np.array_equal(values, np.column_stack(list(duck.result.values())))
        ratio = Ratio(ours, min(polars, duck, key=lambda runs: runs.seconds))
        line = row(name, path.stat().st_size // 10**6, ours, polars, duck, ratio.value, ratio.at_most(limit))
        return line, values, ours

    for kind, options, width, dtype, sql in [
        ("float", workloads.FLOATS, 4, pl.Float64, "DOUBLE"),
        ("lattice", workloads.LATTICE, 6, pl.Int64, "BIGINT"),
    ]:
        names, expected = columns(width), None
        for title, form, reader in [("CSV", "csv", "read_csv('{}', types={})"), ("JSON Lines", "jsonl", NDJSON)]:
            path = generated(options, form)
            select = f"select {', '.join(names)} from " + reader.format(path, dict.fromkeys(names, sql))
            line, values, ours = compare(f"{kind} {title}", path, dict.fromkeys(names, dtype), select, 0.6)
            expected = expected or ids_where(winners(values))
            assert printed_ids(ours) == expected
            yield line

    path = workloads.full_size_tweets()
    user = pl.Struct({"followers_count": pl.Int64, "statuses_count": pl.Int64})
    struct = {"user": "STRUCT(followers_count BIGINT, statuses_count BIGINT)"}
    line, values, ours = compare(
        "tweets", path, {"user": user}, 'select "user".* from ' + NDJSON.format(path, struct), 0.8
    )
    assert printed_ids(ours) == ids_where(winners(-values))
    yield line


def fronts() -> Iterator[str]:
    yield from header("front", "rows out", "skystream, s", "moocore, s", "times as fast", "target", "peak MB")
    for name, options, dimensions, function, target in [
        ("skyline, anti, d=6", workloads.ANTI_6, 6, moocore.is_nondominated, 8),
        ("skyline, anti, d=8", workloads.ANTI_8, 8, moocore.is_nondominated, 8),
        ("all layers, ind, d=4", workloads.LAYERS, 4, moocore.pareto_rank, 10),
    ]:
        ours, theirs = in_turns(named(name), peer(function, points(options, dimensions)))
        if function is moocore.pareto_rank:
            layers = pl.read_csv(ours.result, columns=["id", "layer"]).sort("id")["layer"]
            assert np.array_equal(layers, theirs.result - theirs.result.min() + 1)
        else:
            assert printed_ids(ours) == ids_where(theirs.result)
        gain, size = Ratio(theirs, ours), ours.result.count(b"\n") - 1
        yield row(name, f"{size:,}", ours, theirs, f"{gain.value:.1f}", gain.at_least(target), memory(ours))


def stages() -> Iterator[str]:
    yield from header(*RATIOS)
    frame = pl.read_csv(workloads.keyed())

    def skyline(rows: pl.DataFrame) -> list[int]:
        return sorted(rows.filter(winners(array(rows.select("a1", "a2"))))["id"])

    def by(key: str) -> list[int]:
        # No two values are equal.
        return sorted(frame.sort("a1").filter(pl.col("a2") == pl.col("a2").cum_min().over(key))["id"])

    for name, limit, expected in [
        ("a quoted text column", 1.3, skyline(frame)),
        ("`--by`, 1,000 keys", 2.5, by("few")),
        ("`--by`, 200,000 keys", 8, by("many")),
        ("`--latest-by`, 1,000 values", 4, skyline(frame.unique("few", keep="last"))),
        ("`--latest-by`, 200,000 values", 6, skyline(frame.unique("many", keep="last"))),
    ]:
        ours, plain = in_turns(named(name), named("plain skyline, 2M rows"), fill=3)
        assert printed_ids(ours) == expected
        ratio = Ratio(ours, plain)
        yield row(
            name,
            ours,
            "the plain skyline",
            plain,
            ratio.value,
            ratio.at_most(limit),
            memory(ours) if "-by" in name else "",
        )

    for name, limit in [("window count, slide of 1%", 2), ("window count, without `--slide`", 5)]:
        ours, plain = in_turns(named(name), named("plain skyline, 5M rows"), fill=3)
        ratio = Ratio(ours, plain)
        yield row(name, ours, "the plain skyline", plain, ratio.value, ratio.at_most(limit), "")


def expressions() -> Iterator[str]:
    yield from header(*RATIOS)

    name = "two arithmetic preferences"
    computed, stored = in_turns(named(name), named("float CSV"), fill=5)
    a1, a2, a3, a4 = points(workloads.FLOATS, 4).T
    assert printed_ids(computed) == ids_where(winners(np.column_stack([a1 / a2, 3 * a3 + a4])))
    yield against(name, computed, "the four stored fields", stored, 1.3)

    def grouped(path: Path) -> list[str]:
        frame = read_by_polars(path, {"sensor": pl.String, "a1": pl.Float64, "a2": pl.Float64})
        means = frame.group_by("sensor").mean()
        return sorted(means.filter(winners(array(means.drop("sensor"))))["sensor"])

    windows = {"`--per`, `--tumble 100s`": 1.5, "`--per`, window, last result": 2, "`--per`, window, changes": 3}
    ours, theirs, *windowed = in_turns(named("`--per`"), peer(grouped, workloads.of_sensors()), *map(named, windows))
    assert sorted(json.loads(entity)["id"] for entity in ours.result.splitlines()) == theirs.result
    yield against("`--per`", ours, "polars, then moocore", theirs, 1)
    for name, runs in zip(windows, windowed, strict=True):
        yield against(name, runs, "`--per`", ours, windows[name])
    usual, one_pass = in_turns(named("a windowed feed"), named("a windowed feed, `--lateness 0`"), fill=3)
    assert usual.result == one_pass.result
    yield against("a windowed feed", usual, "`--lateness 0`", one_pass, 1.6)
    once, fourfold = in_turns(named("`--per`"), job(workloads.per_sensor(f"{workloads.of_sensors()} " * 3)), rounds=1)
    ratio = Ratio(fourfold, once).value
    yield row("`--per`, four times the rows", fourfold, "`--per`", once, ratio, "", round(fourfold.megabytes))


def workers() -> Iterator[str]:
    yield from header("workers on", "-w 1, s", "-w 2, s", "-w 8, s", "1 / 2", "ceiling", "target", "8 / 2", "target")
    large = ["skyline, anti, d=6", "skyline, anti, d=8", "all layers, ind, d=4"]
    for name in FILES + large:
        twice = on_each_core(JOBS[name](), JOBS[name]())
        one, two, eight, pair = in_turns(*(named(name, count) for count in [1, 2, 8]), twice, fill=6)
        assert one.result == two.result == eight.result
        gain, loss, ceiling = Ratio(one, two), Ratio(eight, two), min(2.0, 2 * one.seconds / pair.seconds)
        yield row(
            name,
            one,
            two,
            eight,
            gain.value,
            ceiling,
            gain.at_least(round(0.9 * ceiling, 2)),
            loss.value,
            loss.at_most(1.2),
        )
    name = "change feed, anti, d=6"
    one, two = in_turns(named(name), named(name, 2))
    assert one.result == two.result
    yield row(name, one, two, "", Ratio(one, two).value, "", Ratio(one, two).at_least(1.5), "", "")


def scaling() -> Iterator[str]:
    yield from header("what grows tenfold", "to", "s before", "s after", "ratio", "MB before", "MB after")
    for title, size, arguments in workloads.GROWING:
        small, large = in_turns(job(arguments(size // 10)), job(arguments(size)))
        ratio = f"{Ratio(large, small).value:.1f}"
        yield row(title, f"{size:,}", small, large, ratio, round(small.megabytes), round(large.megabytes))


def round_trips(command: list[str]) -> Contender:
    """Sends 10,000 winning rows a second, and times each until its line comes back.

    A run's time is the 99th percentile, and the result is the least median.
    """

    def once(runs: Runs) -> None:
        rows = 30000
        sent: list[float] = []
        times: list[float] = []
        pipe, ignored = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(
            pinned(CORES[-1:]) + command, stdin=pipe, stdout=pipe, stderr=ignored, bufsize=0
        ) as child:
            assert child.stdin and child.stdout
            os.set_blocking(child.stdout.fileno(), False)
            started = time.perf_counter() + 0.2
            while len(times) < rows:
                now = time.perf_counter()
                if len(sent) < rows and now >= started + len(sent) / 10000:
                    sent.append(now)
                    child.stdin.write(b'{"a1":%d,"a2":%d}\n' % (len(sent), -len(sent)))
                lines = child.stdout.read(1 << 16)
                assert lines != b"", "the command has ended"
                for _ in range((lines or b"").count(b"\n")):
                    times.append(time.perf_counter() - sent[len(times)])
        median, tail = map(float, np.percentile(times, [50, 99]))
        runs.times.append(tail)
        runs.result = min(median, runs.result or median)

    return once


def latency(binary: str = BINARY) -> Contender:
    return round_trips([binary, *shlex.split(f"skyline {floats(2)} --emit changes --chunk 1 -w 1")])


def microseconds(runs: Runs) -> str:
    return f"median {runs.result * 1e6:.0f} µs, p99 {runs.seconds * 1e6:.0f} µs"


def chunk_size() -> str:
    pairs = (
        in_turns(*(job(workloads.chunked(domain, chunk)) for chunk in [10, 10_000]), fill=1)
        for domain in workloads.DOMAINS
    )
    worst = max((Ratio(*pair) for pair in pairs), key=lambda ratio: ratio.value)
    name = "chunks of 10 against 10,000: a feed of 2M anti rows, the worst of three lattices"
    return row(name, worst.as_cost(), "ratio " + worst.at_most(1.5))


def hard_window() -> str:
    values = points(workloads.HARD_WINDOW, 4)
    ends = range(5000, len(values), 10000)
    recompute = peer(lambda: [winners(values[max(0, end - 100000) : end]).sum() for end in ends])
    ours, sampled = in_turns(named("hard window"), recompute)
    changes = [json.loads(line) for line in ours.result.splitlines()]
    sizes = [sum(1 if change["op"] == "+" else -1 for change in changes if change["at"] <= end) for end in ends]
    assert sizes == sampled.result
    gain = Ratio(Runs([10 * seconds for seconds in sampled.times]), ours)
    name = "a window of 100,000 anti rows, d=4, against moocore at each of 400 reports"
    return row(name, f"{ours} s, {gain.value:.0f} times as fast", gain.at_least(10))


def delay() -> str:
    ours, cat = in_turns(latency(), round_trips(["cat"]))
    name = "latency through a pipe, `--chunk 1`, at 10,000 winning rows a second"
    return row(name, f"{microseconds(ours)}; `cat`: {microseconds(cat)}", "p99 / cat's " + Ratio(ours, cat).at_most(10))


def checkpoints() -> str:
    [probe] = in_turns(job(workloads.long_window(2, False), 2), rounds=1)
    copies = math.ceil(2 * 8 / probe.seconds)
    plain, saving = in_turns(*(job(workloads.long_window(copies, is_saved), 2) for is_saved in [False, True]))
    assert plain.result == saving.result
    assert plain.seconds > 5, "the job is too short for a checkpoint"
    cost = Ratio(saving, plain)
    name = f"a checkpoint every 5 s: a windowed job of {plain.seconds:.0f} s"
    return row(name, cost.as_cost(), "ratio " + cost.at_most(1.05))


def network() -> str:
    halves = workloads.halves()
    [apart] = in_turns(on_each_core(*workloads.partitioned()), rounds=1)
    sent = sum(map(int, re.findall(r"bytes_sent=(\d+)", logs())))
    [together] = in_turns(job(f"skyline {halves[0]} {halves[1]} {floats(4)}", 2), rounds=1)
    assert sent and apart.result == together.result
    share = 100 * sent / sum(half.stat().st_size for half in halves)
    name = "input that crosses the network: `--partitioned`, 2 processes, 8M rows of 4 floats"
    return row(name, f"{share:.2f}% ({sent / 1e6:.1f} MB)", at_most(share, 1))


def streams() -> Iterator[str]:
    yield from header("what", "measured", "target")
    for measure in [chunk_size, hard_window, delay, checkpoints, network]:
        yield measure()
