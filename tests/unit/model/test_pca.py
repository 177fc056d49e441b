"""The PCA solver against scikit-learn, with no Spark."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import PCA

from tallyvec.errors import TallyvecError
from tallyvec.model import block_matrix, lanczos, pca
from tallyvec.model.block_matrix import LocalBlockMatrix


def fit_dense(matrix, components, blocks=1, **options):
    parts = [sparse.csr_array(part) for part in np.array_split(np.asarray(matrix, float), blocks)]
    return pca.fit_pca(LocalBlockMatrix(parts), components, **options)


def make_clustered_counts(seed, row_count, column_count):
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.3, 1, (12, column_count)) * 8 / np.arange(1, column_count + 1) ** 0.5
    return rng.poisson(rates[rng.integers(12, size=row_count)]).astype(float)


def assert_equals_scikit_learn(matrix, components, tolerance):
    expected = PCA(len(components.variances), svd_solver="full").fit(matrix)
    np.testing.assert_allclose(components.variances, expected.explained_variance_, rtol=1e-6)
    np.testing.assert_allclose(components.variance_ratios, expected.explained_variance_ratio_, rtol=1e-6)
    error = np.abs(components.compute_scores(sparse.csr_array(matrix)) - expected.transform(matrix)) / np.sqrt(
        components.variances
    )
    assert error.max() < tolerance


@pytest.fixture
def large_problem(monkeypatch):
    """Single precision, the looser tolerance, several blocks and restarts."""
    monkeypatch.setattr(lanczos, "SMALL_PROBLEM_SIZE", 0)
    monkeypatch.setattr(lanczos, "MAX_BASIS_BLOCKS", 5)
    monkeypatch.setattr(block_matrix, "BLOCK_VALUES", 1)


def test_scores_are_centred():
    components = fit_dense([[1, 1], [1, 2], [4, 4], [5, 4]], 1)
    assert components.compute_scores(sparse.csr_array([[1.0, 1.0]]))[0, 0] == pytest.approx(-2.441, abs=5e-4)


@given(st.integers(0, 99), st.integers(2, 60), st.integers(1, 150), st.integers(1, 60))
def test_any_shape_gives_the_variances_of_an_svd(seed, row_count, column_count, k):
    matrix = make_clustered_counts(seed, row_count, column_count)
    matrix[0, 0] = matrix[:, 0].max() + 1
    k = min(k, row_count - 1, column_count)
    components = fit_dense(matrix, k)
    expected = np.linalg.svd(matrix - matrix.mean(axis=0), compute_uv=False)[:k] ** 2 / (row_count - 1)
    np.testing.assert_allclose(components.variances, expected, rtol=1e-9, atol=1e-10)
    np.testing.assert_allclose(components.weights.T @ components.weights, np.eye(k), atol=1e-9)


def test_small_data_equals_scikit_learn():
    matrix = make_clustered_counts(1, 300, 900)
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 20), 1e-5)


def test_large_data_equals_scikit_learn(large_problem):
    matrix = make_clustered_counts(2, 1500, 700)
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 20, blocks=5), 2e-2)


@pytest.mark.parametrize("shift, factor", [(1e9, 1), (0, 1e5), (1e4, 1e3)])
def test_a_large_mean_or_variance_falls_back_to_double_precision(large_problem, shift, factor):
    matrix = make_clustered_counts(3, 800, 300)
    matrix[:, 0] = matrix[:, 0] * factor + shift
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 8, blocks=3), 2e-2)


def test_a_block_of_low_rank_stays_in_single_precision(large_problem, monkeypatch):
    precisions = set()
    product = lanczos._multiply_by_scatter
    monkeypatch.setattr(
        lanczos, "_multiply_by_scatter", lambda block, *rest: precisions.add(block.dtype) or product(block, *rest)
    )
    matrix = make_clustered_counts(6, 15, 300)[np.arange(600) % 15]
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 8), 2e-2)
    assert precisions == {np.dtype("float32")}


def test_a_flat_spectrum_takes_more_passes_and_is_as_accurate(large_problem):
    def measure_passes_and_error(matrix):
        blocks, passes = LocalBlockMatrix([sparse.csr_array(matrix)]), []
        components = lanczos.find_components(
            blocks, block_matrix.compute_moments(blocks), 10, lambda *_: passes.append(1)
        )
        return len(passes), np.abs(
            components.variances / PCA(10, svd_solver="full").fit(matrix).explained_variance_ - 1
        ).max()

    flat = measure_passes_and_error(np.random.default_rng(4).poisson(0.05, (2000, 600)).astype(float))
    steep = measure_passes_and_error(make_clustered_counts(4, 2000, 600))
    assert flat[0] > 2 * steep[0]
    assert max(flat[1], steep[1]) < 1e-5


def test_a_share_of_variance_picks_scikit_learns_count():
    matrix = make_clustered_counts(5, 300, 200)
    for share in (0.3, 0.97):
        assert len(fit_dense(matrix, share).variances) == PCA(share, svd_solver="full").fit(matrix).n_components_


def test_in_a_tie_the_lowest_position_is_positive():
    assert fit_dense([[0, 1], [1, 0], [1, 0]], 1).weights[:, 0] == pytest.approx([0.5**0.5, -(0.5**0.5)])


def test_the_default_count_shrinks_to_the_rank_and_an_explicit_one_does_not():
    matrix = [[1, 0, 1], [0, 1, 1], [2, 0, 2], [0, 3, 3], [1, 1, 2]]
    assert len(fit_dense(matrix, 50, may_shrink=True).variances) == 2
    with pytest.raises(TallyvecError, match="is 4, but 5 entities with 3 positions give at most 3"):
        fit_dense(matrix, 4)


@pytest.mark.parametrize(
    "matrix, cause", [([[1, 2]], "only one entity"), ([[0.1, 2]] * 7, "all 7 entities are identical")]
)
def test_zero_variance_raises_with_its_cause(matrix, cause):
    with pytest.raises(TallyvecError, match=cause):
        fit_dense(matrix, 50, may_shrink=True)


@pytest.fixture(params=["small", "large"])
def score_tolerance(request):
    """Run a test on each path of the solver, and return that path's tolerance for scores."""
    if request.param == "small":
        return 1e-5
    request.getfixturevalue("large_problem")
    return 2e-2


