"""Writing the SQLite file of a keyword index. It is built on disk, so its size is not limited by memory."""

import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from hmmhtr.common.files import PathLike, open_atomic
from hmmhtr.data.results import Reading, TextSample
from hmmhtr.execution.cache import get_cache_directory
from hmmhtr.spotting.terms import extract_terms

APPLICATION_ID, FORMAT_VERSION = int.from_bytes(b"HHI1"), 2

# A row of `samples` has the JSON of `PackedSamples`. A row of `terms` has the box of the term's most probable text.
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE about (source, symbols, has_closed_vocabulary);
CREATE TABLE lexicon (has_case, term, PRIMARY KEY (has_case, term)) WITHOUT ROWID;
CREATE TABLE vocabulary (term PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE lines (line INTEGER PRIMARY KEY, id, text);
CREATE TABLE samples (line INTEGER PRIMARY KEY, samples);
CREATE TABLE skipped (file, id, reason);
CREATE TABLE terms (term, line, probability, left, top, right, bottom, PRIMARY KEY (term, line)) WITHOUT ROWID;
CREATE TEMPORARY TABLE unsorted_terms AS SELECT * FROM terms;
"""


class PackedSamples(NamedTuple):
    words: list[tuple[str, list[int]]]  # the distinct words, each with its box
    texts: list[tuple[float, list[int]]]  # the probability and the word indices of each text, most probable first


class ModelVocabulary(NamedTuple):
    """What the model can output at all."""

    symbols: Collection[str]
    lexicon: Collection[str] | None  # None if it can spell other words too


def write_index(
    path: PathLike,
    source_fingerprint: str,
    vocabulary: ModelVocabulary,
    readings: Iterable[Reading],
    skipped: Iterable[tuple[str, str, str]],
) -> None:
    """Write the `samples` of each of `readings` to `path`. `skipped` is read after them."""
    with tempfile.TemporaryDirectory(dir=get_cache_directory()) as directory:
        with closing(sqlite3.connect(database_path := Path(directory, "index"))) as database:
            database.executescript(_SCHEMA)
            about = source_fingerprint, " ".join(vocabulary.symbols), vocabulary.lexicon is not None
            database.execute("INSERT INTO about VALUES (?, ?, ?)", about)
            for has_case in (False, True):
                terms = sorted(set(extract_terms(" ".join(vocabulary.lexicon or ()), match_case=has_case)))
                database.executemany("INSERT INTO lexicon VALUES (?, ?)", ((has_case, term) for term in terms))
            for line_index, reading in enumerate(readings):
                samples = _pack_samples(reading.samples)
                database.execute("INSERT INTO lines VALUES (?, ?, ?)", [line_index, reading.id, reading.text])
                database.execute("INSERT INTO samples VALUES (?, ?)", [line_index, msgspec.json.encode(samples)])
                term_rows = ((term, line_index, *values) for term, *values in _iter_terms(samples))
                database.executemany("INSERT INTO unsorted_terms VALUES (?, ?, ?, ?, ?, ?, ?)", term_rows)
            database.executemany("INSERT INTO skipped VALUES (?, ?, ?)", skipped)
            database.execute("INSERT INTO terms SELECT * FROM unsorted_terms ORDER BY term, line")
            database.execute("INSERT INTO vocabulary SELECT DISTINCT term FROM terms")
            database.commit()
        with database_path.open("rb") as source, open_atomic(path) as file:
            shutil.copyfileobj(source, file)


def _pack_samples(samples: Sequence[TextSample]) -> PackedSamples:
    word_indices: dict[tuple[str, tuple[int, ...]], int] = {}
    texts = []
    for text, probability, boxes in samples:
        words = zip(text.split(), map(tuple, boxes.tolist()), strict=True)
        texts.append((probability, [word_indices.setdefault(word, len(word_indices)) for word in words]))
    return PackedSamples([(word, list(box)) for word, box in word_indices], texts)


def _iter_terms(samples: PackedSamples) -> Iterator[tuple[str, float, int, int, int, int]]:
    """Yield each term, the summed probability of the texts that have it, and its box in the first of them."""
    terms_by_word = [extract_terms(word) for word, _ in samples.words]
    probabilities, boxes = dict[str, float](), dict[str, list[int]]()
    for probability, word_indices in samples.texts:
        for term, word_index in {term: i for i in reversed(word_indices) for term in terms_by_word[i]}.items():
            probabilities[term] = probabilities.get(term, 0) + probability
            boxes.setdefault(term, samples.words[word_index][1])
    for term, (left, top, right, bottom) in boxes.items():
        yield term, probabilities[term], left, top, right, bottom
