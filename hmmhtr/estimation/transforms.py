"""Linear feature transforms for diagonal Gaussians: PCA, LDA and semi-tied covariances (STC, or MLLT in Kaldi)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

LDA_RIDGE = 0.03  # as a fraction of the mean within-class variance; some directions have almost no variance
OUTER_PRODUCT_BATCH_SIZE = 256  # vectors whose products fit in the CPU cache


class ScatterStatistics(NamedTuple):
    """Sufficient statistics for PCA and LDA, additive over shards. gamma_c(t) is the posterior of class c for x_t."""

    occupancy: np.ndarray  # (classes,) sum_t gamma_c(t)
    sums: np.ndarray  # (classes, dimensions) sum_t gamma_c(t) x_t
    outer_products: np.ndarray  # (dimensions, dimensions) sum_c sum_t gamma_c(t) x_t x_t^T

    @classmethod
    def from_frames(cls, frames: np.ndarray, class_posteriors: csr_array) -> ScatterStatistics:
        """Return the statistics of `frames`, given `class_posteriors` of shape (classes, frames)."""
        weighted_frames = frames * np.sqrt(class_posteriors.sum(axis=0, dtype=np.float32))[:, None]
        return cls(
            np.asarray(class_posteriors.sum(axis=1), float),
            np.asarray(class_posteriors @ frames, float),
            np.asarray(weighted_frames.T @ weighted_frames, float),
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sums.sum(axis=0) / self.occupancy.sum()

    @property
    def total_covariance(self) -> np.ndarray:
        return self.outer_products / self.occupancy.sum() - np.outer(self.mean, self.mean)


def estimate_pca(scatter: ScatterStatistics, dimension_count: int) -> np.ndarray:
    """Return, as columns, the `dimension_count` eigenvectors of the total covariance with the largest eigenvalues."""
    return eigh(scatter.total_covariance)[1][:, ::-1][:, :dimension_count]


def estimate_lda(scatter: ScatterStatistics, dimension_count: int) -> np.ndarray:
    """Return, as columns, the first `dimension_count` directions of linear discriminant analysis (Fisher, 1936).

    They are the generalized eigenvectors v with the largest eigenvalues lambda in

        B v = lambda (W + r I) v

    where B is the between-class covariance, W the within-class covariance, and r = LDA_RIDGE * mean(diag(W)).
    """
    is_observed = scatter.occupancy > 0
    centered_means = scatter.sums[is_observed] / scatter.occupancy[is_observed, None] - scatter.mean
    between_covariance = (centered_means.T * scatter.occupancy[is_observed]) @ centered_means / scatter.occupancy.sum()
    within_covariance = scatter.total_covariance - between_covariance
    ridge = LDA_RIDGE * np.trace(within_covariance) / len(within_covariance)
    _, eigenvectors = eigh(between_covariance, within_covariance + ridge * np.eye(len(within_covariance)))
    return eigenvectors[:, ::-1][:, :dimension_count]


def sum_weighted_outer_products(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return G, where G[d] = sum_t weights[t, d] * outer(vectors[t], vectors[t])."""
    rows, columns = np.triu_indices(vectors.shape[1])
    sums = np.zeros((weights.shape[1], len(rows)))
    for start in range(0, len(vectors), OUTER_PRODUCT_BATCH_SIZE):
        batch = slice(start, start + OUTER_PRODUCT_BATCH_SIZE)
        coordinates = np.ascontiguousarray(vectors[batch].T)
        sums += ((coordinates[rows] * coordinates[columns]) @ weights[batch]).T
    matrices = np.empty((len(sums), vectors.shape[1], vectors.shape[1]))
    matrices[:, rows, columns] = matrices[:, columns, rows] = sums
    return matrices


def estimate_semi_tied_transform(quadratic_terms: np.ndarray, frame_count: float) -> np.ndarray:
    """Return the maximum-likelihood matrix A for diagonal Gaussians over the features A x (Gales, 1999).

    A maximizes beta * log |det A| - 1/2 * sum_d a_d G_d a_d^T, where a_d is row d of A, beta is `frame_count`, and

        G_d = quadratic_terms[d] = sum_t (x_t - mu_t) (x_t - mu_t)^T / var_td

    with mu_t and var_t the mean and variance of the Gaussian that frame x_t is assigned to.
    """
    linear_terms = np.zeros(quadratic_terms.shape[:2])
    return estimate_constrained_transform(quadratic_terms, linear_terms, frame_count, iteration_count=20)


def estimate_constrained_transform(
    quadratic_terms: np.ndarray, linear_terms: np.ndarray, frame_count: float, iteration_count: int = 8
) -> np.ndarray:
    """Return the matrix W that maximizes the CMLLR auxiliary function, by row-by-row updates (Gales, 1998).

        Q(W) = beta * log |det A| + sum_d (w_d k_d^T - 1/2 * w_d G_d w_d^T)

    w_d is row d of W, beta is `frame_count`, G_d is `quadratic_terms[d]`, and k_d is `linear_terms[d]`. W has the shape
    of `linear_terms`: A is its leading square block, and an additional column is a bias. Starting from the identity,
    each of `iteration_count` iterations sets every row in turn to

        w_d = (alpha p_d + k_d) G_d^-1

    where p_d is proportional to the cofactors of row d of A, and alpha is the positive root of
    (p_d G_d^-1 p_d^T) alpha^2 + (p_d G_d^-1 k_d^T) alpha - beta = 0. That root keeps det A positive;
    Gales also evaluates the negative one, which would reflect the features.
    """
    dimension_count = len(linear_terms)
    quadratic_inverses = np.linalg.inv(quadratic_terms)
    transform = np.eye(*linear_terms.shape)
    for _ in range(iteration_count):
        inverse_transform = np.linalg.inv(transform[:, :dimension_count])
        for dimension, (quadratic_inverse, linear_term) in enumerate(
            zip(quadratic_inverses, linear_terms, strict=True)
        ):
            cofactors = inverse_transform[:, dimension]
            direction = cofactors @ quadratic_inverse[:dimension_count]
            quadratic_coefficient = direction[:dimension_count] @ cofactors
            linear_coefficient = direction @ linear_term
            discriminant = linear_coefficient * linear_coefficient + 4 * quadratic_coefficient * frame_count
            alpha = (np.sqrt(discriminant) - linear_coefficient) / (2 * quadratic_coefficient)
            row = alpha * direction + linear_term @ quadratic_inverse
            # The Sherman-Morrison formula updates the inverse of A for the changed row.
            row_update = (row - transform[dimension])[:dimension_count] @ inverse_transform
            inverse_transform = inverse_transform - np.outer(cofactors, row_update / (1 + row_update[dimension]))
            transform[dimension] = row
    return transform
