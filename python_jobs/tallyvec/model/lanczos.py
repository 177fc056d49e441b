"""Centred PCA of a sparse matrix by block Lanczos iteration. It forms neither the centred matrix nor its covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, sparse

from tallyvec.model.block_matrix import BlockMatrix, Moments, replace_values

TOLERANCE = 1e-4
"""The solver stops when |C v - variance * v| <= TOLERANCE * variance for every component v of the covariance C.
That bounds each variance's relative error by the same figure; in practice the error is near its square."""
SMALL_PROBLEM_TOLERANCE = 1e-8
SMALL_PROBLEM_SIZE = 2_000_000
"""Up to this many non-zeros and block entries, double precision and the tighter tolerance have a negligible cost."""
OVERSAMPLING = 10
"""A Lanczos block has this many more vectors than there are components."""
MAX_BASIS_BLOCKS = 12
MAX_BASIS_BYTES = 1_500_000_000
MAX_PASSES = 2000
SIGN_TIE_TOLERANCE = 1e-4
"""Weights within this fraction of a component's largest tie, and the first of them determines its sign."""
DEFLATION_RATIO = 1e-4
"""A stage that cannot resolve all components deflates those with at least this fraction of its largest variance."""

ProgressCallback = Callable[[int], None]


@dataclass(frozen=True)
class Components:
    """The result of a PCA."""

    weights: np.ndarray
    """(features, components), with orthonormal columns."""
    variances: np.ndarray
    """(components,), descending."""
    variance_ratios: np.ndarray
    """(components,), each variance as a share of the total."""
    projected_mean: np.ndarray
    """(components,), the product of the mean row and `weights`."""

    def truncate(self, component_count: int) -> "Components":
        """Return the first `component_count` components."""
        return Components(
            np.ascontiguousarray(self.weights[:, :component_count]),
            self.variances[:component_count],
            self.variance_ratios[:component_count],
            self.projected_mean[:component_count],
        )

    def compute_scores(self, block: sparse.csr_array) -> np.ndarray:
        """Return the centred scores of the rows of `block`, in the shape (rows, components)."""
        return _compute_scores(self.weights, self.projected_mean, block)


def find_components(
    matrix: BlockMatrix,
    moments: Moments,
    component_count: int,
    on_pass: ProgressCallback = lambda _: None,
    tolerance: float = TOLERANCE,
) -> Components:
    """Return the `component_count` leading components of `matrix`, which has the given `moments`.

    `on_pass` is called after each pass with the number of converged components. `tolerance` bounds each component's
    residual relative to its variance. A small problem uses SMALL_PROBLEM_TOLERANCE instead.
    """
    feature_count = len(moments.mean)
    block_size = min(component_count + OVERSAMPLING, feature_count)
    rng = np.random.default_rng(0)
    # Weighting by the standard deviation starts the search on the dominant columns. A higher power of it would save
    # a pass, but could hide a component that consists of many columns of little variance.
    column_weights = np.sqrt(moments.variance / moments.variance.max()) + 1e-6
    vectors = rng.standard_normal((feature_count, block_size), np.float32) * column_weights[:, None].astype(np.float32)

    if moments.nonzero_count + vectors.size <= SMALL_PROBLEM_SIZE:
        return _solve_with_deflation(matrix, moments, vectors, component_count, SMALL_PROBLEM_TOLERANCE, on_pass)
    vectors, eigenvalues, rounding_error = _run_lanczos(
        matrix, moments, vectors, vectors[:, :0], component_count, tolerance, on_pass
    )
    if rounding_error > tolerance * eigenvalues[component_count - 1]:
        return _solve_with_deflation(matrix, moments, vectors, component_count, tolerance, on_pass)
    weights = np.ascontiguousarray(vectors[:, :component_count], np.float64)
    weights, variances = _diagonalize(weights, _compute_score_covariance(matrix, moments, weights))
    return _build_components(moments, weights, variances)


def get_variance_floor(moments: Moments) -> float:
    """Return the variance below which double precision cannot distinguish a component from rounding error."""
    return (np.finfo(float).eps * _get_row_norm(moments) / TOLERANCE) ** 2


def _get_row_norm(moments: Moments) -> float:
    """Return the root mean square norm of the uncentred rows."""
    return float(np.sqrt(moments.variance.sum() + moments.mean @ moments.mean))


