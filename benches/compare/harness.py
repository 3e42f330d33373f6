"""Timing in turns, ratios and tables."""

import os
import platform
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

BINARY = str(Path("target/release/skystream").resolve())
DATA = Path("target/bench-data")
# Emptied before each run. A job's output is its standard output, or what it writes to OUTPUT.
SCRATCH = DATA / "run"
CHECKPOINTS = SCRATCH / "saved"
OUTPUT = SCRATCH / "output.jsonl"
CORES = sorted(os.sched_getaffinity(0))[:2]
ROUNDS = 3
# A peer that takes longer than this many seconds runs once.
PATIENCE = 10
# The columns of a job that is measured against another.
RATIOS = ("job", "s", "against", "its s", "ratio", "target", "peak MB")


@dataclass
class Runs:
    """A contender's time in each round, its highest peak of memory, and its last result."""

    times: list[float] = field(default_factory=list)
    megabytes: float = 0
    result: Any = None

    @property
    def seconds(self) -> float:
        return min(self.times)

    def __str__(self) -> str:
        return f"{self.seconds:.2f}" + (" (one run)" if len(self.times) == 1 else "")


# Runs once more, and adds that to the runs so far.
Contender = Callable[[Runs], None]


def in_turns(*contenders: Contender, rounds: int = ROUNDS, fill: float = 0) -> list[Runs]:
    """Runs each in turn, so that a slow spell falls on all alike. Further rounds fill up `fill` seconds."""
    results = [Runs() for _ in contenders]
    started, done = time.perf_counter(), 0
    while done < rounds or time.perf_counter() - started < fill:
        for contender, runs in zip(contenders, results, strict=True):
            contender(runs)
        done += 1
    return results


def peer(work: Callable[..., object], *arguments: object) -> Contender:
    """A call in this process, which is pinned to one core."""

    def once(runs: Runs) -> None:
        if runs.times and runs.seconds > PATIENCE:
            return
        runs.result = None
        started = time.perf_counter()
        runs.result = work(*arguments)
        runs.times.append(time.perf_counter() - started)

    return once


def pinned(cores: list[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores))]


def processes(*commands: list[str]) -> Contender:
    """Commands that run at once. The result is the first one's output, which goes to a new file."""

    def once(runs: Runs) -> None:
        shutil.rmtree(SCRATCH, ignore_errors=True)
        SCRATCH.mkdir()
        started, children = time.perf_counter(), []
        for index, command in enumerate(commands):
            with (SCRATCH / f"{index}.out").open("w") as output, (SCRATCH / f"{index}.log").open("w") as log:
                measured = ["/usr/bin/time", "-f", "%M", "-o", f"{SCRATCH}/{index}.peak", *command]
                children.append(subprocess.Popen(measured, stdout=output, stderr=log))
        statuses = [child.wait() for child in children]
        runs.times.append(time.perf_counter() - started)
        assert not any(statuses), logs()
        runs.megabytes = max(runs.megabytes, int((SCRATCH / "0.peak").read_text()) * 1024 / 1e6)
        runs.result = (OUTPUT if OUTPUT.exists() else SCRATCH / "0.out").read_bytes()

    return once


def logs() -> str:
    """What the latest commands wrote to standard error."""
    return "".join(path.read_text() for path in SCRATCH.glob("*.log"))


def job(arguments: str, workers: int = 1, binary: str = BINARY) -> Contender:
    """A whole job. One worker shares the peers' core with its reader thread."""
    return processes([*pinned(CORES[:workers]), binary, *shlex.split(arguments), "-w", str(workers)])


def on_each_core(*arguments: str, binary: str = BINARY) -> Contender:
    """Two one-worker processes at once."""
    places = zip([CORES[0], CORES[-1]], arguments, strict=True)
    return processes(*([*pinned([core]), binary, *shlex.split(each), "-w", "1"] for core, each in places))


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def at_most(value: float, limit: float) -> str:
    return f"≤ {limit}: {verdict(value <= limit)}"


def at_least(value: float, limit: float) -> str:
    return f"≥ {limit}: {verdict(value >= limit)}"


@dataclass
class Ratio:
    """The best time of one contender over that of another."""

    above: Runs
    below: Runs

    @property
    def value(self) -> float:
        return self.above.seconds / self.below.seconds

    def is_near(self, limit: float) -> bool:
        """Whether single rounds fall on both sides of the limit."""
        ratios = [above / below for above, below in zip(self.above.times, self.below.times, strict=False)]
        return min(self.value, *ratios) <= limit <= max(self.value, *ratios)

    def at_most(self, limit: float) -> str:
        return at_most(self.value, limit) + " †" * self.is_near(limit)

    def at_least(self, limit: float) -> str:
        return at_least(self.value, limit) + " †" * self.is_near(limit)

    def as_cost(self) -> str:
        """For work that is added, and so cannot save time."""
        if self.value > 1 and not self.is_near(1):
            return f"{self.value - 1:.0%} more time"
        spread = max(max(runs.times) / runs.seconds for runs in [self.above, self.below]) - 1
        return f"within the noise (runs vary by {spread:.0%})"


def header(*columns: str) -> Iterator[str]:
    yield row(*columns)
    yield row(*["---"] * len(columns))


def row(*cells: object) -> str:
    return "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def against(name: str, ours: Runs, other: str, theirs: Runs, limit: float) -> str:
    """A row under RATIOS."""
    ratio = Ratio(ours, theirs)
    return row(name, ours, other, theirs, ratio.value, ratio.at_most(limit), round(ours.megabytes) or "")


def hardware() -> Iterator[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    vectors = " with AVX-512" if any("avx512bw" in line for line in lines) else ""
    compiler = subprocess.check_output(["rustc", "--version"], text=True).split(" (")[0]
    peers = ", ".join(f"{name} {version(name)}" for name in ["polars", "duckdb", "moocore"])
    yield f"Measured on {len(CORES)} cores of an {processor}{vectors}; {compiler}, {peers} and `pareto_front` 1.2."
