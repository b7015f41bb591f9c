"""The training and tuning metadata of a trained system. `recognition.model_file` maps it to file keys."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hmmhtr.data.lines import SkippedItem


class TuningTrial(NamedTuple):
    language_model: str
    settings: dict[str, float]
    cer: float
    wer: float


class StateSummaries(NamedTuple):
    mean_columns: np.ndarray  # (states, rows) the mean foreground column of each state, from 0 to 255
    durations: np.ndarray  # (states,) the mean number of frames


class ExampleAlignment(NamedTuple):
    """One training line, and its alignment from the flat start onward."""

    ink: np.ndarray  # (rows, frames)
    characters: np.ndarray  # (characters,)
    posteriors: np.ndarray  # (iterations, characters, frames) from 0 to 255


class LmFileNames(NamedTuple):
    """The names of the files that the language model was built from."""

    texts: tuple[str, ...] = ()
    arpa: str | None = None
    lexicon: str | None = None


@dataclass(frozen=True)
class TrainingMetadata:
    line_count: int = 0
    word_counts: dict[str, int] = field(default_factory=dict)  # for the spacing rules of a new language model
    trial_error_rates: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # by setting: value and CER
    iterations: list[tuple[int, float]] = field(default_factory=list)  # Gaussians, and log likelihood per frame
    state_summaries: StateSummaries | None = None
    lm_files: LmFileNames | None = None  # None if unknown
    tuning_trials: list[TuningTrial] = field(default_factory=list)
    tuning_digest: str = ""  # see `SystemProtocol`
    calibration: list[float] | None = None  # see `decoding.confidence`
    adaptation_line_count: int = 0  # of supervised adaptation
    initial_line_count: int = 0  # the training lines of the model that training started from
    self_training_line_count: int = 0

    # These disclose the training data, so they are never saved.
    transcripts: list[str] = field(default_factory=list)
    example_alignment: ExampleAlignment | None = None
    skipped: list[SkippedItem] = field(default_factory=list)

    @property
    def has_given_lexicon(self) -> bool:
        return bool(self.lm_files and self.lm_files.lexicon)
