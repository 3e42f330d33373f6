"""An application that talks to a job of 10,000 subscribers, while generated Bluesky events keep coming."""

import bisect
import http.client
import json
import os
import random
import secrets
import selectors
import shlex
import shutil
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from harness import BINARY, CHECKPOINTS, CORES, OUTPUT, SCRATCH, at_least, at_most, header, pinned, row
from subscribers import FLAGS, event

SUBSCRIBERS = 10_000
LISTENERS = 200
RATE = 3000
# The seconds of events that the job has had before the clock starts, and the seconds that each figure is taken over.
EARLIER = 300
SPELL = 40
TOKEN = secrets.token_hex(16)
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
# The subscribers that are listened to.
NAMES = sorted(f"s{number}".encode() for number in range(0, SUBSCRIBERS, SUBSCRIBERS // LISTENERS))


class Client:
    """One connection, which stays open."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(self, method: str, path: str, body: object = None) -> bytes:
        self.connection.request(method, path, None if body is None else json.dumps(body), HEADERS)
        response = self.connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return text


def wish(number: int) -> dict[str, str]:
    draws = random.Random(number)
    one, other = draws.sample(["likes", "reposts"], 2)
    return {"query": f"{one} max, {other} around {draws.randrange(200)}"}


def send(pipe: IO[bytes], is_current: threading.Event, is_over: threading.Event) -> None:
    """The earlier events at once, and then each at its time."""
    draws, start, number = random.Random(1), time.time() - EARLIER, 0
    while not is_over.is_set():
        due = min(int((time.time() - start) * RATE), number + RATE)
        lines = (event(at, int((start + at / RATE) * 1e6), draws) for at in range(number, due))
        pipe.write("".join(lines).encode())
        pipe.flush()
        if due < number + RATE:
            is_current.set()
            time.sleep(0.01)
        number = due


def moment(data: dict[str, Any]) -> float:
    return datetime.fromisoformat(data["at"]).timestamp()


def add_all(port: int) -> float:
    """Sets the queries of all subscribers over 64 connections, and returns the seconds."""

    def add(first: int) -> None:
        client = Client(port)
        for number in range(first, SUBSCRIBERS, 64):
            client.ask("PUT", f"/queries/s{number}", wish(number))

    started = time.perf_counter()
    with ThreadPoolExecutor(64) as threads:
        list(threads.map(add, range(64)))
    return time.perf_counter() - started


def put_times(port: int) -> list[float]:
    """A new subscriber comes five times a second. The answer to its PUT holds its result."""
    client, times, end = Client(port), list[float](), time.time() + SPELL
    while time.time() < end:
        number, started = SUBSCRIBERS + len(times), time.perf_counter()
        assert json.loads(client.ask("PUT", f"/queries/s{number}", wish(number)))["rows"]
        times.append(time.perf_counter() - started)
        time.sleep(0.2)
    return times


def listen(port: int) -> list[tuple[bytes, float, float]]:
    """For each event that some of the subscribers get: the name, the time of the report, and when the event came."""
    selector, heard, end = selectors.DefaultSelector(), [], time.time() + SPELL
    for name in NAMES:
        connection = socket.create_connection(("127.0.0.1", port))
        head = f"GET /changes?query={name.decode()} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
        connection.sendall(head.encode())
        selector.register(connection, selectors.EVENT_READ, (connection, name, bytearray()))
    while time.time() < end:
        for key, _ in selector.select(0.1):
            connection, name, text = key.data
            text += connection.recv(1 << 20)
            *events, text[:] = text.split(b"\n\n")
            heard += [(name, bytes(own), time.time()) for own in events if own.startswith(b"event: changes")]
    for key in selector.get_map().values():
        key.data[0].close()
    return [(name, moment(json.loads(text.split(b"data: ", 1)[1])), came) for name, text, came in heard]


class Feed:
    """Notes when the job's own output first has a line of each report of the subscribers that are listened to."""

    def __init__(self, is_over: threading.Event) -> None:
        self.came: dict[tuple[bytes, float], float] = {}
        threading.Thread(target=self.read, args=[os.open(OUTPUT, os.O_RDONLY), is_over], daemon=True).start()

    def read(self, file: int, is_over: threading.Event) -> None:
        while not is_over.wait(0.001):
            now, whole = time.time(), os.pread(file, 4096, max(0, os.fstat(file).st_size - 4096)).rsplit(b"\n", 2)
            if len(whole) < 3:
                continue
            # A report has its queries in the order of their names, so all up to that of this line have been written.
            line = json.loads(whole[1])
            at = moment(line)
            for name in reversed(NAMES[: bisect.bisect_right(NAMES, line["query"].encode())]):
                if self.came.setdefault((name, at), now) != now:
                    break


def read_rate(port: int) -> float:
    def read(seed: int) -> int:
        client, draws, count = Client(port), random.Random(seed), 0
        while time.time() < end:
            client.ask("GET", f"/queries/s{draws.randrange(SUBSCRIBERS)}")
            count += 1
        return count

    end = time.time() + SPELL / 2
    with ThreadPoolExecutor(8) as threads:
        return sum(threads.map(read, range(8))) / (SPELL / 2)


def spread(name: str, seconds: list[float], most: float | None = None) -> str:
    median, high = statistics.median(seconds), statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    return row(
        name,
        f"median {1000 * median:,.0f} ms, p99 {1000 * high:,.0f} ms",
        at_most(1000 * high, round(1000 * most)) if most else "",
    )


def table() -> Iterator[str]:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir()
    flags = f"{FLAGS} --accept-queries --serve 0 --checkpoint {CHECKPOINTS} --checkpoint-every 1m -o {OUTPUT} -w 1"
    command = [*pinned(CORES[:1]), BINARY, "skyline", *shlex.split(flags)]
    pipe, environment = subprocess.PIPE, {**os.environ, "SKYSTREAM_TOKEN": TOKEN}
    job = subprocess.Popen(command, stdin=pipe, stderr=pipe, env=environment)
    assert job.stdin and job.stderr
    os.sched_setaffinity(0, {CORES[-1]})
    is_current, is_over = threading.Event(), threading.Event()
    sender = threading.Thread(target=send, args=[job.stdin, is_current, is_over], daemon=True)
    try:
        port = int(job.stderr.readline().rsplit(b":", 1)[1].strip(b"/\n"))
        Client(port).ask("PUT", "/queries/s0", wish(0))
        sender.start()
        is_current.wait()
        yield from header("an application", "measured", "target")
        yield row("adding all 10,000, over 64 connections", f"{add_all(port):.0f} s", "")
        yield spread("from a `PUT` to its result", put_times(port), 1)
        feed = Feed(is_over)
        heard = listen(port)
        delays = [max(0, came - feed.came[name, at]) for name, at, came in heard if (name, at) in feed.came]
        yield spread("from a report in the job's output to its event at a listener", delays, 0.05)
        yield spread("from the end of a slide to its event at a listener", [came - at for _, at, came in heard])
        rate = read_rate(port)
        yield row("`GET /queries/NAME`, over 8 connections", f"{rate:,.0f} a second", at_least(rate, 2000))
        status = dict(line.split(":", 1) for line in Path(f"/proc/{job.pid}/status").read_text().splitlines())
        yield row("peak memory", f"{int(status['VmHWM'].split()[0]) * 1024 / 1e6:,.0f} MB", "")
    finally:
        is_over.set()
        if sender.is_alive():
            sender.join(10)
        job.terminate()
        job.wait()
        os.sched_setaffinity(0, {CORES[0]})
