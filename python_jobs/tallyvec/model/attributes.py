"""The encoders of attributes, which have one level per entity."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.config.columns import AttributeConfig
from tallyvec.errors import TallyvecError
from tallyvec.model.arrow import find_indices
from tallyvec.model.encoded_levels import (
    CsrArrays,
    count_levels_per_row,
    dense_to_csr_arrays,
    get_entity_counts,
    to_encoded_levels,
)
from tallyvec.model.encoder import Columns, LevelEncoder
from tallyvec.model.level_normalization import warn_of_unicode_variants

KEY_HASH = "_tallyvec_key_hash"
"""The input column that assigns an entity to its fold."""
MAX_TABLE_VALUES = 20_000_000
_SORT_KEYS_BY_ORDER = {
    "frequency_desc": [("events", "descending"), ("level", "ascending")],
    "frequency_asc": [("events", "ascending"), ("level", "ascending")],
    "alphabet_asc": [("level", "ascending")],
    "alphabet_desc": [("level", "descending")],
}

LabelSums = tuple[pa.Table, pa.Array | None]
"""A table with the weight (`rows`) and the label sum (`total`) of each `level` and `fold`, and the label's classes.

The classes are None for a numeric label. Otherwise the table is also grouped by `label`.
"""


@dataclass(frozen=True, kw_only=True)
class OneHotEncoder(LevelEncoder):
    """Encodes an attribute as an indicator for each level. An unseen level is all zeros."""

    def encode_arrays(self, columns: Columns) -> CsrArrays:
        """Return the indicators of the attribute in `columns`."""
        column = to_encoded_levels(columns[self.input])
        return count_levels_per_row(column, self.find_level_indices(column), self.feature_count)


@dataclass(frozen=True, kw_only=True)
class LookupEncoder(LevelEncoder):
    """Encodes an attribute as a row of `table`. The index, binary, frequency and target encodings differ only in it."""

    table: np.ndarray
    """(folds, levels + 1, positions). The last row of each fold is for unseen levels."""
    feature_levels: list[str]
    """The description of each position, such as `bit 0`."""
    hashes_written_key: bool = False
    """Whether an entity's fold depends on the source text of its key, so that 17850.0 and 17850 differ."""

    def get_feature_levels(self) -> pa.Array:
        """Return `feature_levels` as an Arrow array."""
        return pa.array(self.feature_levels, pa.string())

    def encode_arrays(self, columns: Columns) -> CsrArrays:
        """Look up the attribute in `columns`, which must also hold KEY_HASH if `table` has several folds."""
        fold_count = len(self.table)
        folds = np.asarray(columns[KEY_HASH]) % fold_count if fold_count > 1 else 0
        level_indices = self.find_level_indices(to_encoded_levels(columns[self.input]))
        return dense_to_csr_arrays(self.table[folds, level_indices])


def fit_attribute_encoder(
    column: AttributeConfig, level_counts: pa.Table, entity_count: int, null_token: str, label_sums: LabelSums | None
) -> LevelEncoder:
    """Fit the encoder of the attribute `column`, whose nulls have the level `null_token`.

    `level_counts` has the `events` and `entities` of each `level` among the `entity_count` entities of the fit.
    `label_sums` is required for target encoding, and must be None for any other.
    """
    levels = _build_vocabulary(column, level_counts, null_token)
    if column.encoding == "onehot":
        return OneHotEncoder(column=column.name, input=column.name, levels=levels)

    level_indices = np.arange(len(levels) + 1)
    if label_sums:
        table, feature_levels = fit_target_encoding(column, levels, *label_sums)
    elif column.encoding == "binary":
        bits = np.arange(len(levels).bit_length())[::-1]
        table = ((level_indices[:, None] >> bits) & 1)[None]
        feature_levels = [f"bit {bit}" for bit in bits]
    elif column.encoding == "frequency":
        shares = get_entity_counts(level_counts, levels) / entity_count
        table = np.append(shares, [0])[None, :, None]
        feature_levels = [column.encoding]
    else:
        table = level_indices[None, :, None]
        feature_levels = [column.encoding]
    return LookupEncoder(
        column=column.name, input=column.name, levels=levels, table=table.astype(float), feature_levels=feature_levels
    )


def _build_vocabulary(column: AttributeConfig, level_counts: pa.Table, null_token: str) -> pa.Array:
    """Return the levels of `level_counts` that the encoder of `column` has, in the configured order."""
    levels = level_counts.sort_by(_SORT_KEYS_BY_ORDER[column.order])["level"].combine_chunks()
    warn_of_unicode_variants(column.name, levels)
    if column.encoding == "onehot" and column.drop_last:
        if len(levels) <= 1:
            raise TallyvecError(
                f"The attribute `{column.name}` has one level, and `drop_last` drops it. Remove either."
            )
        return levels[:-1]
    if pc.index(levels, null_token).as_py() < 0:
        # Null gets an index even if the fit had none, so that a later null differs from an unseen level.
        return pa.concat_arrays([levels, pa.array([null_token])])
    return levels


def fit_target_encoding(
    column: AttributeConfig, levels: pa.Array, sums: pa.Table, classes: pa.Array | None
) -> tuple[np.ndarray, list[str]]:
    """Return the `table` and the `feature_levels` of a `LookupEncoder` that target-encodes the attribute `column`.

    For each fold, the table has the smoothed mean label of each of `levels` in the other folds. `sums` and `classes`
    are the two parts of `LabelSums`.
    """
    shape = (column.folds, len(levels) + 1, 1 if classes is None else len(classes))
    if np.prod(shape) > MAX_TABLE_VALUES:
        raise TallyvecError(
            f"Target encoding of `{column.name}` needs {np.prod(shape):,} values (folds x levels x classes), and "
            f"the limit is {MAX_TABLE_VALUES:,}. If it is an id, take it out of the set; otherwise lower `folds`."
        )
    folds = sums["fold"].to_numpy()
    level_indices = find_indices(sums["level"], levels)
    class_indices = np.zeros(len(sums), int) if classes is None else find_indices(sums["label"], classes)
    weights = np.zeros((*shape[:2], 1))
    np.add.at(weights[:, :, 0], (folds, level_indices), sums["rows"].to_numpy())
    totals = np.zeros(shape)
    np.add.at(totals, (folds, level_indices, class_indices), sums["total"].to_numpy())

    out_of_fold_weights = weights.sum(axis=0) - weights
    out_of_fold_totals = totals.sum(axis=0) - totals
    # The prior excludes the fold too, or the entity's own label would leak into it.
    prior_weights = np.maximum(out_of_fold_weights.sum(axis=1, keepdims=True), 1)
    priors = out_of_fold_totals.sum(axis=1, keepdims=True) / prior_weights
    table = (out_of_fold_totals + column.smoothing * priors) / (out_of_fold_weights + column.smoothing)
    if classes is None:
        return table, ["target"]
    # With two classes, the share of the second determines that of the first.
    first_class = 1 if len(classes) == 2 else 0
    return table[:, :, first_class:], [f"target {label}" for label in classes.to_pylist()[first_class:]]
