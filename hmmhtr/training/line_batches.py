"""Batches of training lines, whose normalized images are stored in the cache rather than in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, groupby
from typing import NamedTuple

import numpy as np

from hmmhtr.corpus.fingerprints import verify_fingerprint
from hmmhtr.data.bidi import to_scan_order
from hmmhtr.data.lines import Line
from hmmhtr.estimation.shards import Sample
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.executor import Executor
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.recognition.preprocessing import preprocess_lines
from hmmhtr.settings import Settings

MAX_BATCH_SIZE = 200  # lines
MIN_BATCH_COUNT = 8
MAX_RUN_LENGTH = 12  # consecutive lines of a page in one batch, so that the page is decoded once for them


def partition_round_robin(lines: Sequence[Line]) -> list[list[int]]:
    """Return the line indices of each batch. Round-robin assignment makes the first batches a sample of all writers."""
    batch_count = min(max(MIN_BATCH_COUNT, 2 * math.ceil(len(lines) / (2 * MAX_BATCH_SIZE))), len(lines))
    run_length = min(1 + len(lines) // (8 * batch_count or 1), MAX_RUN_LENGTH)
    pages = groupby(range(len(lines)), lambda index: lines[index].page if lines[index].region else index)
    runs = [run for _, indices in pages for run in batched(indices, run_length, strict=False)]
    return [list(chain.from_iterable(runs[batch_index::batch_count])) for batch_index in range(batch_count)]


class TrainingLine(NamedTuple):
    line: Line
    ink: np.ndarray  # the normalized image
    words: list[str]  # in scan order


class BatchStatus(NamedTuple):
    frame_count: int
    skip_reasons: dict[int, str]  # by the index of each unusable line


class _NormalizedBatch(NamedTuple):
    inks: dict[int, np.ndarray]  # by the index of each usable line
    skip_reasons: dict[int, str]


@dataclass(frozen=True, eq=False)
class LineBatch:
    """A `SampleSource`."""

    lines: list[Line]
    settings: Settings  # only those that normalization depends on
    fingerprint: str  # of the lines
    frame_count: int = 0

    @property
    def key(self) -> str:
        return hash_values("ink", self.fingerprint, self.settings)

    def check_lines(self) -> BatchStatus:
        inks, skip_reasons = self._load_normalized()
        return BatchStatus(sum(ink.shape[1] for ink in inks.values()), skip_reasons)

    def iter_usable_lines(self) -> Iterator[TrainingLine]:
        for index, ink in self._load_normalized().inks.items():
            text = self.lines[index].text or ""
            yield TrainingLine(
                self.lines[index], ink, (to_scan_order(text) if self.settings.direction == "rtl" else text).split()
            )

    def load_samples(self, alphabet: Alphabet) -> list[Sample]:
        return [Sample(line.id, ink, alphabet.encode_line(words)) for line, ink, words in self.iter_usable_lines()]

    def _load_normalized(self) -> _NormalizedBatch:
        return load_or_compute_entry(self.key, self._normalize_lines, must_persist=True)

    def _normalize_lines(self) -> _NormalizedBatch:
        batch = _NormalizedBatch({}, {})
        for index, preprocessed in enumerate(preprocess_lines(self.lines, self.settings, Executor(1), "")):
            if preprocessed.normalized is None:
                batch.skip_reasons[index] = preprocessed.unusable_reason
            elif not preprocessed.line.text:
                batch.skip_reasons[index] = "its transcript is empty"
            else:
                batch.inks[index] = preprocessed.normalized.ink
        verify_fingerprint(self.lines, self.fingerprint)
        return batch
