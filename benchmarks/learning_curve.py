"""Train on subsets of a corpus, from scratch or from a model, and print the validation error rates."""

import argparse
import random
import warnings
from itertools import groupby

import hmmhtr


def select_pages(corpus: hmmhtr.Corpus, line_count: int) -> list[hmmhtr.Line]:
    """Return the first `line_count` transcribed lines of a seeded permutation of the pages."""
    pages = [list(lines) for _, lines in groupby(corpus, lambda line: line.page or line.id)]
    random.Random(0).shuffle(pages)
    return [line for page in pages for line in page if line.text][:line_count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--lines", type=int, nargs="+", required=True, metavar="N", help="the sizes of the subsets")
    parser.add_argument("--text", default=(), help="text for the language model")
    parser.add_argument("--init", help="a model to start from")
    parser.add_argument("--unlabeled", action="store_true", help="self-train on the other training lines")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "skipped")
    training, validation = hmmhtr.read_corpus(options.train), hmmhtr.read_corpus(options.val)
    for line_count in options.lines:
        recognizer = hmmhtr.train(
            select_pages(training, line_count),
            validation=validation,
            init=options.init,
            unlabeled=training if options.unlabeled else None,
            text=options.text,
            jobs=options.jobs,
            progress=True,
        )
        readings = recognizer.recognize_all(validation, words=False, jobs=options.jobs)
        print(f"{line_count} lines: {hmmhtr.evaluate(validation, readings)}", flush=True)


if __name__ == "__main__":
    main()
