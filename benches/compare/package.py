"""The Python package, beside moocore and paretoset in this process."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import moocore
import numpy as np
import polars as pl

from harness import Ratio, header, in_turns, peer, row
from workloads import columns, generated


def points(distribution: str, dimensions: int, rows: int) -> Any:
    path = generated(f"--dist {distribution} --dims {dimensions} --rows {rows}")
    return pl.read_csv(path, columns=columns(dimensions)).to_numpy(order="c")


def repeated(call: Callable[[Any], Any], data: Any, times: int) -> Any:
    return [call(data) for _ in range(times)][-1]


def table() -> Iterator[str]:
    # Only this section needs them.
    import pandas as pd
    import skystream
    from paretoset import paretoset

    yield from header("call", "ms", "against", "ms of that", "times as fast", "target")
    front = partial(moocore.is_nondominated, keep_weakly=True)
    frame = pd.DataFrame(points("ind", 4, 1_000_000), columns=columns(4))
    by_query = partial(skystream.mask, query=", ".join(f"{name} min" for name in columns(4)))
    paretoset(frame[:99], distinct=False)
    cases: list[tuple[str, Any, Any, str, Any, float | None]] = [
        ("`mask`, 200 rows, d=3", points("ind", 3, 200), skystream.mask, "moocore", front, 0.8),
        ("`mask`, 1M rows, d=2", points("ind", 2, 1_000_000), skystream.mask, "moocore", front, 5),
        ("`mask`, 300,000 anti rows, d=6", points("anti", 6, 300_000), skystream.mask, "moocore", front, 10),
        (
            "`layers`, 1M rows, d=4",
            frame.to_numpy().copy("C"),
            skystream.layers,
            "moocore",
            lambda data: moocore.pareto_rank(data) + 1,
            5,
        ),
        ("`mask`, a frame of 1M rows, d=4", frame, by_query, "paretoset", partial(paretoset, distinct=False), None),
    ]
    for title, data, own, name, other, target in cases:
        times = 1000 if len(data) < 1000 else 1
        ours, theirs = in_turns(peer(repeated, own, data, times), peer(repeated, other, data, times), fill=3)
        assert np.array_equal(ours.result, theirs.result)
        ratio = Ratio(theirs, ours)
        milliseconds = (runs.seconds * 1000 / times for runs in (ours, theirs))
        mine, peers = (f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}" for ms in milliseconds)
        yield row(title, mine, name, peers, ratio.value, ratio.at_least(target) if target else "")

    def push(parts: list[Any]) -> None:
        with skystream.Stream("a1 min, a2 min", window_rows=100_000) as stream:
            for part in parts:
                stream.push(part)

    def round_trip(rows: list[dict[str, float]]) -> None:
        for one in rows:
            json.loads(json.dumps(one))

    yield ""
    yield from header(
        "`Stream.push` into a window of 100,000 rows, d=2", "rows a second", "time over a JSON round trip"
    )
    pairs = pl.DataFrame(points("ind", 2, 1_000_000), columns(2))
    for title, rows, size, form in [
        ("one dict at a time", 10_000, 1, pl.DataFrame.to_dicts),
        ("1,000 dicts at a time", 300_000, 1000, pl.DataFrame.to_dicts),
        ("polars tables of 10,000 rows", 1_000_000, 10_000, pl.DataFrame.clone),
    ]:
        runs, through_json = in_turns(
            peer(push, [form(part) for part in pairs[:rows].iter_slices(size)]),
            peer(round_trip, pairs[:10_000].to_dicts()),
        )
        cost = runs.seconds / rows / (through_json.seconds / 10_000)
        yield row(title, f"{float(f'{rows / runs.seconds:.2g}'):,.0f}", cost)
