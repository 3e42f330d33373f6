"""What encrypting a cluster's traffic costs a job."""

import os
import re
import secrets
from collections.abc import Iterator
from unittest.mock import patch

from harness import RATIOS, Contender, Ratio, Runs, header, in_turns, logs, on_each_core, row
from workloads import floats, halves, partitioned


def with_secret(secret: str, contender: Contender) -> Contender:
    """An empty secret is none."""

    def once(runs: Runs) -> None:
        with patch.dict(os.environ, SKYSTREAM_SECRET=secret):
            contender(runs)

    return once


def table() -> Iterator[str]:
    yield from header(*RATIOS[:-1], "MB sent")
    first, second = halves()
    central = [f"skyline {first} {second} {floats(4)} -v -n 2 -p {process}" for process in range(2)]
    for title, commands in [("process 0 reads all", central), ("`--partitioned`", partitioned())]:
        cluster = on_each_core(*commands)
        plain, sealed = in_turns(with_secret("", cluster), with_secret(secrets.token_hex(32), cluster), fill=10)
        assert plain.result == sealed.result
        sent = sum(map(int, re.findall(r"bytes_sent=(\d+)", logs())))
        ratio = Ratio(sealed, plain)
        yield row(
            f"a cluster with a secret, {title}", sealed, "none", plain, ratio.value, ratio.at_most(1.15), sent / 1e6
        )
