"""Parses an input's columns as levels or numbers. The counterpart of `cast.sql` and `fill_nulls.sql`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallyvec.aggregation import number_parsing
from tallyvec.aggregation.frames import ALL_ROWS, DictionaryColumn, Frame, RowSelection, expand_groups
from tallyvec.aggregation.time_columns import TimeReader
from tallyvec.aggregation.values import NullValueMatcher, count_seconds
from tallyvec.config.columns import AttributeConfig, CategoricalConfig, build_column_name
from tallyvec.config.comparison import DecimalMarks
from tallyvec.config.feature_set import FeatureSetConfig, InputConfig
from tallyvec.errors import TallyvecError
from tallyvec.log import log
from tallyvec.model.column_types import ColumnTypes, accepts_durations
from tallyvec.model.level_normalization import LevelMatcher, ValueKind

NULL_CODE = -1
_VALUE_KINDS = {str: ValueKind.TEXT, bytes: ValueKind.BINARY, float: ValueKind.FLOAT, np.float32: ValueKind.FLOAT}
_TEXT_TYPES = {str, type(None)}


@dataclass(frozen=True)
class FittedSchema:
    """What a fitted model knows of its source columns, by which new rows are parsed as those of the fit were."""

    decimal_marks: DecimalMarks
    column_types: ColumnTypes | None
    level_matchers: Mapping[str, LevelMatcher]


class LevelItems(NamedTuple):
    """The levels in the selected rows of a frame, with one item for each occurrence."""

    levels: list[str]
    codes: np.ndarray
    """For each item, its index in `levels`, or `NULL_CODE`."""
    event_indices: RowSelection
    """For each item, its index among the selected rows. `ALL_ROWS` if each row has exactly one item."""


def create_code_table() -> defaultdict[Any, int]:
    """Return a dict that assigns the next code to each new key. Its first key is None, with `NULL_CODE`."""
    return defaultdict(count().__next__, {None: NULL_CODE})


class ColumnParser:
    """Parses the columns of `input_config`, an input of `config`, for a model with `fitted_schema`.

    It keeps no state of the rows that it parses.
    """

    def __init__(self, config: FeatureSetConfig, input_config: InputConfig, fitted_schema: FittedSchema) -> None:
        self.input_config = input_config
        self.nulls = NullValueMatcher(input_config.null_values)
        fitted_types = (fitted_schema.column_types or {}).get(input_config.name)
        self.time_reader = TimeReader(input_config, self.nulls, fitted_types)
        self._config = config
        self._fitted_schema = fitted_schema
        self._decimal_separators = fitted_schema.decimal_marks.get(input_config.name, {})

    def get_decimal_separator(self, column: DictionaryColumn) -> str | None:
        """Return the decimal separator of `column`: that of the fit's file, or else the input's `decimal`."""
        return self._decimal_separators.get(column.name.lower(), self.input_config.decimal)

    def parse_labels(self, column: DictionaryColumn) -> list[Any]:
        """Return the label for each of the `values` of `column`."""
        return number_parsing.parse_labels(column.values, self.nulls, self.get_decimal_separator(column))

    def parse_numbers(self, column: DictionaryColumn, rows: RowSelection) -> np.ndarray:
        """Return the number in each of the `rows` of `column`, with NaN for null."""
        source = column.source
        is_numeric_array = isinstance(source, pa.Array) and (
            pa.types.is_integer(source.type) or pa.types.is_floating(source.type)
        )
        if is_numeric_array and self.nulls.has_only_words:
            numbers: np.ndarray = np.asarray(source, float)[rows]
            if not np.isinf(numbers).any():
                return numbers
        nulls = self.nulls
        decimal_separator = self.get_decimal_separator(column)
        reads_durations = accepts_durations(self._fitted_schema.column_types, self.input_config.name, column.name)

        def parse_value(value: Any) -> float | None:
            if reads_durations and isinstance(value, timedelta):
                value = count_seconds(value)
            return number_parsing.parse_number(number_parsing.nullify_missing_number(nulls, value), decimal_separator)

        numbers = column.map_rows_to_floats(parse_value, rows)
        self._check_single_currency(column, rows)
        return numbers

    def _check_single_currency(self, column: DictionaryColumn, rows: RowSelection) -> None:
        nulls = self.nulls
        decimal_separator = self.get_decimal_separator(column)
        currencies = column.map_values(
            lambda value: number_parsing.find_currency(nulls.trim_and_nullify(value), decimal_separator), rows
        )
        if len(set(currencies) - {None}) < 2:
            return
        used_currencies = {currencies[code] for code in np.unique(column.get_codes(rows))} - {None}
        if len(used_currencies) > 1:
            raise TallyvecError(
                f"the column `{build_column_name(self.input_config.name, column.name)}` holds amounts in "
                f"{' and '.join(sorted(used_currencies))}, which do not add up. Convert them to one currency."
            )

    def parse_categorical(self, frame: Frame, categorical: CategoricalConfig, rows: RowSelection) -> LevelItems:
        """Return the levels of `categorical` in the `rows` of `frame`, with nulls filled or skipped."""
        code_table = create_code_table()
        source_names = categorical.source_columns
        parts = [
            self._encode_column(frame.get_column(name, "categorical"), categorical, code_table, rows)
            for name in source_names
        ]
        self._warn_of_lost_levels(frame, categorical)
        if len(parts) == 1:
            codes, event_indices = parts[0]
        else:
            codes, event_indices = _merge_columns(parts, len(np.arange(frame.row_count)[rows]))

        _check_token_unused(categorical.name, "null_token", self._config.null_token, code_table, codes)
        if categorical.other:
            _check_token_unused(categorical.name, "other_token", self._config.other_token, code_table, codes)
        if categorical.nulls == "level":
            np.putmask(codes, codes == NULL_CODE, code_table[self._config.null_token])
        else:
            is_present = codes != NULL_CODE
            event_indices = is_present.nonzero()[0] if isinstance(event_indices, slice) else event_indices[is_present]
            codes = codes[is_present]
        return LevelItems(list(code_table)[1:], codes, event_indices)

    def parse_attribute(self, frame: Frame, attribute: AttributeConfig, rows: RowSelection) -> LevelItems:
        """Return the level of `attribute` in each of the `rows` of `frame`. Nulls have `NULL_CODE`."""
        code_table = create_code_table()
        codes, _ = self._encode_column(frame.get_column(attribute.column, "attributes"), attribute, code_table, rows)
        self._warn_of_lost_levels(frame, attribute)
        _check_token_unused(attribute.name, "null_token", self._config.null_token, code_table, codes)
        return LevelItems(list(code_table)[1:], codes, ALL_ROWS)

    def _encode_column(
        self,
        column: DictionaryColumn,
        column_config: CategoricalConfig | AttributeConfig,
        code_table: defaultdict[Any, int],
        rows: RowSelection,
    ) -> tuple[np.ndarray, RowSelection]:
        """Return the `codes` and `event_indices` of `LevelItems` for one source column, and extend `code_table`."""
        categorical = column_config if isinstance(column_config, CategoricalConfig) else None
        prefix_length = categorical.prefix if categorical else None
        matcher = self._fitted_schema.level_matchers.get(column_config.name)
        values = column.values
        value_types = set(map(type, values))
        is_text = value_types <= _TEXT_TYPES

        def encode_levels(levels: list[str | None], source_values: list[Any]) -> np.ndarray:
            if prefix_length:
                levels = [level and level[:prefix_length] for level in levels]
            if matcher and not (is_text and matcher.levels.issuperset(levels)):
                levels = _match_levels(matcher, column.name, levels, source_values)
            return np.fromiter(map(code_table.__getitem__, levels), np.int32)

        if categorical is None or not (categorical.split or list in value_types):
            needs_parsing = not is_text or self.input_config.null_values
            levels = column.map_values(self.nulls.to_level, rows) if needs_parsing else values
            return column.expand_to_rows(encode_levels(levels, values), rows), ALL_ROWS

        separator = categorical.split
        level_lists = column.map_values(lambda value: self.nulls.to_levels(value, separator), rows)
        level_lists = [[None] if levels is None else levels for levels in level_lists]
        item_values: list[Any] = []
        if matcher:
            for value, levels in zip(values, level_lists, strict=True):
                item_values += value if type(value) is list else [value] * len(levels)
        list_lengths = np.array(list(map(len, level_lists)), int)
        event_indices, item_indices = expand_groups(list_lengths, column.get_codes(rows))
        item_codes = encode_levels([level for levels in level_lists for level in levels], item_values)
        return item_codes[item_indices], event_indices

    def _warn_of_lost_levels(self, frame: Frame, column_config: CategoricalConfig | AttributeConfig) -> None:
        """Log a warning if nulls in `frame` may be fitted levels, such as `NA`, that pandas has read as null."""
        matcher = self._fitted_schema.level_matchers.get(column_config.name)
        if not matcher or not matcher.null_like_levels:
            return
        for name in column_config.source_columns:
            column = frame.get_column(name, column_config.name)
            if frame.is_pandas and isinstance(column.source, pa.Array):
                has_nulls = column.source.null_count > 0
            else:
                has_nulls = any(isinstance(value, float) and value != value for value in column.values)
            texts = (value for value in column.values if isinstance(value, str))
            if has_nulls and matcher.null_like_levels.isdisjoint(texts):
                log.warning(
                    f"tallyvec: `{name}` has nulls, and the model has the level {min(matcher.null_like_levels)!r}, "
                    'which pandas reads as null. To keep it, read the file with keep_default_na=False, na_values=[""].'
                )


def _merge_columns(parts: list[tuple[np.ndarray, RowSelection]], event_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the codes and event indices in `parts`. An event has one null, and only if it has no level."""
    codes = np.concatenate([part_codes for part_codes, _ in parts])
    event_indices = np.concatenate([np.arange(event_count)[part_indices] for _, part_indices in parts])
    is_present = codes != NULL_CODE
    event_indices = event_indices[is_present]
    empty_events = np.flatnonzero(np.bincount(event_indices, minlength=event_count) == 0)
    codes = np.append(codes[is_present], np.full(len(empty_events), NULL_CODE))
    return codes, np.append(event_indices, empty_events)


def _check_token_unused(name: str, option: str, token: str, code_table: Mapping[Any, int], codes: np.ndarray) -> None:
    """Raise `TallyvecError` if the `codes` of the column `name` include a level that equals the `token` of `option`."""
    if token in code_table and (codes == code_table[token]).any():
        raise TallyvecError(
            f'the column `{name}` has a real level spelled "{token}", as `{option}` is. Set `{option}` to another '
            "text, or list the level in `null_values`."
        )


def _match_levels(
    matcher: LevelMatcher, source_name: str, levels: list[str | None], source_values: list[Any]
) -> list[str | None]:
    """Return `levels` as the model spells them. `source_values` has the value of each in the column `source_name`."""
    typed_levels = list(zip(levels, map(type, source_values), strict=True))
    matched: dict[tuple[str | None, type], str | None] = {}
    for level, value_type in set(typed_levels):
        kind = _VALUE_KINDS.get(value_type) or (ValueKind.TEXT if issubclass(value_type, str) else ValueKind.EXACT)
        matched[level, value_type] = None if level is None else matcher.match(level, kind, source_name)
    return list(map(matched.__getitem__, typed_levels))
