"""Linear feature transforms: LDA, semi-tied covariances, and composition with the front end."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from hmmhtr.estimation.transforms import (
    ScatterStatistics,
    estimate_lda,
    estimate_semi_tied_transform,
    sum_weighted_outer_products,
)
from hmmhtr.features.projection import Projection


def test_two_class_lda_equals_the_fisher_discriminant():
    rng, covariance = np.random.default_rng(0), np.array([[3, 1, 0.5], [1, 2, -0.4], [0.5, -0.4, 1]])
    class_ids, mean_difference = np.arange(40_000) % 2, np.array([1, -1, 0.5])
    frames = rng.multivariate_normal(np.zeros(3), covariance, len(class_ids)) + class_ids[:, None] * mean_difference
    indicator_matrix = csr_array(np.eye(2, dtype=np.float32)[class_ids].T)
    (direction,) = estimate_lda(ScatterStatistics.from_frames(frames, indicator_matrix), 1).T
    expected = np.linalg.solve(covariance, mean_difference)
    assert abs(direction @ expected) / np.linalg.norm(direction) / np.linalg.norm(expected) > 0.999


def test_semi_tied_transform_inverts_a_known_mixing_matrix():
    rng, mixing_matrix = np.random.default_rng(0), np.array([[1, 0.6, 0], [-0.3, 1, 0.5], [0.4, 0, 1]])
    standard_deviations = [1, 2, 0.5], [2, 0.5, 1], [0.5, 1, 3]
    frames_by_class = [rng.normal(0, deviations, (20_000, 3)) @ mixing_matrix.T for deviations in standard_deviations]
    transform = np.eye(3)
    for _ in range(30):
        transformed_by_class = [frames @ transform.T for frames in frames_by_class]
        precisions = np.vstack([np.tile(1 / frames.var(axis=0), (len(frames), 1)) for frames in transformed_by_class])
        scatter_matrices = sum_weighted_outer_products(np.vstack(transformed_by_class), precisions)
        transform = estimate_semi_tied_transform(scatter_matrices, len(precisions)) @ transform
    matrix_product = np.abs(transform @ mixing_matrix)
    assert matrix_product / matrix_product.max(axis=1, keepdims=True) == pytest.approx(np.eye(3), abs=0.03)


def test_composed_front_end_equals_transforming_its_frames(recognizer, validation):
    rng, ink = np.random.default_rng(0), recognizer.preprocess(validation[0]).normalized.ink
    transform = Projection(*(rng.normal(size=shape).astype(np.float32) for shape in (48, (48, 48))))
    expected = transform(recognizer.front_end.compute_frames(ink))
    assert recognizer.front_end.compose_transform(transform).compute_frames(ink) == pytest.approx(expected, abs=0.01)
