"""Reruns the tests marked `bounds_checked` with numba's array bounds checks enabled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_kernels_access_no_array_out_of_bounds(request):
    # numba's cache key omits NUMBA_BOUNDSCHECK, so the checked kernels need a separate cache directory.
    cache_directory = request.config.cache.mkdir("checked-kernels")
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache_directory)}
    paths = [path for path in Path(__file__).parent.glob("*/test_*.py") if b"bounds_checked" in path.read_bytes()]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "bounds_checked", *paths]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    # If the marker selects no test, the exit status is NO_TESTS_COLLECTED.
    assert process.returncode == pytest.ExitCode.OK, process.stdout + process.stderr
