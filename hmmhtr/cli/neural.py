"""Commands for neural systems. All but `decode` require the extra `neural`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError, require_extra
lazy from hmmhtr.cli.inputs import (
    create_settings,
    get_overrides,
    read_ctc_outputs,
    read_data,
    read_experiment_splits,
    read_lm_sources,
)
lazy from hmmhtr.cli.outputs import (
    claim_outputs,
    collect_failures,
    describe_invocation,
    get_skip_list_path,
    report_skipped,
)
lazy from hmmhtr.corpus.paragraphs import group_into_paragraphs
lazy from hmmhtr.data.lines import Corpus
lazy from hmmhtr.data.results import Reading
lazy from hmmhtr.decoding.lm_sources import check_ngram_overlap
lazy from hmmhtr.evaluation.protocol import SystemProtocol, hash_transcripts
lazy from hmmhtr.execution.executor import Executor, open_resumable_job
lazy from hmmhtr.execution.progress import track_progress
lazy from hmmhtr.export.result_files import choose_format, write_readings
lazy from hmmhtr.formats.matrix_archives import write_npz
lazy from hmmhtr.hmm.alphabet import Alphabet
lazy from hmmhtr.neural.loading import load_rescorer, load_system
lazy from hmmhtr.posteriors.decoder import NetworkOutputs
lazy from hmmhtr.posteriors.workflow import DecodingJob, TuningData, resolve_settings
lazy from hmmhtr.recognition.network_inputs import ENCODER_TYPES, load_network_images
lazy from hmmhtr.recognition.preprocessing import is_single_line, preprocess_lines
lazy from hmmhtr.recognition.system import RecognitionSystem
lazy from hmmhtr.report.network_report import write_network_report
lazy from hmmhtr.settings import Settings
lazy from hmmhtr.training.network_datasets import prepare_network_datasets
lazy from hmmhtr.training.splits import remove_evaluation_lines


def decode(
    context: Context,
    scores: Annotated[Path, Argument(metavar="SCORES", help="A .npz, or a Kaldi .ark or .scp: a matrix per line.")],
    symbols: o.Symbols = None, blank: o.Blank = None, space: o.Space = None, score_type: o.ScoreType = None,
    frames_from: o.FramesFrom = None,
    priors: Annotated[Path | None, Option(metavar="FILE", help="A hybrid's state priors, from `export`.")] = None,
    method: Annotated[Literal["search", "best-path", "nearest-word"], Option(help="How to decode.")] = "search",
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use its language model, and for a hybrid its states.")
    ] = None,
    train: Annotated[Path | None, Option(metavar="DATA", help="Training transcripts, for the language model.")] = None,
    val: Annotated[Path | None, Option(metavar="DATA", help="Transcribed lines to tune the search on.")] = None,
    val_scores: Annotated[Path | None, Option(metavar="FILE", help="Their scores, if not in SCORES.")] = None,
    text: o.Text = None, lm: o.Lm = None, lexicon: o.Lexicon = None, out: o.OutputTable = None,
    rescore: o.Rescore = None, overwrite: o.Overwrite = False,
    encoding: o.Encoding = "utf-8", config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Decode a neural network's per-frame scores with our search."""
    choose_format("tsv", out, "tsv")
    if rescore and method != "search":
        raise InputError(f"--method {method} gives one text for each line, so there is nothing to --rescore.")
    system = load_system(model) if model else None
    training, validation = (read_data(context, path, need_images=False) if path else None for path in (train, val))
    claim_outputs(context, [out], (path for corpus in (training, validation) if corpus for path in corpus.iter_files()))

    def read_outputs(path: Path) -> NetworkOutputs:
        if symbols:
            return read_ctc_outputs(context, path)
        if system is None:
            raise InputError("pass --symbols for a CTC network's scores, or --model for a hybrid's.")
        return NetworkOutputs.from_hybrid_file(path, system.optical_model, priors, score_type=score_type)

    outputs = read_outputs(scores)
    settings = resolve_settings(outputs, system, get_overrides(context))
    training = remove_evaluation_lines(training, validation or []) if training else None
    tuning_data = TuningData(read_outputs(val_scores) if val_scores else outputs, validation) if validation else None
    job = DecodingJob(outputs, settings, read_lm_sources(context, settings), training, system, load_rescorer(rescore))
    write_readings(out, *job.decode_outputs(method, tuning_data, Executor(jobs)))


