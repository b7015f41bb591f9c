"""Queries of a keyword index of a million synthetic lines, whose words follow Zipf's law."""

import argparse
import json
import sys
from collections.abc import Iterator

import numpy as np
from measurement import CommandRunner

from hmmhtr.data.results import Reading, TextSample
from hmmhtr.spotting.index_file import ModelVocabulary, write_index

LINE_COUNT, WORDS_PER_LINE, VOCABULARY_SIZE = 1_000_000, 8, 200_000
QUERY_RANKS = 100_000, 10_000, 1000, 100, 10  # in the list of the words by frequency
LETTERS = "abcdefghijklmnopqrstuvwxyz"
QUERY_SCRIPT = """
import sys, time, hmmhtr
index, start_time = hmmhtr.Index("index"), time.process_time()
print([len(index.search(sys.argv[1])), time.process_time() - start_time])
"""


def measure_large_index(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Time the first query of a new process. A query's time depends on its number of hits."""
    rng = np.random.default_rng(0)
    lengths = np.sort(rng.integers(4, 12, VOCABULARY_SIZE))
    words = list(dict.fromkeys("".join(rng.choice(list(LETTERS), length)) for length in lengths))
    path = runner.working_directory / "index"
    write_index(path, "", ModelVocabulary(LETTERS, None), _generate_readings(words, rng), [])
    print(f"The index has {path.stat().st_size / 1e6:.0f} MB.")
    for query in *(words[rank] for rank in QUERY_RANKS), f"{words[10]} {words[100]}":
        result = runner.run_command(sys.executable, "-P", "-c", QUERY_SCRIPT, query)
        hit_count, seconds = json.loads(result.stdout)
        print(f"| `{query}`, {hit_count:,} hits | {seconds:.3f} s | {result.peak_megabytes:.0f} MB |", flush=True)


def _generate_readings(words: list[str], rng: np.random.Generator) -> Iterator[Reading]:
    """Yield lines with two texts each, which differ in their last word."""
    probabilities = 1 / np.arange(1, len(words) + 1)
    word_indices = rng.choice(len(words), (LINE_COUNT, WORDS_PER_LINE + 1), p=probabilities / probabilities.sum())
    boxes = np.arange(WORDS_PER_LINE)[:, None] * [200, 0, 200, 0] + [0, 0, 180, 60]
    for line_index, indices in enumerate(word_indices):
        *common_words, last_word, other_word = (words[index] for index in indices.tolist())
        text, other_text = (" ".join([*common_words, word]) for word in (last_word, other_word))
        samples = TextSample(text, 0.9, boxes), TextSample(other_text, 0.1, boxes)
        yield Reading(f"line{line_index}", text=text, samples=samples)
