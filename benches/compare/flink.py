"""Windows over entities, beside Flink SQL. It needs a JDK, and `pip install --no-deps apache-flink-libraries`."""

import subprocess
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import polars as pl

from harness import DATA, Ratio, Runs, header, in_turns, row
from jobs import named
from workloads import made, of_sensors

WINDOWS = {
    "`--per`, `--tumble 100s`": "tumble(table readings, descriptor(t), interval '100' second(3))",
    "`--per`, window, changes": "hop(table readings, descriptor(t), interval '10' second, interval '1000' second(4))",
}


def statements(path: Path) -> list[str]:
    """Flink has no skyline, so it only averages, and throws its results away."""
    columns = "id bigint, t timestamp(3), a1 double, a2 double, sensor string, watermark for t as t"
    source = f"'connector' = 'filesystem', 'path' = 'file://{path.resolve()}', 'format' = 'csv'"
    averages = "select window_end, sensor, avg(a1), avg(a2) from table({}) group by window_start, window_end, sensor"
    tumble, hop = (f"insert into results {averages.format(window)}" for window in WINDOWS.values())
    return [
        f"create table readings ({columns}) with ({source})",
        "create table results (t timestamp(3), sensor string, a1 double, a2 double) with ('connector' = 'blackhole')",
        *[tumble] * 3,
        hop,
    ]


def table() -> Iterator[str]:
    yield from header("beside Flink", "skystream, s", "Flink, s", "times as fast")

    def make(path: Path) -> None:
        """The same rows, without a header, and with times as Flink reads them fastest."""
        frame = pl.read_csv(of_sensors(), infer_schema=False)
        frame.with_columns(pl.col("time").str.replace("T", " ").str.strip_suffix("Z")).write_csv(
            path, include_header=False
        )

    jars = f"{distribution('apache-flink-libraries').locate_file('pyflink/lib')}/*"
    source = Path(__file__).with_name("Windows.java")
    subprocess.run(["javac", "-Xlint:all,-path,-classfile", "-Werror", "-cp", jars, "-d", DATA, source], check=True)
    command = ["java", "-Xmx4g", "-cp", f"{DATA}:{jars}", "Windows", *statements(made("flink.csv", make))]
    *_, cold, warm, warmer, sliding = map(float, subprocess.check_output(command, text=True).split())
    for name, theirs in zip(WINDOWS, [Runs([cold, warm, warmer]), Runs([sliding])], strict=True):
        (ours,) = in_turns(named(name))
        yield row(name, ours, theirs, f"{Ratio(theirs, ours).value:.0f}")
