"""Compare no adaptation, unsupervised adaptation, and supervised adaptation on ten lines of each unseen writer."""

import argparse
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

import hmmhtr

ADAPTATION_LINE_COUNT = 10
MIN_TEST_LINE_COUNT = 5


def group_lines_by_writer(corpus: hmmhtr.Corpus, page_suffix: str) -> list[list[hmmhtr.Line]]:
    """Return the transcribed lines of each writer that has enough of them. `page_suffix` is removed from the keys."""
    lines_by_writer = defaultdict(list)
    for line in corpus:
        if line.text:
            writer = re.sub(page_suffix, "", line.writer_key)
            lines_by_writer[writer].append(replace(line, writer=writer))
    return [lines for lines in lines_by_writer.values() if len(lines) >= ADAPTATION_LINE_COUNT + MIN_TEST_LINE_COUNT]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("val")
    parser.add_argument(
        "--page-suffix", default="$^", help="a regular expression; a page's name without its match is the writer's"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth writer")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()

    recognizer = hmmhtr.load(options.model)
    error_rates_by_method = defaultdict(list)
    for lines in group_lines_by_writer(hmmhtr.read_corpus(options.val), options.page_suffix)[:: options.every]:
        adaptation_lines, test_lines = lines[:ADAPTATION_LINE_COUNT], lines[ADAPTATION_LINE_COUNT:]
        systems = {
            "unadapted": recognizer.with_settings(adaptation=False),
            "unsupervised": recognizer,
            "supervised": hmmhtr.adapt(recognizer, adaptation_lines, jobs=options.jobs),
        }
        for method, system in systems.items():
            # Unsupervised adaptation also uses the images of `adaptation_lines`.
            input_lines = lines if method == "unsupervised" else test_lines
            readings = system.recognize_all(input_lines, words=False, jobs=options.jobs)
            error_rates_by_method[method].append(100 * hmmhtr.evaluate(test_lines, readings).cer)

    for method, error_rates in error_rates_by_method.items():
        differences = np.subtract(error_rates_by_method["supervised"], error_rates)
        standard_error = differences.std(ddof=1) / len(differences) ** 0.5
        print(
            f"{method}: CER {np.mean(error_rates):.2f} over {len(error_rates)} writers; "
            f"supervised adaptation changes it by {differences.mean():.2f} ± {standard_error:.2f}"
        )


if __name__ == "__main__":
    main()