def _solve_with_deflation(
    matrix: BlockMatrix,
    moments: Moments,
    vectors: np.ndarray,
    component_count: int,
    tolerance: float,
    on_pass: ProgressCallback,
) -> Components:
    """Find `component_count` components in double precision, starting from `vectors`.

    The rounding error of a product with the covariance is proportional to the largest variance, and can exceed the
    smaller variances. The leading components are then deflated, and another stage searches their orthogonal
    complement. That gives the accuracy of an SVD. A component below the variance floor gets the variance 0.
    """
    variance_floor = get_variance_floor(moments)
    vectors = vectors.astype(np.float64)
    weights = vectors[:, :0]
    variances = np.empty(0)
    while len(variances) < component_count:
        count = component_count - len(variances)
        vectors, _, rounding_error = _run_lanczos(matrix, moments, vectors, weights, count, tolerance, on_pass)
        candidates = np.ascontiguousarray(vectors[:, :count])
        covariance = _compute_score_covariance(matrix, moments, candidates)
        candidate_variances = covariance.diagonal()
        is_null = candidate_variances <= variance_floor
        is_resolved = rounding_error <= tolerance * candidate_variances
        if not np.all(is_resolved | is_null):
            min_variance = max(DEFLATION_RATIO * candidate_variances[0], rounding_error / TOLERANCE)
            count = max(int(np.sum(candidate_variances >= min_variance)), 1)
        stage_weights, stage_variances = _diagonalize(candidates[:, :count], covariance[:count, :count])
        stage_variances[count - is_null[:count].sum() :] = 0
        weights = np.hstack([weights, stage_weights])
        variances = np.concatenate([variances, stage_variances])
        vectors = vectors[:, count:]
    return _build_components(moments, weights, variances)


