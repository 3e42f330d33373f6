"""The kernels, from `cargo bench`, with moocore on the same points."""

import functools
import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import moocore
import numpy as np

from harness import DATA, at_least, best, header, on_all_cores, row


@functools.cache
def executable() -> str:
    command = ["cargo", "bench", "--locked", "--bench", "kernels", "--no-run", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(command, preexec_fn=on_all_cores).splitlines())
    return next(
        str(message["executable"]) for message in messages if message.get("target", {}).get("kind") == ["bench"]
    )


def experiment(name: str) -> list[list[str]]:
    """The cells of one table, header first."""
    DATA.mkdir(parents=True, exist_ok=True)
    text = subprocess.check_output(
        [executable(), "--bench", name], text=True, env=os.environ | {"POINTS_DIRECTORY": str(DATA)}
    )
    lines = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def points(distribution: str, dimensions: str) -> Any:
    path = DATA / f"{distribution}{dimensions}.f64"
    if not path.exists():
        experiment("points")
    return np.fromfile(path).reshape(-1, int(dimensions))


def lattice() -> Iterator[str]:
    names, *lines = experiment("lattice")
    yield from header(*names, "target for pareto_front")
    for cells in lines:
        yield row(*cells, at_least(float(cells[5]), 15 if cells[0] == "geometric mean" else 2))
    yield ""
    names, *lines = experiment("ties")
    yield from header(*names)
    yield from (row(*cells) for cells in lines)


def floats() -> Iterator[str]:
    names, *lines = experiment("floats")
    yield from header(*names, "target", "moocore / ours", "target")
    for dimensions, distribution, size, milliseconds, ratio in lines:
        values = points(distribution, dimensions)
        seconds, winners = best(functools.partial(moocore.is_nondominated, values), budget=1)
        assert winners.sum() == int(size)
        gain, target = 1000 * seconds / float(milliseconds), {"ind": 20, "anti": 6}.get(distribution)
        ahead = at_least(float(ratio.removeprefix("over ")), 1)
        yield row(
            dimensions,
            distribution,
            size,
            milliseconds,
            ratio,
            ahead,
            f"{gain:.1f}",
            at_least(gain, target) if target else "",
        )


def layers() -> Iterator[str]:
    names, *lines = experiment("layers")
    yield from header(*names, "moocore / ours", "target")
    for dimensions, distribution, depth, milliseconds in lines:
        seconds, ranks = best(
            functools.partial(moocore.pareto_rank, points(distribution, dimensions)[:100_000]), budget=1
        )
        assert ranks.max() - ranks.min() + 1 == int(depth)
        gain = 1000 * seconds / float(milliseconds)
        yield row(dimensions, distribution, depth, milliseconds, gain, at_least(gain, 1))


def groups() -> Iterator[str]:
    names, *lines = experiment("updates")
    yield from header(*names, "target")
    for cells in lines:
        target = {"ind 1000 2 3 1": 100, "ind 100000 2 3 1": 1000}.get(" ".join(cells[:5]))
        yield row(*cells, at_least(float(cells[-1]), target) if target else "")
    yield ""
    names, *lines = experiment("count")
    yield from header(*names, "target")
    yield from (row(*cells, at_least(float(cells[-1]), 100)) for cells in lines)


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
