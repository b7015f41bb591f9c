"""Seeded splits of a corpus that keep each writer or page in one subset."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from hmmhtr.data.lines import Corpus, Line
from hmmhtr.errors import InputError

Grouping = Literal["writer", "page", "line"]

MIN_GROUP_COUNT = 5
MAX_GROUP_SIZE = 120  # lines that are normalized or adapted together
MAX_RUN_LENGTH = 10  # consecutive lines that form one group if they have no writer or page


def choose_grouping(lines: Sequence[Line], min_group_count: int = MIN_GROUP_COUNT) -> Grouping:
    """Return the first of "writer" and "page" that most lines have, with `min_group_count` values; else "line"."""
    for attribute in ("writer", "page"):
        values = [value for line in lines if (value := getattr(line, attribute))]
        if 2 * len(values) > len(lines) and len(set(values)) >= min_group_count:
            return attribute
    return "line"


def compute_group_keys(lines: Sequence[Line], grouping: Grouping, run_length: int | None = None) -> list[str]:
    """Return each line's group. A line without a writer falls back to its page, and then to its run of lines."""
    if grouping != "line" and not any(getattr(line, grouping) for line in lines):
        raise InputError(f"no line has a {grouping}, so the corpus cannot be split by {grouping}.")
    run_length = run_length or min(max(len(lines) // 20, 1), MAX_RUN_LENGTH)

    def get_group_key(index: int, line: Line) -> str:
        if grouping == "line":
            return str(index // run_length)
        return getattr(line, grouping) or (f"\0page {line.page}" if line.page else f"\0run {index // run_length}")

    return [get_group_key(index, line) for index, line in enumerate(lines)]


def shuffle_keys(keys: Iterable[str], seed: int) -> list[str]:
    return sorted(keys, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())


def split_corpus(
    corpus: Corpus, fractions: Sequence[float], *, grouping: Grouping | None = None, seed: int = 0
) -> list[Corpus]:
    """Return the remainder, and then a subset of about each of `fractions`. No group is in two subsets."""
    grouping = grouping or choose_grouping(corpus)
    keys = compute_group_keys(corpus, grouping)
    group_sizes = Counter(keys)
    if len(group_sizes) <= sum(fraction > 0 for fraction in fractions):
        raise InputError(
            f"{len(group_sizes)} {grouping}(s) are too few to split. Pass more lines, or separate validation lines."
        )

    unassigned_keys = shuffle_keys(group_sizes, seed)
    subset_index_by_key = dict.fromkeys(group_sizes, 0)
    for subset_index, fraction in enumerate(fractions, 1):
        required_line_count = fraction * len(corpus)
        max_group_count = (
            len(unassigned_keys) - 1 - sum(later_fraction > 0 for later_fraction in fractions[subset_index:])
        )
        selected_keys: list[str] = []
        for key in unassigned_keys:
            if group_sizes[key] < 2 * required_line_count and len(selected_keys) < max_group_count:
                selected_keys.append(key)
                required_line_count -= group_sizes[key]
        if fraction and not selected_keys:
            selected_keys = [min(unassigned_keys, key=group_sizes.__getitem__)]
        subset_index_by_key.update(dict.fromkeys(selected_keys, subset_index))
        unassigned_keys = [key for key in unassigned_keys if not subset_index_by_key[key]]

    subsets = [Corpus([], [] if index else corpus.skipped, corpus.source_files) for index in range(len(fractions) + 1)]
    for line, key in zip(corpus, keys, strict=True):
        subsets[subset_index_by_key[key]].lines.append(line)
    return subsets


def group_by_key(keys: Iterable[str | None]) -> list[list[int]]:
    """Return groups of at most MAX_GROUP_SIZE line indices with equal keys. Lines without a key are omitted."""
    indices_by_key = defaultdict(list)
    for line_index, key in enumerate(keys):
        if key:
            indices_by_key[key].append(line_index)
    return [group for indices in indices_by_key.values() for group in split_evenly(indices, MAX_GROUP_SIZE)]


def split_evenly(indices: list[int], max_size: int) -> list[list[int]]:
    """Return the fewest runs of `indices` that have at most `max_size` entries, with nearly equal lengths."""
    return [group.tolist() for group in np.array_split(indices, math.ceil(len(indices) / max_size))] if indices else []


def partition_by_key(keys: Sequence[str | None]) -> list[list[int]]:
    """Return the groups of `group_by_key` and a group for each line without a key, ordered by their first index."""
    return sorted([*group_by_key(keys), *([index] for index, key in enumerate(keys) if not key)])
