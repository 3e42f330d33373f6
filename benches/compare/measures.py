"""Hypervolumes and comparisons. The kernel's rows need the Python package installed."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import polars as pl

from harness import RATIOS, against, header, in_turns, job, peer
from workloads import columns, floats, generated, made


def sphere(rows: int, dimensions: int, seed: int = 1) -> Any:
    points = np.abs(np.random.default_rng(seed).normal(size=(rows, dimensions)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def table() -> Iterator[str]:
    import skystream

    yield from header(*RATIOS)
    for rows, dimensions, limit in [(100_000, 3, 1), (10_000, 4, 1), (2000, 5, 1), (500, 6, 0.33)]:
        points, reference = sphere(rows, dimensions), [1.1] * dimensions
        calls = [partial(skystream.hypervolume, reference=reference), partial(moocore.hypervolume, ref=reference)]
        ours, theirs = in_turns(*(peer(call, points) for call in calls), fill=1)
        assert math.isclose(ours.result, theirs.result, rel_tol=1e-9)
        yield against(f"`hypervolume`, {rows:,} points of a sphere, d={dimensions}", ours, "moocore", theirs, limit)

    def curve(trials: Any) -> float:
        front, volume = trials[:0], 0.0
        for start in range(0, len(trials), 1000):
            front = moocore.filter_dominated(np.vstack([front, trials[start : start + 1000]]))
            volume = moocore.hypervolume(front, ref=[1.1] * 3)
        return volume

    log = generated("--dist anti --dims 3 --rows 1000000")
    measure = job(f"measure {log} {floats(3)} --reference 1.1,1.1,1.1 --emit changes")
    ours, theirs = in_turns(measure, peer(curve, pl.read_csv(log, columns=columns(3)).to_numpy()))
    assert math.isclose(json.loads(ours.result.splitlines()[-1])["hypervolume"], theirs.result, rel_tol=1e-9)
    yield against("`measure`, 1M anti rows, d=3, 1,000 reports", ours, "a loop of moocore, in memory", theirs, 0.1)

    def write(rows: int, seed: int, path: Path) -> None:
        pl.DataFrame(sphere(rows, 3, seed), columns(3)).write_csv(path)

    whole = f"measure {made('sphere.csv', partial(write, 20_000, 1))} {floats(3)} --reference 1.1,1.1,1.1"
    ours, last = in_turns(job(f"{whole} --emit changes --chunk 1"), job(whole))
    assert math.isclose(*(json.loads(runs.result.splitlines()[-1])["hypervolume"] for runs in (ours, last)))
    name = "`measure`, 20,000 rows of a sphere, d=3, a report after each"
    yield against(name, ours, "the last report alone", last, 100)

    old, new = (made(f"sphere{seed}.csv", partial(write, 100_000, seed)) for seed in (1, 2))
    compared = job(f"compare {old} {new} {floats(3)} --tolerance 0.02")
    ours, first, second = in_turns(compared, job(f"skyline {old} {floats(3)}"), job(f"skyline {new} {floats(3)}"))
    first.times = [a + b for a, b in zip(first.times, second.times, strict=True)]
    yield against("`compare`, two fronts of 100,000 rows, d=3", ours, "finding both", first, 3)
