"""The JSON document inside a model file. The field names of these structs are file keys, and never change."""

from typing import Annotated, Any

import msgspec

from hmmhtr.decoding.lm_sources import count_words
from hmmhtr.decoding.metadata import LmFileNames, TrainingMetadata, TuningTrial
from hmmhtr.lm.language_model import Unit

MAX_WORD_COUNT = 100_000_000

_Weight = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]


class AlphabetDocument(msgspec.Struct):
    names: list[str]
    models: dict[str, int]


class RecordDocument(msgspec.Struct, omit_defaults=True):
    lines: int = 0
    word_counts: dict[str, Annotated[int, msgspec.Meta(ge=1)]] = {}
    trials: dict[str, list[tuple[int, float]]] = {}
    passes: list[tuple[int, float]] = []
    lm_files: tuple[tuple[str, ...], str | None, str | None] | None = None
    tuning: list[dict[str, float | str]] = []
    tuning_digest: str = ""
    calibration: Annotated[list[_Weight], msgspec.Meta(min_length=5, max_length=5)] | None = None
    adapted_on: int = 0
    initial_lines: int = 0
    self_trained_on: int = 0
    transcripts: list[str] = []  # only in format 1

    @classmethod
    def from_metadata(cls, metadata: TrainingMetadata) -> RecordDocument:
        return cls(
            lines=metadata.line_count,
            word_counts=metadata.word_counts,
            trials=metadata.trial_error_rates,
            passes=metadata.iterations,
            lm_files=metadata.lm_files,
            tuning=[
                {"language": trial.language_model, **trial.settings, "cer": trial.cer, "wer": trial.wer}
                for trial in metadata.tuning_trials
            ],
            tuning_digest=metadata.tuning_digest,
            calibration=metadata.calibration,
            adapted_on=metadata.adaptation_line_count,
            initial_lines=metadata.initial_line_count,
            self_trained_on=metadata.self_training_line_count,
        )

    def to_metadata(self) -> TrainingMetadata:
        """Return the metadata. This is also the migration from format 1, which has transcripts and no word counts."""
        if sum(self.word_counts.values()) > MAX_WORD_COUNT:
            raise ValueError(f"the sum of word_counts exceeds {MAX_WORD_COUNT:,}")
        return TrainingMetadata(
            line_count=self.lines,
            word_counts=self.word_counts or count_words(self.transcripts),
            trial_error_rates=self.trials,
            iterations=self.passes,
            lm_files=LmFileNames(*self.lm_files) if self.lm_files else None,
            tuning_trials=list(map(_parse_trial, self.tuning)),
            tuning_digest=self.tuning_digest,
            calibration=self.calibration,
            adaptation_line_count=self.adapted_on,
            initial_line_count=self.initial_lines,
            self_training_line_count=self.self_trained_on,
            transcripts=self.transcripts,
        )


class ModelDocument(msgspec.Struct):
    settings: dict[str, Any]
    alphabet: AlphabetDocument
    unit: Unit
    vocabulary: list[str]
    unread: list[str]  # the tokens of `vocabulary` that are not in the lexicon
    attach: tuple[list[str], list[str]]  # the tokens without a space on their left, and on their right
    speller: list[str] | None  # the vocabulary of the model of out-of-vocabulary words
    record: RecordDocument
    written_by: Any = None


def _parse_trial(entry: dict[str, float | str]) -> TuningTrial:
    settings = {name: float(value) for name, value in entry.items() if name not in ("language", "cer", "wer")}
    return TuningTrial(str(entry["language"]), settings, float(entry["cer"]), float(entry["wer"]))
