"""Lines of tokens as one array of integers, so that a large text is split and counted without a Python loop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Self

import numpy as np

from .tokenization import Tokenizer


@dataclass(frozen=True, eq=False)
class TokenizedText:
    types: list[str]  # the distinct tokens, in the order of their first occurrence
    type_ids: np.ndarray  # (tokens,) indices into `types`
    line_lengths: np.ndarray  # (lines,) in tokens

    @classmethod
    def from_lines(cls, lines: Iterable[Sequence[str]]) -> Self:
        ids_by_type, line_lengths = defaultdict[str, int](count().__next__), list[int]()

        def record_length(line: Sequence[str]) -> Sequence[str]:
            line_lengths.append(len(line))
            return line

        type_ids = np.fromiter(map(ids_by_type.__getitem__, chain.from_iterable(map(record_length, lines))), np.int32)
        return cls(list(ids_by_type), type_ids, np.array(line_lengths, int))

    def __len__(self) -> int:
        return len(self.line_lengths)

    def __iter__(self) -> Iterator[list[str]]:
        for type_ids in np.split(self.type_ids, np.cumsum(self.line_lengths))[:-1]:
            yield [self.types[type_id] for type_id in type_ids.tolist()]

    @classmethod
    def concatenate(cls, texts: Sequence[Self]) -> Self:
        types = cls.from_lines(text.types for text in texts)
        id_maps = np.split(types.type_ids, np.cumsum(types.line_lengths))
        type_ids = np.concatenate([id_map[text.type_ids] for id_map, text in zip(id_maps, texts, strict=False)])
        return cls(types.types, type_ids, np.concatenate([text.line_lengths for text in texts]))

    def count_types(self) -> dict[str, int]:
        """Return the frequency of each type that occurs."""
        counts = np.bincount(self.type_ids, minlength=len(self.types)).tolist()
        return {token: frequency for token, frequency in zip(self.types, counts, strict=True) if frequency}

    def select_lines(self, selection: slice) -> Self:
        is_selected = np.zeros(len(self), bool)
        is_selected[selection] = True
        return type(self)(
            self.types, self.type_ids[is_selected.repeat(self.line_lengths)], self.line_lengths[selection]
        )

    def split_tokens(self, tokenizer: Tokenizer) -> Self:
        """Return the text with each token replaced by the result of `tokenizer`, which is called once for each type."""
        parts = self.from_lines(map(tokenizer, self.types))
        part_counts = parts.line_lengths[self.type_ids]
        output_offsets = np.append(0, np.cumsum(part_counts))
        part_indices = np.repeat(np.cumsum(parts.line_lengths)[self.type_ids] - output_offsets[1:], part_counts)
        part_indices += np.arange(len(part_indices))
        line_lengths = np.diff(output_offsets[np.cumsum(self.line_lengths)], prepend=0)
        return type(self)(parts.types, parts.type_ids[part_indices], line_lengths)

    def drop_last_tokens(self) -> Self:
        """Return the text without the last token of each line."""
        last_indices = np.cumsum(self.line_lengths)[self.line_lengths > 0] - 1
        return type(self)(self.types, np.delete(self.type_ids, last_indices), np.maximum(self.line_lengths - 1, 0))
