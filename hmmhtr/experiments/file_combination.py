"""Combining files of hypotheses: the implementation of `combine`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hmmhtr.corpus.confidence_reader import read_confidences
from hmmhtr.corpus.directory_reader import CorpusOptions
from hmmhtr.corpus.hypothesis_reader import HypothesisReader
from hmmhtr.corpus.reader import read_lines
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.data.results import Hypothesis, Reading
from hmmhtr.decoding.combination import Method, VotingWeights, build_confusion_networks, tune_weights
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.evaluation.protocol import SystemProtocol, hash_transcripts
from hmmhtr.experiments.file_evaluation import SystemFile, read_protocol
from hmmhtr.formats.columns import TextColumn
from hmmhtr.lm.language_model import Unit

MAX_TEXT_LENGTH = 2000  # characters; the alignment's time is quadratic
# `HypothesisReader` detects a toolkit's syntax by its absence from the references. This is the first system's.
PLAIN_TEXT = "plain text"

logger = logging.getLogger(__name__)


class Combination(NamedTuple):
    readings: list[Reading]
    protocol: SystemProtocol


@dataclass
class SystemOutputs:
    """The hypotheses of several systems, paired by line."""

    lines: list[Line]
    hypotheses: list[dict[int, Hypothesis]] = field(default_factory=list)  # for each system, by the index of a line
    protocols: list[SystemProtocol | None] = field(default_factory=list)
    input_files: list[Path] = field(default_factory=list)
    skipped: list[SkippedItem] = field(default_factory=list)

    def get_line_hypotheses(self, line_index: int) -> list[Hypothesis | None]:
        return [hypotheses.get(line_index) for hypotheses in self.hypotheses]


def read_system_outputs(systems: Sequence[SystemFile], options: CorpusOptions) -> SystemOutputs:
    """The first system names the lines. Those that only a later one has follow, under that system's ids."""
    first_options = replace(options, need_images=False, text_column=TextColumn("hypothesis", systems[0].column))
    try:
        first_lines = read_lines(systems[0].path, first_options, None)
    except InputError as error:
        raise InputError(f"the first system names the lines, so it must be a table or XML: {error}") from None
    lines = [_to_reference(line, PLAIN_TEXT) for line in first_lines]
    outputs = _pair_systems(systems, lines, options.encoding)
    if len(outputs.lines) > len(lines):  # a directory is searched only for the ids that are known
        outputs = _pair_systems(systems, outputs.lines, options.encoding)
    for system, hypotheses in zip(systems, outputs.hypotheses, strict=True):
        if missing_ids := [line.id for index, line in enumerate(outputs.lines) if index not in hypotheses]:
            summary = format_truncated_list(missing_ids)
            logger.warning("%s lacks %d lines, and has no vote on them: %s.", system.path, len(missing_ids), summary)
        if confidence_count := sum(bool(hypothesis.confidences) for hypothesis in hypotheses.values()):
            logger.info("%s has confidences for %d of %d lines", system.path, confidence_count, len(hypotheses))
    return outputs


