"""Isolated-word recognition: each image contains one entry of a closed list, as on cheques and envelopes."""

from collections.abc import Iterable, Sequence

from hmmhtr.data.lines import Line
from hmmhtr.data.results import Reading
from hmmhtr.decoding.closed_list import build_list_decoder, rank_scores
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.preprocessing import LinePreprocessor
from hmmhtr.recognition.system import RecognitionSystem


def rank_entries(
    system: RecognitionSystem, lines: Sequence[Line], entries: Iterable[str], top: int, executor: Executor
) -> list[Reading]:
    """Return a reading for each of `lines`, whose `alternatives` are the `top` best of `entries`."""
    decoder = build_list_decoder(system.optical_model, entries, system.to_scan_order)
    preprocessor = LinePreprocessor(system.settings)

    def rank_line(line: Line) -> Reading:
        preprocessed = preprocessor(line)
        if preprocessed.normalized is None:
            return Reading(
                line.id, problem=preprocessed.unusable_reason if preprocessed.detected_lines else preprocessed.problem
            )
        return rank_scores(decoder, line.id, system.score_line(preprocessed), system.settings, top)

    return list(executor.map(rank_line, lines, "Ranking"))
