"""Conversion of a command's shared options to settings and corpora."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typer import Context

from hmmhtr.corpus.directory_reader import CorpusOptions
from hmmhtr.corpus.reader import read_lines
from hmmhtr.data.lines import Corpus
lazy from hmmhtr.decoding.lm_sources import LmSources
lazy from hmmhtr.neural.loading import load_system
lazy from hmmhtr.posteriors.decoder import NetworkOutputs
lazy from hmmhtr.recognition.system import RecognitionSystem
lazy from hmmhtr.settings import Settings, read_overrides
lazy from hmmhtr.training.splits import Splits, read_splits
lazy from hmmhtr.training.transfer import inherit_settings


def get_path(context: Context, name: str) -> Path | None:
    """Return the path option `name`, or None if the command lacks it or it is not set."""
    return Path(value) if (value := context.params.get(name)) else None


def get_overrides(context: Context) -> dict[str, Any]:
    """Return the settings of --config and --set."""
    config, assignments = get_path(context, "config"), context.params.get("assignments")
    return read_overrides(config, assignments or []) if config or assignments else {}


def create_settings(context: Context, preset: str | None = None) -> Settings:
    overrides = get_overrides(context)
    configured_preset = overrides.pop("preset", None)
    return Settings.from_preset(preset or context.params.get("preset") or configured_preset, **overrides)


def read_training_setup(context: Context) -> tuple[Settings, RecognitionSystem | None]:
    """Return the settings, and the model of --init, which determines some of them."""
    if (path := get_path(context, "init")) is None:
        return create_settings(context), None
    initial_system = load_system(path)
    return inherit_settings(initial_system.settings, context.params["preset"], get_overrides(context)), initial_system


def get_corpus_options(context: Context, line_types: Sequence[str] = (), *, need_images: bool = True) -> CorpusOptions:
    return CorpusOptions(
        get_path(context, "images"), context.params.get("include"), context.params["encoding"], line_types, need_images
    )


def read_data(
    context: Context, data: Path | list[Path], line_types: Sequence[str] = (), *, need_images: bool = True
) -> Corpus:
    """Read `data` with the command's --images, --include, --encoding and --split."""
    return read_lines(
        data, get_corpus_options(context, line_types, need_images=need_images), get_path(context, "split")
    )


def read_experiment_splits(context: Context, data: list[Path], settings: Settings) -> Splits:
    """Read `data` with the command's --val, --test, --unlabeled and id lists."""
    id_lists = get_path(context, "train_split"), get_path(context, "val_split"), get_path(context, "test_split")
    evaluation_data = get_path(context, "val"), get_path(context, "test")
    options, unlabeled_path = get_corpus_options(context, settings.line_types), get_path(context, "unlabeled")
    splits = read_splits(data, evaluation_data, id_lists, options)
    return splits._replace(unlabeled=read_lines(unlabeled_path, options)) if unlabeled_path else splits


def read_lm_sources(context: Context, settings: Settings) -> LmSources:
    """Read the command's --text, --lm and --lexicon."""
    texts = context.params.get("text") or []
    return LmSources.read(
        texts, get_path(context, "lm"), get_path(context, "lexicon"), settings, context.params["encoding"]
    )


def read_ctc_outputs(context: Context, path: Path) -> NetworkOutputs:
    """Read the scores in `path` with the command's --symbols and the options that describe them."""
    options = {name: context.params[name] for name in ("blank", "space", "score_type", "frames_from", "encoding")}
    return NetworkOutputs.from_ctc_file(path, context.params["symbols"], **options)
