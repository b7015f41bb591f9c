"""Check that `train` and `recognize` write identical files when killed and resumed, or run concurrently on a cache."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from hmmhtr.common.output_log import LOG_NAME

SIGKILL_COUNT = 20
SIGKILLS_PER_SIGINT = 4
REFERENCE_NAME = "reference"  # the output file of the uninterrupted run


def start_process(arguments: list[object], output_path: Path, cache_name: str) -> subprocess.Popen:
    """Start hmmhtr with `arguments`. Its cache is the directory `cache_name` beside `output_path`."""
    command = [sys.executable, "-m", "hmmhtr", *map(str, arguments), "--jobs", "1", "-o", str(output_path)]
    environment = os.environ | {"XDG_CACHE_HOME": str(output_path.parent / cache_name)}
    return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)


def interrupt_process(process: subprocess.Popen, timeout: float, stop_signal: signal.Signals) -> float | None:
    """Send `stop_signal` after `timeout` seconds. Return the seconds until exit, or None if `process` ended earlier."""
    with suppress(subprocess.TimeoutExpired):
        if exit_status := process.wait(timeout):
            sys.exit(f"{process.args!r} exited with status {exit_status}.")
        return None
    process.send_signal(stop_signal)
    start_time = time.perf_counter()
    process.wait()
    return time.perf_counter() - start_time


def report_recovery(arguments: list[object], output_directory: Path) -> None:
    """Compare the outputs of interrupted and of concurrent runs of `arguments` with that of an uninterrupted run."""
    output_directory.mkdir()
    reference_path = output_directory / REFERENCE_NAME
    start_time = time.perf_counter()
    start_process(arguments, reference_path, "reference-cache").wait()
    reference_seconds = time.perf_counter() - start_time
    expected_bytes = reference_path.read_bytes()

    output_path = output_directory / "resumed"
    sigkill_count = 0
    sigint_latencies: list[float] = []
    matches = []
    while sigkill_count < SIGKILL_COUNT:
        is_sigint = SIGKILLS_PER_SIGINT * len(sigint_latencies) < sigkill_count
        process = start_process(arguments, output_path, "cache")
        timeout = random.uniform(0.5, reference_seconds / 2)
        latency = interrupt_process(process, timeout, signal.SIGINT if is_sigint else signal.SIGKILL)
        if latency is not None:
            if is_sigint:
                sigint_latencies.append(latency)
            else:
                sigkill_count += 1
        if output_path.exists():
            matches.append(output_path.read_bytes() == expected_bytes)
            output_path.unlink()
    start_process(arguments, output_path, "cache").wait()
    matches.append(output_path.read_bytes() == expected_bytes)
    print(
        f"{arguments[0]}, {reference_seconds:.0f} s uninterrupted: "
        f"after {sigkill_count} SIGKILLs, {sum(matches)} of {len(matches)} outputs are identical"
    )
    print(f"  {len(sigint_latencies)} SIGINTs: exit within {max(sigint_latencies):.2f} s")

    concurrent_paths = [output_directory / "concurrent1", output_directory / "concurrent2"]
    for process in [start_process(arguments, path, "shared-cache") for path in concurrent_paths]:
        process.wait()
    match_count = sum(path.read_bytes() == expected_bytes for path in concurrent_paths)
    print(f"  concurrent runs: {match_count} of 2 outputs are identical")
    temp_names = [path.name for path in output_directory.glob(".*") if path.name != LOG_NAME]
    print(f"  remaining temporary files: {temp_names}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to `hmmhtr train`.")
    parser.add_argument("train", type=Path)
    parser.add_argument("val", type=Path)
    parser.add_argument("lines", type=Path, help="the corpus to recognize")
    options, train_options = parser.parse_known_args()
    random.seed(0)
    # A background job ignores SIGINT, and its child processes would inherit that disposition.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as temp_directory:
        training_directory = Path(temp_directory, "train")
        report_recovery(["train", options.train, "--val", options.val, *train_options], training_directory)
        report_recovery(
            ["recognize", training_directory / REFERENCE_NAME, options.lines, "--format", "jsonl"],
            Path(temp_directory, "recognize"),
        )


if __name__ == "__main__":
    main()
