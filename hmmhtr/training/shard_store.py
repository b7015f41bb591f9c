"""Shards and their E-step alignments in the disk cache. Any thread or cluster node can recompute a missing entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from hmmhtr.estimation.e_step import Alignment, align_shard
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.features.front_end import FeatureSettings, FrontEnd
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.training.augmentation import augment_sample

MIN_STATE_POSTERIOR = 0.02


class SampleSource(Protocol):
    """A subset of the training lines."""

    @property
    def key(self) -> str: ...
    @property
    def frame_count(self) -> int: ...
    @property
    def lines(self) -> Sequence[object]: ...
    def load_samples(self, alphabet: Alphabet) -> list[Sample]: ...


@dataclass(frozen=True, eq=False)
class StoredShard:
    """All inputs that are needed to compute a shard, or to load it from the cache."""

    source: SampleSource
    alphabet: Alphabet
    copy_indices: range  # the copies of each line: 0 is the original, and the others are augmented
    seed: int
    front_end: FrontEnd
    transform: np.ndarray | None = None  # applied after loading, which is faster than extracting the features again

    @cached_property
    def key(self) -> str:
        """The cache key of the shard before `transform`."""
        settings = [getattr(self.front_end.settings, field.name) for field in fields(FeatureSettings)]
        return hash_values(
            self.source.key, self.alphabet, self.copy_indices, self.seed, settings, self.front_end.projection
        )

    def load_samples(self) -> list[Sample]:
        """Return each of the copies `copy_indices` of every sample of `source`."""
        samples = self.source.load_samples(self.alphabet)
        return [
            augment_sample(sample, copy_index, self.seed) if copy_index else sample
            for copy_index in self.copy_indices
            for sample in samples
        ]

    def compute_shard(self) -> Shard:
        """Return the shard without caching it, for frames that are used only once."""
        return self._apply_transform(self._extract_features())

    def load_shard(self) -> Shard:
        """Return the shard from the cache; compute and store it on a miss."""
        return self._apply_transform(load_or_compute_entry(self.key, self._extract_features, must_persist=True))

    def _extract_features(self) -> Shard:
        return Shard.from_samples(self.load_samples(), self.front_end.compute_frames)

    def _apply_transform(self, shard: Shard) -> Shard:
        if self.transform is None:
            return shard
        return Shard(shard.samples, shard.frames @ self.transform, shard.line_offsets)


def select_first_shards(shards: Sequence[StoredShard], min_frame_count: float) -> Sequence[StoredShard]:
    """Return the shortest prefix of `shards` with `min_frame_count` frames, or all of them if they have fewer.

    Its length is rounded up to an even number, which balances the load of two threads.
    """
    cumulative_frame_counts = np.cumsum([shard.source.frame_count * len(shard.copy_indices) for shard in shards])
    shard_count = int(np.searchsorted(cumulative_frame_counts, min_frame_count)) + 1
    return shards[: shard_count + shard_count % 2]


class ShardPair(NamedTuple):
    """The same lines in two feature spaces, as in HTK's single-pass retraining. Both may be the same object."""

    alignment_shard: StoredShard  # its frames determine the posteriors
    statistics_shard: StoredShard  # its frames are accumulated


@dataclass(frozen=True, eq=False)
class Aligner:
    """Computes and caches the alignments of one E-step."""

    model: OpticalModel
    beam: float
    key_prefix: str  # unique to this E-step

    def get_cache_key(self, shard: StoredShard) -> str:
        return f"{self.key_prefix}-{shard.source.key}"

    def run_task[Result](self, task: Callable[[Shard, Alignment], Result], shards: ShardPair) -> Result:
        """Return `task` applied to `shards.statistics_shard` and the alignment of `shards.alignment_shard`."""
        alignment_shard, statistics_shard = shards
        loaded_shard = statistics_shard.load_shard()

        def compute_alignment() -> Alignment:
            shard = loaded_shard if alignment_shard is statistics_shard else alignment_shard.load_shard()
            return align_shard(self.model, shard, beam=self.beam, threshold=MIN_STATE_POSTERIOR)

        return task(
            loaded_shard,
            load_or_compute_entry(self.get_cache_key(alignment_shard), compute_alignment, must_persist=True),
        )
