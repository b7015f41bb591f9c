"""Evaluate a model's lattices: word confidences, keyword spotting and the oracle error rate."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import hmmhtr
from hmmhtr.data.results import TextSample
from hmmhtr.decoding.confidence import compute_confidences
from hmmhtr.decoding.tuning import subsample_evenly
from hmmhtr.evaluation.breakdown import mark_word_errors
from hmmhtr.execution.executor import Executor
from hmmhtr.lm.tokenization import is_punctuation
from hmmhtr.recognition.lattice_sampling import sample_texts
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.recognition.writer_adaptation import adapt_to_writers
from hmmhtr.search.decoder import Decoding
from hmmhtr.search.lattice_paths import prune_lattice
from hmmhtr.spotting.index_builder import SAMPLE_COUNT
from hmmhtr.spotting.index_file import ModelVocabulary, write_index

MIN_QUERY_LENGTH = 4
MISMATCHED_PREFIX = "\0"  # stands for every partial OOV word that is not a prefix of a reference token


def count_oracle_errors(recognizer: hmmhtr.Recognizer, decoding: Decoding, reference: list[str]) -> int:
    """Return the minimum edit distance between the tokens `reference` and any path of the lattice of `decoding`.

    A state of the dynamic program is a vertex and the prefix of the out-of-vocabulary (OOV) word in progress. Its
    value is a row of the Levenshtein matrix: the distance to each prefix of `reference`.
    """
    decoder = recognizer.decoder
    lattice = prune_lattice(decoding.lattice, recognizer.settings.lm_scale, recognizer.token_penalties)
    positions = np.arange(len(reference) + 1)
    reference_prefixes = {word[:length] for word in reference for length in range(len(word) + 1)}
    distances = defaultdict(dict, {0: {"": positions}})
    for source, target, token in lattice.links[["source", "target", "token"]].tolist():
        token_type, token_name = decoder.get_token_type(token), decoder.token_names[token]
        for prefix, row in distances[source].items():
            if token_type in ("token", "close"):
                word = token_name if token_type == "token" else prefix
                prefix = ""
                next_row = row + 1  # insertion
                substitution_costs = [word != reference_word for reference_word in reference]
                next_row[1:] = np.minimum(next_row[1:], row[:-1] + substitution_costs)
                row = np.minimum.accumulate(next_row - positions) + positions  # deletions
            elif token_type == "letter":
                prefix = prefix + token_name if prefix + token_name in reference_prefixes else MISMATCHED_PREFIX
            distances[target][prefix] = np.minimum(row, distances[target].get(prefix, row))
    return int(distances[lattice.vertex_count - 1][""][-1])


def compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error over ten bins of equal width.

    That is the sum over the bins of |sum of `confidences` - number of correct words|, divided by the word count.
    """
    bin_indices = np.minimum(10 * confidences, 9).astype(int)
    return np.abs(np.bincount(bin_indices, confidences - is_correct)).sum() / len(confidences)


def compute_average_precision(ranked_ids: list[str], relevant_ids: set[str]) -> float:
    ranks = [rank for rank, line_id in enumerate(ranked_ids, 1) if line_id in relevant_ids]
    return sum(hit_count / rank for hit_count, rank in enumerate(ranks, 1)) / len(relevant_ids)


def report_best_paths(recognizer: hmmhtr.Recognizer, decodings: list[Decoding]) -> None:
    weights = recognizer.settings.lm_scale, recognizer.token_penalties
    match_count = sum(
        recognizer.decoder.ids_to_words(decoding.lattice.find_best_tokens(*weights)) == decoding.tokens
        for decoding in decodings
    )
    print(f"the lattice's best path equals the decoder's in {match_count} of {len(decodings)} lines")


def report_confidences(
    recognizer: hmmhtr.Recognizer, corpus: hmmhtr.Corpus, decodings: list[Decoding], hypotheses: list[str]
) -> None:
    """Print the AUC and the calibration error of word confidences, on the lines that calibration did not use."""
    calibration_lines = set(subsample_evenly(corpus))
    samples = []
    for line, decoding, hypothesis in zip(corpus, decodings, hypotheses, strict=True):
        if line in calibration_lines:
            continue
        _, marked_words = mark_word_errors(line.text.split(), hypothesis.split())
        for (word, is_error), confidence in zip(marked_words, compute_confidences(recognizer, decoding), strict=True):
            if not all(map(is_punctuation, word)):
                samples.append((confidence, not is_error))
    confidences, is_correct = np.array(samples).T
    u_statistic = mannwhitneyu(confidences[is_correct == 1], confidences[is_correct == 0]).statistic
    auc = u_statistic / is_correct.sum() / (1 - is_correct).sum()
    calibration_error = compute_calibration_error(confidences, is_correct)
    print(f"{len(confidences)} held-out words: AUC {auc:.3f}, calibration error {calibration_error:.3f}")


