"""Training data for a hybrid's network: a model's frames, and the tied state that each frame is aligned with."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmhtr.common.files import write_text
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.execution.executor import Executor
from hmmhtr.formats.matrix_archives import write_archive, write_npz
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.recognition.line_alignment import ALIGNMENT_FAILED
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.recognition.system import RecognitionSystem

_WRITERS = {"npz": write_npz, "ark": write_archive}


class _AlignedLine(NamedTuple):
    line: Line
    frames: np.ndarray
    emission_ids: np.ndarray | None  # None if the alignment failed


def list_alignment_files(splits: Mapping[str, Corpus], directory: Path) -> list[Path]:
    names = (f"{name}_{content}.{suffix}" for name in splits for content in ("frames", "states") for suffix in _WRITERS)
    return [directory / name for name in ("priors.txt", *names)]


def export_alignments(
    system: RecognitionSystem, splits: Mapping[str, Corpus], directory: Path, executor: Executor
) -> list[SkippedItem]:
    """Write the files of `list_alignment_files`, with the priors of the first split. Return the unaligned lines."""

    def align_line(preprocessed: PreprocessedLine) -> _AlignedLine:
        assert preprocessed.normalized
        frames, scorer = system.compute_frames(preprocessed), system.create_scorer(preprocessed.normalized.ink)
        words = system.to_scan_order(preprocessed.line.text or "").split()
        alignment = force_align(system.optical_model, scorer.score_frames(frames), words)
        return _AlignedLine(preprocessed.line, frames, alignment and alignment.emission_ids)

    skipped_items: list[SkippedItem] = []
    for split_index, (name, corpus) in enumerate(splits.items()):
        lines = [line for line in preprocess_lines(corpus, system.settings, executor) if line.normalized]
        aligned_lines = list(executor.map(align_line, lines, "Aligning"))
        emission_ids_by_line = {
            item.line.id: item.emission_ids for item in aligned_lines if item.emission_ids is not None
        }
        skipped_items += [
            item.line.to_skipped_item(ALIGNMENT_FAILED) for item in aligned_lines if item.emission_ids is None
        ]
        for suffix, write_matrices in _WRITERS.items():
            write_matrices(
                directory / f"{name}_frames.{suffix}", ((item.line.id, item.frames) for item in aligned_lines)
            )
            write_matrices(directory / f"{name}_states.{suffix}", emission_ids_by_line.items())
        if split_index == 0:
            all_emissions = np.arange(system.optical_model.topology.emission_count)  # add-one smoothing
            emission_counts = np.bincount(np.concatenate([all_emissions, *emission_ids_by_line.values()]))
            write_text(
                directory / "priors.txt", (f"{prior:.6g}\n" for prior in emission_counts / emission_counts.sum())
            )
    return skipped_items
