"""This build beside another, on the same jobs."""

from collections.abc import Iterator

import workloads
from harness import BINARY, Contender, Ratio, header, in_turns, job, on_each_core, row
from jobs import latency, microseconds
from workloads import JOBS

SLOWER = 1.1
# The other jobs have one worker.
WORKERS = dict.fromkeys(["float CSV", "lattice CSV", "tweets", "8 gzip files"], [1, 2, 8]) | dict.fromkeys(
    ["long window", "long window with checkpoints"], [2]
)
CASES = {f"{name}, -w {count}": (name, count) for name in JOBS for count in WORKERS.get(name, [1])}


def matching(words: list[str]) -> list[str]:
    names = [*CASES, "two processes", "latency"]
    return [name for name in names if not words or any(word in name for word in words)]


def contender(case: str, binary: str) -> Contender:
    if case == "latency":
        return latency(binary)
    if case == "two processes":
        return on_each_core(*workloads.partitioned(), binary=binary)
    name, workers = CASES[case]
    return job(JOBS[name](), workers, binary)


def table(other: str, words: list[str]) -> Iterator[str]:
    yield from header("job", "this, s", "other, s", "ratio", "this, MB", "other, MB", "")
    for case in matching(words):
        pair = [contender(case, binary) for binary in [BINARY, other]]
        this, that = in_turns(*pair, rounds=1)
        ratio = Ratio(this, that)
        # Half the time is beyond the noise at once. A job that seems slower is checked again.
        for threshold, rounds in [(0.5, 2), (SLOWER, 4)]:
            for _ in range(rounds if ratio.value > threshold else 0):
                pair[0](this)
                pair[1](that)
        notes = ["**slower**"] if ratio.value > SLOWER else []
        notes += ["within the noise"] if ratio.is_near(1) else []
        if case == "latency":
            yield row(case, microseconds(this), microseconds(that), ratio.value, "", "", ", ".join(notes))
        else:
            notes += ["**the outputs differ**"] if this.result != that.result else []
            yield row(case, this, that, ratio.value, round(this.megabytes), round(that.megabytes), ", ".join(notes))
