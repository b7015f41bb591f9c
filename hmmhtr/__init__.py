"""A Gaussian-mixture HMM handwriting recognizer. docs/python.md shows how to use it."""

import os
lazy import tempfile

lazy from hmmhtr import textbook
lazy from hmmhtr.api import Recognizer, adapt, build_index, load, rank, train, tune
lazy from hmmhtr.corpus.reader import read_corpus
lazy from hmmhtr.data.lines import Corpus, Line
lazy from hmmhtr.data.results import Reading
lazy from hmmhtr.errors import InputError
lazy from hmmhtr.evaluation.scoring import evaluate
lazy from hmmhtr.evaluation.significance import compare
lazy from hmmhtr.spotting.index import Index

__version__ = "0.2.0"
__all__ = [
    "Corpus",
    "Index",
    "InputError",
    "Line",
    "Reading",
    "Recognizer",
    "adapt",
    "build_index",
    "compare",
    "evaluate",
    "load",
    "rank",
    "read_corpus",
    "textbook",
    "train",
    "tune",
]


def _redirect_kernel_cache() -> None:
    """Give numba a private directory in the two cases where its own choice for a read-only installation is bad.

    It would store its pickles under XDG_CACHE_HOME, which may be on a shared disk, and fail if that is not writable.
    """
    home = os.path.expanduser("~")  # noqa: PTH111
    is_home_writable = os.access(home, os.W_OK)
    if "NUMBA_CACHE_DIR" not in os.environ and ("XDG_CACHE_HOME" in os.environ or not is_home_writable):
        os.environ["NUMBA_CACHE_DIR"] = (
            f"{home}/.cache/numba" if is_home_writable else tempfile.mkdtemp(prefix="hmmhtr-")
        )


if not os.access(__path__[0], os.W_OK):
    _redirect_kernel_cache()
