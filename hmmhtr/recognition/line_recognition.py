"""Recognizing preprocessed lines: the search, then the optional outputs that `RecognitionOptions` selects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from hmmhtr.data.results import Alternative, LineResult, PageResult, Reading, Word, join_readings
from hmmhtr.decoding.confidence import compute_confidences
from hmmhtr.decoding.ctc_rescoring import rescore_with_ctc
from hmmhtr.decoding.error_analysis import is_search_error
from hmmhtr.decoding.line_context import CANDIDATE_COUNT, rescore_paragraph
from hmmhtr.decoding.nbest import NbestEntry, extract_nbest, merge_reranked
from hmmhtr.decoding.rescoring import Rescorer
from hmmhtr.decoding.second_pass import rescore_nbest_lists
from hmmhtr.decoding.word_cache import apply_word_cache
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.hybrid import HybridScorer
from hmmhtr.hmm.model import FrameScorer
from hmmhtr.lm.tokenization import is_punctuation
from hmmhtr.recognition.lattice_sampling import sample_texts
from hmmhtr.recognition.line_alignment import locate_words
from hmmhtr.recognition.line_groups import find_context_groups, merge_into_chunks
from hmmhtr.recognition.preprocessing import EMPTY_OUTLINE, PreprocessedLine, is_single_line
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.recognition.writer_adaptation import adapt_to_writers
from hmmhtr.search.decoder import Decoding
from hmmhtr.search.slf import format_slf


class RecognitionOptions(NamedTuple):
    """The outputs that a reading contains in addition to its text."""

    words: bool = True  # with boxes and confidences
    nbest: int = 0
    rescorer: Rescorer | None = None
    lattices: bool = False
    sample_count: int = 0  # paths to sample from the lattice, for `Reading.samples`
    checks_search_errors: bool = False  # against each line's transcript

    @property
    def needs_lattice(self) -> bool:
        return bool(self.words or self.nbest or self.rescorer or self.lattices or self.sample_count)


class _DecodedLine(NamedTuple):
    decoding: Decoding
    nbest: list[NbestEntry]
    is_search_error: bool | None


def recognize_lines(
    system: RecognitionSystem, inputs: Sequence[PreprocessedLine], options: RecognitionOptions, executor: Executor
) -> list[PageResult]:
    """Return a result for each of `inputs`, after writer adaptation if `settings.adaptation` is set."""
    lines = [line for preprocessed in inputs for line in preprocessed.text_lines]
    models = adapt_to_writers(system, lines, executor)
    readings = iter(recognize_text_lines(system, lines, models, options, executor))
    page_results = []
    for preprocessed in inputs:
        results = [LineResult(line.line, next(readings)) for line in preprocessed.text_lines]
        if preprocessed.detected_lines and is_single_line(preprocessed.line):  # the joined reading keeps the input's id
            reading = join_readings(preprocessed.line.id, PageResult(results).readings, " ")
            results = [LineResult(preprocessed.line, reading)]
        elif preprocessed.detected_lines:
            blank_result = LineResult(
                preprocessed.line, Reading(preprocessed.line.id, image_size=preprocessed.page_size)
            )
            results = [result for result in results if not _is_false_detection(result.reading)] or [blank_result]
        page_results.append(PageResult(results))
    return page_results


def _is_false_detection(reading: Reading) -> bool:
    """Return whether the best path through a detected line has only whitespace and punctuation, as on a stain."""
    return reading.problem in (None, EMPTY_OUTLINE) and all(map(is_punctuation, reading.text.replace(" ", "")))


def recognize_text_lines(
    system: RecognitionSystem,
    lines: Sequence[PreprocessedLine],
    models: Sequence[FrameScorer],
    options: RecognitionOptions,
    executor: Executor,
) -> list[Reading]:
    """Decode each of `lines` with its entry of `models`. Only the lattices of one chunk are in memory at a time."""
    paragraphs = find_context_groups(lines, system.settings)
    indices_with_context = {index for paragraph in paragraphs if len(paragraph) > 1 for index in paragraph}

    def decode_line(index: int) -> _DecodedLine:
        return _decode_line(system, lines[index], models[index], options, index in indices_with_context)

    def rescore_lines(paragraph: list[_DecodedLine]) -> list[_DecodedLine]:
        paragraph = _apply_context(system, paragraph)
        if options.rescorer is None:
            return paragraph
        nbest_lists = rescore_nbest_lists(system, options.rescorer, [line.nbest for line in paragraph])
        return [line._replace(nbest=entries) for line, entries in zip(paragraph, nbest_lists, strict=True)]

    def build_reading(task: tuple[int, _DecodedLine]) -> tuple[int, Reading]:
        index, decoded_line = task
        return index, _build_reading(system, lines[index], models[index], decoded_line, options)

    def recognize_chunk(chunk: list[list[int]]) -> Iterator[tuple[int, Reading]]:
        indices = list(chain.from_iterable(chunk))
        decoded_lines = dict(zip(indices, executor.map(decode_line, indices), strict=True))
        rescored = executor.map(rescore_lines, [[decoded_lines[index] for index in paragraph] for paragraph in chunk])
        return executor.map(build_reading, list(zip(indices, chain.from_iterable(rescored), strict=True)))

    results = chain.from_iterable(map(recognize_chunk, merge_into_chunks(paragraphs)))
    readings = dict(executor.track_progress(results, sum(map(len, paragraphs)), "Recognizing"))
    return [
        readings.get(index) or Reading(line.line.id, image_size=line.page_size, problem=line.problem)
        for index, line in enumerate(lines)
    ]


def _decode_line(
    system: RecognitionSystem,
    line: PreprocessedLine,
    model: FrameScorer,
    options: RecognitionOptions,
    has_context: bool,
) -> _DecodedLine:
    scores, transcript = model.score_frames(system.compute_frames(line)), line.line.text
    ctc_model = model if isinstance(model, HybridScorer) and system.settings.ctc_weight else None
    candidate_count = max(
        CANDIDATE_COUNT if has_context or ctc_model else 0,
        options.rescorer.max_candidate_count if options.rescorer else 0,
    )
    decoding = system.decode(scores, lattice=options.needs_lattice or bool(candidate_count))
    nbest = extract_nbest(system, decoding, max(options.nbest, candidate_count))
    if ctc_model:
        nbest = merge_reranked(rescore_with_ctc(system, ctc_model, nbest[:CANDIDATE_COUNT]), nbest)
    if options.checks_search_errors and transcript and decoding.score > -np.inf:
        return _DecodedLine(decoding, nbest, is_search_error(system, scores, decoding.score, transcript))
    return _DecodedLine(decoding, nbest, None)


def _apply_context(system: RecognitionSystem, paragraph: list[_DecodedLine]) -> list[_DecodedLine]:
    """Return `paragraph` with its n-best lists rescored. A line without a complete path has none, and is skipped."""
    nbest_lists = [line.nbest[:CANDIDATE_COUNT] for line in paragraph if line.nbest]
    if len(nbest_lists) < 2:
        return paragraph
    rescored_lists = iter(rescore_paragraph(system, apply_word_cache(system, nbest_lists)))

    return [
        line._replace(nbest=merge_reranked(next(rescored_lists), line.nbest)) if line.nbest else line
        for line in paragraph
    ]


def _build_reading(
    system: RecognitionSystem,
    line: PreprocessedLine,
    model: FrameScorer,
    decoded_line: _DecodedLine,
    options: RecognitionOptions,
) -> Reading:
    decoding, nbest, search_error = decoded_line
    if nbest and nbest[0].text != system.tokens_to_text(decoding.tokens):
        decoding = decoding._replace(score=nbest[0].score, tokens=nbest[0].tokens)
    reading = Reading(line.line.id, image_size=line.page_size, problem=line.problem, is_search_error=search_error)
    reading = replace(reading, text=system.tokens_to_text(decoding.tokens))
    if decoding.score > -np.inf:
        reading = replace(reading, score=decoding.score)
    if options.words:
        scores = model.score_frames(system.compute_frames(line))
        reading = replace(reading, words=_locate_words_with_confidences(system, line, scores, decoding))
    if options.nbest:
        reading = replace(
            reading, alternatives=tuple(Alternative(entry.text, entry.score) for entry in nbest[: options.nbest])
        )
    if options.sample_count and decoding.lattice:
        reading = replace(reading, samples=sample_texts(system, line, decoding.lattice, options.sample_count))
    if options.lattices and decoding.lattice:
        weights = system.settings.lm_scale, system.token_penalties
        reading = replace(
            reading, lattice="".join(format_slf(reading.id, decoding.lattice, system.decoder.token_names, *weights))
        )
    return reading


def _locate_words_with_confidences(
    system: RecognitionSystem, line: PreprocessedLine, scores: EmissionScores, decoding: Decoding
) -> tuple[Word, ...]:
    words = locate_words(system, line, system.tokens_to_text(decoding.tokens), scores)
    confidences = compute_confidences(system, decoding)
    return tuple(
        word._replace(confidence=round(confidence, 4)) for word, confidence in zip(words, confidences, strict=False)
    )
