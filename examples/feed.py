#!/usr/bin/env python3
"""Adds a user to a skystream job, and prints their feed as it changes. It needs only the standard library.

export SKYSTREAM_TOKEN=...
python3 examples/feed.py ann 'likes max, followers min' --where "lang = 'de'"
"""

import argparse
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from typing import Any

# The server sends a comment every 15 seconds, so a longer silence means that the connection is lost.
SILENCE = 60


def request(method: str, url: str, body: object = None) -> http.client.HTTPResponse:
    headers = {"Authorization": f"Bearer {os.environ['SKYSTREAM_TOKEN']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    response: http.client.HTTPResponse = urllib.request.urlopen(
        urllib.request.Request(url, data, headers, method=method), timeout=SILENCE
    )
    return response


def events(lines: Iterable[bytes]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The kind and the data of each server-sent event. skystream puts the data on one line."""
    kind = ""
    for line in lines:
        if line.startswith(b"event: "):
            kind = line[7:].decode().strip()
        elif line.startswith(b"data: ") and line.endswith(b"\n"):
            yield kind, json.loads(line[6:])


def show(line: dict[str, Any]) -> None:
    """Prints a row that enters with its values, and a row that leaves with the reason."""
    values = " ".join(f"{name}={value}" for name, value in line.get("row", {}).items())
    text = f"{line.get('op', '+')} {line['id']}  {values or line.get('why', '')}"
    # A row's text must not steer the terminal.
    print("".join(letter if letter.isprintable() else " " for letter in text), flush=True)


def add(url: str, name: str, query: dict[str, str | None]) -> None:
    with request("PUT", f"{url}/queries/{urllib.parse.quote(name, safe='')}", query) as response:
        if cause := json.load(response).get("cause"):
            sys.exit(f"the query has stopped: {cause}")


def follow(url: str, name: str) -> None:
    with request("GET", f"{url}/changes?query={urllib.parse.quote(name, safe='')}") as stream:
        for kind, data in events(stream):
            # Each connection begins with the whole result, which replaces all that came before.
            print(f"{'the feed as of' if kind == 'result' else 'at'} {data['at']}:", flush=True)
            for line in data["rows" if kind == "result" else "changes"]:
                show(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="the user")
    parser.add_argument("query", help="what the user prefers, as for -q")
    parser.add_argument("--where", help="a condition on rows")
    parser.add_argument("--having", help="a condition on aggregates, for a job with --per")
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="the job's server [default: %(default)s]")
    options = parser.parse_args()
    if "SKYSTREAM_TOKEN" not in os.environ:
        parser.error("set SKYSTREAM_TOKEN to the job's token")
    query = {"query": options.query, "where": options.where, "having": options.having}
    url, is_added = options.url.rstrip("/"), False
    while True:
        try:
            # Only once, so that a user whom someone else has removed stays removed.
            if not is_added:
                add(url, options.name, query)
                is_added = True
            follow(url, options.name)
        except urllib.error.HTTPError as error:
            if error.code != 503:
                sys.exit(f"error: {json.load(error)['error']}")
            print(f"waiting: {json.load(error)['error']}", file=sys.stderr)
        except (OSError, http.client.HTTPException) as error:
            print(f"waiting for {options.url}: {error}", file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
