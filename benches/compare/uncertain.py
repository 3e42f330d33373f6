"""Uncertain rows and aggregate groups, in a window of a quarter of the rows that slides by 1%."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from harness import (
    BINARY,
    CORES,
    PATIENCE,
    RATIOS,
    Ratio,
    Runs,
    at_most,
    header,
    in_turns,
    job,
    logs,
    pinned,
    processes,
    row,
)
from workloads import floats, generated, made

ROWS = 2_000_000
WINDOW = "--window-rows 500000 --chunk 5000"


def with_probabilities(distribution: str, dimensions: int) -> Path:
    """Generated rows, each with a uniform probability `p`."""

    def make(path: Path) -> None:
        frame = pl.read_csv(generated(f"--dist {distribution} --dims {dimensions} --rows {ROWS}"), infer_schema=False)
        frame.with_columns(p=np.random.default_rng(1).random(ROWS)).write_csv(path)

    return made(f"uncertain-{distribution}-{dimensions}.csv", make)


def likely(threshold: float = 0.1) -> str:
    return f"--probability p --threshold {threshold}"


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    path = with_probabilities("ind", 2)
    rows = f"{path} {floats(2)}"
    plain, skyline, short, count, sums = in_turns(
        job(f"skyline {rows} {WINDOW}"),
        job(f"skyline {rows} {WINDOW} {likely()}"),
        job(f"skyline {rows} --window-rows 50000 --chunk 500 {likely()}"),
        job(f"groups {rows} {WINDOW} -k 3 --count {likely()}"),
        job(f"groups {rows} {WINDOW} -k 3 --aggregate sum"),
        fill=15,
    )
    memory = f"{skyline.megabytes:.0f}, {at_most(skyline.megabytes, 150)}"
    for title, runs, against, other, limit, peak in [
        ("probabilistic skyline", skyline, "the plain one", plain, 4, memory),
        ("probabilistic skyline, again", skyline, "a window a tenth as long", short, 2, ""),
        ("`groups -k 3 --count`, uncertain", count, "the plain skyline", plain, 10, f"{count.megabytes:.0f}"),
        ("`groups -k 3 --aggregate sum`", sums, "the plain skyline", plain, 10, f"{sums.megabytes:.0f}"),
    ]:
        ratio = Ratio(runs, other)
        yield row(title, runs, against, other, ratio.value, ratio.at_most(limit), peak)

    # The last window, as a job of its own. The first hundred reports have half a window on average.
    last = made("uncertain-window.csv", lambda out: pl.read_csv(path, infer_schema=False).tail(500_000).write_csv(out))
    (once,) = in_turns(job(f"skyline {last} {floats(2)} {likely()}"))
    assert {json.loads(line)["id"] for line in once.result.splitlines()} == replayed(skyline)
    again = once.seconds * 350
    yield row("recomputing each of the 400 reports", again, "the feed", skyline, again / skyline.seconds, "", "")


def replayed(runs: Runs) -> set[str]:
    ids: set[str] = set()
    for line in runs.result.splitlines():
        ids ^= {json.loads(line)["id"]}
    return ids


def seconds(arguments: str) -> str:
    command = [*pinned(CORES[:1]), "timeout", "-s", "KILL", str(PATIENCE), BINARY, *shlex.split(arguments), "-w", "1"]
    try:
        (runs,) = in_turns(processes(command), rounds=1)
    except AssertionError:
        assert "error" not in logs() or "too entangled" in logs(), logs()
        return "refused" if "error" in logs() else f"over {PATIENCE}"
    return f"{runs.seconds:.2f}"


def growth() -> Iterator[str]:
    distributions = ["corr", "ind", "anti"]
    yield from header("uncertain feed", *(f"{name}, s" for name in distributions))
    skylines = [(2, 0.5), (2, 0.1), (2, 0.001), (3, 0.1), (4, 0.1)]
    cases: list[tuple[str, int, object, object, str]] = [
        ("`skyline`", d, "", q, f"skyline {likely(q)}") for d, q in skylines
    ]
    for d, k, q in [(2, 2, 0.1), (2, 3, 0.5), (2, 3, 0.1), (2, 3, 0.01), (2, 4, 0.1), (3, 3, 0.1)]:
        cases.append(("`groups --count`", d, k, q, f"groups -k {k} --count {likely(q)}"))
    for d, k in [(2, 2), (2, 3), (2, 4), (3, 3)]:
        cases.append(("`--aggregate sum --count`", d, k, "", f"groups -k {k} --count --aggregate sum"))
    for title, d, size, threshold, flags in cases:
        times = [seconds(f"{flags} {with_probabilities(name, d)} {floats(d)} {WINDOW}") for name in distributions]
        yield row(f"{title}, d={d}" + f", k={size}" * bool(size) + f", Q={threshold}" * bool(threshold), *times)
