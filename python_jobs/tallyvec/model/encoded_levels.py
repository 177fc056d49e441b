"""The input and output types of the encoders. Both are plain arrays, so that encoding one row takes microseconds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tallyvec.model.arrow import find_indices, get_list_offsets

LevelAliases = dict[str, str | None]
"""Maps each level that the model has in another notation to the model's level, or to None to drop it."""
LEVEL_COUNTS_SCHEMA = pa.schema(
    {"index": pa.int32(), "level": pa.string(), "events": pa.int64(), "entities": pa.int64()}
)


class EncodedLevels(NamedTuple):
    """A dictionary-encoded column of `__collected`. It has an item for each occurrence of a level, in any order."""

    levels: list[str] | pa.Array
    """The distinct levels."""
    codes: np.ndarray
    """(items,), indices into `levels`."""
    row_indices: np.ndarray
    """(items,), the row of each item."""
    row_count: int
    values: np.ndarray | None = None
    """(items,), the number of each item, if the column is a map from level to number."""

    def is_level(self, level: str) -> np.ndarray:
        """Return whether each item is `level`."""
        if isinstance(self.levels, list):
            is_match = np.array([candidate == level for candidate in self.levels], bool)
        else:
            is_match = find_indices(self.levels, pa.array([level])) == 0
        return np.asarray(is_match[self.codes])


class CsrArrays(NamedTuple):
    """The three arrays of a CSR matrix. Constructing SciPy's matrix takes longer than encoding a small row."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def to_matrix(self, column_count: int) -> sparse.csr_array:
        """Return the arrays as a SciPy matrix with `column_count` columns."""
        return sparse.csr_array(tuple(self), shape=(len(self.indptr) - 1, column_count))

    def get_row_indices(self) -> np.ndarray:
        """Return the row of each value of `data`."""
        return np.repeat(np.arange(len(self.indptr) - 1), np.diff(self.indptr))


def to_encoded_levels(column: pa.Array | EncodedLevels) -> EncodedLevels:
    """Convert `column`, an Arrow array of strings, lists of strings or maps from string to number. Drop null items."""
    if isinstance(column, EncodedLevels):
        return column
    items = column
    row_indices = np.arange(len(column), dtype=np.int32)
    values = None
    if isinstance(column, pa.MapArray):
        # `keys` and `items` ignore the offset of a sliced map array.
        offsets = column.offsets.to_numpy()
        items = column.keys[offsets[0] : offsets[-1]]
        values = column.items[offsets[0] : offsets[-1]].to_numpy()
        row_indices = np.repeat(row_indices, np.diff(offsets))
    elif pa.types.is_nested(column.type):
        items = column.flatten()
        row_indices = np.repeat(row_indices, np.diff(get_list_offsets(column)))
    encoded = items.dictionary_encode()
    if encoded.null_count:
        row_indices = row_indices[encoded.is_valid().to_numpy(zero_copy_only=False)]
        encoded = encoded.drop_null()
    return EncodedLevels(encoded.dictionary, encoded.indices.to_numpy(), row_indices, len(column), values)


def rename_levels(column: EncodedLevels, aliases: LevelAliases) -> EncodedLevels:
    """Return `column` with each level replaced by its entry in `aliases`. Levels with the same alias are merged."""
    levels = pa.array(column.levels, pa.string())
    alias_indices = pc.index_in(levels, pa.array(aliases.keys(), pa.string()))
    targets = pa.array(aliases.values(), pa.string()).take(alias_indices)
    renamed = pc.if_else(alias_indices.is_valid(), targets, levels).dictionary_encode()
    codes = renamed.indices.fill_null(-1).to_numpy()[column.codes]
    is_kept = codes >= 0
    values = None if column.values is None else column.values[is_kept]
    return EncodedLevels(renamed.dictionary, codes[is_kept], column.row_indices[is_kept], column.row_count, values)


def dense_to_csr_arrays(dense: np.ndarray) -> CsrArrays:
    """Return the non-zeros of the matrix `dense`."""
    row_indices, column_indices = dense.nonzero()
    indptr = _build_indptr(row_indices, len(dense))
    return CsrArrays(dense[row_indices, column_indices], column_indices.astype(np.int32), indptr)


def count_levels_per_row(column: EncodedLevels, positions: np.ndarray, feature_count: int) -> CsrArrays:
    """Return the number of items of `column` in each row and position, or the sum of their values if they have any.

    `positions` has the position of each item. An item whose position is `feature_count` or higher is dropped.
    """
    is_kept = positions < feature_count
    if column.values is None and _has_one_item_per_row(column):
        indptr = np.zeros(column.row_count + 1, np.int32)
        np.cumsum(is_kept, out=indptr[1:])
        return CsrArrays(np.ones(indptr[-1], np.uint8), positions[is_kept].astype(np.int32, copy=False), indptr)

    # A key packs an item's row above its position, so sorting the keys puts the items in CSR order.
    position_bits = feature_count.bit_length()
    key_type = np.int32 if (column.row_count + 1) << position_bits < 2**31 else np.int64
    row_indices: np.ndarray = column.row_indices.astype(key_type)
    keys = ((row_indices << position_bits) | positions)[is_kept]
    if column.values is None:
        keys, data = _count_keys(keys)
    else:
        keys, data = _sum_by_key(keys, column.values[is_kept])
    indices = (keys & ((1 << position_bits) - 1)).astype(np.int32, copy=False)
    return CsrArrays(data, indices, _build_indptr(keys >> position_bits, column.row_count))


def _has_one_item_per_row(column: EncodedLevels) -> bool:
    """Return whether item i of `column` is in row i, as in an attribute."""
    row_indices = column.row_indices
    return len(row_indices) == column.row_count and bool(np.all(row_indices[1:] > row_indices[:-1]))


def _count_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort `keys` in place, and return the distinct ones with their counts."""
    keys.sort()
    boundaries = find_run_boundaries(keys)
    counts = boundaries[1:] - boundaries[:-1]
    # Most counts are below 256, and blocks of them are cached and transferred, so they get the smallest type.
    count_type = np.uint8 if len(keys) < 256 else np.min_scalar_type(counts.max(initial=1))
    return keys[boundaries[:-1]], counts.astype(count_type)


