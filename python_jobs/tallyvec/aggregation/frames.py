"""One interface to the columns of a pandas, Polars or Arrow frame, or of a list of dicts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.values import ValueParseError, ValueTypeError, to_spark_text
from tallyvec.errors import TallyvecError

RowSelection = np.ndarray | slice
"""Some rows of a frame, as an index into its arrays."""
ALL_ROWS = slice(None)
_BUILTIN_SCALAR_TYPES = {str, int, float, bool, type(None)}


class _Dictionary(NamedTuple):
    values: list[Any]
    codes: np.ndarray | None
    """For each row, its index in `values`. None if `values` has one entry for each row."""


class DictionaryColumn:
    """The column `name`, dictionary-encoded on first use so that a parser reads each distinct value once.

    `option` is the configuration key that names the column, for error messages.
    """

    def __init__(self, name: str, option: str, source: list[Any] | pa.Array) -> None:
        self.name = name
        self.source = source
        arrow_type = getattr(source, "type", None)
        value_type = getattr(arrow_type, "value_type", arrow_type)
        self.is_utc = getattr(value_type, "tz", None) is not None
        """Whether its timestamps have a zone. `values` has them in UTC, without it."""
        self._option = option
        self._dictionary: _Dictionary | None = None

    @property
    def values(self) -> list[Any]:
        """The entries of the dictionary, as Python values. They can repeat, and some can occur in no row."""
        return self._get_dictionary().values

    def get_codes(self, rows: RowSelection) -> np.ndarray:
        """Return the index in `values` of each of `rows`."""
        values, codes = self._get_dictionary()
        return (np.arange(len(values)) if codes is None else codes)[rows]

    def expand_to_rows(self, results: np.ndarray, rows: RowSelection) -> np.ndarray:
        """Return the result of each of `rows`, where `results` has one for each of `values`."""
        codes = self._get_dictionary().codes
        return results[rows if codes is None else codes[rows]]

    def map_values(self, parse: Callable[[Any], Any], rows: RowSelection) -> list[Any]:
        """Return the result of `parse` for each of `values`.

        Raises `TallyvecError` for a value of the wrong type, or for an invalid value that occurs in `rows`.
        """
        try:
            return list(map(parse, self.values))
        except ValueTypeError as error:
            raise TallyvecError(
                f"`{self._option}` names the column `{self.name}` of type {type(error.value).__name__}, but needs "
                f"{error.expected}. Convert it."
            ) from None
        except ValueParseError:
            is_used = np.bincount(self.get_codes(rows), minlength=len(self.values)) > 0
        try:
            return [parse(value) if is_used[index] else None for index, value in enumerate(self.values)]
        except ValueParseError as error:
            raise TallyvecError(
                f'the column `{self.name}` holds "{to_spark_text(error.value)}", {error.reason}'
            ) from None

    def map_rows_to_floats(self, parse: Callable[[Any], float | None], rows: RowSelection) -> np.ndarray:
        """Return the result of `parse` for each of `rows`, with NaN for None. It raises as `map_values` does."""
        return self.expand_to_rows(np.array(self.map_values(parse, rows), float), rows)

    def _get_dictionary(self) -> _Dictionary:
        # In Python 3.11 `cached_property` has one lock for all instances, so threads would encode in turn.
        if self._dictionary is None:
            source = self.source
            self._dictionary = _encode_list(source) if isinstance(source, list) else _encode_array(source)
        return self._dictionary


class Frame:
    """The `rows` of the input `input_name`. As in Spark, column names are case-insensitive."""

    def __init__(self, rows: Any, input_name: str) -> None:
        self._rows = rows
        self._description = f"the table of `{input_name}`" if input_name else "the table"
        self._columns: dict[str, DictionaryColumn] = {}
        self._names_by_lowercase: dict[str, list[str]] = {}
        for name in self._list_column_names():
            self._names_by_lowercase.setdefault(str(name).lower(), []).append(name)
        self.row_count = len(rows)
        self.is_pandas = hasattr(rows, "iloc")

    def has_column(self, name: str) -> bool:
        """Return whether the frame has the column `name`."""
        return name.lower() in self._names_by_lowercase

    def get_column(self, name: str, option: str) -> DictionaryColumn:
        """Return the column `name`, which the configuration key `option` names. A frame with no rows has any column."""
        if name not in self._columns:
            source = self._read_column(self._resolve_name(name, option)) if self.row_count else []
            self._columns[name] = DictionaryColumn(name, option, source)
        return self._columns[name]

    def _list_column_names(self) -> Iterable[Any]:
        rows = self._rows
        column_names: Iterable[Any]
        if isinstance(rows, list | tuple) and all(type(row) is dict or isinstance(row, Mapping) for row in rows):
            column_names = set().union(*rows)
        elif isinstance(rows, pa.Table | pa.RecordBatch):
            column_names = rows.schema.names
        elif hasattr(rows, "columns") and hasattr(rows, "__len__"):
            column_names = rows.columns
        else:
            raise TallyvecError(
                f"{self._description} must be a pandas, Polars or Arrow frame, or a list of dicts, and not "
                f"{rows!r:.60}."
            )
        return column_names

    def _resolve_name(self, name: str, option: str) -> str:
        matching_names = self._names_by_lowercase.get(name.lower())
        if not matching_names:
            all_names = sorted(self._names_by_lowercase)
            close_names = get_close_matches(name.lower(), all_names, 1)
            suggestion = f"Did you mean `{close_names[0]}`? " if close_names else ""
            raise TallyvecError(
                f"`{option}` names the column `{name}`, which is not in {self._description}. {suggestion}The columns "
                f"are: {', '.join(all_names)}. If it is null in all of these rows, give it as null."
            )
        if len(matching_names) > 1:
            raise TallyvecError(
                f"{self._description} has the column `{name}` twice: {', '.join(matching_names)}. Keep one."
            )
        return matching_names[0]

    def _read_column(self, name: str) -> list[Any] | pa.Array:
        if isinstance(self._rows, list | tuple):
            return [row.get(name) for row in self._rows]
        series = self._rows[name]
        if isinstance(series, pa.Array | pa.ChunkedArray):
            return _normalize_array(series)
        # A column of Python objects can hold values that Arrow cannot. Polars calls its type `Object`.
        if str(series.dtype) != "Object":
            with suppress(pa.ArrowException, OverflowError, UnicodeError):
                array = series.to_arrow() if hasattr(series, "to_arrow") else pa.array(series, from_pandas=True)
                if not _has_truncated_timestamps(series, array):
                    return _normalize_array(array)
        return list(series)


def _has_truncated_timestamps(series: Any, array: pa.Array) -> bool:
    """Return whether the pandas `series` mixes dates and timestamps, which its conversion `array` has as dates."""
    if str(series.dtype) != "object" or not pa.types.is_date(array.type):
        return False
    return any(isinstance(value, datetime) for value in series)


def _normalize_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` in one chunk, with timestamps in microseconds, and in UTC if they have a zone."""
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        if len(chunks) == 1:
            return pa.DictionaryArray.from_arrays(chunks[0].indices, _normalize_array(chunks[0].dictionary))
        decoded_chunks = [_normalize_array(chunk.dictionary).take(chunk.indices) for chunk in chunks]
        return _normalize_array(pa.chunked_array(decoded_chunks))
    if pa.types.is_string_view(arrow_type) or (pa.types.is_string(arrow_type) and array.nbytes > 1e9):
        array = array.cast(pa.large_string())
    elif pa.types.is_timestamp(arrow_type):
        array = array.cast(pa.timestamp("us", "UTC" if arrow_type.tz else None), safe=False)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _encode_list(values: list[Any]) -> _Dictionary:
    value_types = set(map(type, values))
    if not value_types <= _BUILTIN_SCALAR_TYPES:
        return _Dictionary(list(map(to_python_value, values)), None)
    # The rows of one entity all have the same key, and often the same attributes.
    if len(value_types) == 1 and values.count(values[0]) == len(values):
        return _Dictionary(values[:1], np.zeros(len(values), np.int32))
    return _Dictionary(values, None)


