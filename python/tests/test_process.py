"""Threads, Ctrl-C, optional packages, and the examples in the docs."""

import doctest
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import skystream

ROOT = Path(__file__).parents[2]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def test_a_dropped_stream_leaves_no_thread():
    before = set(os.listdir("/proc/self/task"))
    for workers in [1, 3]:
        stream = skystream.Stream("a min", workers=workers)
        stream.push({"a": 1})
        assert set(os.listdir("/proc/self/task")) - before
        del stream
    # The system lists a thread for a moment after it has been joined.
    for _ in range(500):
        if set(os.listdir("/proc/self/task")) <= before:
            return
        time.sleep(0.01)
    pytest.fail("a thread is left")


def test_small_calls_start_no_thread():
    # No thread can have so large a stack.
    done = python("""
import os; os.environ["RUST_MIN_STACK"] = str(2**60)
import numpy as np, skystream
points = np.random.default_rng(1).random((200, 3))
skystream.mask(points), skystream.layers(points), skystream.groups(points, k=2)
skystream.skyline([{"a": 1}], "a min")
print("small")
skystream.mask(np.zeros((10**5, 2)))
""")
    assert done.stdout == "small\n" and "Error" in done.stderr.splitlines()[-1] and "Panic" not in done.stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda points: skystream.layers(points),
        lambda points: skystream.mask(points, band=3),
        lambda points: skystream.groups(points[:400], k=3, max_groups=10**9),
    ],
)
def test_ctrl_c_stops_a_long_call_during_which_other_threads_run(call):
    points = np.random.default_rng(1).random((1_000_000, 12))
    # A test run in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        call(points)
    assert any("skystream" in str(entry.path) for entry in caught.traceback[1:])
    assert skystream.mask([[1], [2]]).tolist() == [True, False]


def test_no_table_library_is_needed():
    done = python("""
import sys, skystream
assert skystream.mask([[1], [2]]).any() and not {"pandas", "polars", "pyarrow"} & sys.modules.keys()
sys.modules["pyarrow"] = None
import pandas, polars
columns = {"a": [2.0, None, 1.0], "b": [2**53 + 1, 0, 2**53]}
print([skystream.layers(kind(columns), "a min, b max").tolist() for kind in (pandas.DataFrame, polars.DataFrame)])
""")
    assert done.stdout == "[[1, 2, 1], [1, 2, 1]]\n", done.stderr


@pytest.mark.parametrize("module", [skystream, skystream._functions, skystream._stream])
def test_the_docstrings(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/how-to/sql-and-data-frames.md"])
def test_the_examples_in_the_docs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / page).read_text().replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted and not outcome.failed
