"""Measuring the time and the peak memory of commands and functions."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hmmhtr.evaluation.error_rates import ErrorCounts

HMMHTR_COMMAND = (sys.executable, "-P", "-m", "hmmhtr")  # -P: the working directory contains the cache, `hmmhtr/`
# A minimal process launches the command, because a child's peak resident set size starts at that of its parent.
_LAUNCHER_SCRIPT = """
import os, subprocess, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
wall_seconds = time.perf_counter() - start_time
with open(sys.argv[1], "w") as file:
    print(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024, file=file)
sys.exit(status != 0)
"""


class CommandResult(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float  # of the largest process
    stdout: str


class OperatingPoint(NamedTuple):
    wer: float  # in percent
    cer: float
    milliseconds: float  # of CPU time per line

    @classmethod
    def from_errors(cls, errors: ErrorCounts, seconds: float, line_count: int) -> OperatingPoint:
        return cls(round(100 * errors.wer, 2), round(100 * errors.cer, 2), round(1000 * seconds / line_count, 2))


class SystemMeasurements(NamedTuple):
    training_seconds: float
    points: list[OperatingPoint]


class CommandRunner(NamedTuple):
    working_directory: Path

    def run_command(self, *command: object, clear_cache: bool = False) -> CommandResult:
        """Run and measure `command`. `clear_cache` first empties hmmhtr's cache, but keeps the compiled kernels."""
        if clear_cache:
            subprocess.run([*HMMHTR_COMMAND, "cache", "--clear"], check=True, capture_output=True)
        usage_path = self.working_directory / f"usage-{os.getpid()}"
        arguments = [sys.executable, "-S", "-c", _LAUNCHER_SCRIPT, usage_path, *command]
        process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, cwd=self.working_directory)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr[-2000:]}")
        cpu_seconds, wall_seconds, peak_megabytes = map(float, usage_path.read_text().split())
        return CommandResult(cpu_seconds, wall_seconds, peak_megabytes, process.stdout)

    def run_hmmhtr(self, *arguments: object, clear_cache: bool = False) -> CommandResult:
        return self.run_command(*HMMHTR_COMMAND, *arguments, clear_cache=clear_cache)


def time_call[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `function`, and its CPU time in seconds."""
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def print_comparison(task: str, peer_name: str, peer_cost: float, hmmhtr_cost: float, unit: str) -> None:
    """Print a Markdown table row with both costs and their ratio."""
    ratio = peer_cost / hmmhtr_cost
    print(f"| {task} | {peer_name}: {peer_cost:.4g} {unit} | {hmmhtr_cost:.4g} {unit} | {ratio:.2f} |", flush=True)


def format_growth(small: CommandResult, large: CommandResult) -> str:
    """Return two Markdown table cells: the time and the memory of `small`, each with its factor in `large`."""
    time_cell = f"{small.cpu_seconds:.1f} s, x{large.cpu_seconds / small.cpu_seconds:.1f}"
    return f"{time_cell} | {small.peak_megabytes:.0f} MB, x{large.peak_megabytes / small.peak_megabytes:.1f}"
