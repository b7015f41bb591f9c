"""Scoring any system's hypotheses against references."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from hmmhtr.common.tables import Table, format_html
from hmmhtr.data.identifiers import split_id
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.data.results import Reading
from hmmhtr.data.text import TextRules, normalize_text, remove_marks
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.lm.tokenization import is_punctuation

MAX_MISSING_FRACTION = 0.01

CONVENTIONS: dict[str, Callable[[str], str]] = {
    "ignore-case": str.casefold,
    "ignore-marks": remove_marks,
    "ignore-punctuation": lambda text: "".join(symbol for symbol in text if not is_punctuation(symbol)),
    "split-punctuation": lambda text: "".join(f" {symbol} " if is_punctuation(symbol) else symbol for symbol in text),
}


class Pair(NamedTuple):
    line: Line
    reference: str
    hypothesis: str
    errors: ErrorCounts


@dataclass(frozen=True, repr=False)
class Evaluation:
    pairs: list[Pair]
    missing: list[str]  # the ids of references without a hypothesis; those among `pairs` count as deleted
    extra: list[str]  # the ids of hypotheses without a reference, which do not count
    skipped: list[SkippedItem]
    protocol: SystemProtocol | None = None

    @cached_property
    def errors(self) -> ErrorCounts:
        return ErrorCounts.sum(pair.errors for pair in self.pairs)

    @property
    def cer(self) -> float:
        return self.errors.cer

    @property
    def wer(self) -> float:
        return self.errors.wer

    @property
    def deleted_line_count(self) -> int:
        """The number of scored lines that have no hypothesis."""
        return len({pair.line.id for pair in self.pairs}.intersection(self.missing))

    def count_errors_with(self, convention: str) -> ErrorCounts:
        """Return the errors that remain after `convention` is applied to the references and the hypotheses."""
        apply_convention = CONVENTIONS[convention]
        return ErrorCounts.sum(
            count_errors(
                normalize_text(apply_convention(pair.reference)), normalize_text(apply_convention(pair.hypothesis))
            )
            for pair in self.pairs
        )

    def select_lines(self, line_ids: Collection[str]) -> Evaluation:
        return replace(self, pairs=[pair for pair in self.pairs if pair.line.id in line_ids])

    def __repr__(self) -> str:
        is_tuning_set = self.protocol and self.protocol.tuned_on_these_lines
        label = " (used for tuning)" if is_tuning_set else ""
        return f"CER {self.cer:.2%}, WER {self.wer:.2%} on {len(self.pairs)} lines{label}"

    def _repr_html_(self) -> str:
        highest_cer_pairs = sorted((pair for pair in self.pairs if pair.errors.cer), key=lambda pair: -pair.errors.cer)[
            :5
        ]
        rows = [[pair.line.id, pair.reference, pair.hypothesis] for pair in highest_cer_pairs]
        return format_html(Table([repr(self), "reference", "hypothesis"], rows))


def evaluate(
    references: Iterable[Line] | Iterable[str] | str,
    hypotheses: Iterable[Reading | Line] | Mapping[str, str] | Iterable[str] | str,
    *,
    conventions: Iterable[str] = (),
    rules: TextRules | None = None,
    common_lines: bool = False,
    missing_as_deleted: bool = False,
) -> Evaluation:
    """Score `hypotheses` against every transcribed line of `references`.

    Lines are paired by id, and plain strings by order. If over 1% of the lines have no hypothesis, either score only
    the others with `common_lines`, or count them as deleted with `missing_as_deleted`.
    """
    corpus, hypothesis_lines = _convert_arguments(references, hypotheses)
    scorer = Scorer(corpus, [conventions] if isinstance(conventions, str) else list(conventions), rules or TextRules())
    return scorer.score_hypotheses(hypothesis_lines, common_lines=common_lines, missing_as_deleted=missing_as_deleted)


@dataclass(frozen=True)
class Scorer:
    """Scores any number of systems against one corpus."""

    references: Corpus
    conventions: Sequence[str]
    rules: TextRules

    def __post_init__(self) -> None:
        if unknown_conventions := [name for name in self.conventions if name not in CONVENTIONS]:
            raise InputError(
                f"there is no convention '{unknown_conventions[0]}'. Choose from {', '.join(CONVENTIONS)}."
            )
        if not any(line.text for line in self._transcribed):
            reasons = format_truncated_list(self._transcribed.skipped, 2)
            raise InputError(
                f"no reference line has a transcript, so there is nothing to score: {reasons or 'all are empty'}. "
                "The reference comes first; in a table, --reference-column names its column."
            )

    @cached_property
    def index(self) -> ReferenceIndex:
        return ReferenceIndex(self.references)

    @cached_property
    def _transcribed(self) -> Corpus:
        return self.references.select_transcribed(self.rules)

    def score_hypotheses(
        self, hypotheses: Sequence[Line], *, common_lines: bool = False, missing_as_deleted: bool = False
    ) -> Evaluation:
        if common_lines and missing_as_deleted:
            raise InputError("--common-lines and --missing-as-deleted exclude each other. Choose one.")
        if hypotheses and all(line.text is None and line.machine_text is None for line in hypotheses):
            raise InputError("the hypotheses hold no text. In a table, --hypothesis-column names their column.")
        hypotheses = list(map(select_hypothesis_text, hypotheses))
        pairing = self.index.pair_hypotheses(hypotheses)
        if hypotheses and not pairing:
            raise InputError(
                f"no hypothesis has the id of a reference: ids look like '{hypotheses[0].id}' and "
                f"'{self._transcribed[0].id}'. For a system that detects its own lines, pass --whole-pages."
            )
        hypotheses_by_reference_id = {
            self.references[index].id: [hypotheses[hypothesis_index] for hypothesis_index in indices]
            for index, indices in pairing.items()
        }
        _check_provenance(
            [hypothesis for line in self._transcribed for hypothesis in hypotheses_by_reference_id.get(line.id, ())]
        )

        missing_ids = [line.id for line in self._transcribed if line.id not in hypotheses_by_reference_id]
        if len(missing_ids) > MAX_MISSING_FRACTION * len(self._transcribed) and not (
            common_lines or missing_as_deleted
        ):
            raise InputError(
                f"{len(missing_ids)} of the {len(self._transcribed)} lines have no hypothesis: "
                f"{format_truncated_list(missing_ids)}. "
                "Score only the others with --common-lines (in Python, common_lines=True), "
                "or count these as deleted with --missing-as-deleted (missing_as_deleted=True)."
            )
        pairs = [
            self._score_line(
                line, " ".join(hypothesis.text or "" for hypothesis in hypotheses_by_reference_id.get(line.id, ()))
            )
            for line in self._transcribed
            if line.id in hypotheses_by_reference_id or not common_lines
        ]
        if not any(pair.reference for pair in pairs):
            raise InputError("no line has both a reference text and a hypothesis, so there is nothing to score.")
        paired_hypothesis_ids = {hypotheses[index].id for indices in pairing.values() for index in indices}
        extra_ids = [line.id for line in hypotheses if line.id not in paired_hypothesis_ids]
        return Evaluation(pairs, missing_ids, extra_ids, self._transcribed.skipped)

    def _score_line(self, line: Line, hypothesis: str) -> Pair:
        texts = [line.text or "", self.rules.apply_replacements(normalize_text(hypothesis))]
        for name in self.conventions:
            texts = [normalize_text(CONVENTIONS[name](text)) for text in texts]
        return Pair(line, texts[0], texts[1], count_errors(*texts))


def select_hypothesis_text(line: Line) -> Line:
    """Return `line` with its `machine_text` as its `text`, if it has one."""
    if line.machine_text is None:
        return line
    return replace(line, text=line.machine_text, machine_text=None, provenance="machine")


def join_pages(corpus: Corpus) -> Corpus:
    """Return one line for each page, with the texts of its lines in their order."""
    lines_by_page = defaultdict(list)
    for line in corpus:
        lines_by_page[line.page or "/".join(split_id(line.id)[:-1]) or line.id].append(line)
    pages = []
    for page_id, lines in lines_by_page.items():
        texts = [line.text for line in lines if line.text is not None]
        region = lines[0].region and replace(lines[0].region, polygon=None, baseline=None)
        page = Line(
            page_id, None, normalize_text(" ".join(texts)) if texts else None, lines[0].writer, page_id, region=region
        )
        is_human = any(line.provenance == "human" and line.text for line in lines)
        pages.append(replace(page, source=lines[0].source, provenance="human" if is_human else "unknown"))
    return Corpus(pages, corpus.skipped, list(corpus.iter_files()))


def _check_provenance(hypotheses: Sequence[Line]) -> None:
    if transcripts := [line for line in hypotheses if line.provenance == "human" and line.text]:
        raise InputError(
            f"{len(transcripts)} hypotheses are references or a person's corrections, not a system's output: "
            f"{format_truncated_list(line.id for line in transcripts)}. Pass the system's unedited output. "
            "In a table, name the columns with --hypothesis-column and --reference-column."
        )


def _convert_arguments(references: object, hypotheses: object) -> tuple[Corpus, list[Line]]:
    """Return both arguments of `evaluate` as lines. If either has no ids, both are numbered by order."""

    def convert_to_lines(argument: object, name: str, types: tuple[type, ...]) -> list[Line]:
        if hasattr(argument, "columns"):
            raise TypeError(f"{name}: expected one column of the table, such as table.set_index('id')['text']")
        if hasattr(argument, "items"):  # a mapping, or a pandas Series with its index
            return [Line(str(line_id), None, text) for line_id, text in argument.items()]
        if not isinstance(argument, Iterable):
            raise InputError(f"{name}: expected lines or strings. hmmhtr.read_corpus(path) reads lines from files.")
        items = [argument] if isinstance(argument, str) else list(argument)
        if invalid_items := [item for item in items if not isinstance(item, types)]:
            type_names = " or ".join(item_type.__name__ for item_type in types)
            raise InputError(f"{name}: expected {type_names} items, not {invalid_items[0]!r}.")
        return [
            item
            if isinstance(item, Line)
            else Line(text=item)
            if isinstance(item, str)
            else Line(item.id, None, item.text)
            for item in items
        ]

    reference_lines = convert_to_lines(references, "references", (Line, str))
    hypothesis_lines = convert_to_lines(hypotheses, "hypotheses", (Reading, Line, str))
    has_ids = [any(line.id for line in lines) for lines in (reference_lines, hypothesis_lines)]
    if hypothesis_lines and not all(has_ids):
        if len(reference_lines) != len(hypothesis_lines):
            raise InputError(
                f"{len(reference_lines)} references and {len(hypothesis_lines)} hypotheses cannot be paired by order."
            )
        reference_lines = [
            line if has_ids[0] else replace(line, id=str(index)) for index, line in enumerate(reference_lines)
        ]
        pairs = zip(reference_lines, map(select_hypothesis_text, hypothesis_lines), strict=True)
        hypothesis_lines = [
            Line(line.id, None, hypothesis.text, provenance=hypothesis.provenance) for line, hypothesis in pairs
        ]
    skipped = references.skipped if isinstance(references, Corpus) else []
    return Corpus(reference_lines, skipped), hypothesis_lines
