"""Conversions between Arrow columns and SciPy matrices that create no Python object per row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

# The layout of Spark ML's VectorUDT, and the two values of its `type` field.
_VECTOR_FIELDS = [
    pa.field("type", pa.int8(), nullable=False),
    pa.field("size", pa.int32()),
    pa.field("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
    pa.field("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
]
_SPARSE_TYPE = 0
_DENSE_TYPE = 1


def find_indices(values: pa.Array, levels: pa.Array) -> np.ndarray:
    """Return the index in `levels` of each of `values`. A value that is not in `levels` gets `len(levels)`."""
    return np.asarray(pc.index_in(values, levels).fill_null(len(levels)).to_numpy())


def get_list_offsets(lists: pa.Array) -> np.ndarray:
    """Return the offset of each of `lists` in `lists.flatten()`, followed by the total length."""
    offsets = np.zeros(len(lists) + 1, np.int32)
    np.cumsum(lists.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    return offsets


def to_list_array(matrix: np.ndarray) -> pa.Array:
    """Convert each row of the dense `matrix` to a list of doubles."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix, np.float64).ravel())


def to_spark_vectors(matrix: sparse.csr_array | np.ndarray) -> pa.Array:
    """Convert each row of `matrix` to a Spark ML vector, which is sparse if `matrix` is sparse."""
    row_count, vector_size = matrix.shape
    if isinstance(matrix, np.ndarray):
        columns = [np.full(row_count, _DENSE_TYPE), pa.nulls(row_count), pa.nulls(row_count), to_list_array(matrix)]
    else:
        offsets = matrix.indptr.astype(np.int32, copy=False)
        columns = [
            np.full(row_count, _SPARSE_TYPE),
            np.full(row_count, vector_size),
            pa.ListArray.from_arrays(offsets, matrix.indices),
            pa.ListArray.from_arrays(offsets, matrix.data.astype(np.float64, copy=False)),
        ]
    arrays = [pa.array(column).cast(field.type) for column, field in zip(columns, _VECTOR_FIELDS, strict=True)]
    return pa.StructArray.from_arrays(arrays, fields=_VECTOR_FIELDS)


def get_vector_sizes(vectors: pa.Array) -> np.ndarray:
    """Return the size of each of the Spark ML `vectors`, sparse or dense. A null has the size 0."""
    vector_types, sizes, _, values = vectors.flatten()
    is_dense = vector_types.fill_null(_DENSE_TYPE).to_numpy() == _DENSE_TYPE
    return np.where(is_dense, np.diff(get_list_offsets(values)), sizes.fill_null(0).to_numpy())


def from_spark_vectors(vectors: pa.Array, vector_size: int) -> sparse.csr_array:
    """Convert Spark ML `vectors`, sparse or dense, to the rows of a matrix.

    Raises `ValueError` if the size of a vector is not `vector_size`.
    """
    sizes = get_vector_sizes(vectors)
    wrong_sizes = sizes[sizes != vector_size]
    if len(wrong_sizes):
        raise ValueError(f"Every vector must have {vector_size} positions, but one has {wrong_sizes[0]}.")

    vector_types, _, indices, values = vectors.flatten()
    offsets = get_list_offsets(values)
    is_dense = vector_types.fill_null(_DENSE_TYPE).to_numpy() == _DENSE_TYPE
    is_in_dense_row = np.repeat(is_dense, np.diff(offsets))
    column_indices = np.empty(offsets[-1], np.int32)
    column_indices[is_in_dense_row] = np.tile(np.arange(vector_size), is_dense.sum())
    column_indices[~is_in_dense_row] = indices.flatten().to_numpy()
    data = values.flatten().to_numpy().copy()
    return sparse.csr_array((data, column_indices, offsets), (len(vectors), vector_size))
