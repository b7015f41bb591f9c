"""Comparing whole commands with those of an earlier release, which is installed in another environment."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measurement import HMMHTR_COMMAND, CommandResult, CommandRunner, print_comparison

import hmmhtr

ONE_LINE_REPEAT_COUNT = 7
# As after `pip install .`: with the extra `neural`, the demo would also train a network.
_DEMO_SCRIPT = "import sys; sys.modules['torch'] = None; from hmmhtr.cli import main; main()"

type Measure = Callable[[Path, Path], tuple[float, str]]  # from a Python and a directory to CPU seconds and a note


def compare_with_release(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Compare `run`, and `recognize` with the model that each version has trained."""
    corpus = hmmhtr.read_corpus(options.val)

    def run_command(python: Path, *arguments: object) -> CommandResult:
        return runner.run_command(python, *HMMHTR_COMMAND[1:], *arguments, "--jobs", 1, clear_cache=True)

    def measure_run(python: Path, directory: Path) -> tuple[float, str]:
        text_option = ["--text", options.text] if options.text else []
        result = run_command(python, "run", options.train, "--val", options.val, *text_option, "--out", directory)
        metrics = json.loads((directory / "results.json").read_text("utf-8"))["val"]
        megabytes = (directory / "model.hmmhtr").stat().st_size / 1e6
        return result.cpu_seconds, f"CER {metrics['cer']:.2%}, WER {metrics['wer']:.2%}, a model of {megabytes:.0f} MB"

    def measure_recognition(*flags: str) -> Measure:
        def measure(python: Path, directory: Path) -> tuple[float, str]:
            result = run_command(python, "recognize", directory / "model.hmmhtr", options.val, *flags)
            (directory / "readings.tsv").write_text(result.stdout, "utf-8")
            metrics = json.loads(
                runner.run_hmmhtr("evaluate", options.val, directory / "readings.tsv", "--json").stdout
            )
            return result.cpu_seconds, f"CER {metrics['cer']:.2%}, WER {metrics['wer']:.2%}"

        return measure

    def measure_one_line(python: Path, directory: Path) -> tuple[float, str]:
        """The first call stores the search graph in the cache."""
        command = python, *HMMHTR_COMMAND[1:], "recognize", directory / "model.hmmhtr", corpus[0].image
        return statistics.median(runner.run_command(*command).cpu_seconds for _ in range(ONE_LINE_REPEAT_COUNT)), ""

    _compare_versions(runner, options, "`run`", measure_run)
    _compare_versions(runner, options, "`recognize`", measure_recognition())
    _compare_versions(runner, options, "`recognize --fast`", measure_recognition("--fast"))
    if not corpus[0].region:
        _compare_versions(runner, options, "`recognize` of one line", measure_one_line)


def compare_demos(runner: CommandRunner, options: argparse.Namespace) -> None:
    def measure_demo(python: Path, directory: Path) -> tuple[float, str]:
        with tempfile.TemporaryDirectory() as kernel_directory:
            command = "env", f"NUMBA_CACHE_DIR={kernel_directory}", python, "-P", "-c", _DEMO_SCRIPT
            return runner.run_command(*command, "demo", "--out", f"{directory}-demo", clear_cache=True).cpu_seconds, ""

    _compare_versions(runner, options, "`demo`, compiling included", measure_demo)


def _compare_versions(runner: CommandRunner, options: argparse.Namespace, task: str, measure: Measure) -> None:
    release_seconds, release_note = measure(options.release, runner.working_directory / "release")
    seconds, note = measure(Path(sys.executable), runner.working_directory / "current")
    print_comparison(f"{task} {note}".strip(), f"the release {release_note}".strip(), release_seconds, seconds, "s")
