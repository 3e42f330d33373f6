"""What an open page costs a job."""

import socket
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator

from harness import RATIOS, Contender, Ratio, Runs, header, in_turns, job, row
from workloads import ANTI_6, JOBS, floats, generated


def follow(address: str, scenes: list[int]) -> None:
    """Reads the event stream as the page does, up to the last message, and notes the size of each scene."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(1000):
        try:
            events = opener.open(f"http://{address}/events")
        except urllib.error.URLError:
            time.sleep(0.005)
            continue
        with events:
            for line in events:
                scenes.extend([len(line)] if b'"scene":{' in line[:300] else [])
                if b'"status":"ended"' in line[:100]:
                    break
        return


def watched(contender: Contender, address: str, scenes: list[int]) -> Contender:
    def once(runs: Runs) -> None:
        scenes.clear()
        viewer = threading.Thread(target=follow, args=(address, scenes))
        viewer.start()
        contender(runs)
        viewer.join()
        assert scenes, "the viewer was sent no scene"

    return once


def table() -> Iterator[str]:
    yield from header(*RATIOS[:-1], "scenes", "MB sent")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    for title, arguments in [
        ("1M anti-correlated rows, d=6", f"skyline {generated(ANTI_6)} {floats(6)}"),
        ("400k anti-correlated rows, d=4, in a window", JOBS["hard window"]()),
    ]:
        scenes: list[int] = []
        served = job(f"{arguments} --serve {address}")
        seen, unseen = in_turns(watched(served, address, scenes), served)
        assert seen.result == unseen.result
        ratio = Ratio(seen, unseen)
        yield row(
            f"with the page open, {title}",
            seen,
            "none",
            unseen,
            ratio.value,
            ratio.at_most(1.1),
            len(scenes),
            round(sum(scenes) / 1e6),
        )
