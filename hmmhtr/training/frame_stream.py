"""The training data of a hybrid's network: all lines joined into one sequence of labelled image columns."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.training.augmentation import distort_image
from hmmhtr.training.line_batches import LineBatch, TrainingLine

NO_CHARACTER = -1
SPLIT_PROBABILITY = 0.4  # at each word gap, in `shuffle_words`
PRIOR_PSEUDOCOUNT = 0.5  # frames of each emission id
WIDTH_DEVIATION = 0.12  # of the logarithm of a window's horizontal scale


class Window(NamedTuple):
    """One training example. It may start and end inside a character."""

    ink: np.ndarray  # (frames, rows)
    emission_ids: np.ndarray  # (frames,) the targets of the cross-entropy
    characters: np.ndarray  # (characters,) the target of the CTC loss


class FrameStream(NamedTuple):
    ink: np.ndarray  # (frames, rows)
    emission_ids: np.ndarray  # (frames,)
    character_marks: np.ndarray  # (frames,) each character's model id at its center frame, else NO_CHARACTER
    writer_indices: np.ndarray  # (frames,)

    def compute_log_priors(self, emission_count: int) -> np.ndarray:
        counts = np.bincount(self.emission_ids, minlength=emission_count) + PRIOR_PSEUDOCOUNT
        return np.log(counts / counts.sum()).astype(np.float32)

    def shuffle_words(self, rng: np.random.Generator) -> np.ndarray:
        """Return a permutation of the frames that reorders each writer's runs of a few words.

        The network then cannot memorize the sentences, which the language model is responsible for.
        """
        gaps = np.flatnonzero(self.character_marks == WHITESPACE)
        writer_starts = np.flatnonzero(np.diff(self.writer_indices, prepend=-1))
        starts = np.union1d(writer_starts, gaps[rng.random(len(gaps)) < SPLIT_PROBABILITY])
        runs = np.split(np.arange(len(self.ink)), starts[1:])
        return np.concatenate([runs[i] for i in np.lexsort((rng.random(len(runs)), self.writer_indices[starts]))])

    def sample_window(self, frame_order: np.ndarray, start: int, width: int, rng: np.random.Generator) -> Window:
        """Return `width` distorted frames from position `start` of `frame_order` on, with their labels."""
        source_width = round(width * np.exp(rng.normal(0, WIDTH_DEVIATION)))
        indices = frame_order.take(np.arange(start, start + source_width), mode="wrap")
        ink, source_columns = distort_image(self.ink[indices].T, width, rng)
        marks = self.character_marks[indices]
        return Window(ink.T, self.emission_ids[indices[source_columns]], marks[marks != NO_CHARACTER])


def build_frame_stream(system: RecognitionSystem, batches: Iterable[LineBatch], executor: Executor) -> FrameStream:
    """Align the lines of `batches` with `system`, and join them. A line that cannot be aligned is omitted."""
    lines = list(chain.from_iterable(batch.iter_usable_lines() for batch in batches))
    lines.sort(key=lambda item: (item.line.writer_key or "", item.line.id))
    writer_indices = np.unique([item.line.writer_key or item.line.id for item in lines], return_inverse=True)[1]

    def label_line(task: tuple[TrainingLine, int]) -> FrameStream | None:
        (_, ink, words), writer_index = task
        if (alignment := force_align(system.optical_model, system.score_ink(ink), words)) is None:
            return None
        characters = system.optical_model.alphabet.encode_line(words)
        bounds = np.searchsorted(alignment.character_indices, np.arange(len(characters) + 1))
        marks = np.full(ink.shape[1], NO_CHARACTER, np.int32)
        # The first character is the left margin, which joins the previous line's right margin in one space.
        marks[np.minimum((bounds[1:-1] + bounds[2:]) // 2, len(marks) - 1)] = characters[1:]
        return FrameStream(ink.T, alignment.emission_ids, marks, np.full(len(marks), writer_index, np.int32))

    streams = executor.map(label_line, list(zip(lines, writer_indices.tolist(), strict=True)), "Aligning")
    return FrameStream(*map(np.concatenate, zip(*filter(None, streams), strict=True)))
