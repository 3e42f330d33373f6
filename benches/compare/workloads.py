"""The generated files, and the jobs on them."""

import functools
import gzip
import json
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from harness import BINARY, CHECKPOINTS, DATA, OUTPUT

DOMAIN = "2,3,7,8,4,10"
DOMAINS = [DOMAIN, "13,35,70", "1,5,2560"]
FLOATS = "--dist ind --dims 4 --rows 4000000"
LATTICE = f"--dist ind --domain {DOMAIN} --rows 4000000"
ANTI_6, ANTI_8 = (f"--dist anti --dims {dimensions} --rows 1000000" for dimensions in [6, 8])
LAYERS = "--dist ind --dims 4 --rows 1000000"
PAIRS = "--dist ind --dims 2 --rows 5000000"
HARD_WINDOW = "--dist anti --dims 4 --rows 400000"


@functools.cache
def cached(path: Path) -> Path:
    """Brings a file into the page cache."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
    return path


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A data file, which is made only once."""
    path = DATA / name
    if not path.exists():
        make(DATA / "unfinished")
        (DATA / "unfinished").rename(path)
    return cached(path)


def generated(options: str, form: str = "csv") -> Path:
    def make(path: Path) -> None:
        with path.open("w") as file:
            subprocess.run([BINARY, "generate", *shlex.split(options), "--to", form], stdout=file, check=True)

    return made("".join(character for character in options if character.isalnum()) + f".{form}", make)


def full_size_tweets() -> Path:
    """Generated tweets with as many members, and as long, as recorded retweets: about 5 KB each."""

    def filler(prefix: str, count: int) -> dict[str, object]:
        values: list[object] = [None, False, 12345, "http://example.com/" + "path/" * 6, "\u3053\u3093 text " * 4]
        return {f"{prefix}_member_{index}": values[index % 5] for index in range(count)}

    def make(path: Path) -> None:
        of_tweet, of_profile = filler("tweet", 14), filler("profile", 30)
        with generated("--dist ind --dims 5 --rows 100000", "tweets").open() as small, path.open("w") as large:
            for line in small:
                tweet = json.loads(line) | of_tweet
                tweet["user"] |= of_profile
                print(json.dumps(tweet | {"retweeted_status": tweet}, separators=(",", ":")), file=large)

    return made("tweets.jsonl", make)


def keyed(quote: str = "") -> Path:
    """Two million rows of two floats, with a text, and random keys out of 1,000 (`few`) and 200,000 (`many`)."""

    def make(path: Path) -> None:
        rows, random = 2_000_000, np.random.default_rng(1)
        frame = pl.read_csv(generated(PAIRS), n_rows=rows, infer_schema=False)
        sizes = {"few": 1000, "many": 200_000}
        keys = {name: "k" + pl.Series(random.integers(size, size=rows)).cast(pl.String) for name, size in sizes.items()}
        frame = frame.with_columns(text=f"{quote}some words " + pl.col("id") + quote, **keys)
        frame.select("id", "text", *keys, "a1", "a2").write_csv(path, quote_style="never")

    return made("quoted.csv" if quote else "keyed.csv", make)


def of_sensors() -> Path:
    """Five million timed rows of two floats, each from one of 10,000 sensors."""

    def make(path: Path) -> None:
        frame = pl.read_csv(generated(PAIRS), infer_schema=False)
        sensors = pl.Series(np.random.default_rng(1).integers(10_000, size=len(frame))).cast(pl.String)
        frame.with_columns(sensor="s" + sensors).write_csv(path)

    return made("sensors.csv", make)


def per_sensor(flags: str = "") -> str:
    return f"skyline {of_sensors()} --per sensor -q 'avg(a1) min, avg(a2) min' {flags}"


def packed() -> Path:
    part = generated("--dist ind --dims 4 --rows 250000")
    return made("part.csv.gz", lambda path: path.write_bytes(gzip.compress(part.read_bytes(), 6)))


def columns(dimensions: int) -> list[str]:
    return [f"a{column + 1}" for column in range(dimensions)]


def floats(dimensions: int) -> str:
    return "-q '" + ", ".join(f"{column} min" for column in columns(dimensions)) + "'"


def classes(domain: str) -> str:
    return "-q '" + ", ".join(f"a{column + 1} min 0..{top}" for column, top in enumerate(domain.split(","))) + "'"


def on_keyed(flags: str) -> str:
    return f"skyline {keyed()} {floats(2)} {flags}"


def counting(flags: str) -> str:
    return f"groups {generated(PAIRS)} {floats(2)} -k 3 --count {flags}"


def chunked(domain: str, chunk: int) -> str:
    path = generated(f"--dist anti --domain {domain} --rows 2000000")
    return f"skyline {path} {classes(domain)} --emit changes --chunk {chunk}"


def long_window(copies: int, is_saved: bool) -> str:
    inputs = f"{generated(FLOATS)} " * copies
    flags = f"--checkpoint {CHECKPOINTS}" if is_saved else ""
    return f"skyline {inputs} {floats(4)} --window-rows 1000000 --chunk 10000 -o {OUTPUT} {flags}"


def halves() -> list[Path]:
    return [generated(FLOATS), generated(f"{FLOATS} --seed 2")]


