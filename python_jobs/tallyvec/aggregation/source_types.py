"""The Spark types of a frame's columns. The counterpart of the macro `_read_column_types`."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.frames import Frame
from tallyvec.config.feature_set import FeatureSetConfig, InputConfig
from tallyvec.model.column_types import ColumnTypes

_DURATION_TYPE = "interval day to second"
_ARROW_TYPE_NAMES = [
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "bigint"),
    (pa.types.is_float32, "float"),
    (pa.types.is_floating, "double"),
    (pa.types.is_date, "date"),
    (pa.types.is_duration, _DURATION_TYPE),
    (pa.types.is_binary, "binary"),
    (pa.types.is_large_binary, "binary"),
    (pa.types.is_binary_view, "binary"),
    (pa.types.is_fixed_size_binary, "binary"),
]
_DECIMAL_TYPE = "decimal(38,18)"
_PYTHON_TYPE_NAMES: list[tuple[type | tuple[type, ...], str]] = [
    (bytes, "binary"),
    (bool, "boolean"),
    (int, "bigint"),
    (np.float32, "float"),
    ((int, float, np.float32), "double"),
    ((int, float, np.float32, Decimal), _DECIMAL_TYPE),
    (timedelta, _DURATION_TYPE),
]
"""A column of Python values has the first of these types that all of its values have."""


def infer_column_types(config: FeatureSetConfig, frames: Mapping[str, Frame]) -> ColumnTypes:
    """Return the type of each column of `frames`, by input, that `config` reads as a feature or a time."""
    column_types: ColumnTypes = {name: {} for name in config.inputs}
    for input_name, frame in frames.items():
        for name in filter(frame.has_column, _list_source_columns(config, config.inputs[input_name])):
            column = frame.get_column(name, "from")
            if isinstance(column.source, pa.Array):
                type_name = _convert_arrow_type(column.source.type)
            else:
                type_name = _infer_python_type(column.values)
            if type_name != "string":
                column_types[input_name][name.lower()] = type_name
    return column_types


def _list_source_columns(config: FeatureSetConfig, input_config: InputConfig) -> list[str]:
    input_name = input_config.name
    names = [name for column in config.level_columns if column.input == input_name for name in column.source_columns]
    names += [column.value for column in config.categorical if column.input == input_name and column.value]
    names += [column.column for column in config.numeric if column.input == input_name and not column.is_aggregate]
    names += [column.column for column in config.aggregates if column.input == input_name and column.column]
    return [*names, *input_config.time_columns.values()]


def _convert_arrow_type(arrow_type: pa.DataType) -> str:
    if pa.types.is_dictionary(arrow_type):
        return _convert_arrow_type(arrow_type.value_type)
    if pa.types.is_nested(arrow_type) and hasattr(arrow_type, "value_type"):
        return f"array<{_convert_arrow_type(arrow_type.value_type)}>"
    if pa.types.is_timestamp(arrow_type):
        return "timestamp" if arrow_type.tz else "timestamp_ntz"
    if pa.types.is_decimal(arrow_type):
        # The precision and scale are not kept, since `FILE_DURATION_TYPE` reserves one pair of them.
        return _DECIMAL_TYPE
    return next((type_name for has_type, type_name in _ARROW_TYPE_NAMES if has_type(arrow_type)), "string")


def _infer_python_type(values: list[Any]) -> str:
    # pandas marks a missing value of any type with NaN.
    values = [value for value in values if value is not None and value == value]
    if not values:
        return "string"
    if all(isinstance(value, list) for value in values):
        return f"array<{_infer_python_type([item for items in values for item in items])}>"
    if all(isinstance(value, date) for value in values):
        timestamps = [value for value in values if isinstance(value, datetime)]
        if not timestamps:
            return "date"
        return "timestamp" if timestamps[0].tzinfo else "timestamp_ntz"
    value_types = set(map(type, values))
    for python_types, type_name in _PYTHON_TYPE_NAMES:
        if all(issubclass(value_type, python_types) for value_type in value_types):
            return type_name
    return "string"
