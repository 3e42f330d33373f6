"""The `skystream` command."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself, and does not wait for its threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(_native.main(["skystream", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
