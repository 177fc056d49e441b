"""Columns with one value for each row, chosen by their `rule`. The counterpart of `_collect_entity_values`."""

from typing import Any

import numpy as np

from tallyvec.aggregation import number_parsing
from tallyvec.aggregation.column_parser import NULL_CODE
from tallyvec.aggregation.frames import DictionaryColumn
from tallyvec.aggregation.grouping import EventGroups
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.values import to_text
from tallyvec.config.columns import AttributeConfig, NumericConfig, PassthroughConfig, build_column_name
from tallyvec.errors import TallyvecError
from tallyvec.model.encoded_levels import EncodedLevels, find_run_boundaries

_SingleValueConfig = AttributeConfig | NumericConfig | PassthroughConfig
_COLUMN_REMEDY = "Give it `rule: max` or `rule: last` (with `time`), or count it under `categorical` or `sum`."
_LABEL_REMEDY = "Set `label_rule` to max, last (with `time`) or split."


def collect_attribute(groups: EventGroups, attribute: AttributeConfig, null_token: str) -> EncodedLevels:
    """Return the level of `attribute` in each row of `groups`, with `null_token` where it has none."""
    events = groups.inputs[attribute.input]
    levels, codes, _ = events.parser.parse_attribute(events.frame, attribute, events.selected_rows)
    if null_token not in levels:
        levels.append(null_token)
    column = events.frame.get_column(attribute.column, "attributes")
    event_indices = _select_events(groups, attribute, _build_sort_keys(events, column, attribute, levels, codes))
    row_codes = np.append(codes, [levels.index(null_token)])[event_indices]
    return EncodedLevels(levels, row_codes, np.arange(groups.row_count), groups.row_count)


def collect_numeric(groups: EventGroups, numeric: NumericConfig) -> np.ndarray:
    """Return the value of the column `numeric` in each row of `groups`, with NaN for null."""
    events = groups.inputs[numeric.input]
    numbers = events.parser.parse_numbers(events.frame.get_column(numeric.column, "numeric"), events.selected_rows)
    row_numbers: np.ndarray = np.append(numbers, [np.nan])[_select_events(groups, numeric, [numbers])]
    return row_numbers


def collect_passthrough(groups: EventGroups, passthrough: PassthroughConfig, is_label: bool = False) -> list[Any]:
    """Return the value of `passthrough` in each row of `groups`, in its source type, or parsed as a label."""
    events = groups.inputs[passthrough.input]
    column = events.frame.get_column(passthrough.column, "label" if is_label else "keep")
    # This also reports a nested value, in a label too.
    values = column.map_values(events.parser.nulls.to_key, events.selected_rows)
    if is_label:
        values = events.parser.parse_labels(column)
    is_null = np.array([value is None for value in values], bool)
    codes = column.get_codes(events.selected_rows)
    codes = np.where(is_null[codes], NULL_CODE, codes)
    sort_keys = _build_sort_keys(events, column, passthrough, values, codes)
    event_indices = _select_events(groups, passthrough, sort_keys, _LABEL_REMEDY if is_label else _COLUMN_REMEDY)
    row_codes = np.append(codes, [NULL_CODE])[event_indices].tolist()
    return [None if code == NULL_CODE else values[code] for code in row_codes]


def _build_sort_keys(
    events: InputEvents,
    column: DictionaryColumn,
    column_config: _SingleValueConfig,
    values: list[Any],
    codes: np.ndarray,
) -> list[np.ndarray]:
    """Return the keys that order `events` by their value, `values[codes]`. Text that is a number sorts as one."""
    value_ranks = _rank_values(values)[codes]
    if column_config.rule == "single":
        return [value_ranks]
    nulls = events.parser.nulls
    decimal_separator = events.parser.get_decimal_separator(column)

    def get_sort_value(value: Any) -> Any:
        trimmed = nulls.trim_and_nullify(value)
        if not isinstance(value, str):
            return trimmed
        number = None if trimmed is None else number_parsing.try_parse_number(trimmed, decimal_separator)
        return np.inf if number is None else number

    numeric_ranks = _rank_values(column.map_values(get_sort_value, events.selected_rows))
    return [value_ranks, numeric_ranks[column.get_codes(events.selected_rows)]]


def _rank_values(values: list[Any]) -> np.ndarray:
    """Return the dense rank of each of `values`, with NaN for None, and a last NaN that `NULL_CODE` indexes."""
    distinct_values = {value for value in values if value is not None}
    value_types = {float if type(value) is int else type(value) for value in distinct_values}
    sorted_values = sorted(distinct_values, key=to_text) if len(value_types) > 1 else sorted(distinct_values)
    ranks = {value: rank for rank, value in enumerate(sorted_values)}
    return np.array([*(ranks.get(value, np.nan) for value in values), np.nan])


def _select_events(
    groups: EventGroups, column_config: _SingleValueConfig, sort_keys: list[np.ndarray], remedy: str = _COLUMN_REMEDY
) -> np.ndarray:
    """Return the index of the event whose value each row of `groups` takes, or -1 if it has only nulls.

    The last of `sort_keys` is the primary one, and the first is NaN for null. Under `rule: single`, a row with several
    values raises a `TallyvecError` that ends in `remedy`.
    """
    events = groups.inputs[column_config.input]
    candidates: np.ndarray = np.flatnonzero(~np.isnan(sort_keys[0]))
    row_indices: np.ndarray = events.group_indices[candidates]
    selected: np.ndarray = np.full(groups.row_count, -1)
    if column_config.rule == "single":
        selected[row_indices] = candidates
        selected_ranks: np.ndarray = sort_keys[0][selected[row_indices]]
        is_different: np.ndarray = sort_keys[0][candidates] != selected_ranks
        conflicting_rows = row_indices[is_different]
        if len(conflicting_rows):
            name = build_column_name(column_config.input, column_config.column)
            row_description = groups.describe_row(conflicting_rows[0])
            raise TallyvecError(f"the column `{name}` has several values{row_description}. {remedy}")
        return selected
    if column_config.rule == "last":
        sort_keys = [*sort_keys, *reversed(events.times)]
    order: np.ndarray = np.lexsort([*(key[candidates] for key in sort_keys), row_indices])
    last_of_each_row = order[find_run_boundaries(row_indices[order])[1:] - 1]
    selected[row_indices[last_of_each_row]] = candidates[last_of_each_row]
    return selected
