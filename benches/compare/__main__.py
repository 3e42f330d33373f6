"""Measures skystream beside its peers, checks that all agree, and writes the tables in the docs.

    pip install -r benches/compare/requirements.txt
    python benches/compare [SECTION]...

Run it from the repository's root, on Linux, with two idle cores and 5 GB free under target/.
"""

import os
import subprocess
import sys
from pathlib import Path

# Before the peers are imported: they get one thread.
os.environ["POLARS_MAX_THREADS"] = "1"

import jobs  # noqa: E402
import kernels  # noqa: E402
from harness import ALL_CORES, hardware  # noqa: E402

PAGE = Path("docs/performance.md")
SECTIONS = {
    "hardware": hardware,
    "reading": jobs.reading,
    "workers": jobs.workers,
    "chunks": jobs.chunks,
    "windows": jobs.windows,
    "latency": jobs.latency,
    "scaling": jobs.scaling,
    "running": jobs.running,
    "lattice": kernels.lattice,
    "floats": kernels.floats,
    "layers": kernels.layers,
    "groups": kernels.groups,
    "paper": kernels.paper,
}

subprocess.run(["cargo", "build", "--release", "--locked"], check=True)
os.sched_setaffinity(0, {min(ALL_CORES)})
for name in sys.argv[1:] or SECTIONS:
    table = "\n".join(SECTIONS[name]())
    print(f"\n{table}", flush=True)
    before, rest = PAGE.read_text().split(f"<!-- {name} -->")
    PAGE.write_text(f"{before}<!-- {name} -->\n{table}\n{rest[rest.index('<!-- end -->') :]}")
