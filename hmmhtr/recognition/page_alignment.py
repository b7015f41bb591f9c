"""Pairing the rows of a page's transcript with the lines that are detected on its image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hmmhtr.corpus.discovery import find_transcript_file
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.recognition.preprocessing import LinePreprocessor
from hmmhtr.recognition.system import RecognitionSystem

MIN_SIMILARITY = 0.35  # of a transcript row and a recognized text; unrelated lines have about 0.2


def align_page_transcripts(system: RecognitionSystem, corpus: Corpus, executor: Executor) -> Corpus:
    """Replace each page image that has a transcript file by its lines. A row that matches no line is skipped."""
    pages = [
        line
        for line in corpus
        if line.spans_lines
        and isinstance(line.image, Path)
        and line.source
        and line.source == find_transcript_file(line.image)
    ]
    lines_by_page, skipped = {}, list(corpus.skipped)
    for page in executor.map(LinePreprocessor(system.settings), pages, "Detecting lines"):
        if page.detected_lines:
            source = page.line.source or ""
            transcripts = page.line.transcript_rows
            (result,) = recognize_lines(system, [page], RecognitionOptions(words=False), executor)
            pairing = pair_monotonically([reading.text for reading in result.readings], transcripts)
            lines_by_page[page.line] = [
                replace(line, text=transcripts[pairing[index]]) if index in pairing else line
                for index, (line, _) in enumerate(result.results)
            ]
            unpaired_transcripts = (text for index, text in enumerate(transcripts) if index not in pairing.values())
            skipped += [
                SkippedItem(str(source), page.line.id, f"no line matches its row '{text}'")
                for text in unpaired_transcripts
            ]
    lines: list[Line] = [line for parent in corpus for line in lines_by_page.get(parent, [parent])]
    return Corpus(lines, skipped, corpus.source_files)


def pair_monotonically(hypotheses: Sequence[str], transcripts: Sequence[str]) -> dict[int, int]:
    """Return the transcript index of each paired hypothesis, in the monotonic pairing of maximum total similarity."""
    similarities = process.cdist(hypotheses, transcripts, scorer=Levenshtein.normalized_similarity, dtype=np.float64)
    match_scores = np.where(similarities >= MIN_SIMILARITY, similarities, -np.inf)
    cumulative_scores = np.zeros((len(hypotheses) + 1, len(transcripts) + 1))
    for row in range(len(hypotheses)):
        cumulative_scores[row + 1, 1:] = np.maximum.accumulate(
            np.maximum(cumulative_scores[row, 1:], cumulative_scores[row, :-1] + match_scores[row])
        )
    pairing, row, column = {}, len(hypotheses), len(transcripts)
    while row and column:
        if cumulative_scores[row, column] == cumulative_scores[row, column - 1]:
            column -= 1
        elif cumulative_scores[row, column] == cumulative_scores[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            pairing[row] = column
    return pairing
