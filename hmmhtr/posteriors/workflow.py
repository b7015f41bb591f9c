"""The steps of `decode`: choose the language model, tune the search, and decode a network's outputs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hmmhtr.data.lines import Corpus
from hmmhtr.data.results import Reading
from hmmhtr.decoding.lm_sources import MIN_COVERAGE, LmSources, compute_coverage
from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.decoding.nearest_word import replace_with_nearest_words
from hmmhtr.decoding.rescoring import Rescorer, require_unit
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.errors import InputError
from hmmhtr.evaluation.protocol import NO_LANGUAGE_MODEL, SystemProtocol
from hmmhtr.execution.executor import Executor
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.posteriors.decoder import NetworkOutputs
from hmmhtr.settings import TUNED_SEARCH_SETTINGS, Settings

logger = logging.getLogger(__name__)


class DecodedOutputs(NamedTuple):
    readings: list[Reading]
    protocol: SystemProtocol


class TuningData(NamedTuple):
    outputs: NetworkOutputs
    references: Corpus


def resolve_settings(outputs: NetworkOutputs, system: TextDecoder | None, overrides: Mapping[str, object]) -> Settings:
    settings = system.settings.with_changes({"tune": Settings.tune}) if system else Settings.from_preset()
    return outputs.get_initial_settings(settings).with_changes(overrides)


@dataclass(frozen=True)
class DecodingJob:
    outputs: NetworkOutputs
    settings: Settings
    sources: LmSources
    training_corpus: Corpus | None  # its transcripts are added to the language model's training text
    system: TextDecoder | None  # its language model is used if there are no sources
    rescorer: Rescorer | None = None

    def decode_outputs(
        self, method: Literal["search", "best-path", "nearest-word"], tuning_data: TuningData | None, executor: Executor
    ) -> DecodedOutputs:
        if method == "best-path":
            return DecodedOutputs(self.outputs.decode_best_paths(self.settings), NO_LANGUAGE_MODEL)
        language_models = self._build_language_models(words_only=method == "nearest-word")
        if self.rescorer and self.rescorer.unit:
            usable_models = [model for model in language_models if model.unit == self.rescorer.unit]
            require_unit(self.rescorer, (usable_models or language_models)[0].unit)
            language_models = usable_models
        lm_files = self.system.record.lm_files if self.system and self.sources.is_empty else self.sources.file_names
        candidates = self.outputs.create_decoders(self.settings, language_models, TrainingMetadata(lm_files=lm_files))
        text_decoder = candidates[0]
        if method == "nearest-word":
            readings = [
                replace(reading, text=replace_with_nearest_words(reading.text, text_decoder.language_model))
                for reading in self.outputs.decode_best_paths(self.settings)
            ]
            return DecodedOutputs(
                readings, replace(text_decoder.describe_protocol(), language_model="nearest lexicon word")
            )

        if tuning_data:
            text_decoder = tuning_data.outputs.tune_decoders(
                candidates, tuning_data.references, executor, self.rescorer
            )
        elif set(self.settings.tune) >= set(TUNED_SEARCH_SETTINGS):
            logger.info("The search is not tuned. --val names transcribed lines to tune it on.")
        weight_options = " ".join(
            f"--set {name}={getattr(text_decoder.settings, name):g}" for name in TUNED_SEARCH_SETTINGS
        )
        logger.info("%s: %s", text_decoder.language_model, weight_options)
        readings = self.outputs.decode_lines(text_decoder, executor, self.rescorer)
        protocol = text_decoder.describe_protocol(rescorer_name=self.rescorer.name if self.rescorer else None)
        return DecodedOutputs(readings, protocol)

    def _build_language_models(self, *, words_only: bool) -> list[LanguageModel]:
        """Return the models that `hmmhtr run` estimates from these sources and transcripts, or else the system's."""
        system, sources, alphabet = self.system, self.sources, self.outputs.model.alphabet
        transcripts = (
            [line.text or "" for line in self.training_corpus.select_transcribed(self.settings)]
            if self.training_corpus
            else []
        )
        if not (transcripts or system) and sources.is_empty:
            raise InputError("pass a language model with --model, --lm, --text or --lexicon, or --method best-path.")
        if system and sources.is_empty and (not words_only or system.language_model.unit == "word"):
            if (lexicon_fraction := compute_coverage(system.language_model, alphabet).lexicon_fraction) < MIN_COVERAGE:
                raise InputError(
                    f"these symbols can encode {lexicon_fraction:.0%} of the model's tokens. Check script and case."
                )
            return [system.language_model]

        metadata = system.record if system else TrainingMetadata()
        # Without training words, the out-of-vocabulary rate cannot be estimated.
        settings = replace(
            self.settings, open_vocabulary=self.settings.open_vocabulary and bool(transcripts or metadata.word_counts)
        )
        settings = replace(settings, unit="word") if words_only else settings
        models = sources.build_language_models(
            transcripts or metadata.transcripts, alphabet, settings, metadata.word_counts
        )
        if words_only and models[0].unit != "word":
            raise InputError(f"{sources.name} is a model of characters, and nearest-word requires words.")
        return models
