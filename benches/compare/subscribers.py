"""Subscribers who share one window of generated Bluesky events, and who join a job that stands."""

import json
import random
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import BINARY, CHECKPOINTS, CORES, RATIOS, SCRATCH, against, header, in_turns, job, pinned, row
from workloads import made

EVENTS = 1_000_000
FLAGS = (
    "--latest-by uri --per post --window 10m --slide 10s --lateness 0"
    """ --let "likes = count_if(type = 'like')" --let "reposts = count_if(type = 'repost')\""""
)
FIRST = "likes max, reposts around 20"
LAST_REPORT = b'"2026-01-01T00:08:10Z"'


def event(number: int, microseconds: int, draws: random.Random) -> str:
    """A like or a repost of one of 50,000 posts. A few posts get most of them."""
    post, kind = int(50_000 * draws.random() ** 3), "repost" if draws.random() < 0.2 else "like"
    subject = {"uri": f"at://did:plc:{post % 9973:024x}/app.bsky.feed.post/{post:013x}"}
    commit = {"operation": "create", "collection": f"app.bsky.feed.{kind}", "rkey": f"{number:013x}"}
    did = f"did:plc:{draws.getrandbits(96):024x}"
    whole = {
        "did": did,
        "time_us": microseconds,
        "kind": "commit",
        "commit": {**commit, "record": {"subject": subject}},
    }
    return json.dumps(whole) + "\n"


def write_events(path: Path) -> None:
    """2,000 events a second."""
    draws = random.Random(1)
    with path.open("w") as out:
        out.writelines(event(number, 1_767_225_600_000_000 + 500 * number, draws) for number in range(EVENTS))


def write_queries(count: int, path: Path) -> None:
    draws = random.Random(count)
    pairs = (draws.sample(["likes", "reposts"], 2) for _ in range(count))
    lines = (f's{at},"{one} max, {other} around {draws.randrange(200)}"\n' for at, (one, other) in enumerate(pairs))
    path.write_text("name,query\n" + "".join(lines))


class Standing:
    """A job on one core that has been piped all events, and waits for more."""

    def __init__(self, events: Path, arguments: str) -> None:
        command = [*pinned(CORES[:1]), BINARY, "skyline", *shlex.split(arguments), "-w", "1"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sender = threading.Thread(target=self.send, args=[events])
        self.sender.start()

    def send(self, events: Path) -> None:
        assert self.process.stdin
        with events.open("rb") as lines:
            shutil.copyfileobj(lines, self.process.stdin)
        self.process.stdin.flush()

    def wait_for(self, text: bytes) -> None:
        assert self.process.stdout
        assert any(text in line for line in self.process.stdout), f"the job has ended without {text!r}"


def joining(events: Path, queries: list[str]) -> Iterator[float]:
    """The seconds from a changed file to the first result of each further query, which join one after another."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir()
    file = SCRATCH / "queries.csv"
    file.write_text(f'name,query\nfirst,"{FIRST}"\n')
    standing = Standing(events, f"--queries {file} {FLAGS}")
    standing.wait_for(LAST_REPORT)
    standing.sender.join()
    time.sleep(1)
    for number, query in enumerate(queries):
        started = time.perf_counter()
        with file.open("a") as out:
            out.write(f'new{number},"{query}"\n')
        standing.wait_for(f'"new{number}"'.encode())
        yield time.perf_counter() - started
    standing.process.communicate()


def table() -> Iterator[str]:
    yield from header(*RATIOS)
    events = made("likes.jsonl", write_events)
    alone = job(f"skyline {events} {FLAGS} -q '{FIRST}'")
    lists = [made(f"subscribers{count}.csv", partial(write_queries, count)) for count in [1000, 10_000]]
    many = [job(f"skyline {events} {FLAGS} --queries {file}") for file in lists]
    (one, thousand), (more,) = in_turns(alone, many[0]), in_turns(many[1], rounds=1)
    yield row("one subscriber", one, "", "", "", "", round(one.megabytes))
    yield against("1,000 subscribers", thousand, "one", one, 5)
    yield against("10,000 subscribers", more, "one", one, 50)
    (saved,) = in_turns(job(f"skyline {events} {FLAGS} -q '{FIRST}' --checkpoint {CHECKPOINTS}"))
    yield against("one subscriber, with checkpoints", saved, "without", one, 2)
    kept, replayed = joining(events, ["reposts max, likes around 7", "count(distinct author) max, likes min"])
    yield row("a new subscriber's result, from aggregates that are kept", kept, *[""] * 5)
    yield row(
        "a new subscriber's result, from the history", replayed, "one, from a file", one, replayed / one.seconds, "", ""
    )