@pytest.mark.parametrize("column_count", [12, 200])
@pytest.mark.parametrize("factors", [[1e5], [1e7], [1e9], [1e9, 1e6, 1e3], [1e7] * 3])
def test_dominant_columns_leave_the_other_components_accurate(score_tolerance, column_count, factors):
    matrix = make_clustered_counts(7, 400, column_count)
    matrix[:, : len(factors)] *= factors
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 5, blocks=3), score_tolerance)


def test_a_dominant_direction_across_all_columns_leaves_the_other_components_accurate(score_tolerance):
    rng = np.random.default_rng(8)
    matrix = make_clustered_counts(8, 400, 100) + 1e6 * np.outer(rng.normal(size=400), rng.normal(size=100))
    assert_equals_scikit_learn(matrix, fit_dense(matrix, 5, blocks=3), score_tolerance)


def test_the_default_count_is_the_rank_whatever_the_units(score_tolerance):
    counts = make_clustered_counts(9, 300, 6)
    large = counts[:, :1] * 1e8
    matrix = np.hstack([large, large, counts[:, 1:], counts[:, 1:3], np.full((300, 1), 7)])
    components = fit_dense(matrix, 50, may_shrink=True)
    assert len(components.variances) == 6
    assert_equals_scikit_learn(matrix, components, score_tolerance)


@pytest.mark.parametrize("may_shrink", [False, True])
@pytest.mark.parametrize("shift, factor", [(0, 1e15), (1e18, 0)])
def test_components_below_double_precision_raise(score_tolerance, may_shrink, shift, factor):
    matrix = make_clustered_counts(10, 200, 40)
    matrix[:, 3] = matrix[:, 3] * factor + shift
    with pytest.raises(TallyvecError, match=r"only [01] of 5 components.*position 3 has values.*Rescale"):
        fit_dense(matrix, 5, may_shrink=may_shrink)


def test_the_default_count_omits_a_fully_decayed_position():
    matrix = make_clustered_counts(11, 200, 4) * [1, 1, 1, 1e-20]
    assert len(fit_dense(matrix, 50, may_shrink=True).variances) == 3