def _pair_systems(systems: Sequence[SystemFile], lines: Sequence[Line], encoding: str) -> SystemOutputs:
    outputs = SystemOutputs(list(lines))
    for system in systems:
        index, text_column = ReferenceIndex(outputs.lines), TextColumn("hypothesis", system.column)
        corpus = HypothesisReader(Corpus(outputs.lines), index, encoding).read_hypotheses(system.path, text_column)
        hypotheses = read_confidences(corpus.lines, text_column, encoding)
        for line, hypothesis in zip(corpus, hypotheses, strict=True):
            if max(map(len, [hypothesis.text, *dict(hypothesis.alternatives)])) > MAX_TEXT_LENGTH:
                raise InputError(f"{system.path}: '{line.id}' exceeds the limit of {MAX_TEXT_LENGTH:,} characters.")
        if not (pairing := index.pair_hypotheses(corpus)):
            raise InputError(f"{system.path} has no line of {systems[0].path}, such as '{outputs.lines[0].id}'.")
        paired_indices = {index for indices in pairing.values() for index in indices}
        for hypothesis_index, line in enumerate(corpus):
            if hypothesis_index not in paired_indices and line.id not in index:
                pairing[len(outputs.lines)] = [hypothesis_index]
                outputs.lines.append(_to_reference(line, hypotheses[hypothesis_index].text))
        outputs.hypotheses.append(
            {line_index: _join_hypotheses([hypotheses[i] for i in indices]) for line_index, indices in pairing.items()}
        )
        for line_index, hypothesis in outputs.hypotheses[0].items() if system is systems[0] else ():
            outputs.lines[line_index] = _to_reference(outputs.lines[line_index], hypothesis.text)
        outputs.protocols.append(read_protocol(corpus))
        outputs.input_files += corpus.source_files + [line.source for line in corpus if line.source]
        outputs.skipped += corpus.skipped
    return outputs


def tune_combination(
    outputs: SystemOutputs, references: Corpus, method: Method, unit: Unit, weights: VotingWeights
) -> VotingWeights:
    transcribed_lines = [line for line in references if line.text]
    pairing = {
        reference_index: indices[0]
        for reference_index, indices in ReferenceIndex(transcribed_lines).pair_hypotheses(outputs.lines).items()
        if len(indices) == 1
    }
    if not pairing:
        raise InputError(
            f"no transcribed validation line has a hypothesis, whose ids look like '{outputs.lines[0].id}'. "
            "--val-system names each system's output for those lines."
        )
    networks = build_confusion_networks(list(map(outputs.get_line_hypotheses, pairing.values())), method, unit)
    weights, errors = tune_weights(networks, [transcribed_lines[index].text or "" for index in pairing], weights)
    logger.info(
        "tuned on %d lines, to CER %.2f%% and WER %.2f%%: %s --confidence-weight %g --default-confidence %g",
        len(pairing), 100 * errors.cer, 100 * errors.wer,
        " ".join(f"--weight {weight:g}" for weight in weights.system_weights),
        weights.confidence_weight, weights.default_confidence,
    )  # fmt: skip
    return weights


def combine_outputs(
    outputs: SystemOutputs, method: Method, unit: Unit, weights: VotingWeights, tuning_lines: Corpus | None
) -> Combination:
    """The protocol has each resource of any of the systems."""
    networks = build_confusion_networks(list(map(outputs.get_line_hypotheses, range(len(outputs.lines)))), method, unit)
    readings = [
        Reading(line.id, network.select_text(weights)) for line, network in zip(outputs.lines, networks, strict=True)
    ]
    protocols = outputs.protocols

    def join_values(name: str) -> str:
        return " | ".join(dict.fromkeys(getattr(protocol, name, "unknown") for protocol in protocols))

    digests = [protocol.tuning_digest for protocol in protocols if protocol and protocol.tuning_digest]
    digests += [hash_transcripts(line.text for line in tuning_lines)] if tuning_lines else []
    protocol = SystemProtocol(
        f"{method} combination of {len(protocols)} systems, with {join_values('language_model')}",
        lexicon=join_values("lexicon"),
        extra_text=join_values("extra_text"),
        adaptation=join_values("adaptation"),
        tuning_digest=" ".join(dict.fromkeys(digests)),
        tuned_on_these_lines=any(protocol and protocol.tuned_on_these_lines for protocol in protocols),
    )
    return Combination(readings, protocol)


def _to_reference(line: Line, text: str) -> Line:
    """`HypothesisReader` takes no hypothesis from the file of a reference, so the result has no `source`."""
    return replace(line, text=text, machine_text=None, source=None)


def _join_hypotheses(hypotheses: Sequence[Hypothesis]) -> Hypothesis:
    """A system may have detected several lines on one line's image."""
    return hypotheses[0] if len(hypotheses) == 1 else Hypothesis(" ".join(item.text for item in hypotheses))
