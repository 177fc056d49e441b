"""The encoder of numeric columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tallyvec.config.columns import NumericConfig
from tallyvec.model.encoded_levels import CsrArrays, dense_to_csr_arrays
from tallyvec.model.encoder import Columns, Encoder, apply_signed_log


@dataclass(frozen=True, kw_only=True)
class NumericEncoder(Encoder):
    """Encodes a number by an optional logarithm, imputation and standardization, in that order."""

    fill: float
    """The value of a null or NaN, before standardization."""
    mean: float
    stddev: float
    has_flag: bool
    """Whether a second position indicates that the value was missing."""
    is_logged: bool = False

    def get_feature_levels(self) -> pa.Array:
        """Return null for the value, and `missing` for its flag."""
        return pa.array([None, "missing"] if self.has_flag else [None], pa.string())

    @property
    def feature_count(self) -> int:
        """The number of positions."""
        return 2 if self.has_flag else 1

    def encode_arrays(self, columns: Columns) -> CsrArrays:
        """Return the standardized value of the input in `columns`, and its flag."""
        values = columns[self.input]
        if not isinstance(values, np.ndarray):
            values = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        is_missing = np.isnan(values)
        if self.is_logged:
            values = apply_signed_log(values)
        standardized = (np.where(is_missing, self.fill, values) - self.mean) / self.stddev
        features = [standardized, is_missing] if self.has_flag else [standardized]
        return dense_to_csr_arrays(np.array(features).T)


def fit_numeric_encoder(column: NumericConfig, values: np.ndarray) -> NumericEncoder:
    """Fit the encoder of the numeric `column` to its `values`, in which NaN is null.

    A constant column gets the standard deviation 1.
    """
    # Sorting makes the sums independent of the row order, and puts the NaNs last.
    values = np.sort(apply_signed_log(values) if column.log else values)
    present_values = values[~np.isnan(values)]
    fill = _compute_fill(column.impute, present_values)
    values[len(present_values) :] = fill

    mean = 0.0
    stddev = 1.0
    if column.standardize and np.ptp(values) == 0:
        mean = float(values[0])
    elif column.standardize:
        mean = float(values.mean())
        stddev = float(values.std(ddof=1))
    return NumericEncoder(
        column=column.base,
        window=column.window,
        input=column.name,
        fill=fill,
        mean=mean,
        stddev=stddev,
        has_flag=column.missing_flag,
        is_logged=column.log,
    )


def _compute_fill(impute: str | float, values: np.ndarray) -> float:
    """Return `impute` if it is a number. Otherwise return the statistic of `values` that it names, or 0 if empty."""
    if not isinstance(impute, str):
        return float(impute)
    if len(values) == 0:
        return 0.0
    if impute == "mode":
        distinct_values, counts = np.unique(values, return_counts=True)
        return float(distinct_values[counts.argmax()])
    return float(np.median(values) if impute == "median" else values.mean())
