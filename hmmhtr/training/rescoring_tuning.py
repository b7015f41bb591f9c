"""Tuning the weights of a rescorer on the n-best lists that recognition gives for validation lines."""

from hmmhtr.decoding.nbest import NbestEntry
from hmmhtr.decoding.rescoring import Rescorer, require_unit
from hmmhtr.decoding.second_pass import RescoringExample, tune_rescoring
from hmmhtr.decoding.tuning import subsample_groups
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_groups import find_context_groups, partition_usable_lines
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.training.datasets import EvaluationSet


def tune_rescorer[System: RecognitionSystem](
    system: System, rescorer: Rescorer, validation: EvaluationSet, executor: Executor
) -> System:
    """Return `system` with the weights for `rescorer`. The lines are whole writers, with adaptation and context."""
    require_unit(rescorer, system.language_model.unit)
    groups = subsample_groups(partition_usable_lines(validation.lines))
    lines = [validation.lines[index] for group in groups for index in group]
    results = recognize_lines(system, lines, RecognitionOptions(False, rescorer.max_candidate_count), executor)
    examples = [
        RescoringExample([NbestEntry(*entry, []) for entry in result.readings[0].alternatives], line.line.text or "")
        for line, result in zip(lines, results, strict=True)
    ]
    paragraphs = [[examples[index] for index in group] for group in find_context_groups(lines, system.settings)]
    return tune_rescoring(system, rescorer, paragraphs, executor)
