"""The Python interface of docs/python.md. Each function checks its arguments and delegates to one package."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from hmmhtr.common.files import PathLike, write_text
from hmmhtr.corpus.image_reader import expand_documents
from hmmhtr.data.lines import Corpus, Line, LineLike, to_line, to_lines
from hmmhtr.data.results import Reading, join_readings
from hmmhtr.data.text import normalize_text
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.decoding.rescoring import require_unit
from hmmhtr.errors import InputError, LineError, format_truncated_list, require_extra
from hmmhtr.execution.executor import Executor, open_resumable_job
from hmmhtr.execution.progress import show_progress
from hmmhtr.execution.serialization import deserialize, serialize
from hmmhtr.hmm.emissions import compute_score_matrix
from hmmhtr.neural.loading import load_network_trainer, load_rescorer, load_system
from hmmhtr.recognition.batch import recognize_batch
from hmmhtr.recognition.line_alignment import align_line, align_lines
from hmmhtr.recognition.line_recognition import RecognitionOptions
from hmmhtr.recognition.model_file import save_model
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import Settings
from hmmhtr.teaching.explanation import LineExplanation, explain_line
from hmmhtr.textbook import HMM
lazy from hmmhtr.recognition.isolated_words import rank_entries
lazy from hmmhtr.report.explain_report import render_explanation
lazy from hmmhtr.report.model_report import render_model_report
lazy from hmmhtr.report.rendering import embed_in_iframe
lazy from hmmhtr.spotting.index import Index
lazy from hmmhtr.spotting.index_builder import index_lines
lazy from hmmhtr.teaching.dense_hmm import build_text_hmm
lazy from hmmhtr.training.datasets import prepare_datasets
lazy from hmmhtr.training.pipeline import TrainingResult, retune_system, train_system
lazy from hmmhtr.training.splits import Splits
lazy from hmmhtr.training.supervised_adaptation import adapt_system
lazy from hmmhtr.training.transfer import inherit_settings


class Explanation(LineExplanation):
    """How one line is recognized, step by step. Save it as a page, or display it in Jupyter."""

    def render_html(self) -> str:
        return render_explanation(self)

    def save(self, path: PathLike) -> None:
        write_text(path, [self.render_html()])

    def _repr_html_(self) -> str:
        return embed_in_iframe(self.render_html())


@dataclass(frozen=True, eq=False, repr=False)
class Recognizer(RecognitionSystem):
    """A trained system, from `train` or `load`."""

    @classmethod
    def from_system(cls, system: RecognitionSystem) -> Self:
        return cls(**_get_fields(system))

    def recognize(self, line: LineLike, *, nbest: int = 0) -> Reading:
        """Recognize one line, or a page as the rows of one text. Raise `InputError` if the image is unusable."""
        line = to_line(line)
        readings = self.recognize_all([line], nbest=nbest, jobs=1)
        return _require_usable_reading(readings[0]) if len(readings) == 1 else join_readings(line.id, readings, "\n")

    def recognize_all(
        self,
        lines: Iterable[LineLike],
        *,
        words: bool = True,
        nbest: int = 0,
        rescore: PathLike | None = None,
        lattices: PathLike | None = None,
        jobs: int | None = None,
        progress: bool = False,
        scheduler: str | None = None,
    ) -> list[Reading]:
        """Return a reading for each line, in order, or for each line that is detected on a page.

        The reading of an unusable line is empty, and has a `problem`.
        """
        _require_count("nbest", nbest, 0)
        require_unit(rescorer := load_rescorer(rescore), self.language_model.unit)
        options, corpus = RecognitionOptions(words, nbest, rescorer, bool(lattices)), expand_documents(to_lines(lines))
        job = open_resumable_job(jobs, scheduler) if scheduler else nullcontext(Executor(jobs))
        with show_progress(progress), job as executor:
            page_results = recognize_batch(self, corpus, options, executor, lattices)
            return [reading for page_result in page_results for reading in page_result.readings]

    def align(self, line: LineLike, text: str | None = None) -> Reading:
        """Locate the words and characters of `text`, or else of the line's transcript.

        The reading's score is the transcript's log likelihood minus that of the best path, per frame.
        """
        line = to_line(line) if text is None else replace(to_line(line), text=text)
        return _require_usable_reading(
            align_line(self, self.preprocess(replace(line, text=normalize_text(line.text or ""))))
        )

    def align_all(self, lines: Iterable[Line], *, jobs: int | None = None, progress: bool = False) -> list[Reading]:
        with show_progress(progress):
            return align_lines(self, Corpus.from_lines(lines), Executor(jobs))

    def explain(self, line: LineLike, transcript: str | None = None) -> Explanation:
        return Explanation(**_get_fields(explain_line(self, [self.preprocess(line)], 0, transcript, Executor(1))))

    def frames_of(self, line: LineLike) -> np.ndarray:
        """Return the feature vectors of `line`, of shape (frames, dimensions)."""
        preprocessed = self.preprocess(line)
        if preprocessed.normalized is None:
            raise LineError(f"{preprocessed.line.id}: {preprocessed.unusable_reason}")
        return self.compute_frames(preprocessed)

    def hmm_of(self, text: str) -> tuple[HMM, np.ndarray, list[str]]:
        """Return the HMM of `text` for `hmmhtr.textbook`, and the emission id and the character of each state."""
        return build_text_hmm(self.optical_model, self.to_scan_order(normalize_text(text)))

    def log_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        """Return every mixture's score at every frame, of shape (frames, emissions)."""
        return compute_score_matrix(self.optical_model.score_frames(frames))

    def to_hmmlearn(self, text: str) -> Any:
        with require_extra("teaching"):
            from hmmhtr.teaching.hmmlearn_export import convert_to_hmmlearn
        hmm, emission_ids, _ = self.hmm_of(text)
        return convert_to_hmmlearn(hmm, emission_ids, self.optical_model.mixtures)

    def save(self, path: PathLike) -> None:
        save_model(path, self)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[type, bytes, type]]:
        """Pickle and copy only the fields, without the decoder and the other cached values."""
        return _restore_recognizer, (type(self), b"".join(serialize(_get_fields(self))), type(self.network))

    def __repr__(self) -> str:
        gaussian_count = len(self.optical_model.mixtures.weights)
        return f"<Recognizer: {self.settings.preset}, {gaussian_count:,} Gaussians, {self.language_model}>"

    def _repr_html_(self) -> str:
        return embed_in_iframe(render_model_report(self), height=500)


