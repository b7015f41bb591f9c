"""Forced alignment of a known text with its line: word boxes, and an alignment score."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from hmmhtr.data.bidi import map_scan_indices
from hmmhtr.data.lines import Line
from hmmhtr.data.results import Box, Character, Reading, Word
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forced_alignment import ForcedAlignment, force_align
from hmmhtr.lm.tokenization import split_symbols
from hmmhtr.recognition.bounding_boxes import compute_word_boxes
from hmmhtr.recognition.preprocessing import LinePreprocessor, PreprocessedLine
from hmmhtr.recognition.system import RecognitionSystem

ALIGNMENT_FAILED = "its transcript is too long for its image, or has no symbol that the model knows"


def align_lines(system: RecognitionSystem, lines: Iterable[Line], executor: Executor) -> list[Reading]:
    preprocessor = LinePreprocessor(system.settings)
    return list(executor.map(lambda line: align_line(system, preprocessor(line)), list(lines), "Aligning"))


def align_line(system: RecognitionSystem, preprocessed: PreprocessedLine) -> Reading:
    """Return the words of the line's transcript. The score is its log likelihood minus the best path's, per frame."""
    line = preprocessed.line
    text = system.settings.apply_rules(line.text) if line.text else None
    failed_reading = Reading(line.id, line.text or "", image_size=preprocessed.page_size)
    if not text:
        return replace(failed_reading, problem="it has no transcript")
    if preprocessed.normalized is None:
        return replace(failed_reading, problem=preprocessed.unusable_reason)
    scores = system.score_line(preprocessed)
    alignment = force_align(system.optical_model, scores, system.to_scan_order(text).split())
    if alignment is None:
        return replace(failed_reading, problem=ALIGNMENT_FAILED)
    decoding = system.decode(scores)
    best_score = (
        max(float(decoding.path["optical"].sum()), alignment.score) if decoding.score > -np.inf else alignment.score
    )
    words = _create_words(system, preprocessed, text, alignment)
    return Reading(line.id, text, words, (alignment.score - best_score) / scores.frame_count, preprocessed.page_size)


def locate_words(
    system: RecognitionSystem, preprocessed: PreprocessedLine, text: str, scores: EmissionScores | None = None
) -> tuple[Word, ...]:
    """Return the words of `text` with their boxes, or none if `text` cannot be aligned with the line."""
    if preprocessed.normalized is None:
        return ()
    scores = scores or system.score_line(preprocessed)
    alignment = force_align(system.optical_model, scores, system.to_scan_order(text).split())
    return _create_words(system, preprocessed, text, alignment) if alignment else ()


def _create_words(
    system: RecognitionSystem, line: PreprocessedLine, text: str, alignment: ForcedAlignment
) -> tuple[Word, ...]:
    assert line.normalized and line.page_size and line.to_page is not None
    scanned_text = system.to_scan_order(text)
    words = compute_word_boxes(
        system.optical_model, alignment, scanned_text.split(), line.normalized, line.to_page, line.page_size
    )
    return tuple(words if scanned_text == text else _reorder_words(words, scanned_text, text))


def _reorder_words(scanned_words: list[Word], scanned_text: str, text: str) -> list[Word]:
    """Return the words of `text`, in logical order, with the boxes that their symbols have in scan order."""
    scanned_symbols, symbols = split_symbols(scanned_text), split_symbols(text)
    scanned_indices = (index for index, symbol in enumerate(scanned_symbols) if symbol != " ")
    boxes = dict(
        zip(scanned_indices, (character.box for word in scanned_words for character in word.characters), strict=True)
    )
    words = []
    for is_space, group in groupby(
        zip(symbols, map_scan_indices(symbols, scanned_symbols), strict=True), lambda pair: pair[0] == " "
    ):
        if not is_space:
            characters = tuple(Character(symbol, boxes.get(index) or scanned_words[0].box) for symbol, index in group)
            words.append(
                Word(
                    "".join(character.text for character in characters),
                    Box.enclose(character.box for character in characters),
                    characters,
                )
            )
    return words
