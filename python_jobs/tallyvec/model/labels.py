"""Tells a label with classes from a numeric one, and encodes either as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.config.columns import LabelType
from tallyvec.errors import TallyvecError
from tallyvec.model.arrow import find_indices

MAX_CLASSES = 100
MAX_INTEGER_CLASSES = 20
MAX_FRACTIONAL_CLASSES = 2
MAX_DISTINCT_LABELS = MAX_CLASSES + 1
"""The number of distinct labels that suffices for `find_label_classes`."""


def find_distinct_labels(labels: pa.Array) -> pa.Array:
    """Return the distinct values of `labels` in ascending order, without null, and at most MAX_DISTINCT_LABELS."""
    return pc.unique(labels).drop_null().sort()[:MAX_DISTINCT_LABELS]


def is_numeric_label(distinct_labels: pa.Array, label_type: LabelType) -> bool:
    """Return whether a label with the values `distinct_labels` is numeric under `label_type`, and has no classes.

    The macros apply the same rule for the analysts' tables.
    """
    if not _is_number_type(distinct_labels.type):
        return False
    if label_type != "auto":
        return label_type == "numeric"
    has_fractions = any(label % 1 for label in distinct_labels.to_pylist())
    return len(distinct_labels) > (MAX_FRACTIONAL_CLASSES if has_fractions else MAX_INTEGER_CLASSES)


def find_label_classes(distinct_labels: pa.Array, label_type: LabelType) -> pa.Array | None:
    """Return `distinct_labels` if they are classes under `label_type`, or None if the label is numeric.

    Raises `TallyvecError` if there are no labels or too many classes, or if a numeric label has another type.
    """
    if len(distinct_labels) == 0:
        raise TallyvecError("Target encoding and selection by label need labels, but the rows to fit on have none.")
    if label_type == "numeric" and not _is_number_type(distinct_labels.type):
        raise TallyvecError(f"`label_type` is numeric, but the label is {distinct_labels.type}. Cast it to a number.")
    if is_numeric_label(distinct_labels, label_type):
        return None
    if len(distinct_labels) > MAX_CLASSES:
        raise TallyvecError(f"The label has over {MAX_CLASSES} classes. Merge the rare ones, or cast it to a number.")
    return distinct_labels


def encode_labels(labels: pa.Array, classes: pa.Array | None) -> np.ndarray:
    """Return the index in `classes` of each of the non-null `labels`, or if `classes` is None, its value as a float."""
    if classes is None:
        return np.asarray(labels.cast(pa.float64(), safe=False))
    return find_indices(labels, classes)


def _is_number_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))
