"""Chooses the number of PCA components and checks the limits on it. `lanczos` computes the components."""

import numpy as np

from tallyvec.errors import TallyvecError
from tallyvec.log import report_progress
from tallyvec.model.block_matrix import BlockMatrix, Moments, compute_moments
from tallyvec.model.lanczos import Components, find_components, get_variance_floor

MAX_COMPONENTS = 2000
MAX_LOADINGS = 100_000_000
"""Positions x components. Spark stores a PCAModel as one row, which cannot exceed 2 GB."""
INITIAL_COMPONENT_COUNT = 32
"""The search for a share of the variance starts with this many components."""
MIN_RELATIVE_VARIANCE = 1e-12
NEGLIGIBLE_VARIANCE = 1e-9
"""The default number of components may omit those below this absolute variance, such as fully decayed counts."""


def check_pca_size(feature_count: int, components: float, widest: str = "") -> None:
    """Raise if PCA of `feature_count` positions to `components` exceeds MAX_COMPONENTS or MAX_LOADINGS.

    `feature_count` is 0 if it is not known yet. `widest` is the column with the most positions, for the message.
    """
    if components <= MAX_COMPONENTS and feature_count * components <= MAX_LOADINGS:
        return
    actual_size = f" for {feature_count:,} positions" if feature_count else ""
    alternative = f", or give the widest column, `{widest}`, `max_levels` or `min_df`" if widest else ""
    raise TallyvecError(
        f"PCA to {components:,} components is too large: the limit is {MAX_COMPONENTS:,} components, and "
        f"{MAX_LOADINGS:,} positions x components{actual_size}. Lower `pca: {{components}}`{alternative}."
    )


def fit_pca(
    matrix: BlockMatrix, components: float, may_shrink: bool = False, moments: Moments | None = None
) -> Components:
    """Fit centred PCA to `matrix`, whose `moments` the caller passes if it has computed them.

    `components` is a count, or below 1 the share of variance to keep. `may_shrink` limits a count to the rank.
    """
    moments = moments or compute_moments(matrix)
    _check_variance(moments)
    max_rank = _get_max_rank(moments)
    if components < 1:
        fitted = _fit_variance_share(matrix, moments, components)
    elif may_shrink or components <= max_rank:
        fitted = _fit_component_count(matrix, moments, min(int(components), max_rank))
    else:
        raise TallyvecError(
            f"`components` is {components}, but {moments.row_count:,} entities with {len(moments.mean):,} positions "
            f"give at most {max_rank}. Lower it, or leave it out."
        )

    variance_floor = get_variance_floor(moments)
    is_limited_to_rank = may_shrink and components >= 1
    may_omit_unresolved = is_limited_to_rank and variance_floor <= NEGLIGIBLE_VARIANCE and fitted.variances.any()
    if not may_omit_unresolved:
        _check_precision(fitted, moments, variance_floor)
    return fitted.truncate(_estimate_rank(fitted, moments)) if is_limited_to_rank else fitted


def _check_variance(moments: Moments) -> None:
    """Raise unless the variances of `moments` are finite, and at least one is positive."""
    if not np.isfinite(moments.variance).all():
        raise TallyvecError("PCA met a value that is NaN, infinite or too large to square. Impute or rescale it.")
    if not moments.variance.any():
        is_single = moments.row_count == 1
        cause = "there is only one entity" if is_single else f"all {moments.row_count:,} entities are identical"
        raise TallyvecError(f"PCA has no variance to explain: {cause}. Add data, or set `pca: false`.")


def _get_max_rank(moments: Moments) -> int:
    """Return the highest rank that the matrix of `moments` can have once it is centred."""
    return min(len(moments.mean), moments.row_count - 1)


def _fit_component_count(matrix: BlockMatrix, moments: Moments, component_count: int) -> Components:
    """Return the `component_count` leading components of `matrix`, and report the solver's progress."""
    check_pca_size(len(moments.mean), component_count)
    return find_components(
        matrix,
        moments,
        component_count,
        on_pass=lambda converged_count: report_progress("PCA", converged_count, component_count),
    )


def _fit_variance_share(matrix: BlockMatrix, moments: Moments, share: float) -> Components:
    """Return the fewest leading components of `matrix` that explain more than `share` of its variance."""
    max_rank = _get_max_rank(moments)
    max_count = min(max_rank, MAX_COMPONENTS, MAX_LOADINGS // len(moments.mean))
    count = min(INITIAL_COMPONENT_COUNT, max_rank)
    while True:
        fitted = _fit_component_count(matrix, moments, count)
        missing_share = share - fitted.variance_ratios.sum()
        if missing_share < 0 or count == max_rank:
            break
        # No later component explains more than the last one, which gives a lower bound on the count.
        last_ratio = max(fitted.variance_ratios[-1], MIN_RELATIVE_VARIANCE)
        min_count = min(count + int(missing_share / last_ratio) + 1, max_rank)
        count = max(min_count, min(2 * count, max_count))
    return fitted.truncate(int(np.searchsorted(np.cumsum(fitted.variance_ratios), share, side="right")) + 1)


def _estimate_rank(components: Components, moments: Moments) -> int:
    """Return the number of `components` up to the last one that is not a linear dependency among the positions.

    Each variance is compared with that of the component's own positions, so the result does not depend on their units.
    """
    uncorrelated_variances = np.einsum("i,ij,ij->j", moments.variance, components.weights, components.weights)
    has_variance = components.variances > MIN_RELATIVE_VARIANCE * uncorrelated_variances
    return int(np.flatnonzero(has_variance)[-1]) + 1


def _check_precision(components: Components, moments: Moments, variance_floor: float) -> None:
    """Raise if some `components` have no variance, while a position that varies is near or below `variance_floor`."""
    is_unresolved = (moments.variance > 0) & (moments.variance <= 100 * variance_floor)
    if components.variances.all() or not is_unresolved.any():
        return
    magnitudes = np.sqrt(moments.variance + moments.mean**2)
    raise TallyvecError(
        f"PCA can resolve only {np.count_nonzero(components.variances)} of {len(components.variances)} components in "
        f"double precision: position {magnitudes.argmax()} has values around {magnitudes.max():.2g}, and "
        f"{is_unresolved.sum():,} positions have a standard deviation of at most "
        f"{np.sqrt(moments.variance[is_unresolved].max()):.2g}. Rescale the positions (in a feature set, with "
        "`weighting: log` or `standardize: true`), or request fewer components."
    )
