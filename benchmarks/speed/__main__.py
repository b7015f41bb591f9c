"""Time hmmhtr and its peers in one run, and print the ratio of each peer's cost to hmmhtr's.

Costs are CPU time on one thread with compiled kernels, except for `threads` and `start`, which use wall time.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import comparisons
import kaldi
import large_index
import large_inputs
import line_count_growth
import release
import scaling
from measurement import CommandRunner

BENCHMARKS = {
    "kaldi": kaldi.compare_with_kaldi,
    "demo": release.compare_demos,
    "release": release.compare_with_release,
    "hmmlearn": comparisons.compare_with_hmmlearn,
    "lmplz": comparisons.compare_with_lmplz,
    "kraken": comparisons.compare_with_kraken,
    "threads": comparisons.compare_thread_counts,
    "start": comparisons.compare_startup_times,
    "lines": line_count_growth.measure_line_count_growth,
    "growth": scaling.measure_scaling,
    "index": large_index.measure_large_index,
    "skimage": comparisons.compare_with_skimage,
    "scoring": large_inputs.measure_scoring,
    "pdf": large_inputs.measure_pdf_memory,
    "limits": large_inputs.measure_refusals,
}
# A benchmark that is not listed requires only --model.
REQUIRED_OPTIONS = {"kaldi": ["model", "lm"], "lmplz": ["text"], "kraken": ["kraken"], "growth": ["model", "text"]}
REQUIRED_OPTIONS |= {name: [] for name in ("skimage", "scoring", "limits", "lines", "index")}
REQUIRED_OPTIONS |= {name: ["release"] for name in ("demo", "release")}
REQUIRED_PROGRAMS = {"kaldi": ["gmm-decode-faster"], "lmplz": ["lmplz"]}


def parse_path(text: str) -> Path:
    """Return an absolute path, because the commands run in a temporary directory."""
    return Path(text).absolute()


def parse_beams(text: str) -> list[float]:
    return list(map(float, text.split(",")))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("train", type=parse_path, help="the training lines")
    parser.add_argument("val", type=parse_path, help="the validation lines")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--model", type=parse_path, help="a model trained on these lines with the preset `strong`")
    parser.add_argument("--lm", type=parse_path, help="an n-gram model in ARPA format")
    parser.add_argument("--text", type=parse_path, help="a large text corpus")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="`threads` trains on every Nth line")
    parser.add_argument("--release", type=parse_path, metavar="PYTHON", help="a Python that has an earlier hmmhtr")
    parser.add_argument(
        "--plot", type=parse_path, default="speed.png", help="the output file for the plot of WER against time"
    )
    group = parser.add_argument_group("The comparison with Kaldi")
    group.add_argument("--kaldi-directory", type=parse_path, help="keeps Kaldi's models and measurements for resuming")
    group.add_argument(
        "--kaldi-schedules", type=float, nargs="+", default=[0.25, 1], help="fractions of its iterations"
    )
    group.add_argument("--kaldi-penalty", type=float, default=2, help="its insertion penalty")
    group.add_argument("--kaldi-beams", type=float, nargs="*", default=[14, 10, 9, 8, 7], help="besides 12")
    group.add_argument(
        "--kaldi-passes", type=parse_beams, nargs="+", default=[[8, 10], [8, 8, 13]], metavar="BEAM,BEAM"
    )
    group.add_argument(
        "--short-schedule", nargs="*", default=["gaussians=8", "final_passes=1"], help="hmmhtr's settings for it"
    )
    group.add_argument("--beams", type=float, nargs="+", default=[7, 8, 8.5, 9, 10, 11, 13], help="hmmhtr's")
    group.add_argument("--adapted-beams", type=float, nargs="+", default=[8, 10, 13], help="hmmhtr's, with adaptation")
    parser.add_argument(
        "--kraken", nargs=4, type=parse_path, metavar=("KRAKEN_PYTHON", "KRAKEN_MODEL", "HMMHTR_MODEL", "LINES")
    )
    return parser.parse_args()


def find_missing_requirements(benchmark_name: str, options: argparse.Namespace) -> list[str]:
    option_names = REQUIRED_OPTIONS.get(benchmark_name, ["model"])
    programs = REQUIRED_PROGRAMS.get(benchmark_name, [])
    missing_options = [f"--{name}" for name in option_names if not getattr(options, name)]
    return missing_options + [f"{program} on the PATH" for program in programs if not shutil.which(program)]


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["XDG_CACHE_HOME"] = temp_directory
        for name in options.only:
            if missing_requirements := find_missing_requirements(name, options):
                print(f"{name}: skipped, because it requires {' and '.join(missing_requirements)}.")
            else:
                (directory := Path(temp_directory, name)).mkdir()
                BENCHMARKS[name](CommandRunner(directory), options)


if __name__ == "__main__":
    main()