def load(path: PathLike) -> Recognizer:
    """Open a model file."""
    return Recognizer.from_system(load_system(path))


def train(
    lines: Iterable[Line],
    *,
    validation: Iterable[Line] | None = None,
    init: Recognizer | PathLike | None = None,
    unlabeled: Iterable[LineLike] | None = None,
    preset: str | None = None,
    text: PathLike | Iterable[PathLike] = (),
    lm: PathLike | None = None,
    lexicon: PathLike | None = None,
    encoding: str = "utf-8",
    jobs: int | None = None,
    progress: bool = False,
    scheduler: str | None = None,
    **settings: Any,
) -> Recognizer:
    """Train and tune a recognizer. Without `validation`, some of `lines` are held out.

    `init` is a model to start from, and `unlabeled` are lines or pages for self-training.
    `text` names files to estimate the language model from, `lm` an ARPA file to use instead, and `lexicon` a word list.
    Other keywords are settings. Skipped lines raise a warning, and are listed in `recognizer.record.skipped`.
    """
    initial_system = init if init is None or isinstance(init, Recognizer) else load_system(init)
    if initial_system:
        all_settings = inherit_settings(initial_system.settings, preset, settings)
    else:
        all_settings = Settings.from_preset(preset, **settings)
    train_network = load_network_trainer(all_settings)
    splits = Splits(
        Corpus.from_lines(lines),
        None if validation is None else Corpus.from_lines(validation, "validation"),
        unlabeled=None if unlabeled is None else Corpus(list(expand_documents(to_lines(unlabeled)))),
    )
    sources = LmSources.read(text, lm, lexicon, all_settings, encoding)
    with show_progress(progress), open_resumable_job(jobs, scheduler) as executor:
        datasets = prepare_datasets(splits, all_settings, executor)
        result = train_system(datasets, sources, executor, initial_system, train_network)
    return Recognizer.from_system(_warn_about_skipped_lines(result))


