"""A grid of experiments that share their optical models where possible, and resume after an interruption."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hmmhtr.common.files import write_text
from hmmhtr.corpus.fingerprints import hash_lines
from hmmhtr.data.lines import SkippedItem
from hmmhtr.data.results import Reading
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.errors import InputError
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.execution.executor import Executor
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.experiments.results import SplitResult
from hmmhtr.experiments.runner import evaluate_split
from hmmhtr.export.result_files import write_readings
from hmmhtr.lm.estimation import LanguageModelSettings
from hmmhtr.lm.tokenization import build_tokenizer_from_text, tokenize_words
from hmmhtr.recognition.model_file import save_model
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import (
    NORMALIZATION_SETTINGS,
    RECOGNITION_SETTINGS,
    TUNED_SEARCH_SETTINGS,
    Settings,
    read_overrides,
)
from hmmhtr.training.datasets import Datasets, merge_skipped, prepare_datasets
from hmmhtr.training.pipeline import NetworkTrainer, train_optical_model, tune_language_models
from hmmhtr.training.splits import Splits

CLOSED_VOCABULARY = ("vocabulary", "closed")  # the lexicon is the words of the validation lines
LM_SETTINGS = tuple(field.name for field in fields(LanguageModelSettings))

logger = logging.getLogger(__name__)


class SweepPoint(NamedTuple):
    values: dict[str, str]  # of the varied settings
    result: SplitResult
    tuned_values: dict[str, float]


class _SavedPoint(msgspec.Struct):
    tuned: dict[str, float]
    texts: dict[str, str]  # by line id
    protocol: SystemProtocol


def parse_grid(axes: Sequence[str]) -> list[dict[str, str]]:
    """Return every combination of the values in `axes`, which are texts such as "gaussians=8,16,32"."""
    grid = {
        name.strip().replace("-", "_"): values.split(",") for name, _, values in (axis.partition("=") for axis in axes)
    }
    if len(grid) < len(axes) or any("" in values for values in grid.values()):
        raise InputError("write each --vary as name=value,value, and name a setting once.")
    if text_rules := grid.keys() & {"replace", "drop_lines", "line_types"}:
        raise InputError(f"{min(text_rules)} changes which lines are scored, so it cannot vary. Pass it with --set.")
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def get_readings_path(directory: Path, values: Mapping[str, str]) -> Path:
    return directory / "readings" / (",".join(map("=".join, values.items())).replace("/", "_") + ".tsv")


def list_earlier_readings(directory: Path) -> list[Path]:
    return list(directory.glob("readings/*=*.tsv"))


@dataclass(eq=False)
class Sweep:
    splits: Splits
    sources: LmSources
    overrides: Mapping[str, Any]  # the settings that all points share
    directory: Path
    executor: Executor
    load_system: Callable[[Path], RecognitionSystem]
    load_network_trainer: Callable[[Settings], NetworkTrainer | None]

    def __post_init__(self) -> None:
        self.skipped: list[SkippedItem] = []
        self._data_key = [hash_lines(corpus) for corpus in self.splits.to_dict().values()]
        self._lm_key = hash_values(self.sources.texts, self.sources.ngrams, self.sources.lexicon)
        self._get_datasets = lru_cache(maxsize=1)(
            lambda settings: prepare_datasets(self.splits, settings, self.executor)
        )

    def run(self, grid: Sequence[dict[str, str]]) -> Iterator[SweepPoint]:
        if self.sources.ngrams and (fixed_names := grid[0].keys() & set(LM_SETTINGS) - {"open_vocabulary"}):
            raise InputError(f"--lm determines {min(fixed_names)}, so it cannot vary. Pass --text instead.")
        all_settings = list(map(self._create_settings, grid))  # validates every point before any work
        for settings in all_settings:
            self.load_network_trainer(settings)
        for values, settings in zip(grid, all_settings, strict=True):
            logger.info("%s", ", ".join(map("=".join, values.items())))
            yield self._run_point(values, settings)

    def _create_settings(self, values: Mapping[str, str]) -> Settings:
        assignments = ["=".join(item) for item in values.items() if item != CLOSED_VOCABULARY]
        return Settings.from_preset(**{**self.overrides, **read_overrides(None, assignments)})

    def _run_point(self, values: dict[str, str], settings: Settings) -> SweepPoint:
        line_selection_settings = {name: getattr(settings, name) for name in ("replace", "drop_lines", "seed")}
        datasets = self._get_datasets(replace(settings.to_normalization_settings(), **line_selection_settings))
        resolved_values = {name: getattr(datasets.settings, name) for name in NORMALIZATION_SETTINGS}
        datasets = datasets._replace(settings=replace(settings, **resolved_values))
        self.skipped = merge_skipped(self.skipped, datasets.skipped)

        is_closed_vocabulary = CLOSED_VOCABULARY in values.items()
        point_key = hash_values(self._data_key, self._lm_key, asdict(datasets.settings), is_closed_vocabulary)
        path = self.directory / "points" / f"{point_key}.json"
        if not path.exists():
            write_text(path, [json.dumps(msgspec.to_builtins(self._evaluate_point(datasets, is_closed_vocabulary)))])
        point = msgspec.convert(json.loads(path.read_bytes()), _SavedPoint)
        readings = [Reading(line_id, text) for line_id, text in point.texts.items()]
        write_readings(get_readings_path(self.directory, values), readings, point.protocol)
        return SweepPoint(
            values,
            SplitResult.from_readings(datasets.validation.corpus, readings, settings, point.protocol),
            point.tuned,
        )

    def _evaluate_point(self, datasets: Datasets, is_closed_vocabulary: bool) -> _SavedPoint:
        system, sources, transcripts = self._load_or_train_system(datasets), self.sources, datasets.training.texts
        if is_closed_vocabulary:
            tokenizer = build_tokenizer_from_text(transcripts)
            lexicon = {word for text in datasets.validation.texts for word in tokenize_words(text, tokenizer)}
            sources = replace(
                sources, lexicon=lexicon, file_names=sources.file_names._replace(lexicon="the validation lines")
            )
        language_models = sources.build_language_models(transcripts, system.optical_model.alphabet, datasets.settings)
        system = tune_language_models(
            system.with_record(lm_files=sources.file_names), language_models, datasets.validation, self.executor
        )
        result = evaluate_split(system, datasets, "val", sources, self.executor)
        assert result.evaluation.protocol
        tuned_values: dict[str, float] = {name: getattr(system.settings, name) for name in TUNED_SEARCH_SETTINGS}
        return _SavedPoint(
            tuned_values, {reading.id: reading.text for reading in result.readings}, result.evaluation.protocol
        )

    def _load_or_train_system(self, datasets: Datasets) -> RecognitionSystem:
        """Points that differ only in language model and search share a model, trained with the preset's values."""
        preset = Settings.from_preset(datasets.settings.preset)
        training_settings = replace(
            datasets.settings, **{name: getattr(preset, name) for name in (*LM_SETTINGS, *RECOGNITION_SETTINGS)}
        )
        path = self.directory / "models" / f"{hash_values(self._data_key, asdict(training_settings))}.hmmhtr"
        if not path.exists():
            training_datasets = datasets._replace(settings=training_settings)
            train_network = self.load_network_trainer(training_settings)
            save_model(path, train_optical_model(training_datasets, self.executor, None, train_network).system)
        return replace(self.load_system(path), settings=datasets.settings)
