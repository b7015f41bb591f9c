"""Recognizing any number of lines or pages, one chunk at a time, with a checkpoint after each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hmmhtr.common.files import PathLike, write_text
from hmmhtr.corpus.fingerprints import hash_lines, verify_fingerprint
from hmmhtr.data.identifiers import to_relative_path
from hmmhtr.data.lines import Line
from hmmhtr.data.results import LineResult, PageResult
from hmmhtr.data.splits import partition_by_key
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.executor import Executor
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.execution.progress import track_progress
from hmmhtr.recognition.line_groups import merge_into_chunks, partition_by_writer, split_into_paragraphs
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_lines
from hmmhtr.recognition.preprocessing import get_pooling_key, preprocess_lines
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import Settings

LINES_PER_PAGE = 16  # the weight of a page in the chunk size
MIN_CHUNKS_PER_THREAD = 8  # from this count on, work is parallelized over chunks rather than over lines


class _Chunk(NamedTuple):
    lines: list[Line]
    fingerprint: str | None  # of the lines
    checkpoint_key: str | None


def recognize_batch(
    system: RecognitionSystem,
    lines: Sequence[Line],
    options: RecognitionOptions,
    executor: Executor,
    lattice_directory: PathLike | None = None,
) -> Iterator[PageResult]:
    """Yield the result for each of `lines`, in order, as soon as it is computed."""
    index_chunks = _split_into_chunks(lines, system.settings)
    job_key = hash_values(system, options) if executor.checkpoints.is_enabled and len(index_chunks) > 1 else None

    def create_chunk(indices: list[int]) -> _Chunk:
        chunk_lines = [lines[index] for index in indices]
        fingerprint = hash_lines(chunk_lines) if job_key or executor.cluster else None
        return _Chunk(
            chunk_lines, fingerprint, job_key and executor.checkpoints.register_checkpoint(job_key, fingerprint)
        )

    is_chunk_parallel = bool(executor.cluster) or len(index_chunks) >= MIN_CHUNKS_PER_THREAD * executor.thread_count
    task = partial(_recognize_chunk, system, options, 1 if is_chunk_parallel else executor.jobs)
    chunk_results = (executor.map_distributed if is_chunk_parallel else map)(task, map(create_chunk, index_chunks))
    ordered_results = _restore_order(chain.from_iterable(index_chunks), chain.from_iterable(chunk_results))
    for input_line, page_result in track_progress(zip(lines, ordered_results, strict=True), len(lines), "Recognizing"):
        results = []
        for line, reading in page_result.results:
            if lattice_directory and reading.lattice:
                write_text(Path(lattice_directory) / to_relative_path(reading.id, ".slf"), [reading.lattice])
            line = input_line if line.id == input_line.id else replace(line, image=input_line.image)
            results.append(LineResult(line, replace(reading, lattice=None)))
        yield PageResult(results)


def list_existing_lattices(directory: Path, lines: Iterable[Line]) -> list[Path]:
    """Return the files in `directory` that the lattices of `lines`, or of lines detected on them, could replace."""
    line_paths = {to_relative_path(line.id, "").as_posix() for line in lines}
    stems = {path: path.relative_to(directory).as_posix().removesuffix(".slf") for path in directory.rglob("*.slf")}
    return [
        path for path, stem in stems.items() if stem in line_paths or re.sub(r"[/_]line\d+$", "", stem) in line_paths
    ]


def partition_independently(lines: Sequence[Line], settings: Settings) -> list[list[int]]:
    """Partition the indices of `lines` so that no line's result depends on another group."""
    if settings.adaptation:
        return partition_by_writer(lines)
    if settings.line_context:
        return [
            subgroup
            for group in partition_by_writer(lines)
            for subgroup in ([group] if lines[group[0]].writer_key else split_into_paragraphs(lines, group))
        ]
    return partition_by_key([get_pooling_key(line, settings) for line in lines])


def _split_into_chunks(lines: Sequence[Line], settings: Settings) -> list[list[int]]:
    groups = partition_independently(lines, settings)
    chunks = merge_into_chunks(groups, lambda index: LINES_PER_PAGE if lines[index].spans_lines else 1)
    return [list(chain.from_iterable(chunk)) for chunk in chunks]


def _recognize_chunk(
    system: RecognitionSystem, options: RecognitionOptions, jobs: int | None, chunk: _Chunk
) -> list[PageResult]:
    """Return the results without their images, which the caller has and a checkpoint must not store."""
    executor = Executor(jobs, shows_progress_bars=False)

    def compute_results() -> list[PageResult]:
        preprocessed_lines = preprocess_lines(chunk.lines, system.settings, executor)
        if chunk.fingerprint:
            verify_fingerprint(chunk.lines, chunk.fingerprint)
        return [
            PageResult([LineResult(replace(line, image=None), reading) for line, reading in page_result.results])
            for page_result in recognize_lines(system, preprocessed_lines, options, executor)
        ]

    return load_or_compute_entry(chunk.checkpoint_key, compute_results) if chunk.checkpoint_key else compute_results()


def _restore_order[Item](indices: Iterable[int], items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items` in the order of their `indices`, buffering those that are out of order."""
    buffered_items, next_index = {}, 0
    for index, item in zip(indices, items, strict=True):
        buffered_items[index] = item
        while next_index in buffered_items:
            yield buffered_items.pop(next_index)
            next_index += 1