def train_network(
    context: Context, data: o.Train, out: o.OutputDirectory, val: o.Val = None, test: o.Test = None,
    network_type: Annotated[
        Literal["blstm", "crnn", "mdlstm", "attention", "van"],
        Option("--network", help="blstm, crnn and mdlstm read lines; attention and van read paragraphs."),
    ] = "crnn",
    epochs: Annotated[int, Option(min=1, metavar="N", help="The most passes over the training lines.")] = 60,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="For all random numbers. By default 0.")] = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="Use this HMM's language model.")] = None,
    overwrite: o.Overwrite = False, text: o.Text = None, lm: o.Lm = None, lexicon: o.Lexicon = None,
    train_split: o.IdList = None, val_split: o.IdList = None, test_split: o.IdList = None,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    preset: o.Preset = None, config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Like `run`, for a small CTC network. The same command again resumes."""
    with require_extra("neural"):
        from hmmhtr.neural.experiment import list_network_files, run_network_experiment
    if model and (text or lm or lexicon):
        raise InputError("--model supplies the language model. Omit --text, --lm and --lexicon.")
    settings = create_settings(context).with_changes({} if seed is None else {"seed": seed})
    if settings.network:
        raise InputError("`hmmhtr run --preset hybrid` trains a hybrid. For a CTC network, omit that preset.")
    if settings.features == "pen":
        raise InputError("the networks take images, also those of pen strokes. Omit the preset `online`.")
    splits = read_experiment_splits(context, data, settings)
    outputs = list_network_files(out, network_type, has_test=splits.test is not None)
    claim_outputs(context, outputs, splits.list_files(), filter(Path.is_file, list_network_files(out)))
    system, sources = load_system(model) if model else None, read_lm_sources(context, settings)
    with open_resumable_job(jobs) as executor:
        datasets = prepare_network_datasets(network_type, splits, settings, executor)
        if system:
            if splits.validation is None:
                _require_unseen_lines(system, datasets.evaluation["val"].corpus)
            language_models, lm_files = [system.language_model], system.record.lm_files
        else:
            texts, lm_files = datasets.training_texts, sources.file_names
            language_models = sources.build_language_models(texts, Alphabet.from_texts(texts), settings)
        experiment = run_network_experiment(network_type, epochs, datasets, language_models, lm_files, out, executor)
        write_network_report(out / "report.html", experiment, describe_invocation(context))
    for name, history in experiment.histories.items():
        print(f"{name}: {history.describe_convergence()}")
    for name, result in experiment.split_results.items():
        print(f"{name}: {result.evaluation}")
    report_skipped(datasets.skipped, out / "skipped.tsv")


def _require_unseen_lines(system: RecognitionSystem, held_out: Corpus) -> None:
    """The held-out lines are unknown to the language model if `system` was tuned on them, or lacks their n-grams."""
    texts = [line.text or "" for line in held_out]
    is_tuning_set = hash_transcripts(texts) in system.record.tuning_digest.split()
    if not is_tuning_set and any(check_ngram_overlap(system.language_model, "--model", texts)):
        raise InputError("the language model of --model was trained on the held-out lines. Pass other lines as --val.")


def run_network(
    context: Context,
    network: Annotated[Path, Argument(metavar="NETWORK", help="From `train-network`.")], data: o.DataList,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE.npz", help="For the scores, which `decode` reads.")],
    overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Write a trained network's per-frame scores for new lines or paragraphs."""
    with require_extra("neural"):
        from hmmhtr.neural.ctc_recognizer import CtcRecognizer
    if out.suffix != ".npz":
        raise InputError(f"{out}: the name of the scores' file must end in .npz.")
    recognizer = CtcRecognizer.load(network)
    corpus = read_data(context, data, recognizer.settings.line_types)
    claim_outputs(context, [out, get_skip_list_path(out)], corpus.iter_files())
    if recognizer.network_type in ENCODER_TYPES:
        corpus = replace(corpus, lines=group_into_paragraphs(corpus).lines)
    executor = Executor(jobs)
    inputs = load_network_images(recognizer.network_type, corpus, recognizer.settings, executor)
    statuses = [Reading(item.line.id, problem=item.problem) for item in inputs]
    corpus = replace(corpus, lines=[item.line for item in inputs])
    report_skipped(collect_failures(corpus, statuses), get_skip_list_path(out))
    write_npz(out, recognizer.compute_outputs(inputs, executor).scores.items())


def trocr(
    context: Context, data: o.DataList, out: o.OutputTable = None,
    model: Annotated[
        str, Option("--model", metavar="NAME|DIR", help="On the Hugging Face hub, or a directory.")
    ] = "microsoft/trocr-base-handwritten",
    overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
) -> None:  # fmt: skip
    """Recognize lines with a pretrained TrOCR model."""
    with require_extra("neural"):
        from hmmhtr.neural.trocr import recognize_with_trocr
    choose_format("tsv", out, "tsv")
    corpus = read_data(context, data)
    claim_outputs(context, [out, get_skip_list_path(out)], corpus.iter_files())
    inputs = preprocess_lines(corpus, Settings(), Executor())
    lines = [
        item.line for parent in inputs for item in ((parent,) if is_single_line(parent.line) else parent.text_lines)
    ]
    readings = list(track_progress(recognize_with_trocr(model, lines), len(lines), "Recognizing"))
    report_skipped(collect_failures(replace(corpus, lines=lines), readings), get_skip_list_path(out))
    write_readings(out, readings, SystemProtocol(f"that of {Path(model).name}", "open vocabulary", "unknown", "none"))
