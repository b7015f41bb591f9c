"""Scoring files of hypotheses against one reference: the implementation of `evaluate` and `compare`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from hmmhtr.common.output_log import find_current_records
from hmmhtr.corpus.directory_reader import CorpusOptions
from hmmhtr.corpus.hypothesis_reader import HypothesisReader
from hmmhtr.corpus.reader import read_lines
from hmmhtr.data.identifiers import make_unique_ids
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.data.text import TextRules
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.evaluation.diagnostics import check_machine_references, check_punctuation_spacing
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.evaluation.protocol import SystemProtocol, hash_transcripts
from hmmhtr.evaluation.scoring import Evaluation, Scorer, join_pages, select_hypothesis_text
from hmmhtr.formats.columns import TextColumn

logger = logging.getLogger(__name__)


class SystemFile(NamedTuple):
    label: str  # equal for the runs of one system
    path: Path
    column: str | None


def parse_systems(arguments: Sequence[str], columns: Sequence[str]) -> list[SystemFile]:
    """Parse arguments of the form [LABEL=]PATH. `columns` has one name for all of them, one for each, or none."""
    if len(arguments) == 1 and "=" not in arguments[0]:
        arguments = list(arguments) * max(len(columns), 1)  # one table with a column for each system
    if len(columns) not in (0, 1, len(arguments)):
        raise InputError(f"pass --hypothesis-column once, or once for each of the {len(arguments)} systems.")
    labels, paths = [], []
    for argument in arguments:
        has_label = "=" in argument and not Path(argument).exists()
        label, _, path = argument.partition("=") if has_label else ("", "", argument)
        labels.append(label)
        paths.append(Path(path))
    system_columns = [*columns] * (len(arguments) // len(columns)) if columns else [None] * len(arguments)
    names = [str(path.absolute() if path.is_dir() else path.absolute().with_suffix("")) for path in paths]
    if len(set(columns)) > 1:
        names = [f"{name}/{column}" for name, column in zip(names, system_columns, strict=True)]
    default_labels = make_unique_ids([f"{name}.png" for name in names])
    return [
        SystemFile(label or (str(path) if default_label in labels else default_label), path, column)
        for label, default_label, path, column in zip(labels, default_labels, paths, system_columns, strict=True)
    ]


@dataclass(frozen=True)
class ScoringOptions:
    rules: TextRules
    conventions: Sequence[str] = ()
    whole_pages: bool = False
    common_lines: bool = False
    missing_as_deleted: bool = False


@dataclass
class FileEvaluator:
    reference_path: Path
    systems: Sequence[SystemFile]
    corpus_options: CorpusOptions  # its `text_column` names the reference's
    id_list: Path | None
    options: ScoringOptions
    input_files: list[Path] = field(default_factory=list)  # filled by `evaluate_systems`
    skipped: list[SkippedItem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def references(self) -> Corpus:
        shared_columns = (system.column for system in self.systems if self._is_reference(system))
        text_column = replace(self.corpus_options.text_column, opposite_name=next(filter(None, shared_columns), None))
        return read_lines(self.reference_path, replace(self.corpus_options, text_column=text_column), self.id_list)

    def evaluate_systems(self) -> dict[str, list[Evaluation]]:
        """Return the evaluation of each run, by the label of its system."""
        options, references = self.options, self.references
        scorer = Scorer(
            join_pages(references) if options.whole_pages else references, options.conventions, options.rules
        )
        reader = HypothesisReader(
            references,
            ReferenceIndex(references) if options.whole_pages else scorer.index,
            self.corpus_options.encoding,
        )
        self.input_files += references.iter_files()
        runs: dict[str, list[Evaluation]] = defaultdict(list)
        for system in self.systems:
            reference_column = self.corpus_options.text_column.name if self._is_reference(system) else None
            hypotheses = reader.read_hypotheses(system.path, TextColumn("hypothesis", system.column, reference_column))
            evaluation = self._score_system(scorer, system, hypotheses)
            evaluation = replace(evaluation, protocol=self._describe_protocol(hypotheses, evaluation))
            if not runs:
                self.skipped += evaluation.skipped
                self._warn(check_machine_references(evaluation))
            self.skipped += hypotheses.skipped
            self.input_files += hypotheses.source_files + [line.source for line in hypotheses if line.source]
            self._warn(f"{system.path}: {note}" for note in _iter_notes(evaluation, options.common_lines))
            runs[system.label].append(evaluation)
        return runs

    def _warn(self, messages: Iterable[str]) -> None:
        for message in messages:
            logger.warning("%s", message)
            self.warnings.append(message)

    def _score_system(self, scorer: Scorer, system: SystemFile, hypotheses: Corpus) -> Evaluation:
        if self.options.whole_pages:
            lines = (replace(line, page=line.id) if line.id in scorer.index else line for line in hypotheses)
            hypotheses = join_pages(Corpus(list(map(select_hypothesis_text, lines))))
        try:
            return scorer.score_hypotheses(
                hypotheses, common_lines=self.options.common_lines, missing_as_deleted=self.options.missing_as_deleted
            )
        except InputError as error:
            raise InputError(f"{system.path}: {error}") from None

    def _is_reference(self, system: SystemFile) -> bool:
        return system.path.resolve() == self.reference_path.resolve()

    def _describe_protocol(self, hypotheses: Corpus, evaluation: Evaluation) -> SystemProtocol | None:
        if (protocol := read_protocol(hypotheses)) is None:
            return None
        digests = (
            hash_transcripts(line.text for line in self.references),
            hash_transcripts(pair.line.text for pair in evaluation.pairs),
        )
        is_tuned = protocol.tuned_on_these_lines or any(digest in digests for digest in protocol.tuning_digest.split())
        return replace(protocol, tuned_on_these_lines=is_tuned)


def read_protocol(hypotheses: Corpus) -> SystemProtocol | None:
    """Return the protocol that the output log has for the file of `hypotheses`, if hmmhtr wrote it."""
    source = next((line.source for line in hypotheses if line.source), None)
    origins = [record.origin for record in find_current_records(source) if record.origin] if source else []
    return msgspec.convert(origins[-1].protocol, SystemProtocol) if origins and origins[-1].protocol else None


def _iter_notes(evaluation: Evaluation, common_lines: bool) -> Iterator[str]:
    if missing_ids := evaluation.missing:
        consequence = "are not scored" if common_lines else "count as deleted"
        yield f"{len(missing_ids)} lines have no hypothesis and {consequence}: {format_truncated_list(missing_ids)}."
    if extra_ids := evaluation.extra:
        yield f"{len(extra_ids)} hypotheses have no reference and do not count: {format_truncated_list(extra_ids)}."
    yield from check_punctuation_spacing(evaluation)
