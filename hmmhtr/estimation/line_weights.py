"""Robust training: a line whose transcript fits much worse than the others' contributes less to the statistics."""

from collections.abc import Sequence

import numpy as np

OUTLIER_THRESHOLD = 2.0  # in standard deviations
MIN_LINE_COUNT = 10  # for estimating the deviation
MAD_TO_STANDARD_DEVIATION = 1.4826  # for normally distributed values


def compute_line_weights(fit_scores: Sequence[float]) -> np.ndarray:
    """Return the weight min(1, (OUTLIER_THRESHOLD / z)^4) of each line, from its per-frame score of fit.

    z is the distance of its score below the median, in robust standard deviations (Hampel, 1974).
    """
    if len(fit_scores) < MIN_LINE_COUNT:
        return np.ones(len(fit_scores), np.float32)
    deficits = np.median(fit_scores) - np.asarray(fit_scores)
    max_deficit = OUTLIER_THRESHOLD * MAD_TO_STANDARD_DEVIATION * np.median(np.abs(deficits)) + 1e-9
    return (max_deficit / np.maximum(deficits, max_deficit)).astype(np.float32) ** 4