def _sum_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `keys` whose `values` have a non-zero sum, in ascending order, and those sums."""
    order = keys.argsort(kind="stable")
    sorted_keys = keys[order]
    run_starts = find_run_boundaries(sorted_keys)[:-1]
    sums = np.add.reduceat(values[order], run_starts)
    is_nonzero = sums != 0
    return sorted_keys[run_starts][is_nonzero], sums[is_nonzero]


def find_run_boundaries(keys: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal `keys` starts, followed by `len(keys)`."""
    is_boundary = np.empty(len(keys) + 1, bool)
    is_boundary[0] = is_boundary[-1] = True
    np.not_equal(keys[1:], keys[:-1], out=is_boundary[1:-1])
    return is_boundary.nonzero()[0]


def _build_indptr(row_indices: np.ndarray, row_count: int) -> np.ndarray:
    """Return the CSR `indptr` of `row_count` rows for values with the ascending `row_indices`."""
    return row_indices.searchsorted(np.arange(row_count + 1, dtype=row_indices.dtype)).astype(np.int32)


def count_batch_levels(batch: pa.RecordBatch) -> pa.Table:
    """Count the levels of each column of `batch`, which has one row per entity.

    The result has LEVEL_COUNTS_SCHEMA: the column's `index`, the `level`, and its number of `events` and `entities`.
    """
    tables = [LEVEL_COUNTS_SCHEMA.empty_table()]
    for index, column in enumerate(map(to_encoded_levels, batch.columns)):
        level_count = len(column.levels)
        event_counts = np.bincount(column.codes, minlength=level_count)
        counts_per_row = count_levels_per_row(column, column.codes, level_count)
        entity_counts = np.bincount(counts_per_row.indices, minlength=level_count)
        arrays = [np.full(level_count, index), column.levels, event_counts, entity_counts]
        tables.append(pa.table(arrays, schema=LEVEL_COUNTS_SCHEMA))
    return pa.concat_tables(tables)


def get_entity_counts(level_counts: pa.Table, levels: pa.Array) -> np.ndarray:
    """Return the `entities` of each of `levels` in `level_counts`, or 0 for a level that it lacks."""
    row_indices = pc.index_in(levels, level_counts["level"])
    return np.asarray(level_counts["entities"].take(row_indices).fill_null(0).to_numpy())
