"""Numbers the entities of all inputs by their keys. The counterpart of `union_inputs.sql`."""

import re
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallyvec.aggregation.column_parser import NULL_CODE, create_code_table
from tallyvec.aggregation.frames import ALL_ROWS
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.values import NullValueMatcher, ValueParseError, to_spark_text, to_text
from tallyvec.errors import TallyvecError

_NUMBER_TYPES = frozenset({int, float, np.float32, Decimal})
_ZERO_PADDED_KEY = re.compile("0[0-9]+")


class EntityKeys(NamedTuple):
    """For each entity column, its value for each entity."""

    columns: list[list[Any]]
    written_columns: list[list[Any]]
    """The same as the source spells them."""

    def take(self, entity_indices: list[int]) -> "EntityKeys":
        """Return the keys of the entities at `entity_indices`. A column with no value at all is left out."""
        return EntityKeys(
            [[values[index] for index in entity_indices] for values in self.columns if values],
            [[values[index] for index in entity_indices] for values in self.written_columns if values],
        )


class _KeyColumn(NamedTuple):
    """One entity column, dictionary-encoded over the concatenated rows of all inputs."""

    codes: np.ndarray
    keys: list[Any]
    written_keys: list[Any]


def assign_entities(inputs: list[InputEvents], has_anchor: bool) -> EntityKeys:
    """Set the `group_indices` of `inputs` to their entities, numbered by first occurrence, and return the keys.

    If `has_anchor`, the first input is the spine or the population, and the keys have its types.
    """
    entity_indices, keys = _number_entities(_encode_key_columns(inputs, has_anchor))
    start = 0
    for events in inputs:
        end = start + events.frame.row_count
        events.group_indices = entity_indices[start:end]
        start = end
    return keys


def read_single_entity_key(inputs: list[InputEvents], has_anchor: bool) -> EntityKeys:
    """Return the key in those of `inputs` that have the entity columns, or raise `TallyvecError` if there are several.

    All rows belong to that entity, even those with a null key. `has_anchor` is as for `assign_entities`.
    """
    keyed_inputs = [events for events in inputs if all(map(events.frame.has_column, events.config.entity))]
    if not keyed_inputs:
        return EntityKeys([], [])
    key_columns = _encode_key_columns(keyed_inputs, has_anchor)
    if all(len(column.keys) == 1 for column in key_columns):
        return EntityKeys([column.keys for column in key_columns], [column.written_keys for column in key_columns])
    _, keys = _number_entities(key_columns)
    if len(keys.columns[0]) > 1:
        examples = " and ".join(", ".join(to_spark_text(values[index]) for values in keys.columns) for index in (0, 1))
        raise TallyvecError(f"the rows are of several entities, such as {examples}. Use `transform` for those.")
    return keys


def _encode_key_columns(inputs: list[InputEvents], has_anchor: bool) -> list[_KeyColumn]:
    return [_encode_key_column(inputs, index, has_anchor) for index in range(len(inputs[0].config.entity))]


def _encode_key_column(inputs: list[InputEvents], column_index: int, has_anchor: bool) -> _KeyColumn:
    code_table = create_code_table()
    row_codes: list[np.ndarray] = []
    first_occurrences: dict[int, tuple[Any, Any]] = {}
    keys_by_input: dict[InputEvents, list[Any]] = {}
    for events in inputs:
        column = events.frame.get_column(events.config.entity[column_index], "entity")
        keys = column.map_values(events.parser.nulls.to_key, ALL_ROWS)
        keys_by_input[events] = keys
        # Keys of different types are matched as text. For an int, `str` is a faster `to_text`.
        codes = [code_table[key if key is None else str(key) if type(key) is int else to_text(key)] for key in keys]
        row_codes.append(column.expand_to_rows(np.array(codes, np.int32), ALL_ROWS))
        # A dict keeps the last value of a key, so the reversed order keeps the first.
        occurrences = zip(reversed(keys), reversed(column.values), strict=True)
        first_occurrences = dict(zip(reversed(codes), occurrences, strict=True)) | first_occurrences
    if len(inputs) > 1:
        _check_leading_zeros(keys_by_input, column_index)
    key_count = len(code_table) - 1
    keys = [first_occurrences[code][0] for code in range(key_count)]
    written_keys = [first_occurrences[code][1] for code in range(key_count)]
    if not has_anchor and len(set(map(type, keys))) > 1:
        keys = list(code_table)[1:]
    return _KeyColumn(np.concatenate(row_codes), keys, written_keys)


def _check_leading_zeros(keys_by_input: dict[InputEvents, list[Any]], column_index: int) -> None:
    """Raise `TallyvecError` if one input has a text key such as 007, which cannot match another's numeric key 7."""
    key_types = {events: set(map(type, keys)) for events, keys in keys_by_input.items()}
    numeric_inputs = {events for events, types in key_types.items() if not types.isdisjoint(_NUMBER_TYPES)}
    for events, types in key_types.items():
        if str in types and numeric_inputs - {events}:
            column = events.frame.get_column(events.config.entity[column_index], "entity")
            column.map_values(partial(_check_not_zero_padded, events.parser.nulls), ALL_ROWS)


def _check_not_zero_padded(nulls: NullValueMatcher, value: Any) -> None:
    key = nulls.to_key(value)
    if isinstance(key, str) and _ZERO_PADDED_KEY.fullmatch(key):
        raise ValueParseError(
            key,
            "a key with leading zeros, but another input has numbers for keys. Cast one of them in a staging model.",
        )


def _number_entities(key_columns: list[_KeyColumn]) -> tuple[np.ndarray, EntityKeys]:
    """Return each row's entity, or `NULL_CODE` if any of its `key_columns` is null, and the entities' keys."""
    entity_indices, first_rows = _renumber_by_first_row(key_columns[0].codes)
    for column in key_columns[1:]:
        is_complete: np.ndarray = (entity_indices != NULL_CODE) & (column.codes != NULL_CODE)
        pairs: np.ndarray = entity_indices[is_complete].astype(int) * len(column.keys) + column.codes[is_complete]
        pair_codes = np.full(len(entity_indices), NULL_CODE)
        pair_codes[is_complete] = np.unique(pairs, return_inverse=True)[1]
        entity_indices, first_rows = _renumber_by_first_row(pair_codes)
    keys = EntityKeys([], [])
    for column in key_columns:
        codes = column.codes[first_rows].tolist()
        keys.columns.append([column.keys[code] for code in codes])
        keys.written_columns.append([column.written_keys[code] for code in codes])
    return entity_indices, keys


def _renumber_by_first_row(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `codes` renumbered in the order of their first rows, and those rows. `NULL_CODE` is kept."""
    row_count = len(codes)
    # `NULL_CODE` indexes the extra last entry.
    first_rows = np.full(codes.max(initial=0) + 2, row_count)
    np.minimum.at(first_rows, codes, np.arange(row_count))
    used_code_count = np.count_nonzero(first_rows[:-1] < row_count)
    ordered_codes = first_rows[:-1].argsort()[:used_code_count]
    new_codes = np.full(len(first_rows), NULL_CODE, np.int32)
    new_codes[ordered_codes] = np.arange(used_code_count)
    return new_codes[codes], first_rows[ordered_codes]
