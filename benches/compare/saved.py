"""Tables as people save them: prices and Parquet."""

import functools
import io
from collections.abc import Iterator
from pathlib import Path

import duckdb
import polars as pl

from harness import RATIOS, Ratio, at_most, header, in_turns, job, peer, row
from jobs import array, ids_where, printed_ids, winners
from workloads import FLOATS, columns, floats, generated, made

ROWS = 5_000_000
# Memory that does not grow may still vary by this much.
STEADY = 1.25


def prices(is_spelled: bool) -> Path:
    """Two columns of the float CSV. The first is a price, as `$1,234.50` or as `1234.50`."""

    def make(path: Path) -> None:
        frame = pl.read_csv(generated(FLOATS), columns=["id", "a1", "a2"])
        form = '"${:,.2f}"' if is_spelled else "{:.2f}"
        spelled = pl.Series([form.format(1000 + 9000 * value) for value in frame["a1"]])
        frame.with_columns(a1=spelled).write_csv(path, quote_style="never")

    return made("dollars.csv" if is_spelled else "cents.csv", make)


def parquet(writer: str, copies: int = 1) -> Path:
    """An id, a time and four floats, with each writer's defaults."""

    def make(path: Path) -> None:
        frame = pl.scan_csv(generated(f"--dist ind --dims 4 --rows {ROWS}"), try_parse_dates=True)
        if writer == "DuckDB":
            duckdb.read_parquet(str(parquet("polars"))).write_parquet(str(path))
        elif writer == "pyarrow":
            frame.collect().write_parquet(path, use_pyarrow=True, compression="snappy")
        else:
            pl.concat([frame] * copies).sink_parquet(path)

    return made(f"{writer}{copies}.parquet", make)


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    spelled, plain = in_turns(*(job(f"skyline {prices(each)} {floats(2)}") for each in [True, False]))
    assert printed_ids(spelled) == printed_ids(plain)
    ratio = Ratio(spelled, plain)
    yield row("`$1,234.50`", spelled, "`1234.50`", plain, ratio.value, ratio.at_most(2), round(spelled.megabytes))

    peaks = {}
    for writer, dimensions in [("polars", 4), ("pyarrow", 4), ("DuckDB", 4), ("polars", 2)]:
        path = parquet(writer)
        read = functools.partial(pl.read_parquet, path, columns=columns(dimensions))
        ours, polars = in_turns(job(f"skyline {path} {floats(dimensions)}"), peer(read))
        assert sorted(pl.read_ndjson(io.BytesIO(ours.result))["id"]) == ids_where(winners(array(polars.result)))
        ratio, peaks[writer, dimensions] = Ratio(ours, polars), ours.megabytes
        title = f"Parquet from {writer}, d={dimensions}"
        yield row(title, ours, "polars's read", polars, ratio.value, ratio.at_most(1.5), round(ours.megabytes))
    (longer,) = in_turns(job(f"skyline {parquet('polars', 4)} {floats(4)}"), rounds=1)
    growth = longer.megabytes / peaks["polars", 4]
    cells = ["the shorter file's peak", "", growth, at_most(growth, STEADY), round(longer.megabytes)]
    yield row("Parquet, four times the rows", longer, *cells)
