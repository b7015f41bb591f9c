"""Frame splicing, and the affine feature transform that represents LDA, semi-tied and CMLLR matrices."""

from dataclasses import dataclass, replace

import numpy as np


def splice_frames(frames: np.ndarray, offset: int) -> np.ndarray:
    """Return the concatenation of frames t - `offset`, t and t + `offset` for each t, or `frames` if `offset` is 0.

    The first and last frames are repeated beyond the ends of the line.
    """
    if not offset:
        return frames
    context_indices = np.arange(len(frames))[:, None] + np.array([-offset, 0, offset])
    return frames[np.clip(context_indices, 0, len(frames) - 1)].reshape(len(frames), -1)


@dataclass(frozen=True, eq=False)
class Projection:
    """The affine transform (frame - mean) @ matrix."""

    mean: np.ndarray  # (input dimensions,)
    matrix: np.ndarray  # (input dimensions, output dimensions)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return frames @ self.matrix - self.mean @ self.matrix

    def compose_matrix(self, matrix: np.ndarray) -> Projection:
        """Return the projection that applies this one and then right-multiplies by `matrix`."""
        return replace(self, matrix=(self.matrix @ matrix).astype(np.float32))