def tune(
    recognizer: Recognizer,
    lines: Iterable[Line],
    *,
    lm: PathLike | None = None,
    lexicon: PathLike | None = None,
    rescore: PathLike | None = None,
    encoding: str = "utf-8",
    jobs: int | None = None,
    progress: bool = False,
) -> Recognizer:
    """Tune the scale, the penalties and the beam on `lines`, with the ARPA file `lm` or the `lexicon`, if given.

    With `rescore`, the weights of that model are tuned too.
    """
    sources = LmSources.read((), lm, lexicon, _require_recognizer(recognizer).settings, encoding)
    with show_progress(progress):
        result = retune_system(recognizer, Corpus.from_lines(lines), sources, Executor(jobs), load_rescorer(rescore))
        return _warn_about_skipped_lines(result)


def adapt(
    recognizer: Recognizer, lines: Iterable[Line], *, jobs: int | None = None, progress: bool = False
) -> Recognizer:
    """Return a copy of `recognizer` for the writer of `lines`, with any characters that are new in them."""
    train_network = load_network_trainer(_require_recognizer(recognizer).settings)
    with show_progress(progress):
        return _warn_about_skipped_lines(
            adapt_system(recognizer, Corpus.from_lines(lines), Executor(jobs), train_network)
        )


def rank(
    recognizer: Recognizer,
    lines: Iterable[LineLike],
    entries: Iterable[str],
    *,
    top: int = 10,
    jobs: int | None = None,
    progress: bool = False,
) -> list[Reading]:
    """Return a reading for each image, whose `alternatives` are the `top` best of `entries`, of one word or several."""
    _require_count("top", top, 1)
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise TypeError(f"entries must be a list of strings, not {type(entries).__name__}")
    with show_progress(progress):
        return rank_entries(_require_recognizer(recognizer), to_lines(lines), entries, top, Executor(jobs))


def build_index(
    recognizer: Recognizer,
    lines: Iterable[LineLike],
    path: PathLike,
    *,
    jobs: int | None = None,
    progress: bool = False,
) -> Index:
    """Recognize lines or pages, and save a keyword index of them in the file `path`."""
    with show_progress(progress):
        return index_lines(_require_recognizer(recognizer), expand_documents(to_lines(lines)), path, Executor(jobs))


def _get_fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _restore_recognizer(recognizer_type: type[Recognizer], content: bytes, _network_type: type) -> Recognizer:
    """Unpickling `_network_type` imports its module, which `deserialize` does not do."""
    return recognizer_type(**deserialize(np.frombuffer(content, np.uint8).copy()))


def _warn_about_skipped_lines[System: RecognitionSystem](result: TrainingResult[System]) -> System:
    if result.skipped:
        warnings.warn(f"skipped {len(result.skipped)} items: {format_truncated_list(result.skipped)}", stacklevel=3)
    return result.system


def _require_usable_reading(reading: Reading) -> Reading:
    if reading.problem:
        raise LineError(f"{reading.id or 'the line'}: {reading.problem}")
    return reading


def _require_recognizer(recognizer: Recognizer) -> Recognizer:
    if not isinstance(recognizer, Recognizer):
        raise TypeError(f"recognizer must be a result of `train` or `load`, not {type(recognizer).__name__}")
    return recognizer


def _require_count(name: str, value: object, minimum: int) -> None:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
