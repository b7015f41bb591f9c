"""Queries of a probabilistic inverted index for keyword spotting. They require no model."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hmmhtr.common.files import PathLike, require_path
from hmmhtr.data.results import Box
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats.delimited import format_tsv
from hmmhtr.formats.result_tables import HIT_HEADER
from hmmhtr.lm.tokenization import split_symbols
from hmmhtr.spotting.index_file import APPLICATION_ID, FORMAT_VERSION, PackedSamples
from hmmhtr.spotting.terms import extract_terms

EDIT_DISCOUNT = 0.02  # the factor on an indexed term's probability for each edit between it and the query
NEGLIGIBLE_SCORE = 1e-6
DEFAULT_MIN_SCORE = 0.01

_LIST_PARAMETER = "(SELECT value FROM json_each(?))"


class Hit(NamedTuple):
    query: str
    id: str
    score: float  # the probability that the line contains the query
    text: str  # the line's best hypothesis
    box: Box  # of the query's words, in the most probable text that has them


class _Match(NamedTuple):
    score: float
    box: Box


def format_hits(hits: Iterable[Hit]) -> Iterator[str]:
    """Yield the TSV rows of `hits`."""
    return format_tsv([HIT_HEADER, *((hit.query, hit.id, f"{hit.score:.6g}", hit.text, *hit.box) for hit in hits)])


class Index:
    """Read-only access to the index file at `path`."""

    def __init__(self, path: PathLike) -> None:
        self._uri = f"{require_path(path).absolute().as_uri()}?mode=ro"
        self.path = Path(path)
        if self._fetch_rows("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise self._create_format_error()

    @property
    def source_fingerprint(self) -> str:
        """The fingerprint of the model and the data."""
        return self._fetch_rows("SELECT source FROM about")[0][0]

    @property
    def skipped(self) -> list[tuple[str, str, str]]:
        return self._fetch_rows("SELECT * FROM skipped")

    def search(self, query: str, *, match_case: bool = False, min_score: float = DEFAULT_MIN_SCORE) -> list[Hit]:
        """Return the lines that contain the word or phrase `query` with a probability of `min_score`, best first."""
        if self._fetch_rows("PRAGMA user_version") != [(FORMAT_VERSION,)]:
            raise InputError(f"{self.path} is an index of another version of hmmhtr. Build it again.")
        query_terms = extract_terms(normalize_text(query), match_case=match_case)
        if not query_terms:
            raise InputError(f"the query '{query}' has no letter or digit.")
        is_phrase = len(query_terms) > 1 or match_case
        all_matches = self._match_phrase(query_terms, match_case) if is_phrase else self._match_term(query_terms[0])
        matches = {line: match for line, match in all_matches if match.score >= max(min_score, NEGLIGIBLE_SCORE)}
        rows = self._fetch_rows(f"SELECT * FROM lines WHERE line IN {_LIST_PARAMETER}", list(matches))
        hits = (
            Hit(query, line_id, min(matches[line].score, 1), text, matches[line].box) for line, line_id, text in rows
        )
        return sorted(hits, key=lambda hit: -hit.score)

    def describe_limitation(self, query: str, *, match_case: bool = False) -> str | None:
        """Return why the model cannot output `query` in any line, or None if it can."""
        ((symbols, has_closed_vocabulary),) = self._fetch_rows("SELECT symbols, has_closed_vocabulary FROM about")
        terms = extract_terms(normalize_text(query), match_case=match_case)
        known_symbols = set(split_symbols(" ".join(extract_terms(symbols, match_case=match_case))))
        lexicon_sql = f"SELECT term FROM lexicon WHERE has_case = {match_case:d} AND term IN {_LIST_PARAMETER}"
        known_terms = {term for (term,) in self._fetch_rows(lexicon_sql, terms)}
        if missing_symbols := sorted({symbol for term in terms for symbol in split_symbols(term)} - known_symbols):
            reason = f"its alphabet lacks {format_truncated_list(map(repr, missing_symbols))}"
        elif has_closed_vocabulary and (missing_terms := [term for term in terms if term not in known_terms]):
            reason = f"its lexicon lacks {format_truncated_list(map(repr, missing_terms))}"
        else:
            return None
        return f"The model cannot find '{query}' at all: {reason}. So the absence of hits says nothing about the text."

    def _match_term(self, query_term: str) -> Iterator[tuple[int, _Match]]:
        """Yield the index of each line that may contain `query_term`, and the match.

        A lattice contains a limited number of spellings, so inexact matches also score: a term with posterior p at
        edit distance d > 0 adds p (1 - p) EDIT_DISCOUNT^d, which is largest for uncertain terms.
        """
        max_distance = min(len(query_term) // 3, 3)
        similar_terms = process.extract(
            query_term, self._vocabulary, scorer=Levenshtein.distance, score_cutoff=max_distance, limit=None
        )
        distances = {term: distance for term, distance, _ in similar_terms}
        rows = self._fetch_rows(f"SELECT * FROM terms WHERE term IN {_LIST_PARAMETER}", list(distances))
        matches_by_line = defaultdict[int, list[_Match]](list)
        for term, line_index, posterior, *box in rows:
            distance = distances[term]
            score = posterior * (EDIT_DISCOUNT**distance * (1 - posterior) if distance else 1)
            matches_by_line[line_index].append(_Match(score, Box(*box)))
        for line_index, matches in matches_by_line.items():
            yield line_index, _Match(sum(match.score for match in matches), max(matches).box)

    def _match_phrase(self, query_terms: list[str], match_case: bool) -> Iterator[tuple[int, _Match]]:
        """Yield each line's index, and the summed posterior of its texts that contain `query_terms` in sequence."""
        folded_terms = list(set(extract_terms(" ".join(query_terms))))
        candidates_sql = (
            f"SELECT line FROM terms WHERE term IN {_LIST_PARAMETER} "
            f"GROUP BY line HAVING count(*) = {len(folded_terms)}"
        )
        phrase = f" {' '.join(query_terms)} "
        for line_index, content in self._fetch_rows(
            f"SELECT * FROM samples WHERE line IN ({candidates_sql})", folded_terms
        ):
            samples, score, box = msgspec.json.decode(content, type=PackedSamples), 0.0, None
            terms_by_word = [extract_terms(word, match_case=match_case) for word, _ in samples.words]
            for probability, word_indices in samples.texts:
                text = f" {' '.join(term for index in word_indices for term in terms_by_word[index])} "
                if (offset := text.find(phrase)) >= 0:
                    score += probability
                    boxes = [samples.words[index][1] for index in word_indices for _ in terms_by_word[index]]
                    box = box or Box.enclose(boxes[text.count(" ", 0, offset) :][: len(query_terms)])
            if box:
                yield line_index, _Match(score, box)

    @cached_property
    def _vocabulary(self) -> list[str]:
        return [term for (term,) in self._fetch_rows("SELECT term FROM vocabulary")]

    def _fetch_rows(self, sql: str, *list_parameters: list) -> list[tuple]:
        """Execute `sql` on a new connection, so that no file stays open and calls are thread-safe."""
        try:
            with closing(sqlite3.connect(self._uri, uri=True)) as database:
                return database.execute(sql, list(map(json.dumps, list_parameters))).fetchall()
        except sqlite3.DatabaseError:
            raise self._create_format_error() from None

    def _create_format_error(self) -> InputError:
        return InputError(f"{self.path} is not an hmmhtr index, or is corrupt. Delete it, or pass a different path.")