def partitioned() -> list[str]:
    return [f"skyline {half} {floats(4)} --partitioned -v -n 2 -p {process}" for process, half in enumerate(halves())]


def patterned(name: str, cells: str, flags: str, rows: int) -> str:
    """A skyline of rows whose cells are awk expressions of the row `i` and the number of rows `n`."""
    program = f'BEGIN {{ print "key,a1,a2"; n = {rows}; for (i = 0; i < n; i++) print {cells} }}'
    command = ["awk", "-v", "OFS=,", program]
    path = made(f"{name}{rows}.csv", lambda path: path.write_bytes(subprocess.check_output(command)))
    return f"skyline {path} {floats(2)} {flags.format(tenth=rows // 10)}"


def lattice_rows(rows: int) -> str:
    return "skyline " + f"{generated(LATTICE)} " * (rows // 4_000_000) + f"{classes(DOMAIN)} --ties first"


# What grows, its larger size, and the job at a given size.
GROWING: list[tuple[str, int, Callable[[int], str]]] = [
    ("lattice rows, `--ties first`", 40_000_000, lattice_rows),
    ("rows in a window", 1_000_000, lambda rows: counting(f"--window-rows {rows}")),
    *(
        (title, 1_000_000, functools.partial(patterned, name, cells, flags))
        for title, name, cells, flags in [
            ("keys", "keys", "i, i % 97, i % 89", "--by key"),
            ("tied rows", "ties", "0, i % 2, 1 - i % 2", ""),
            ("rows from worst to best", "improving", "0, n - i, n - i", "--emit changes"),
            ("rows that all win", "winning", "0, i, n - i", ""),
            ("rows from best to worst, a tenth of them live", "worsening", "0, i, i", "--window-rows {tenth}"),
        ]
    ),
]

# The arguments of each job. Its files are made when it is first asked for.
JOBS: dict[str, Callable[[], str]] = {
    "float CSV": lambda: f"skyline {generated(FLOATS)} {floats(4)}",
    "lattice CSV": lambda: f"skyline {generated(LATTICE)} {classes(DOMAIN)}",
    "float JSON Lines": lambda: f"skyline {generated(FLOATS, 'jsonl')} {floats(4)}",
    "lattice JSON Lines": lambda: f"skyline {generated(LATTICE, 'jsonl')} {classes(DOMAIN)}",
    "tweets": lambda: f"skyline {full_size_tweets()} -q 'followers max, statuses max'",
    "8 gzip files": lambda: "skyline " + f"{packed()} " * 8 + floats(4),
    "skyline, anti, d=6": lambda: f"skyline {generated(ANTI_6)} {floats(6)} --to csv",
    "skyline, anti, d=8": lambda: f"skyline {generated(ANTI_8)} {floats(8)} --to csv",
    "all layers, ind, d=4": lambda: f"layers {generated(LAYERS)} {floats(4)} --to csv",
    "change feed, anti, d=6": lambda: f"skyline {generated(ANTI_6)} {floats(6)} --emit changes --chunk 10000",
    "plain skyline, 2M rows": lambda: on_keyed(""),
    "a quoted text column": lambda: "skyline " + str(keyed('"')) + f" {floats(2)}",
    "`--by`, 1,000 keys": lambda: on_keyed("--by few"),
    "`--by`, 200,000 keys": lambda: on_keyed("--by many"),
    "`--latest-by`, 1,000 values": lambda: on_keyed("--latest-by few"),
    "`--latest-by`, 200,000 values": lambda: on_keyed("--latest-by many"),
    "plain skyline, 5M rows": lambda: f"skyline {generated(PAIRS)} {floats(2)}",
    "window count, slide of 1%": lambda: counting("--time time --lateness 0 --window 1000s --slide 10s"),
    "window count, without `--slide`": lambda: counting("--time time --lateness 0 --window 1000s"),
    "window count, 10,000 rows live": lambda: counting("--time time --lateness 0 --window 10s"),
    "two arithmetic preferences": lambda: f"skyline {generated(FLOATS)} -q 'a1 / a2 min, 3 * a3 + a4 min'",
    "`--per`": per_sensor,
    "`--per`, `--tumble 100s`": lambda: per_sensor("--time time --lateness 0 --tumble 100s"),
    "a windowed feed": lambda: f"skyline {generated(PAIRS)} {floats(2)} --time time --window 1000s --slide 10s",
    "a windowed feed, `--lateness 0`": lambda: JOBS["a windowed feed"]() + " --lateness 0",
    "`--per`, window, last result": lambda: per_sensor(
        "--time time --lateness 0 --window 1000s --slide 10s --emit final"
    ),
    "`--per`, window, changes": lambda: per_sensor("--time time --lateness 0 --window 1000s --slide 10s"),
    "hard window": lambda: f"skyline {generated(HARD_WINDOW)} {floats(4)} --window-rows 100000 --chunk 1000",
    "long window": lambda: long_window(1, False),
    "long window with checkpoints": lambda: long_window(1, True),
    **{
        f"chunks of {chunk:,}, [{domain}]": functools.partial(chunked, domain, chunk)
        for domain in DOMAINS
        for chunk in [10, 10_000]
    },
    **{
        f"growing to {size:,}: {title}": functools.partial(arguments, size)
        for title, largest, arguments in GROWING
        for size in [largest // 10, largest]
    },
}
