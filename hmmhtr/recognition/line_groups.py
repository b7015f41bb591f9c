"""The groups of lines whose results depend on each other, through adaptation or context across lines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from hmmhtr.data.lines import Line
from hmmhtr.data.paragraphs import find_paragraphs
from hmmhtr.data.splits import MAX_GROUP_SIZE, split_evenly
from hmmhtr.recognition.preprocessing import PreprocessedLine, is_single_line
from hmmhtr.settings import Settings

CHUNK_SIZE = 128  # lines; a chunk is extended to the end of its last group
MAX_UNATTRIBUTED_GROUP_SIZE = 2000  # lines without a writer or page


def partition_by_writer(lines: Sequence[Line]) -> list[list[int]]:
    """Partition the indices of `lines` by writer, or else by page. The lines with neither form large groups.

    A bare image may be a whole page, so a group of those has at most CHUNK_SIZE. Lines that exceed the size of a group
    are divided in the order of their paragraphs, so that few consecutive lines are separated.
    """
    indices_by_key = defaultdict[tuple[str | int | None, int], list[int]](list)  # with the maximum size of a group
    for index in chain.from_iterable(find_paragraphs(lines)):
        line = lines[index]
        if line.writer_key or line.spans_lines:
            indices_by_key[line.writer_key or index, MAX_GROUP_SIZE].append(index)
        else:
            indices_by_key[None, MAX_UNATTRIBUTED_GROUP_SIZE if is_single_line(line) else CHUNK_SIZE].append(index)
    return sorted(
        sorted(group) for (_, max_size), indices in indices_by_key.items() for group in split_evenly(indices, max_size)
    )


def split_into_paragraphs(lines: Sequence[Line], group: list[int]) -> list[list[int]]:
    """Divide `group`, which has indices of `lines`, into sequences of consecutive lines."""
    paragraphs = find_paragraphs([lines[index] for index in group])
    return [[group[position] for position in paragraph] for paragraph in paragraphs]


def partition_usable_lines(lines: Sequence[PreprocessedLine]) -> list[list[int]]:
    """Return the groups of `partition_by_writer` without the lines that have no frames."""
    groups = partition_by_writer([line.line for line in lines])
    return [usable_indices for group in groups if (usable_indices := [i for i in group if lines[i].normalized])]


def find_context_groups(lines: Sequence[PreprocessedLine], settings: Settings) -> list[list[int]]:
    """Partition the indices of the usable `lines` into paragraphs, or without `line_context` into single lines."""
    if not settings.line_context:
        return [[index] for index, line in enumerate(lines) if line.normalized]
    input_lines = [line.line for line in lines]
    return [
        paragraph for group in partition_usable_lines(lines) for paragraph in split_into_paragraphs(input_lines, group)
    ]


def merge_into_chunks(
    groups: Iterable[list[int]], get_weight: Callable[[int], int] = lambda _: 1
) -> list[list[list[int]]]:
    """Return consecutive `groups` in lists, each of which ends when its indices' weights sum to CHUNK_SIZE."""
    chunks, chunk_size = list[list[list[int]]](), CHUNK_SIZE
    for group in groups:
        if chunk_size >= CHUNK_SIZE:
            chunks.append([])
            chunk_size = 0
        chunks[-1].append(group)
        chunk_size += sum(map(get_weight, group))
    return chunks
