"""Measures skystream beside its peers, checks that all agree, and writes the tables in the docs.

Run it from the repository's root, on Linux, with two idle cores and 6 GB free under target/.
"""

import argparse
import os
import subprocess
from pathlib import Path

# Before the peers are imported: they get one thread.
os.environ["POLARS_MAX_THREADS"] = "1"

import against  # noqa: E402
import flink  # noqa: E402
import interface  # noqa: E402
import jobs  # noqa: E402
import kernels  # noqa: E402
import manual  # noqa: E402
import measures  # noqa: E402
import package  # noqa: E402
import page  # noqa: E402
import peers  # noqa: E402
import queries  # noqa: E402
import results  # noqa: E402
import saved  # noqa: E402
import standing  # noqa: E402
import subscribers  # noqa: E402
import uncertain  # noqa: E402
from harness import CORES, DATA, hardware  # noqa: E402

SECTIONS = {
    "hardware": hardware,
    "files": jobs.files,
    "fronts": jobs.fronts,
    "stages": jobs.stages,
    "expressions": jobs.expressions,
    "saved": saved.table,
    "results": results.table,
    "uncertain": uncertain.table,
    "growth": uncertain.growth,
    "workers": jobs.workers,
    "scaling": jobs.scaling,
    "streams": jobs.streams,
    "peers": peers.table,
    "page": page.table,
    "standing": standing.table,
    "lookups": standing.lookups,
    "queries": queries.table,
    "subscribers": subscribers.table,
    "interface": interface.table,
    "measures": measures.table,
    "flink": flink.table,
    "python": package.table,
    "lattice": kernels.lattice,
    "kernels": kernels.others,
    "paper": kernels.paper,
}

parser = argparse.ArgumentParser(prog="python benches/compare", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these sections: {', '.join(SECTIONS)}")
parser.add_argument(
    "--against",
    type=Path,
    metavar="BINARY",
    help="time another build side by side, and leave the page alone; a NAME is then part of a job's name",
)
options = parser.parse_args()
if options.against:
    if not (options.against.is_file() and os.access(options.against, os.X_OK)):
        parser.error(f"{options.against} is not a program")
    if unknown := [name for name in options.names if not against.matching([name])]:
        parser.error(f"no job's name holds {unknown[0]!r}; the jobs are: {'; '.join(against.matching([]))}")
elif unknown := [name for name in options.names if name not in SECTIONS]:
    parser.error(f"there is no section {unknown[0]!r}; the sections are: {', '.join(SECTIONS)}")

subprocess.run(["cargo", "build", "--release", "--locked"], check=True)
DATA.mkdir(parents=True, exist_ok=True)
os.sched_setaffinity(0, {CORES[0]})
if options.against:
    for line in against.table(str(options.against.resolve()), options.names):
        print(line, flush=True)
else:
    for name in options.names or SECTIONS:
        table = list(SECTIONS[name]())
        print("", *table, sep="\n", flush=True)
        manual.update(table)
