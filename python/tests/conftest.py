"""Seeded hypothesis, and the installed command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path):
    def run(*arguments):
        program = Path(sys.executable).with_name("skystream")
        done = subprocess.run([program, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run
