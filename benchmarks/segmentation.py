"""Evaluate line detection on page images against the annotated lines of the same pages."""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

import hmmhtr
from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.recognition.page_segmentation import segment_image

MIN_OVERLAP = 0.5  # see `compute_overlap`


class DetectionResult(NamedTuple):
    lines: list[hmmhtr.Line]  # each has the id of its matching reference line, if there is one
    false_positive_counts: list[int]  # for each page
    cpu_seconds: list[float]  # for each page


def compute_overlap(reference: hmmhtr.Line, detected: hmmhtr.Line) -> float:
    """Return the intersection over union of the two baselines' horizontal extents.

    Return 0 if their mean vertical distance is at least half the mean height of `reference`.
    """
    scale = np.divide(detected.region.page_size, reference.region.page_size or detected.region.page_size)
    polygon = reference.region.polygon * scale
    detected_points = detected.region.baseline
    reference_points = polygon if reference.region.baseline is None else reference.region.baseline * scale
    reference_points = reference_points[np.argsort(reference_points[:, 0])]
    start = max(detected_points[0, 0], reference_points[0, 0])
    end = min(detected_points[-1, 0], reference_points[-1, 0])
    union_width = np.ptp([*detected_points[:, 0], *reference_points[:, 0]])
    x = np.linspace(start, end, 20)
    mean_distance = np.abs(np.interp(x, *detected_points.T) - np.interp(x, *reference_points.T)).mean()
    area = abs(polygon[:, 0] @ np.roll(polygon[:, 1], 1) - polygon[:, 1] @ np.roll(polygon[:, 0], 1)) / 2
    mean_height = area / np.ptp(polygon[:, 0])
    return max(end - start, 0) / union_width * (mean_distance < mean_height / 2)


def detect_lines(page: hmmhtr.Line) -> list[hmmhtr.Line]:
    return segment_image(page, LineImageLoader().load(page))


def match_lines(references: list[hmmhtr.Line], detected_lines: list[hmmhtr.Line]) -> dict[int, str]:
    """Return the reference id for each matched index of `detected_lines`, by linear assignment on their overlaps."""
    overlaps = np.reshape(
        [[compute_overlap(reference, detected) for detected in detected_lines] for reference in references],
        (len(references), len(detected_lines)),
    )
    return {
        detected_index: references[reference_index].id
        for reference_index, detected_index in zip(*linear_sum_assignment(-overlaps), strict=True)
        if overlaps[reference_index, detected_index] >= MIN_OVERLAP
    }


def segment_corpus(corpus: hmmhtr.Corpus) -> DetectionResult:
    references_by_page = defaultdict(list)
    for line in corpus:
        references_by_page[line.page].append(line)
    detect_lines(hmmhtr.Line("", corpus[0].image))  # compiles the kernels
    result = DetectionResult([], [], [])
    for page_id, references in references_by_page.items():
        start_time = time.process_time()
        detected_lines = detect_lines(hmmhtr.Line(page_id, references[0].image))
        result.cpu_seconds.append(time.process_time() - start_time)
        reference_ids = match_lines(references, detected_lines)
        for index, line in enumerate(detected_lines):
            result.lines.append(replace(line, id=reference_ids.get(index, f"unmatched-{len(result.lines)}")))
        result.false_positive_counts.append(len(detected_lines) - len(reference_ids))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("val", help="a corpus in PAGE or ALTO format")
    parser.add_argument("--model", help="also recognize the detected lines; a missed line counts as deleted")
    options = parser.parse_args()
    corpus = hmmhtr.read_corpus(options.val)
    lines, false_positive_counts, cpu_seconds = segment_corpus(corpus)
    expected_ids = {line.id for line in corpus if line.text}
    recall = len(expected_ids & {line.id for line in lines}) / len(expected_ids)
    print(f"{recall:.1%} of {len(expected_ids)} transcribed lines are detected")
    print(f"false positives per page: mean {np.mean(false_positive_counts):.1f}, maximum {max(false_positive_counts)}")
    print(f"seconds per page: mean {np.mean(cpu_seconds):.2f}, maximum {max(cpu_seconds):.2f}")
    if options.model:
        readings = hmmhtr.load(options.model).recognize_all(lines, words=False)
        print(hmmhtr.evaluate(corpus, readings, missing_as_deleted=True))


if __name__ == "__main__":
    main()