def _run_lanczos(
    matrix: BlockMatrix,
    moments: Moments,
    initial_vectors: np.ndarray,
    deflated: np.ndarray,
    component_count: int,
    tolerance: float,
    on_pass: ProgressCallback,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Find `component_count` leading eigenvectors of the covariance, orthogonal to the columns of `deflated`.

    Returns the vectors, with the shape and type of `initial_vectors`; their eigenvalues; and the rounding error of the
    eigenvalues.
    """
    feature_count, block_size = initial_vectors.shape
    dtype = initial_vectors.dtype
    rng = np.random.default_rng(1)
    block_count = np.clip(MAX_BASIS_BYTES // initial_vectors.nbytes, 4, MAX_BASIS_BLOCKS)
    # The deflated vectors are the first rows of the basis: every block is orthogonalized against them.
    deflated_count = deflated.shape[1]
    basis = np.empty((min(deflated_count + block_count * block_size, feature_count), feature_count), dtype)
    basis[:deflated_count] = deflated.T
    basis_size = deflated_count
    projected_covariance = np.zeros((len(basis), len(basis)))
    # In units of the largest standard deviation, single precision neither overflows nor underflows.
    unit = np.sqrt(moments.variance.max())
    mean = moments.mean / unit
    # Whatever cancels in a product adds to its rounding error: the mean, and any deflated components.
    cancelled_norm = _get_row_norm(moments) / unit if deflated_count else np.linalg.norm(mean)
    min_largest_eigenvalue = get_variance_floor(moments) / unit**2 if deflated_count else 1
    residual = initial_vectors

    for _ in range(MAX_PASSES):
        block = _orthonormalize(residual[:, : feature_count - basis_size], basis[:basis_size], rng)
        new_rows = slice(basis_size, basis_size + block.shape[1])
        basis[new_rows] = block.T
        basis_size = new_rows.stop

        residual = matrix.sum(partial(_multiply_by_scatter, block, mean.astype(dtype), unit))
        residual /= moments.row_count - 1
        coefficients = basis[:basis_size] @ residual
        residual -= basis[:basis_size].T @ coefficients
        projected_covariance[:basis_size, new_rows] = coefficients
        projected_covariance[new_rows, :basis_size] = coefficients.T

        active_rows = slice(deflated_count, basis_size)
        eigenvalues, rotation = np.linalg.eigh(projected_covariance[active_rows, active_rows])
        eigenvalues = eigenvalues[::-1]
        rotation = rotation[:, ::-1].astype(dtype)
        # The covariance maps every earlier block into the basis, so only the newest one leaves a residual.
        errors = np.linalg.norm(residual @ rotation[new_rows.start - deflated_count :, :component_count], axis=0)
        largest_eigenvalue = max(eigenvalues[0], min_largest_eigenvalue)
        rounding_error = np.finfo(dtype).eps * (largest_eigenvalue + cancelled_norm * np.sqrt(largest_eigenvalue))
        # Components that may be deflated must converge to rounding error, or their error would enter the next stage.
        may_deflate = dtype == np.float64 and rounding_error > tolerance * eigenvalues[component_count - 1]
        max_errors = 8 * rounding_error
        if not may_deflate:
            max_errors = np.maximum(tolerance * eigenvalues[:component_count], max_errors)
        # A basis of the whole space gives the exact eigenvectors.
        converged_count = component_count if basis_size == feature_count else int(np.sum(errors <= max_errors))
        on_pass(deflated_count + converged_count)
        if converged_count == component_count:
            vectors = basis[active_rows].T @ rotation[:, :block_size]
            return vectors, eigenvalues * unit**2, float(rounding_error * unit**2)

        if basis_size + block_size > len(basis) and len(basis) < feature_count:
            # A thick restart: the leading Ritz vectors fill half the basis, and the search continues from the residual.
            kept_count = (len(basis) - deflated_count) // 2
            basis_size = deflated_count + kept_count
            kept_rows = slice(deflated_count, basis_size)
            basis[kept_rows] = rotation[:, :kept_count].T @ basis[active_rows]
            projected_covariance[kept_rows, kept_rows] = np.diag(eigenvalues[:kept_count])
    raise ArithmeticError(f"PCA did not converge in {MAX_PASSES} passes. Ask for another number of `components`.")


def _multiply_by_scatter(vectors: np.ndarray, mean: np.ndarray, unit: float, block: sparse.csr_array) -> np.ndarray:
    """Return (X - mean)' (X - mean) vectors, where X is `block` divided by `unit`, in the precision of `vectors`."""
    block = replace_values(block, np.divide(block.data, unit, out=np.empty(block.nnz, vectors.dtype)))
    scores = _compute_scores(vectors, np.einsum("i,ij->j", mean, vectors), block)
    product: np.ndarray = block.T @ scores
    product -= np.outer(mean, scores.sum(axis=0))
    return product


def _orthonormalize(vectors: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return orthonormal columns that span `vectors` outside the rows of `basis`.

    Random directions from `rng` complete them if `vectors` is rank deficient.
    """
    epsilon = np.finfo(vectors.dtype).eps
    while True:
        eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
        if eigenvalues[0] > 1000 * epsilon * eigenvalues[-1]:
            vectors = vectors @ (eigenvectors / np.sqrt(eigenvalues))
        else:
            # Householder QR is several times slower, but stable for any columns.
            jitter = epsilon * (np.linalg.norm(vectors, axis=0) + epsilon) / len(vectors) ** 0.5
            vectors = vectors + jitter * rng.standard_normal(vectors.shape, vectors.dtype)
            vectors = linalg.qr(vectors, mode="economic", check_finite=False)[0]
        vectors -= basis.T @ (basis @ vectors)
        eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
        if eigenvalues[0] > 0.25:
            return np.asarray(vectors @ (eigenvectors / np.sqrt(eigenvalues)))


def _compute_score_covariance(matrix: BlockMatrix, moments: Moments, weights: np.ndarray) -> np.ndarray:
    """Return the covariance of the scores of `matrix` on `weights`, from one pass in double precision."""
    scatter = matrix.sum(partial(_compute_score_scatter, weights, moments.mean @ weights))
    return np.asarray(scatter / (moments.row_count - 1))


def _diagonalize(weights: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate `weights` to diagonalize the `covariance` of their scores, and return them with their variances."""
    variances, rotation = linalg.eigh(covariance, weights.T @ weights)
    return weights @ rotation[:, ::-1].copy(), np.maximum(variances[::-1], 0)


def _build_components(moments: Moments, weights: np.ndarray, variances: np.ndarray) -> Components:
    """Return the components, each with the sign that makes its largest weight positive."""
    magnitudes = np.abs(weights)
    largest_indices = np.argmax(magnitudes >= magnitudes.max(axis=0) * (1 - SIGN_TIE_TOLERANCE), axis=0)
    weights *= np.sign(weights[largest_indices, np.arange(weights.shape[1])])
    return Components(weights, variances, variances / moments.variance.sum(), moments.mean @ weights)


def _compute_score_scatter(weights: np.ndarray, projected_mean: np.ndarray, block: sparse.csr_array) -> np.ndarray:
    scores = _compute_scores(weights, projected_mean, block)
    return np.asarray(scores.T @ scores)


def _compute_scores(weights: np.ndarray, projected_mean: np.ndarray, block: sparse.csr_array) -> np.ndarray:
    scores: np.ndarray = block @ weights
    scores -= projected_mean
    return scores
