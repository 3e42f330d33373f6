"""Results to act on: tumbling windows and picks."""

import json
from collections.abc import Iterator

from harness import RATIOS, Ratio, at_most, header, in_turns, job, row
from saved import STEADY
from workloads import ANTI_8, FLOATS, floats, generated


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    plain = f"skyline {generated(FLOATS)} {floats(4)}"
    lengths = ["1h", "5m", "10s"]
    whole, *tumbling = in_turns(
        job(plain), *(job(f"{plain} --time time --tumble {length} --lateness 0") for length in lengths)
    )
    for length, runs in zip(lengths, tumbling, strict=True):
        windows, ratio = len({json.loads(line)["at"] for line in runs.result.splitlines()}), Ratio(runs, whole)
        title = f"`--tumble {length}`: {windows} windows"
        yield row(title, runs, "no window", whole, ratio.value, ratio.at_most(1.5), round(runs.megabytes))
    growth = tumbling[-1].megabytes / tumbling[0].megabytes
    yield row("peak of the most windows", "", "that of the fewest", "", growth, at_most(growth, STEADY), "")

    front = f"skyline {generated(ANTI_8)} {floats(8)}"
    picked, whole = in_turns(job(f"{front} --pick 20"), job(front))
    assert set(picked.result.splitlines()) < set(whole.result.splitlines())
    ratio, title = Ratio(picked, whole), f"`--pick 20` of {len(whole.result.splitlines()) - 1:,} rows"
    yield row(title, picked, "the whole front", whole, ratio.value, ratio.at_most(1.1), round(picked.megabytes))
