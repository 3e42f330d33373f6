"""Timing, generated files and tables."""

import os
import platform
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

BINARY = str(Path("target/release/skystream").resolve())
DATA = Path("target/bench-data")
ALL_CORES = set(sorted(os.sched_getaffinity(0))[:2])
BUDGET = 2.0


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def best(work: Callable[[], T], budget: float = BUDGET) -> tuple[float, T]:
    """The least time of up to five runs, and the result. Slow work runs once."""
    times: list[float] = []
    while True:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
        if len(times) == 5 or sum(times) > budget:
            return min(times), result


def on_all_cores() -> None:
    os.sched_setaffinity(0, ALL_CORES)


def on_other_core() -> None:
    os.sched_setaffinity(0, {max(ALL_CORES)})


def run(arguments: str, workers: int = 1, budget: float = BUDGET) -> Run:
    """Times a job. One worker stays on the one core that this script is pinned to."""
    peak, output = DATA / "peak", DATA / "output"
    command = f"/usr/bin/time -f %M -o {peak} {BINARY} {arguments} -w {workers} > {output}"

    def once() -> None:
        cores = None if workers == 1 else on_all_cores
        done = subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True, preexec_fn=cores)
        assert done.returncode == 0, done.stderr

    seconds, _ = best(once, budget)
    return Run(seconds, int(peak.read_text()) / 1000, output.read_text())


def run_on_each_core(arguments: str) -> float:
    """Times two unrelated one-worker jobs at once, which shows what the machine allows two workers."""
    command = " ".join(f"taskset -c {core} {BINARY} {arguments} -w 1 &" for core in ALL_CORES) + " wait"
    return best(lambda: subprocess.run(command, shell=True, capture_output=True), budget=0)[0]


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A data file, which is made only once."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        make(DATA / "unfinished")
        (DATA / "unfinished").rename(path)
    return path


def generated(options: str, form: str = "csv") -> Path:
    def make(path: Path) -> None:
        with path.open("w") as file:
            subprocess.run([BINARY, "generate", *shlex.split(options), "--to", form], stdout=file, check=True)

    return made("".join(character for character in options if character.isalnum()) + f".{form}", make)


def floats(dimensions: int) -> str:
    return "-q '" + ", ".join(f"a{column + 1} min" for column in range(dimensions)) + "'"


def classes(domain: str) -> str:
    return "-q '" + ", ".join(f"a{column + 1} min 0..{top}" for column, top in enumerate(domain.split(","))) + "'"


def header(*columns: str) -> Iterator[str]:
    yield row(*columns)
    yield row(*["---"] * len(columns))


def row(*cells: object) -> str:
    return "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def at_most(value: float, limit: float) -> str:
    return f"≤ {limit}: " + ("met" if value <= limit else "**missed**")


def at_least(value: float, limit: float) -> str:
    return f"≥ {limit}: " + ("met" if value >= limit else "**missed**")


def hardware() -> Iterator[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    compiler = subprocess.check_output(["rustc", "--version"], text=True).split(" (")[0]
    peers = ", ".join(f"{peer} {version(peer)}" for peer in ["polars", "duckdb", "moocore"])
    yield f"Measured on {len(ALL_CORES)} cores of an {processor}, with {compiler}, {peers} and `pareto_front` 1.2."
