"""Measure forced alignment: the accuracy of word positions, or else the detection of swapped transcripts."""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random

import hmmhtr
from hmmhtr.data.results import sort_by_ascending_score

SWAPPED_FRACTION = 0.02
FLAGGED_FRACTION = 0.03


def report_word_positions(recognizer: hmmhtr.Recognizer, lines: list[hmmhtr.Line], locations_path: Path) -> None:
    """Print the fraction of word starts within one mean character width of those in `locations_path`."""
    spans_by_id = {
        line_id: [[int(x) for x in span.split("-")] for span in span_field.split("|")]
        for line_id, _, span_field in map(str.split, locations_path.read_text("utf-8").splitlines())
    }
    total_width = sum(end - start for line in lines for start, end in spans_by_id[line.id])
    character_width = total_width / sum(len(line.text.replace(" ", "")) for line in lines)
    match_count = 0
    for reading in recognizer.align_all(lines):
        pairs = zip(reading.words, spans_by_id[reading.id], strict=False)
        match_count += sum(abs(word.box.left - start) <= character_width for word, (start, _) in pairs)
    word_count = sum(len(spans_by_id[line.id]) for line in lines)
    print(
        f"{match_count / word_count:.1%} of {word_count} word starts are within the mean character width, "
        f"{character_width:.0f} pixels"
    )


def report_swap_detection(recognizer: hmmhtr.Recognizer, lines: list[hmmhtr.Line]) -> None:
    """Rotate the transcripts of a random subset of `lines`, and print how many are among the lowest scores."""
    swapped_indices = Random(0).sample(range(len(lines)), max(round(SWAPPED_FRACTION * len(lines)), 2))
    texts = [lines[index].text for index in swapped_indices]
    corrupted_lines = lines.copy()
    for index, text in zip(swapped_indices, texts[1:] + texts[:1], strict=True):
        corrupted_lines[index] = replace(lines[index], text=text)
    alignments = sort_by_ascending_score(recognizer.align_all(corrupted_lines))
    flagged_ids = {reading.id for reading in alignments[: round(FLAGGED_FRACTION * len(lines))]}
    detected_count = sum(lines[index].id in flagged_ids for index in swapped_indices)
    print(f"{detected_count} of {len(swapped_indices)} swapped lines are in the lowest-scoring {FLAGGED_FRACTION:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("val")
    parser.add_argument("--locations", type=Path, help="Saint Gall's word_location.txt")
    options = parser.parse_args()
    recognizer = hmmhtr.load(options.model)
    lines = list(hmmhtr.read_corpus(options.val))
    if options.locations:
        report_word_positions(recognizer, lines, options.locations)
    else:
        report_swap_detection(recognizer, lines)


if __name__ == "__main__":
    main()
