"""Checks that no column in arbitrary units displaces the other columns from PCA.

Both checks take `variances`, those of the first positions of the model's `features`, which PCA reads, and
`value_columns`, the names of the categorical columns that have a `value`. The other categorical columns hold counts,
decayed or not. Counts share one unit, so they pass however skewed they are.
"""

from collections.abc import Collection

import numpy as np

from tallyvec.errors import TallyvecError
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.encoder import Encoder
from tallyvec.model.lanczos import Components
from tallyvec.model.model import Model
from tallyvec.model.numbers import NumericEncoder

MAX_VARIANCE_RATIO = 1e10
MIN_COUNT_LOADING = 0.01
"""A component ignores the counts if the squares of their weights, out of a total of 1, sum to less than this."""
MIN_DISPLACING_RATIO = 1e4
MIN_DISPLACING_VARIANCE = 100
"""Below this variance, or this ratio to that of the counts, a column's unit is not why PCA ignores the counts."""


def check_column_scales(model: Model, variances: np.ndarray, value_columns: Collection[str]) -> None:
    """Raise if a `value` or an unstandardized number has MAX_VARIANCE_RATIO times the variance of another column.

    A variance below 1 is compared as 1, so that a column of rare levels passes.
    """
    encoder_variances = np.bincount(_get_encoder_indices(model, len(variances)), variances, len(model.encoders))
    dominant = model.encoders[encoder_variances.argmax()]
    remedy = _get_remedy(dominant, value_columns)
    if remedy is None:
        return

    column_variances: dict[str, float] = {}
    for encoder, variance in zip(model.encoders, encoder_variances.tolist(), strict=True):
        column_variances[encoder.column] = column_variances.get(encoder.column, 0) + variance
    dominant_variance = column_variances.pop(dominant.column)
    for column, variance in column_variances.items():
        if variance > 0 and dominant_variance > MAX_VARIANCE_RATIO * max(variance, 1):
            raise TallyvecError(
                f"The variance of `{dominant.column}` is {dominant_variance / variance:.1e} times that of `{column}`, "
                f"so `{column}` would contribute nothing to the variance that PCA keeps. Give `{dominant.column}` "
                f"{remedy}, or give the set `scale: true` or `pca: false`."
            )


def check_count_loadings(
    model: Model, variances: np.ndarray, value_columns: Collection[str], components: Components
) -> None:
    """Raise if all `components` ignore the counts because a `value` or an unstandardized number is so much larger."""
    encoder_indices = _get_encoder_indices(model, len(variances))
    holds_counts = [
        isinstance(encoder, CountVectorizer) and encoder.column not in value_columns for encoder in model.encoders
    ]
    has_arbitrary_unit = [_get_remedy(encoder, value_columns) is not None for encoder in model.encoders]
    is_count = np.array(holds_counts)[encoder_indices]
    count_variances = np.where(is_count, variances, 0)
    value_variances = np.where(np.array(has_arbitrary_unit)[encoder_indices], variances, 0)
    if not count_variances.any() or value_variances.max() < MIN_DISPLACING_VARIANCE:
        return
    # Values displace the counts either with a few large positions or with many.
    ratio = max(value_variances.max() / count_variances.max(), value_variances.sum() / count_variances.sum())
    if ratio < MIN_DISPLACING_RATIO:
        return
    count_loadings = np.einsum("i,ij,ij->j", is_count.astype(float), components.weights, components.weights)
    if count_loadings.max() >= MIN_COUNT_LOADING:
        return

    dominant = model.encoders[encoder_indices[value_variances.argmax()]]
    counted = model.encoders[encoder_indices[count_variances.argmax()]]
    raise TallyvecError(
        f"PCA keeps no component that depends on the counts of `{counted.column}`, since values such as those of "
        f"`{dominant.column}` have {ratio:.1e} times their variance. Give `{dominant.column}` "
        f"{_get_remedy(dominant, value_columns)}, or give the set `scale: true` or `pca: false`."
    )


def _get_encoder_indices(model: Model, feature_count: int) -> np.ndarray:
    """Return the index of the encoder that outputs each of the first `feature_count` positions of `features`."""
    encoder_indices = np.repeat(np.arange(len(model.encoders)), [encoder.feature_count for encoder in model.encoders])
    if model.assembler.selected is not None:
        encoder_indices = encoder_indices[model.assembler.selected]
    return encoder_indices[:feature_count]


def _get_remedy(encoder: Encoder, value_columns: Collection[str]) -> str | None:
    """Return the option that rescales the positions of `encoder`, or None if they have no arbitrary unit."""
    if isinstance(encoder, CountVectorizer) and encoder.column in value_columns and encoder.weighting != "log":
        return "`weighting: log`"
    if isinstance(encoder, NumericEncoder):
        return "`standardize: true` or `log: true`"
    return None
