"""One experiment with a network: train it, then decode with and without a language model."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from hmmhtr.common.files import write_text
from hmmhtr.corpus.leakage import find_shared_lines
from hmmhtr.data.lines import Corpus
from hmmhtr.decoding.metadata import LmFileNames, TrainingMetadata
from hmmhtr.evaluation.protocol import NO_LANGUAGE_MODEL, hash_transcripts
from hmmhtr.execution.executor import Executor
from hmmhtr.experiments.network_results import AttendedParagraph, NetworkExperiment
from hmmhtr.experiments.results import SplitResult, write_results
from hmmhtr.formats.matrix_archives import write_npz
from hmmhtr.hmm.ctc import BLANK
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.tokenization import SPACE
from hmmhtr.neural.ctc_recognizer import CtcRecognizer
from hmmhtr.neural.runtime import select_device
from hmmhtr.neural.training_stages import train_stages
from hmmhtr.posteriors.symbol_table import BLANK_NAMES
from hmmhtr.recognition.network_inputs import ENCODER_TYPES, NetworkImage, NetworkType
from hmmhtr.settings import TUNED_SEARCH_SETTINGS
from hmmhtr.training.network_datasets import NetworkDatasets, get_transcript_rows


def list_network_files(directory: Path, network_type: NetworkType = "van", *, has_test: bool = True) -> list[Path]:
    """With the defaults, return every file that a network's experiment can have."""
    patterns = "scores/{}.npz", "readings/{}.tsv", "readings/{}-best-path.tsv"
    names = ["network.safetensors", "symbols.txt", "search.toml", "results.json", "report.html", "skipped.tsv"]
    names += [pattern.format(name) for name in ("val", "test")[: 1 + has_test] for pattern in patterns]
    names += ["encoder.safetensors"] if network_type in ENCODER_TYPES else []
    return [directory / name for name in names]


def run_network_experiment(
    network_type: NetworkType,
    max_epoch_count: int,
    datasets: NetworkDatasets,
    language_models: Sequence[LanguageModel],
    lm_files: LmFileNames | None,
    directory: Path,
    executor: Executor,
) -> NetworkExperiment:
    """Write the files of `list_network_files`, except the report and the list of skipped lines."""
    stages = train_stages(network_type, datasets, max_epoch_count, executor)
    recognizer, history = stages[-1]
    for stage, name in zip(reversed(stages), ("network", "encoder"), strict=False):
        stage.recognizer.save(directory / f"{name}.safetensors")
    symbol_names = [{BLANK: BLANK_NAMES[0], " ": SPACE}.get(symbol, symbol) for symbol in recognizer.symbols]
    write_text(directory / "symbols.txt", (f"{name} {index}\n" for index, name in enumerate(symbol_names)))

    start_time, validation = time.perf_counter(), datasets.evaluation["val"]
    outputs = {
        name: recognizer.compute_outputs(image_set.images, executor) for name, image_set in datasets.evaluation.items()
    }
    seconds = {"training": sum(stage.history.seconds for stage in stages), "network": time.perf_counter() - start_time}
    settings = outputs["val"].get_initial_settings(recognizer.settings)
    candidates = outputs["val"].create_decoders(settings, language_models, TrainingMetadata(lm_files=lm_files))
    tuning_lines = Corpus([image.line for image in validation.usable_images])  # they may have been detected on pages
    text_decoder = outputs["val"].tune_decoders(candidates, tuning_lines, executor)
    text_decoder = text_decoder.with_record(tuning_digest=hash_transcripts(line.text for line in validation.corpus))
    tuned_values = (f"{name} = {getattr(text_decoder.settings, name)}\n" for name in TUNED_SEARCH_SETTINGS)
    write_text(directory / "search.toml", tuned_values)
    results = {}
    for name, split_outputs in outputs.items():
        write_npz(directory / "scores" / f"{name}.npz", split_outputs.scores.items())
        corpus = datasets.evaluation[name].corpus
        # The validation set also selects the epoch, so this applies to best-path decoding too.
        is_tuned = name == "val" or bool(find_shared_lines(corpus, validation.corpus))
        for key, readings, protocol in (
            (f"{name}-best-path", split_outputs.decode_best_paths(settings), NO_LANGUAGE_MODEL),
            (name, split_outputs.decode_lines(text_decoder, executor), text_decoder.describe_protocol()),
        ):
            results[key] = SplitResult.from_readings(
                corpus, readings, settings, replace(protocol, tuned_on_these_lines=is_tuned)
            )
    details = {
        "network": network_type,
        "weights": sum(parameter.numel() for parameter in recognizer.network.parameters()),
        "language": str(text_decoder.language_model),
        **history.to_dict(),
        "seconds": {name: round(value, 1) for name, value in seconds.items()},
        "device": str(select_device()),
        "settings": asdict(text_decoder.settings),
        "versions": {"torch": torch.__version__},
    }
    paragraphs = []
    if network_type in ENCODER_TYPES:
        paragraphs = [_trace_attention(recognizer, image) for image in validation.usable_images]
        correct_stop_count = sum(len(item.hypotheses) == len(item.references) for item in paragraphs)
        details |= {"encoder": stages[0].history.to_dict(), "correct_stops": correct_stop_count / len(paragraphs)}
    write_results(directory, results, details)
    histories = {str(stage.recognizer.network_type): stage.history for stage in stages}
    return NetworkExperiment(details, results, histories, paragraphs)


def _trace_attention(reader: CtcRecognizer, image: NetworkImage) -> AttendedParagraph:
    assert image.ink is not None
    weights, hypotheses = reader.compute_attention(image.ink)
    ink, direction = image.ink, -1 if reader.settings.direction == "rtl" else 1
    references = get_transcript_rows(image.line, reader.settings)
    return AttendedParagraph(image.line.id, ink[:, ::direction], weights[..., ::direction], hypotheses, references)
