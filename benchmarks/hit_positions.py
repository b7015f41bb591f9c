"""How many true keyword hits are boxed at their word, by Saint Gall's `word_location.txt`."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import hmmhtr
from hmmhtr.spotting.terms import extract_terms


def read_word_columns(path: Path, corpus: hmmhtr.Corpus) -> dict[str, dict[str, list[tuple[int, int]]]]:
    """Return each word's column ranges by line id. A line is omitted unless it has one range for each word."""
    ranges_by_line = {
        line_id: [tuple(map(int, item.split("-"))) for item in ranges.split("|")]
        for line_id, _, ranges in map(str.split, path.read_text("utf-8").splitlines())
    }
    columns = defaultdict(lambda: defaultdict(list))
    for line in corpus:
        if len(words := line.text.split()) == len(ranges := ranges_by_line.get(line.id, ())):
            for word, column_range in zip(words, ranges, strict=True):
                for term in extract_terms(word):
                    columns[term][line.id].append(column_range)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "val", "word_locations"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    corpus = hmmhtr.read_corpus(arguments.val)
    columns = read_word_columns(arguments.word_locations, corpus)
    print(f"{len(columns)} queries on {len({name for lines in columns.values() for name in lines})} lines")
    with tempfile.TemporaryDirectory() as directory:
        index = hmmhtr.build_index(hmmhtr.load(arguments.model), corpus, Path(directory, "index"))
        for label, options in ("by default", {}), ("with min_score 0", {"min_score": 0}):
            outcomes = defaultdict(list)
            for hit in (hit for query in columns for hit in index.search(query, **options) if hit.id in columns[query]):
                overlaps = any(
                    start < hit.box.right and hit.box.left < end for start, end in columns[hit.query][hit.id]
                )
                outcomes["in" if hit.query in extract_terms(hit.text) else "outside"].append(overlaps)
            for position, values in outcomes.items():
                print(
                    f"{label}, true hits {position} the best reading: {sum(values)} of {len(values)} overlap the word"
                )


if __name__ == "__main__":
    main()
