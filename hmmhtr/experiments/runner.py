"""One experiment: train, tune, recognize and score, and save all that is needed to repeat it."""

import hashlib
import json
import platform
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

from hmmhtr import __version__
from hmmhtr.common.files import write_text
from hmmhtr.corpus.leakage import find_shared_lines
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.decoding.lm_sources import LmSources, check_ngram_overlap
from hmmhtr.decoding.rescoring import Rescorer, require_unit
from hmmhtr.decoding.tuning import compute_search_error_rate
from hmmhtr.evaluation import diagnostics
from hmmhtr.execution.executor import Executor
from hmmhtr.experiments.results import SearchMetrics, SplitResult, write_results
from hmmhtr.formats.result_tables import format_skipped_items
from hmmhtr.recognition.batch import recognize_batch
from hmmhtr.recognition.line_recognition import RecognitionOptions
from hmmhtr.recognition.model_file import save_model
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import Datasets, merge_skipped, prepare_datasets
from hmmhtr.training.pipeline import NetworkTrainer, train_system
from hmmhtr.training.rescoring_tuning import tune_rescorer
from hmmhtr.training.splits import Splits

STAGE_KEYS = ("normalising", "training_and_tuning", "reading")  # of the times in `results.json`


@dataclass(frozen=True)
class Experiment:
    system: RecognitionSystem
    datasets: Datasets
    split_results: dict[str, SplitResult]
    skipped: list[SkippedItem]
    stage_seconds: dict[str, float]
    lm_file_hashes: Mapping[str, str]

    def describe(self) -> dict[str, object]:
        """Return the entries of `results.json` other than the splits' metrics."""
        system, model = self.system, self.system.optical_model
        corpora = {"train": self.datasets.training.corpus} | {
            name: item.corpus for name, item in self.datasets.evaluation.items()
        }
        libraries = ["numpy", "numba", "scipy", "pillow", *(["torch"] if system.network else [])]
        library_versions = {library: version(library) for library in libraries}
        return {
            "language": str(system.language_model),
            "model": {
                "lines": system.record.line_count,
                "states": model.topology.emission_count,
                "gaussians": len(model.mixtures.weights),
                "network_weights": system.network_weight_count,
            },
            "skipped": len(self.skipped),
            "settings": asdict(system.settings),
            "seed": system.settings.seed,
            "hashes": {name: _hash_corpus(corpus) for name, corpus in corpora.items()},
            "versions": {"hmmhtr": __version__, "python": platform.python_version(), **library_versions},
            "seconds": self.stage_seconds,
            "language_files": self.lm_file_hashes,
        }

    def save(self, directory: Path) -> None:
        """Write every file of `list_experiment_files` except the report."""
        save_model(directory / "model.hmmhtr", self.system)
        write_text(directory / "skipped.tsv", format_skipped_items(self.skipped))
        write_results(directory, self.split_results, self.describe())


def list_experiment_files(directory: Path, *, has_test: bool = True) -> list[Path]:
    names = ["model.hmmhtr", "readings/val.tsv", "report.html", "results.json", "skipped.tsv"]
    return [directory / name for name in ([*names, "readings/test.tsv"] if has_test else names)]


def run_experiment(
    splits: Splits,
    sources: LmSources,
    settings: Settings,
    executor: Executor,
    initial_system: RecognitionSystem | None = None,
    train_network: NetworkTrainer | None = None,
    rescorer: Rescorer | None = None,
) -> Experiment:
    require_unit(rescorer, settings.unit)
    if rescorer and rescorer.unit:
        settings = replace(settings, unit=rescorer.unit)
    timestamps = [time.perf_counter()]
    datasets = prepare_datasets(splits, settings, executor)
    timestamps.append(time.perf_counter())
    system, skipped = train_system(datasets, sources, executor, initial_system, train_network)
    if rescorer:
        system = tune_rescorer(system, rescorer, datasets.validation, executor)
    timestamps.append(time.perf_counter())
    split_results = {
        name: evaluate_split(system, datasets, name, sources, executor, rescorer) for name in datasets.evaluation
    }
    if initial_system:  # it may have been trained on the evaluation lines
        for name, dataset in datasets.evaluation.items():
            notes = check_ngram_overlap(initial_system.language_model, "the initial model", dataset.texts)
            split_results[name] = replace(split_results[name], notes=[*split_results[name].notes, *notes])
    timestamps.append(time.perf_counter())
    stage_seconds = {
        key: round(end - start, 1) for key, (start, end) in zip(STAGE_KEYS, pairwise(timestamps), strict=True)
    }
    return Experiment(
        system, datasets, split_results, merge_skipped(datasets.skipped, skipped), stage_seconds, sources.hashes
    )


def evaluate_split(
    system: RecognitionSystem,
    datasets: Datasets,
    name: str,
    sources: LmSources,
    executor: Executor,
    rescorer: Rescorer | None = None,
) -> SplitResult:
    """Recognize every line of the evaluation set `name`, as `recognize` would, and score the transcribed ones."""
    dataset, language_model = datasets.evaluation[name], system.language_model
    options = RecognitionOptions(words=False, rescorer=rescorer, checks_search_errors=True)
    page_results = recognize_batch(system, [item.line for item in dataset.all_lines], options, executor)
    readings = [reading for page_result in page_results for reading in page_result.readings]

    oov_rate = language_model.compute_oov_rate(dataset.texts)
    search_errors = [reading.is_search_error for reading in readings]
    has_closed_vocabulary = language_model.unit == "word" and not oov_rate and bool(sources.lexicon or sources.ngrams)
    metrics = SearchMetrics(
        oov_rate,
        has_closed_vocabulary,
        compute_search_error_rate(search_errors),
        len(search_errors) - search_errors.count(None),
    )
    tuning_lines = dataset.corpus if name == "val" else find_shared_lines(dataset.corpus, datasets.validation.corpus)
    protocol = system.describe_protocol(inputs=dataset.corpus, rescorer_name=rescorer.name if rescorer else None)
    protocol = replace(protocol, tuned_on_these_lines=bool(tuning_lines))
    if has_closed_vocabulary:
        protocol = replace(protocol, lexicon=f"closed-vocabulary, {protocol.lexicon}")
    result = SplitResult.from_readings(dataset.corpus, readings, system.settings, protocol)

    evaluation = result.evaluation
    notes = [
        *result.notes,
        *_check_settings(system.settings, has_closed_vocabulary),
        *diagnostics.check_skipped_lines(dataset.corpus),
        *diagnostics.check_machine_references(evaluation),
        *diagnostics.check_character_coverage(
            evaluation, datasets.training.texts, system.optical_model.alphabet.symbols
        ),
        *diagnostics.check_punctuation_spacing(evaluation),
        *diagnostics.check_training_overlap(evaluation, datasets.training.lines, sources.texts),
        *sources.check_arpa_overlap(dataset.texts),
    ]
    return replace(result, search_metrics=metrics, notes=notes)


def _check_settings(settings: Settings, is_closed_vocabulary: bool) -> Iterator[str]:
    if is_closed_vocabulary:
        yield "Closed-vocabulary: the given lexicon holds every word of these lines."
    if settings.share_case:
        yield "Upper and lower case share their models."
    if settings.noise:
        yield "Punctuation and digits are modeled as noise."
    if settings.replace or settings.drop_lines:
        yield "Replacement or drop-line rules were applied before scoring."


def _hash_corpus(corpus: Corpus) -> str:
    """Return a digest of the ids and transcripts, in order."""
    return hashlib.sha256(json.dumps([(line.id, line.text) for line in corpus]).encode()).hexdigest()
