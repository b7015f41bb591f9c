"""Shards of training data: Baum-Welch accumulates statistics for each shard independently, and then sums them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Sample(NamedTuple):
    """One line with its transcript."""

    id: str
    ink: np.ndarray  # the normalized line image, or any other input of feature extraction
    characters: np.ndarray  # the transcript as character ids; see Alphabet.encode_line


@dataclass(frozen=True, eq=False)
class Shard:
    """Samples with their feature vectors."""

    samples: Sequence[Sample]
    frames: np.ndarray  # (frames, dimensions) the frames of all lines, concatenated
    line_offsets: np.ndarray  # (lines + 1,) line i is frames[line_offsets[i] : line_offsets[i + 1]]

    @classmethod
    def from_samples(cls, samples: Sequence[Sample], extract_features: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return the shard of `samples`, whose frames are `extract_features(sample.ink)`."""
        frames_by_line = [extract_features(sample.ink) for sample in samples]
        line_offsets = np.cumsum([0, *map(len, frames_by_line)])
        return cls(samples, np.concatenate(frames_by_line, dtype=np.float32), line_offsets)

    def __iter__(self) -> Iterator[tuple[Sample, np.ndarray]]:
        """Yield each sample with its frames."""
        return zip(self.samples, np.split(self.frames, self.line_offsets[1:-1]), strict=True)
