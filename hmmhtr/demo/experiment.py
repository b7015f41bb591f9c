"""The demo: one optical model, decoded with and without a lexicon."""

import logging
from pathlib import Path

from hmmhtr.api import Recognizer
from hmmhtr.data.lines import Corpus
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.decoding.nearest_word import replace_with_nearest_words
from hmmhtr.demo.corpus import (
    PARAGRAPH_SETS,
    TEST_SETS,
    TRAINING,
    VALIDATION,
    generate_corpus,
    generate_paragraphs,
    list_corpus_files,
)
from hmmhtr.demo.network_decoders import decode_with_blstm
from hmmhtr.evaluation.error_rates import ErrorCounts
from hmmhtr.evaluation.scoring import evaluate
from hmmhtr.execution.executor import Executor
from hmmhtr.experiments.runner import Experiment, list_experiment_files, run_experiment
from hmmhtr.lm.estimation import LanguageModelSettings, estimate_language_model
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import NgramModel
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.recognition.preprocessing import preprocess_lines
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.run_report import write_report
from hmmhtr.settings import Settings
from hmmhtr.teaching.notebooks import write_notebooks
from hmmhtr.training.network_datasets import BlstmTrainer
from hmmhtr.training.pipeline import tune_language_models
from hmmhtr.training.splits import Splits

type ResultTable = dict[str, dict[str, ErrorCounts]]  # by decoding method, then by test set

logger = logging.getLogger(__name__)


def list_demo_files(directory: Path) -> list[Path]:
    return [*list_experiment_files(directory), directory / "explain.html", *list_corpus_files(directory / "data")]


def run_demo(
    directory: Path, invocation: Invocation, executor: Executor, train_blstm: BlstmTrainer | None = None
) -> ResultTable:
    logger.info("Rendering lines of 40 synthetic writers. The first run also compiles the kernels.")
    used_texts: set[str] = set()
    training, validation, *test_corpora = (
        generate_corpus(directory / "data", split, executor, used_texts)
        for split in (TRAINING, VALIDATION, *TEST_SETS.values())
    )
    for split in PARAGRAPH_SETS if train_blstm else ():  # only the networks read paragraphs
        generate_paragraphs(directory / "data", split, executor, used_texts)
    test_sets = dict(zip(TEST_SETS, test_corpora, strict=True))
    settings = Settings.from_preset("classic", unit="word", states=8, gaussians=16)
    splits = Splits(training, validation, test_sets["unseen writers"])
    experiment = run_experiment(splits, LmSources(), settings, executor)
    lexicon = LanguageModel.from_ngrams(NgramModel.create_uniform(experiment.system.language_model.lexicon))
    hypotheses = decode_with_hmm(experiment, test_sets, lexicon, executor)
    if train_blstm:
        hypotheses |= decode_with_blstm(train_blstm, splits, test_sets, lexicon, settings, executor)
    table = {
        method: {
            title: evaluate(corpus, texts).errors for (title, corpus), texts in zip(test_sets.items(), row, strict=True)
        }
        for method, row in hypotheses.items()
    }
    experiment.save(directory)
    invocation = invocation._replace(corpus_names={"data": f"synthetic cursive, in {directory / 'data'}"})
    write_report(directory / "report.html", experiment, invocation, table)
    explanation = Recognizer.from_system(experiment.system).explain(test_sets["unseen, unknown word"][0])
    explanation.save(directory / "explain.html")
    write_notebooks(directory)
    return table


def decode_with_hmm(
    experiment: Experiment, test_sets: dict[str, Corpus], lexicon: LanguageModel, executor: Executor
) -> dict[str, list[list[str]]]:
    """Return the hypotheses of each decoding method for each of `test_sets`."""
    baseline, datasets, options = experiment.system, experiment.datasets, RecognitionOptions(words=False)
    test_lines = [preprocess_lines(corpus, baseline.settings, executor) for corpus in test_sets.values()]

    def recognize_test_sets(language_model: LanguageModel) -> list[list[str]]:
        recognizer = baseline
        if language_model is not baseline.language_model:
            recognizer = tune_language_models(
                baseline, [language_model], datasets.validation, executor, log_level=logging.DEBUG
            )
        return [
            [result.readings[0].text for result in recognize_lines(recognizer, lines, options, executor)]
            for lines in test_lines
        ]

    unigram = estimate_language_model(datasets.training.texts, [], "char", LanguageModelSettings(character_order=1))
    unconstrained = recognize_test_sets(unigram)
    return {
        "no lexicon": unconstrained,
        "nearest lexicon word afterwards": [
            [replace_with_nearest_words(text, lexicon) for text in texts] for texts in unconstrained
        ],
        "lexicon inside the search": recognize_test_sets(lexicon),
        "lexicon and trigram inside": recognize_test_sets(baseline.language_model),
    }


def format_table(table: ResultTable) -> str:
    rows = [
        f"{'':32}" + "".join(f"{title:>22}" for title in TEST_SETS),
        f"{'':32}" + f"{'CER':>14}{'WER':>8}" * len(TEST_SETS),
    ]
    for method, row in table.items():
        rows.append(f"{method:32}" + "".join(f"{errors.cer:14.1%}{errors.wer:8.1%}" for errors in row.values()))
    return "\n".join(rows)
