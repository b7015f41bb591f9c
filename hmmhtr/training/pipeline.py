"""From transcribed lines to a tuned recognition system."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.decoding.lm_sources import LmSources, compute_coverage, count_words
from hmmhtr.decoding.metadata import LmFileNames, TrainingMetadata
from hmmhtr.decoding.rescoring import Rescorer, require_unit
from hmmhtr.decoding.tuning import (
    MAX_TUNING_LINES,
    TuningExample,
    run_trial,
    subsample_evenly,
    subsample_groups,
    tune_search,
)
from hmmhtr.evaluation.protocol import hash_transcripts
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.lm.adaptation import adapt_language_model
from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.recognition.preprocessing import PreprocessedLine
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.recognition.writer_adaptation import adapt_to_writers, group_by_writer
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import (
    Datasets,
    EvaluationSet,
    TrainingSet,
    build_evaluation_set,
    build_training_set,
    merge_skipped,
)
from hmmhtr.training.rescoring_tuning import tune_rescorer
from hmmhtr.training.schedule import TrainingSchedule
from hmmhtr.training.self_training import label_confident_lines, subsample_pages
from hmmhtr.training.transfer import TransferSchedule, extend_alphabet

# The optical model's structure is validated with a low-order character n-gram, which is fast and favors no lexicon.
MAX_STRUCTURE_VALIDATION_LINES = 300
STRUCTURE_VALIDATION_ORDER = 4
FIRST_ROUND_SIZE_RATIO = 8  # unlabeled lines per transcribed one
INITIAL_MODEL_TEXT = "that of the initial model"

logger = logging.getLogger(__name__)


# Returns the system with a network that is trained on its alignments. `neural.hybrid_training` implements it.
type NetworkTrainer = Callable[[RecognitionSystem, TrainingSet, Executor], RecognitionSystem]


class TrainingResult[System: RecognitionSystem](NamedTuple):
    system: System
    skipped: list[SkippedItem]


def train_system(
    datasets: Datasets,
    sources: LmSources,
    executor: Executor,
    initial_system: RecognitionSystem | None = None,
    train_network: NetworkTrainer | None = None,
) -> TrainingResult[RecognitionSystem]:
    """Train from scratch or from `initial_system`, tune, and self-train if there are unlabeled lines."""
    training, settings = datasets.training, datasets.settings
    inherited_lms = []
    if initial_system:
        extended_model = extend_alphabet(initial_system.optical_model, training.texts)
        initial_system = replace(initial_system, optical_model=extended_model)
        if sources.is_empty and settings.unit in ("auto", initial_system.language_model.unit):
            inherited_lms.append(adapt_language_model(initial_system.language_model, training.texts))
    alphabet = initial_system.optical_model.alphabet if initial_system else build_alphabet(training, settings)
    language_models = [*inherited_lms, *sources.build_language_models(training.texts, alphabet, settings)]
    for language_model in language_models:
        _log_coverage(language_model, alphabet, datasets.validation)
    system, skipped = train_optical_model(datasets, executor, initial_system, train_network)
    system = tune_language_models(system, language_models, datasets.validation, executor)
    is_inherited = system.language_model in inherited_lms
    system = system.with_record(lm_files=LmFileNames((INITIAL_MODEL_TEXT,)) if is_inherited else sources.file_names)
    if datasets.unlabeled:
        system = _run_self_training(system, datasets, executor, initial_system, train_network)
        skipped = merge_skipped(skipped, datasets.unlabeled.skipped)
    return TrainingResult(system, skipped)


def _run_self_training(
    system: RecognitionSystem,
    datasets: Datasets,
    executor: Executor,
    initial_system: RecognitionSystem | None,
    train_network: NetworkTrainer | None,
) -> RecognitionSystem:
    """Return `system` with its optical model retrained on the transcripts and on its own confident readings.

    The language model sees only transcripts: its own errors would otherwise become more probable. The first of the two
    rounds uses only part of the lines, since its labels are poor. A round that raises the validation CER is discarded.
    """
    unlabeled, training = list(datasets.unlabeled or ()), datasets.training
    transcribed = Corpus([line for line in training.corpus if line.text])
    best_system, min_cer = system, _compute_fast_cer(system, datasets.validation, executor)
    for line_count in (FIRST_ROUND_SIZE_RATIO * len(training.lines), len(unlabeled)):
        labelled_lines = label_confident_lines(best_system, subsample_pages(unlabeled, line_count), executor)
        extended_training = build_training_set(transcribed + labelled_lines, datasets.settings, executor)
        extended_datasets = datasets._replace(training=extended_training)
        candidate = train_optical_model(extended_datasets, executor, initial_system, train_network).system
        candidate = replace(candidate, settings=best_system.settings).with_record(
            **{name: getattr(system.record, name) for name in ("line_count", "word_counts", "lm_files", "skipped")},
            self_training_line_count=len(extended_training.lines) - len(training.lines),
        )
        candidate = tune_language_models(candidate, [system.language_model], datasets.validation, executor)
        if (cer := _compute_fast_cer(candidate, datasets.validation, executor)) <= min_cer:
            best_system, min_cer = candidate, cer
    if best_system is system:
        logger.warning("Self-training did not lower the validation error rate, so the model does not use it.")
    return best_system


def retune_system[System: RecognitionSystem](
    system: System, corpus: Corpus, sources: LmSources, executor: Executor, rescorer: Rescorer | None = None
) -> TrainingResult[System]:
    """Tune the search of `system` on `corpus`, with the ARPA model or the lexicon of `sources` if it has one."""
    validation = build_evaluation_set("val", corpus, system.settings, executor)
    language_model, record, alphabet = system.language_model, system.record, system.optical_model.alphabet
    if sources.ngrams or sources.lexicon:
        lm_files = sources.file_names if sources.ngrams or language_model.unit == "char" else None
        if lm_files is None:  # the lexicon restricts the system's own word n-grams
            sources = replace(sources, ngrams=language_model.ngrams)
        (language_model,) = sources.build_language_models(
            record.transcripts, alphabet, system.settings, record.word_counts
        )
        _log_coverage(language_model, alphabet, validation)
        lm_files = lm_files or (record.lm_files and record.lm_files._replace(lexicon=sources.file_names.lexicon))
        system = system.with_record(lm_files=lm_files)
    require_unit(rescorer, language_model.unit)
    system = tune_language_models(system, [language_model], validation, executor)
    system = tune_rescorer(system, rescorer, validation, executor) if rescorer else system
    return TrainingResult(system, validation.skipped)


def build_alphabet(training: TrainingSet, settings: Settings) -> Alphabet:
    return Alphabet.from_texts(
        training.texts,
        share_case=settings.share_case,
        noise=settings.noise,
        inkless=settings.inkless,
        positional_forms=settings.positional_forms,
    )


def tune_language_models[System: RecognitionSystem](
    system: System,
    language_models: Iterable[LanguageModel],
    validation: EvaluationSet,
    executor: Executor,
    *,
    log_level: int = logging.INFO,
) -> System:
    """Return `system` with the best of `language_models`, tuned on `validation`."""
    candidates = [replace(system, language_model=language_model) for language_model in language_models]
    examples = build_tuning_examples(system, validation.lines, executor)
    adapt_examples = partial(_build_adapted_examples, validation.lines, executor) if system.uses_adaptation else None
    tuned_system = tune_search(candidates, examples, executor, adapt_examples=adapt_examples, log_level=log_level)
    return tuned_system.with_record(tuning_digest=hash_transcripts(line.text for line in validation.corpus))


def build_tuning_examples(
    system: RecognitionSystem, lines: Sequence[PreprocessedLine], executor: Executor, limit: int = MAX_TUNING_LINES
) -> list[TuningExample]:
    def build_example(line: PreprocessedLine) -> TuningExample:
        assert line.normalized and line.line.text
        scorer = system.create_scorer(line.normalized.ink) if system.network else None
        return TuningExample(system.compute_frames(line), line.line.text, scorer)

    transcribed_lines = [line for line in lines if line.normalized and line.line.text]
    return list(executor.map(build_example, subsample_evenly(transcribed_lines, limit)))


def _build_adapted_examples(
    lines: Sequence[PreprocessedLine], executor: Executor, system: RecognitionSystem
) -> list[TuningExample]:
    """Return the transcribed lines of enough writers for about MAX_TUNING_LINES, adapted as in recognition."""
    lines = [line for line in lines if line.normalized and line.line.text]
    groups = subsample_groups(group_by_writer(system, lines))
    models = adapt_to_writers(system, lines, executor, groups)
    return [
        TuningExample(system.compute_frames(lines[index]), lines[index].line.text or "", models[index])
        for index in chain.from_iterable(groups)
    ]


def train_optical_model(
    datasets: Datasets,
    executor: Executor,
    initial_system: RecognitionSystem | None = None,
    train_network: NetworkTrainer | None = None,
) -> TrainingResult[RecognitionSystem]:
    """Return an untuned system, whose language model is the one that validated its structure."""
    training, settings = datasets.training, datasets.settings
    lm_settings = LanguageModelSettings(character_order=STRUCTURE_VALIDATION_ORDER)
    language_model = estimate_language_model(training.texts, [], "char", lm_settings)

    def compute_validation_cer(front_end: FrontEnd, model: OpticalModel) -> float:
        candidate = RecognitionSystem(settings, model, language_model, front_end=front_end)
        return _compute_fast_cer(candidate, datasets.validation, executor)

    initial_line_count = 0
    schedule: TrainingSchedule
    if initial_system:
        model, record = initial_system.optical_model, initial_system.record
        front_end = FrontEnd(settings, initial_system.front_end.projection)
        schedule = TransferSchedule(
            training.batches, model.alphabet, front_end, settings, compute_validation_cer, executor
        )
        model = schedule.train_from(model)
        initial_line_count = record.line_count + record.adaptation_line_count + record.initial_line_count
    else:
        alphabet = build_alphabet(training, settings)
        schedule = TrainingSchedule(
            training.batches, alphabet, FrontEnd(settings), settings, compute_validation_cer, executor
        )
        model = schedule.train_model()
    model = replace(model, mixtures=model.mixtures.to_single_precision())
    logger.info("trained %s states with %s Gaussians", f"{len(model.mixtures):,}", f"{len(model.mixtures.weights):,}")

    iterations = schedule.stage_state.iteration_history
    failed_ids = set(iterations[-1].failed_line_ids)
    alignment_failures = [
        line.to_skipped_item("its transcript does not fit its image")
        for line in training.lines
        if line.id in failed_ids
    ]
    skipped = merge_skipped(training.skipped, datasets.validation.skipped, alignment_failures)
    has_images = settings.features != "pen"
    metadata = TrainingMetadata(
        line_count=len(training.lines) - len(alignment_failures),
        initial_line_count=initial_line_count,
        word_counts=count_words(training.texts),
        trial_error_rates={name: list(rates.items()) for name, rates in schedule.trial_error_rates.items()},
        iterations=[iteration[:2] for iteration in iterations],
        state_summaries=schedule.summarize_states(model) if has_images else None,
        example_alignment=schedule.get_example_alignment(model) if has_images else None,
        skipped=skipped,
    )
    system = RecognitionSystem(settings, model, language_model, metadata, front_end=schedule.front_end)
    if settings.network:
        assert train_network, "settings.network requires train_network"
        initial_network = initial_system.network if initial_system else None
        system = train_network(replace(system, network=initial_network), training, executor)
    return TrainingResult(system, skipped)


def _compute_fast_cer(system: RecognitionSystem, validation: EvaluationSet, executor: Executor) -> float:
    """Return the CER of a narrow search on a subsample of `validation`, for choosing between optical models."""
    examples = build_tuning_examples(system, validation.lines, executor, MAX_STRUCTURE_VALIDATION_LINES)
    return run_trial(system.fast(), examples, executor).errors.cer


def _log_coverage(language_model: LanguageModel, alphabet: Alphabet, validation: EvaluationSet) -> None:
    lexicon_fraction = compute_coverage(language_model, alphabet).lexicon_fraction
    oov_rate = language_model.compute_oov_rate(validation.texts)
    logger.info(
        "%s: the alphabet spells %.1f%% of its tokens; out-of-vocabulary rate on val %.1f%%",
        language_model, 100 * lexicon_fraction, 100 * oov_rate,
    )  # fmt: skip
