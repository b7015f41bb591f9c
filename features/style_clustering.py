"""Clustering lines by their handwriting style, so that lines of unknown writers can be adapted together."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage

from .front_end import FrontEnd
from .normalization import NormalizedLine

MEAN_CLUSTER_SIZE = 14  # lines; enough to adapt to, and about one page
COMPONENT_COUNT = 40  # principal components of the mean feature vector
MEASUREMENT_COUNT = 5  # the last entries of a style vector
MEASUREMENT_WEIGHT = 0.3  # of each standardized measurement, relative to the unit vector of principal components
MIN_STROKE_VALUE = 60  # of 255


def compute_style_vector(front_end: FrontEnd, line: NormalizedLine) -> np.ndarray:
    """Return the mean feature vector of the columns of `line` that have strokes, then MEASUREMENT_COUNT measurements.

    They are the height, the width and the slant that normalization removed, and the strokes' intensity and area.
    """
    ink, geometry = line.ink, line.geometry
    is_stroke = ink >= min(MIN_STROKE_VALUE, ink.max())
    has_stroke = is_stroke.any(axis=0)
    log_sizes = np.log([np.median(geometry.half_heights), np.diff(geometry.column_positions[:2]).item()])
    measurements = *log_sizes, geometry.slant, np.median(ink[is_stroke]), ink[:, has_stroke].mean()
    return np.append(front_end.extract_features(ink)[has_stroke].mean(axis=0), measurements)


def cluster_styles(style_vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Return a cluster label for each of `style_vectors`, by Ward's agglomerative clustering (Ward, 1963)."""
    cluster_count = len(style_vectors) // MEAN_CLUSTER_SIZE
    if cluster_count < 2:
        return np.ones(len(style_vectors), int)
    standardized = (style_vectors - np.mean(style_vectors, axis=0)) / (np.std(style_vectors, axis=0) + 1e-9)
    mean_features, measurements = np.split(standardized, [-MEASUREMENT_COUNT], axis=1)
    # Partial whitening keeps the first components from dominating the distances.
    left_vectors, singular_values, _ = np.linalg.svd(mean_features, full_matrices=False)
    components = (left_vectors * np.sqrt(singular_values))[:, :COMPONENT_COUNT]
    components /= np.linalg.norm(components, axis=1, keepdims=True) + 1e-9
    tree = linkage(np.hstack([components, MEASUREMENT_WEIGHT * measurements]), "ward")
    return fcluster(tree, cluster_count, "maxclust")
