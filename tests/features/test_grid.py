"""Grid features of a sliding window."""

import numpy as np
import pytest

from hmmhtr.features.grid import compute_grid_features


def test_grid_spans_the_foreground_rows_of_the_window():
    foreground = np.zeros((32, 8), np.float32)
    foreground[10:18, 2:4] = foreground[16:18, 4:8] = 1
    cell_features = compute_grid_features(foreground, 8)[4].reshape(4, 4)
    expected = np.array([[0, 1, 0, 0]] * 3 + [[0, 1, 1, 1]])
    assert cell_features / cell_features.max() == pytest.approx(expected)
