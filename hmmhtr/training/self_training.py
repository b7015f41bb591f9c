"""The training lines of self-training: untranscribed lines, labelled with a system's most confident readings."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from hmmhtr.data.lines import Line
from hmmhtr.data.results import Reading
from hmmhtr.decoding.tuning import subsample_evenly
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.batch import recognize_batch
from hmmhtr.recognition.line_recognition import RecognitionOptions
from hmmhtr.recognition.system import RecognitionSystem

SELECTED_FRACTION = 0.7  # of the recognized characters

logger = logging.getLogger(__name__)


def label_confident_lines(system: RecognitionSystem, lines: Sequence[Line], executor: Executor) -> list[Line]:
    """Return those of `lines`, or of the lines detected on them, with the most confident readings, as their texts."""
    system = system.fast().with_settings(adaptation=system.settings.adaptation)
    page_results = recognize_batch(system, lines, RecognitionOptions(), executor)
    results = [result for page_result in page_results for result in page_result.results if result.reading.words]
    if not results:
        return []
    confidences = [_compute_line_confidence(reading) for _, reading in results]
    lengths = [len(reading.text) for _, reading in results]
    threshold = np.quantile(confidences, 1 - SELECTED_FRACTION, method="inverted_cdf", weights=lengths)
    selected_lines = [
        replace(line, text=reading.text)
        for (line, reading), confidence in zip(results, confidences, strict=True)
        if confidence >= threshold
    ]
    logger.info(
        "self-training on %s of %s unlabeled lines, with a mean word confidence of at least %.2f",
        f"{len(selected_lines):,}", f"{len(results):,}", threshold,
    )  # fmt: skip
    return selected_lines


def subsample_pages(lines: Sequence[Line], line_count: int) -> list[Line]:
    """Return about `line_count` of `lines`, in whole pages or writers, which adaptation requires."""
    groups = [list(group) for _, group in groupby(lines, lambda line: line.page or line.writer or line.id)]
    return list(chain.from_iterable(subsample_evenly(groups, math.ceil(len(groups) * line_count / len(lines)))))


def _compute_line_confidence(reading: Reading) -> float:
    """Return the mean word confidence, weighted by word length."""
    words = reading.words
    return float(np.average([word.confidence or 0 for word in words], weights=[len(word.text) for word in words]))
