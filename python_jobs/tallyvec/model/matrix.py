"""Vectors in this process's memory, as `read_matrix` and a loaded model return them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse


class Matrix(NamedTuple):
    """The feature vectors of some entities, with their labels, feature names and other columns."""

    features: sparse.csr_matrix
    """(entities, positions)"""
    labels: np.ndarray | None
    """(entities,), or None if there is no label."""
    names: list[str]
    """The name of each position, such as `diagnosis_30d=flu`."""
    entities: Any
    """A row for each row of `features`: the key, label, kept columns, sums and counts, `pca` and `dense_features`.
    It is a pandas frame, or an Arrow table if pandas is not installed."""


def build_matrix(features: sparse.csr_array, names: list[str], rows: pa.Table, has_label: bool) -> Matrix:
    """Return a `Matrix` of `features`, their `names` and the entities' `rows`, which have a `label` if `has_label`."""
    try:
        entities = rows.to_pandas()
    except ImportError:
        entities = rows
    labels = np.asarray(entities["label"]) if has_label else None
    return Matrix(sparse.csr_matrix(features), labels, names, entities)


def build_feature_names(positions: pa.Table) -> list[str]:
    """Return a unique name for each row of `positions`, which has the columns of `__features`, ordered by position."""
    columns = pc.binary_join_element_wise(positions["column_name"], positions["time_window"], "_", null_handling="skip")
    names = pc.binary_join_element_wise(columns, positions["level"], "=", null_handling="skip")
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names.to_pylist()):
        # The column `dx` in the window 30d and a column `dx_30d` would have the same name.
        while name in unique_names:
            name += f"#{position}"
        unique_names[name] = None
    return list(unique_names)
