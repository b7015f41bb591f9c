"""Data augmentation by elastic distortion of line images, which simulates writers that are not in the corpus."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from hmmhtr.estimation.shards import Sample


class DistortedImage(NamedTuple):
    ink: np.ndarray  # (rows, columns)
    source_columns: np.ndarray  # (columns,) the column of the original that each one shows in its center row


def augment_sample(sample: Sample, copy_index: int, seed: int) -> Sample:
    """Return a distorted copy of `sample` with a random width, determined by its id, `copy_index` and `seed`."""
    rng = np.random.default_rng([seed, zlib.crc32(sample.id.encode()), copy_index])
    output_width = max(round(sample.ink.shape[1] * np.exp(rng.normal(0, 0.1))), 2)
    return sample._replace(id=f"{sample.id} (copy {copy_index})", ink=distort_image(sample.ink, output_width, rng).ink)


def distort_image(ink: np.ndarray, output_width: int, rng: np.random.Generator) -> DistortedImage:
    """Return the normalized image `ink`, distorted and rescaled to `output_width` columns.

    Position, slant, height and baseline vary smoothly along the line, which simulates uneven writing and errors of
    normalization. A random gain and gamma of the intensity simulate a different pen.
    """
    row_count, column_count = ink.shape

    def sample_smooth_noise(standard_deviation: float, sigma: float) -> np.ndarray:
        """Return one value per output column: white noise filtered by a Gaussian of `sigma` columns, then rescaled."""
        noise = gaussian_filter1d(rng.standard_normal(output_width), sigma, mode="wrap")
        return standard_deviation * noise * np.sqrt(2 * np.sqrt(np.pi) * sigma)

    horizontal_shift = sample_smooth_noise(0.7, 5)
    shear = sample_smooth_noise(0.07, 12)
    vertical_scale = np.exp(sample_smooth_noise(0.08, 12))
    vertical_shift = sample_smooth_noise(0.7, 8)
    center_row = (row_count - 1) / 2
    row_offsets = np.arange(row_count)[:, None] - center_row
    center_x = np.linspace(0, column_count - 1, output_width) + horizontal_shift
    source_x = center_x + row_offsets * shear
    source_y = center_row + row_offsets * vertical_scale + vertical_shift
    image = map_coordinates(ink / np.float32(255), [source_y, source_x], order=1)

    gain = np.exp(rng.normal(0, 0.2))
    gamma = np.exp(rng.normal(0.1, 0.2))
    image = np.minimum(image * gain, 1) ** gamma
    return DistortedImage((255 * image + 0.5).astype(np.uint8), center_x.round().clip(0, column_count - 1).astype(int))
