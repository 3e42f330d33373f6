"""The headlines of the kernels, from `cargo bench`, with moocore on the same points."""

import functools
import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import moocore
import numpy as np

from harness import CORES, DATA, at_least, header, in_turns, peer, pinned, row


@functools.cache
def executable() -> str:
    command = ["cargo", "bench", "--locked", "--bench", "kernels", "--no-run", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(pinned(CORES) + command).splitlines())
    return next(
        str(message["executable"]) for message in messages if message.get("target", {}).get("kind") == ["bench"]
    )


def experiment(name: str) -> list[list[str]]:
    """The cells of one table, header first. The whole table is printed too."""
    text = subprocess.check_output(
        [executable(), "--bench", name], text=True, env=os.environ | {"POINTS_DIRECTORY": str(DATA)}
    )
    print(text, end="", flush=True)
    lines = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def points(distribution: str, dimensions: str) -> Any:
    path = DATA / f"{distribution}{dimensions}.f64"
    if not path.exists():
        experiment("points")
    return np.fromfile(path).reshape(-1, int(dimensions))


def lattice() -> Iterator[str]:
    yield from header("kernel", "times as fast", "target")
    _, *lines, mean = experiment("lattice")
    worst = min(lines, key=lambda cells: float(cells[5]))
    name = "SLS against the `pareto_front` crate"
    yield row(f"{name}, geometric mean of 12 inputs", mean[5], at_least(float(mean[5]), 15))
    yield row(f"{name}, least gain of 12 inputs: {worst[0]}, {worst[1]}", worst[5], at_least(float(worst[5]), 2))


def worst_of(name: str, gains: dict[str, float], target: float) -> str:
    print(f"{name}: " + "; ".join(f"{case}: {gain:.2f}" for case, gain in gains.items()), flush=True)
    case = min(gains, key=gains.__getitem__)
    return row(
        f"{name}, least gain of {len(gains)} inputs: {case}", f"{gains[case]:.1f}", at_least(gains[case], target)
    )


def floats() -> Iterator[str]:
    _, *lines = experiment("floats")
    gains = {}
    for dimensions, distribution, _size, _milliseconds, ratio in lines:
        bound = " (a lower bound)" * ratio.startswith("over ")
        gains[f"{distribution}, d={dimensions}{bound}"] = float(ratio.removeprefix("over "))
    yield worst_of("skyline of 1M floats against `pareto_front`", gains, 1)
    for wanted, target in [("ind", 20), ("anti", 6)]:
        gains = {}
        for dimensions, distribution, size, milliseconds, _ratio in lines:
            if distribution == wanted:
                [theirs] = in_turns(peer(moocore.is_nondominated, points(distribution, dimensions)))
                assert theirs.result.sum() == int(size)
                once = " (one run)" * (len(theirs.times) == 1)
                gains[f"d={dimensions}{once}"] = 1000 * theirs.seconds / float(milliseconds)
        yield worst_of(f"skyline of 1M {wanted} floats against moocore", gains, target)


def layers() -> Iterator[str]:
    gains = {}
    for dimensions, distribution, depth, milliseconds in experiment("layers")[1:]:
        [theirs] = in_turns(peer(moocore.pareto_rank, points(distribution, dimensions)[:100_000]))
        assert np.ptp(theirs.result) + 1 == int(depth)
        gains[f"{distribution}, d={dimensions}"] = 1000 * theirs.seconds / float(milliseconds)
    yield worst_of("all layers of 100,000 rows against moocore", gains, 1)


def groups() -> Iterator[str]:
    updates = {" ".join(cells[:5]): float(cells[-1]) for cells in experiment("updates")[1:]}
    for window, target in [(1000, 100), (100_000, 1000)]:
        gain = updates[f"ind {window} 2 3 1"]
        yield row(f"one update against PWise, {window:,} rows, ind, d=2, k=3", f"{gain:,.0f}", at_least(gain, target))
    for _, count, _, ratio in experiment("count")[1:]:
        name = f"counting against visiting {int(count):,} groups, k=4"
        yield row(name, f"{int(ratio):,}", at_least(int(ratio), 100))


def others() -> Iterator[str]:
    yield from header("kernel", "times as fast", "target")
    for part in [floats, layers, groups]:
        yield from part()


def paper() -> Iterator[str]:
    names, *lines = experiment("chunks")
    workloads = list(dict.fromkeys((cells[0], cells[1]) for cells in lines))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skystream", "font.size": 9})
    figure, panels = plt.subplots(len(workloads) // 3, 3, figsize=(9, 10), sharex=True, layout="constrained")
    for panel, workload in zip(panels.flat, workloads, strict=True):
        series = np.array([cells[2:] for cells in lines if tuple(cells[:2]) == workload], dtype=float)
        for column, name in enumerate(names[3:], 1):
            panel.loglog(series[:, 0], series[:, column], marker="o", markersize=3, label=name.removesuffix(", ms"))
        panel.set(title=", ".join(workload), ylim=(0.2, 100))
    panels.flat[0].legend()
    figure.supxlabel("rows in a chunk")
    figure.supylabel("ms for 500,000 rows")
    figure.savefig("docs/chunks.svg", metadata={"Date": None})
    yield "![SLS, block-nested-loop and Hexagon by chunk size, domain and distribution](chunks.svg)"