def report_index(name: str, index: hmmhtr.Index, line_ids_by_query: dict[str, set[str]], oov_queries: set[str]) -> None:
    """Print the mean average precision (mAP) of `index` for all queries and for `oov_queries`, and its latency."""
    precisions, latencies = {}, []
    for query, relevant_ids in line_ids_by_query.items():
        start_time = time.perf_counter()
        ranked_ids = [hit.id for hit in index.search(query, min_score=0)]
        latencies.append(time.perf_counter() - start_time)
        precisions[query] = compute_average_precision(ranked_ids, relevant_ids)
    mean_precision = np.mean(list(precisions.values()))
    oov_mean_precision = np.mean([precisions[query] for query in oov_queries])
    print(
        f"{name}: mAP {mean_precision:.3f} of {len(precisions)} words, "
        f"{oov_mean_precision:.3f} of {len(oov_queries)} out-of-vocabulary words; "
        f"median {1000 * np.median(latencies):.0f} ms per query, maximum {1000 * max(latencies):.0f} ms"
    )


def report_keyword_spotting(
    recognizer: hmmhtr.Recognizer, lines: list[PreprocessedLine], decodings: list[Decoding], hypotheses: list[str]
) -> None:
    """Compare an index of lattice samples with an index of the one-best `hypotheses`."""
    corpus, line_ids_by_query = [item.line for item in lines], defaultdict(set)
    for line in corpus:
        for word in line.text.split():
            if word.isalpha() and len(word) >= MIN_QUERY_LENGTH:
                line_ids_by_query[word.casefold()].add(line.id)
    oov_queries = line_ids_by_query.keys() - set(map(str.casefold, recognizer.language_model.lexicon))
    samples = {
        "lattices": (
            sample_texts(recognizer, line, decoding.lattice, SAMPLE_COUNT)
            for line, decoding in zip(lines, decodings, strict=True)
        ),
        "one-best": ((TextSample(text, 1, np.zeros((len(text.split()), 4), int)),) for text in hypotheses),
    }
    with tempfile.TemporaryDirectory() as temp_directory:
        for name, line_samples in samples.items():
            readings = (hmmhtr.Reading(line.id, samples=item) for line, item in zip(corpus, line_samples, strict=True))
            write_index(index_path := Path(temp_directory, name), "", ModelVocabulary((), None), readings, [])
            report_index(name, hmmhtr.Index(index_path), line_ids_by_query, oov_queries)


def report_oracle_error_rate(recognizer: hmmhtr.Recognizer, corpus: hmmhtr.Corpus, decodings: list[Decoding]) -> None:
    references = [recognizer.language_model.tokenize(line.text) for line in corpus]
    error_count = sum(count_oracle_errors(recognizer, *pair) for pair in zip(decodings, references, strict=True))
    print(f"the lattices' oracle token error rate is {error_count / sum(map(len, references)):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with a word n-gram, tuned on VAL")
    parser.add_argument("val")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    recognizer = hmmhtr.load(options.model)
    corpus = hmmhtr.read_corpus(options.val)
    executor = Executor(options.jobs)
    lines = preprocess_lines(corpus, recognizer.settings, executor)
    adapted_models = adapt_to_writers(recognizer, lines, executor)

    def decode_line(index: int) -> Decoding:
        scores = adapted_models[index].score_frames(recognizer.compute_frames(lines[index]))
        return recognizer.decode(scores, lattice=True)

    decodings = list(executor.map(decode_line, range(len(lines))))
    hypotheses = [recognizer.tokens_to_text(decoding.tokens) for decoding in decodings]
    print(hmmhtr.evaluate(corpus, dict(zip((line.id for line in corpus), hypotheses, strict=True))))
    report_best_paths(recognizer, decodings)
    report_confidences(recognizer, corpus, decodings, hypotheses)
    report_keyword_spotting(recognizer, lines, decodings, hypotheses)
    report_oracle_error_rate(recognizer, corpus, decodings)


if __name__ == "__main__":
    main()
