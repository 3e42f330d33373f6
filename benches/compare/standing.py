"""Jobs between a live source and a table, and with a table beside them."""

import base64
import hashlib
import json
import os
import random
import re
import socketserver
import struct
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from harness import CHECKPOINTS, CORES, RATIOS, SCRATCH, Contender, against, header, in_turns, job, row
from workloads import JOBS, made, of_sensors

EVENTS = 1_000_000


def write_events(path: Path) -> None:
    """Generated likes and reposts, 50,000 a second, a few of popular posts. One in fifty is taken back."""
    draws = random.Random(1)
    with path.open("w") as out:
        for number in range(EVENTS):
            own = number - 9 if number % 50 == 49 else number
            kind = "app.bsky.feed." + ("like" if own % 7 else "repost")
            commit: dict[str, object] = {"rev": "3l3qo2vutsw2b", "operation": "delete", "collection": kind}
            commit["rkey"] = f"{own:013x}"
            if own == number:
                post = int(200_000 ** draws.random())
                subject = {"cid": "b" * 59, "uri": f"at://did:plc:{post:024x}/app.bsky.feed.post/{post:013x}"}
                record = {"$type": kind, "createdAt": "2026-01-01T00:00:00.000Z", "subject": subject}
                commit |= {"operation": "create", "record": record, "cid": "b" * 59}
            time = 1_767_225_600_000_000 + 20 * number
            event = {"did": f"did:plc:{own % 99_991:024x}", "time_us": time, "kind": "commit", "commit": commit}
            print(json.dumps(event, separators=(",", ":")), file=out)


def events() -> Path:
    return made("jetstream.jsonl", write_events)


def write_frames(path: Path) -> None:
    with events().open("rb") as lines, path.open("wb") as out:
        out.writelines(struct.pack(">BBH", 0x81, 126, len(line)) + line for line in lines)


class Jetstream(socketserver.BaseRequestHandler):
    """Sends every event as fast as it is taken, from the other core. There is nothing after a cursor."""

    def handle(self) -> None:
        os.sched_setaffinity(0, {CORES[-1]})
        head = self.request.recv(4096)
        if b"cursor=" in head:
            self.request.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
            return
        key = re.findall(rb"(?i)sec-websocket-key: (\S+)", head)[0] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key).digest())
        self.request.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
        self.request.sendall(b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n")
        with made("jetstream.frames", write_frames).open("rb") as frames:
            self.request.sendfile(frames)


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    made("jetstream.frames", write_frames)
    bluesky = f"run jobs/bluesky.toml --lateness 0 --checkpoint {CHECKPOINTS}"
    with socketserver.TCPServer(("127.0.0.1", 0), Jetstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        live, saved = in_turns(
            job(f"{bluesky} ws://127.0.0.1:{server.server_address[1]}/"), job(f"{bluesky} {events()}")
        )
        server.shutdown()
    assert live.result == saved.result
    yield against("`jobs/bluesky.toml`, 1M events, with a checkpoint", live, "from a file", saved, 1.5)

    feed = JOBS["`--per`, window, changes"]()
    stored, plain = in_turns(job(f"{feed} --store {SCRATCH}/front.db"), job(feed))
    assert stored.result == plain.result
    yield against("`--per`, window, changes, with `--store`", stored, "without", plain, 1.2)


def lookups() -> Iterator[str]:
    yield from header(*RATIOS)

    def write_table(rows: int, path: Path) -> None:
        draws = np.random.default_rng(2)
        columns = {name: draws.random(rows).round(6) for name in ["b1", "b2", "unused"]}
        pl.DataFrame({"name": "s" + pl.Series(np.arange(rows)).cast(pl.String), **columns}).write_csv(path)

    small, medium, large = (made(f"table{rows}.csv", partial(write_table, rows)) for rows in [10**5, 10**6, 10**7])

    def write_rows(columns: list[str], path: Path) -> None:
        frame = pl.read_csv(of_sensors(), infer_schema=False).drop("sensor")
        drawn = pl.read_csv(small, infer_schema=False).sample(len(frame), with_replacement=True, seed=1)
        frame.hstack(drawn.select(columns)).write_csv(path)

    named = made("named.csv", partial(write_rows, ["name"]))
    joined = made("joined.csv", partial(write_rows, ["name", "b1", "b2"]))

    def looking_up(table: Path, query: str) -> Contender:
        return job(f"skyline {named} --lookup '{table} as t on name' -q 'a1 min, a2 min, {query}' --select id")

    inline = job(f"skyline {joined} -q 'a1 min, a2 min, b1 min, b2 min' --select id")
    ours, theirs = in_turns(looking_up(small, "t.b1 min, t.b2 min"), inline, fill=3)
    assert ours.result == theirs.result
    yield against("two columns from a table of 100,000 rows", ours, "the columns in the input", theirs, 1.5)
    for name, table, query in [
        ("1M rows, two", medium, "t.b1 min, t.b2 min"),
        ("10M rows, one", large, "t.b1 min"),
        ("10M rows, two", large, "t.b1 min, t.b2 min"),
    ]:
        (runs,) = in_turns(looking_up(table, query), rounds=1)
        yield row(f"a table of {name} columns", runs, "", "", "", "", round(runs.megabytes))

    def write_skewed(path: Path) -> None:
        half = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("s0")).otherwise("sensor")
        pl.read_csv(of_sensors(), infer_schema=False).with_columns(sensor=half).write_csv(path)

    window = "--per sensor --time time --lateness 0 --window 1000s --slide 10s"
    for path, note in [(of_sensors(), ""), (made("skewed.csv", write_skewed), ", half of the rows in one entity")]:
        jobs = [
            job(f"skyline {path} {window} -q '{call}a1) min, avg(a2) min'")
            for call in ["avg(", "median(", "count(distinct "]
        ]
        average, median, distinct = in_turns(*jobs)
        yield against(f"`median` in that window{note}", median, "`avg`", average, 3)
        yield against(f"`count(distinct)` in that window{note}", distinct, "`avg`", average, 3)
