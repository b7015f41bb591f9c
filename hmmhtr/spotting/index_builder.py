"""Recognizing a collection once, to build its keyword index."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hmmhtr.common.files import PathLike
from hmmhtr.data.lines import Line, SkippedItem
from hmmhtr.data.results import Reading, TextSample, require_usable_result
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.batch import recognize_batch
from hmmhtr.recognition.line_recognition import RecognitionOptions
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.spotting.index import Index
from hmmhtr.spotting.index_file import ModelVocabulary, write_index

SAMPLE_COUNT = 1000  # paths sampled from each lattice


def index_lines(
    system: RecognitionSystem, lines: Sequence[Line], path: PathLike, executor: Executor, fingerprint: str = ""
) -> Index:
    """Save the posterior probability of each text of each of `lines` in the index file `path`."""
    skipped: list[SkippedItem] = []

    def iter_readings() -> Iterator[Reading]:
        page_results = recognize_batch(system, lines, RecognitionOptions(sample_count=SAMPLE_COUNT), executor)
        for page_result in require_usable_result(page_results):
            skipped.extend(page_result.skipped)
            yield from map(_add_best_text, page_result.readings)

    language_model = system.language_model
    is_closed = language_model.unit == "word" and not language_model.oov_model
    vocabulary = ModelVocabulary(system.optical_model.alphabet.symbols, language_model.lexicon if is_closed else None)
    write_index(path, fingerprint, vocabulary, iter_readings(), skipped)
    return Index(path)


def _add_best_text(reading: Reading) -> Reading:
    """Context across lines can choose a text that no sample has. A line without a lattice has only that text."""
    if not reading.words or any(sample.text == reading.text for sample in reading.samples):
        return reading
    text, boxes = " ".join(word.text for word in reading.words), np.array([word.box for word in reading.words])
    return replace(
        reading, samples=(*reading.samples, TextSample(text, 1 / SAMPLE_COUNT if reading.samples else 1, boxes))
    )
