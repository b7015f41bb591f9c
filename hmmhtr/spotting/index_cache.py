"""Reusing a keyword index while its model and its data are unchanged."""

from collections.abc import Callable, Mapping
from pathlib import Path

from hmmhtr.common.output_log import hash_file
from hmmhtr.corpus.fingerprints import hash_lines
from hmmhtr.data.lines import Corpus
from hmmhtr.execution.cache import get_cache_directory
from hmmhtr.execution.executor import Executor
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.spotting.index import Index
lazy from hmmhtr.recognition.system import RecognitionSystem
lazy from hmmhtr.spotting.index_builder import index_lines


def load_or_build_index(
    model_path: Path,
    load_system: Callable[[Path], RecognitionSystem],
    corpus: Corpus,
    overrides: Mapping[str, object],
    path: Path | None,
    executor: Executor,
) -> Index:
    """Return the index at `path`, or else in the cache. It is rebuilt if the content of any input has changed."""
    fingerprint = hash_values(hash_file(model_path), hash_lines(corpus), overrides)
    path = path or get_cache_directory() / "indexes" / f"{hash_values(model_path, [line.id for line in corpus])}.sqlite"
    if path.exists() and (index := Index(path)).source_fingerprint == fingerprint:
        return index
    return index_lines(load_system(model_path).with_settings(**overrides), corpus, path, executor, fingerprint)