def _encode_array(array: pa.Array) -> _Dictionary:
    # A float32 must keep its type, or 0.1 would be spelled 0.10000000149.
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or isinstance(array, pa.ExtensionArray):
        values = array.to_pylist()
        if getattr(array.type, "value_type", None) == pa.float32():
            values = [items and [item and np.float32(item) for item in items] for items in values]
        return _Dictionary(values, None)
    encoded = array.dictionary_encode()
    distinct = encoded.dictionary
    if pa.types.is_timestamp(distinct.type):
        distinct = distinct.cast(pa.timestamp("us"))
    values = list(distinct.to_numpy(zero_copy_only=False)) if distinct.type == pa.float32() else distinct.to_pylist()
    return _Dictionary([*values, None], encoded.indices.cast(pa.int32()).fill_null(len(values)).to_numpy())


def to_python_value(value: Any) -> Any:
    """Return the NumPy or pandas `value` as a built-in type, with None for NA and NaT. A float32 keeps its type."""
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(to_python_value, value))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic) and not isinstance(value, np.float32):
        return value.item()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    is_missing = type(value).__name__ == "NAType" or (isinstance(value, datetime | Decimal) and value != value)
    return None if is_missing else value


def expand_groups(group_sizes: np.ndarray, group_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join each of `group_indices` with the items of its group, in an array of consecutive groups of `group_sizes`.

    Returns two arrays with an entry for each pair: its index in `group_indices`, and its index among all items.
    """
    item_counts: np.ndarray = group_sizes[group_indices]
    left_indices: np.ndarray = np.repeat(np.arange(len(group_indices)), item_counts)
    offsets: np.ndarray = group_sizes.cumsum()[group_indices] - item_counts.cumsum()
    return left_indices, np.arange(len(left_indices)) + offsets[left_indices]
