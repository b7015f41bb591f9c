"""The results of an experiment on each split, and the only writer of `results.json` and `readings/`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from hmmhtr.common.files import write_text
from hmmhtr.data.lines import Corpus
from hmmhtr.data.results import Reading
from hmmhtr.data.text import TextRules
from hmmhtr.evaluation.protocol import TUNING_NOTE, SystemProtocol
from hmmhtr.evaluation.scoring import Evaluation, evaluate
from hmmhtr.evaluation.significance import Rates, estimate_rates
from hmmhtr.export.result_files import write_readings


class SearchMetrics(NamedTuple):
    oov_rate: float
    is_closed_vocabulary: bool
    search_error_rate: float
    checked_line_count: int  # the lines that can have a search error


@dataclass(frozen=True)
class SplitResult:
    readings: list[Reading]  # of every line, transcribed or not
    evaluation: Evaluation
    search_metrics: SearchMetrics | None = None
    notes: Sequence[str] = ()

    @classmethod
    def from_readings(cls, corpus: Corpus, readings: list[Reading], rules: TextRules, protocol: SystemProtocol) -> Self:
        evaluation = replace(evaluate(corpus, readings, rules=rules), protocol=protocol)
        return cls(
            readings, evaluation, notes=[f"{TUNING_NOTE.capitalize()}."] if protocol.tuned_on_these_lines else []
        )

    @cached_property
    def rates(self) -> Rates:
        return estimate_rates(self.evaluation)

    def to_dict(self) -> dict[str, object]:
        """Return this split's entry in `results.json`."""
        protocol = self.evaluation.protocol
        entry = {**self.evaluation.errors.to_dict(), **self.rates.to_dict()}
        if metrics := self.search_metrics:
            entry |= {
                "unknown_tokens": metrics.oov_rate,
                "closed_vocabulary": metrics.is_closed_vocabulary,
                "search_errors": metrics.search_error_rate,
                "lines_in_lexicon": metrics.checked_line_count,
            }
        used_for_tuning = bool(protocol and protocol.tuned_on_these_lines)
        return entry | {
            "used_for_tuning": used_for_tuning,
            "protocol": protocol and asdict(protocol),
            "notes": self.notes,
        }


def write_results(directory: Path, split_results: Mapping[str, SplitResult], details: Mapping[str, object]) -> None:
    """Write `readings/NAME.tsv` for each of `split_results`, and `results.json` with their metrics and `details`."""
    for name, result in split_results.items():
        write_readings(directory / "readings" / f"{name}.tsv", result.readings, result.evaluation.protocol)
    document = {name: result.to_dict() for name, result in split_results.items()} | dict(details)
    write_text(directory / "results.json", [json.dumps(document, indent=2, ensure_ascii=False), "\n"])
