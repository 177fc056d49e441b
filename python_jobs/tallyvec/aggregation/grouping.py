"""Assigns events to the rows of `__collected`. The counterpart of `cutoff.sql`, `population.sql` and `spine.sql`."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from tallyvec.aggregation.entities import assign_entities, read_single_entity_key
from tallyvec.aggregation.frames import ALL_ROWS, expand_groups
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.time_columns import waits_for_day_end
from tallyvec.aggregation.time_zones import convert_to_local
from tallyvec.aggregation.values import check_not_rounded, to_spark_text
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError


@dataclass
class EventGroups:
    """The output rows, and the events of each."""

    inputs: dict[str, InputEvents]
    """By name, including the spine if one was given."""
    anchor: InputEvents | None
    """The input that determines the rows: the spine or the population."""
    entity_indices: np.ndarray
    """For each row, the index of its entity."""
    key_columns: dict[str, list[Any]]
    """The columns that identify a row. The rows of a single entity need not have the entity columns."""
    written_key_columns: list[list[Any]]
    """The entity columns as the source spells them."""

    @property
    def row_count(self) -> int:
        """The number of output rows."""
        return len(self.entity_indices)

    def describe_row(self, row_index: int) -> str:
        """Return a phrase such as " for id = 7" for the row at `row_index`, or "" if it has no key."""
        names = [name for name in self.key_columns if name != "label"]
        values = ", ".join(to_spark_text(self.key_columns[name][row_index]) for name in names)
        return f" for {', '.join(names)} = {values}" if values else ""


def group_events(
    config: FeatureSetConfig, inputs: dict[str, InputEvents], as_of: int | None, is_single_entity: bool
) -> EventGroups:
    """Drop the events of `inputs` that do not count at `as_of` or in the spine, and assign the others to rows.

    With `is_single_entity`, all events belong to one entity, which has a row even if it has no events.
    """
    spine = inputs.get(config.spine.name) if config.spine else None
    population = inputs[config.population] if config.population else None
    anchor = spine or population
    if anchor:
        # The anchor comes first, so that the result has its key types and its order.
        inputs = {anchor.config.name: anchor} | inputs
    all_inputs = list(inputs.values())
    read_keys = read_single_entity_key if is_single_entity else assign_entities
    entity_keys = read_keys(all_inputs, has_anchor=anchor is not None)
    entity_count = 1 if is_single_entity else len(entity_keys.columns[0])
    for events in all_inputs:
        _read_times(events, is_spine=events is spine)
        events.waits_for_day_end = spine is not None or waits_for_day_end(as_of)
    if not is_single_entity:
        _check_static(all_inputs, as_of, has_spine=spine is not None)

    extra_key_columns: dict[str, list[Any]] = {}
    if spine:
        entity_indices = spine.group_indices
        _join_spine(spine, all_inputs[1:], entity_count)
        extra_key_columns["cutoff"] = _get_local_cutoffs(spine)
    else:
        entity_indices = _group_by_entity(all_inputs, population, entity_count, as_of, is_single_entity)
        if config.label_rule == "split" and not is_single_entity:
            entity_indices, extra_key_columns = _split_by_label(all_inputs[0], entity_indices)
    for events in all_inputs:
        for name in filter(events.frame.has_column, events.config.entity):
            events.frame.get_column(name, "entity").map_values(check_not_rounded, events.selected_rows)

    row_keys = entity_keys.take(entity_indices.tolist())
    key_columns = dict(zip(config.entity, row_keys.columns, strict=False)) | extra_key_columns
    groups = EventGroups(inputs, anchor, entity_indices, key_columns, row_keys.written_columns)
    if spine:
        _check_spine_unique(groups)
    return groups


def _read_times(events: InputEvents, is_spine: bool) -> None:
    """Set the `times` of `events`, and drop those with a null key or time. In a spine those are an error."""
    reader = events.parser.time_reader
    options = list(events.config.time_columns)
    events.times = [reader.read_times(events.get_time_column(option), ALL_ROWS) for option in options]
    has_null_key = events.group_indices < 0
    if is_spine and (has_null_key | np.isnan(events.times[0])).any():
        raise TallyvecError("a row of the spine has no entity or no cutoff. Filter such rows out.")
    events.exclude(has_null_key, "null_entity", logging.WARNING)
    for index, option in enumerate(options):
        events.exclude(np.isnan(events.times[index]), f"no_{option}", logging.WARNING)


def _check_static(inputs: list[InputEvents], as_of: int | None, has_spine: bool) -> None:
    """Raise `TallyvecError` if an input with no time would reach a cutoff in the past, and is not `static`.

    An `as_of` that follows every event is the present, as the automatic cutoff is, so that input's rows are known.
    """
    names = [events.config.name for events in inputs if events.config.needs_static]
    if not names:
        return
    all_times = [times for events in inputs for times in events.times]
    if has_spine or (as_of is not None and any((times >= as_of).any() for times in all_times)):
        subject = f"the input `{names[0]}`" if names[0] else "the table in `from`"
        cutoff = "the cutoff of `spine`" if has_spine else "`as_of`, as some events were,"
        raise TallyvecError(
            f"{subject} has no `time`, so rows that were written after {cutoff} would reach the features. If its "
            "values were known from the start and never change, fit the model with `static: true`. Otherwise give "
            "the rows of every input as they stood at the cutoff."
        )


def _group_by_entity(
    inputs: list[InputEvents],
    population: InputEvents | None,
    entity_count: int,
    as_of: int | None,
    is_single_entity: bool,
) -> np.ndarray:
    """Assign each event of `inputs` to its entity's row, and return the entity of each row.

    An entity has a row if it has an event before `as_of`. If there is a `population`, it is the first of `inputs`.
    """
    has_row = np.full(entity_count, is_single_entity)
    for events in inputs:
        if population and events is not population and not is_single_entity:
            events.exclude(~has_row[events.group_indices], "not_in_population", logging.INFO)
        if events.times and as_of is not None:
            events.exclude(events.get_usable_from() >= as_of, "after_cutoff", logging.INFO)
        has_row[events.group_indices] = True
        events.cutoffs = as_of
    if not has_row.all():
        row_indices = has_row.cumsum() - 1
        for events in inputs:
            events.group_indices = row_indices[events.group_indices]
    return np.flatnonzero(has_row)


def _join_spine(spine: InputEvents, event_inputs: list[InputEvents], entity_count: int) -> None:
    """Copy each event of `event_inputs` for every row of its entity in `spine` whose cutoff it precedes."""
    cutoffs = spine.times[0]
    cutoff_counts = np.bincount(spine.group_indices, minlength=entity_count)
    rows_by_entity = spine.group_indices.argsort(kind="stable")
    for events in event_inputs:
        events.exclude(cutoff_counts[events.group_indices] == 0, "not_in_spine", logging.INFO)
        event_indices, sorted_row_indices = expand_groups(cutoff_counts, events.group_indices)
        row_indices = rows_by_entity[sorted_row_indices]
        if events.times:
            precedes_cutoff = events.get_usable_from()[event_indices] < cutoffs[row_indices]
            event_indices = event_indices[precedes_cutoff]
            row_indices = row_indices[precedes_cutoff]
        events.select(event_indices)
        events.group_indices = row_indices
        events.cutoffs = cutoffs[row_indices]
    spine.group_indices = np.arange(len(cutoffs))


def _get_local_cutoffs(spine: InputEvents) -> list[datetime]:
    zone = spine.parser.time_reader.get_zone(spine.get_time_column("time"))
    cutoffs: list[datetime] = convert_to_local(spine.times[0], zone).astype("int64").astype("datetime64[us]").tolist()
    return cutoffs


def _check_spine_unique(groups: EventGroups) -> None:
    seen_keys = set()
    for row_index, key in enumerate(zip(groups.entity_indices.tolist(), groups.key_columns["cutoff"], strict=True)):
        if key in seen_keys:
            raise TallyvecError(
                f"the spine has several rows{groups.describe_row(row_index)}. Keep one for each entity and cutoff."
            )
        seen_keys.add(key)


def _split_by_label(events: InputEvents, entity_indices: np.ndarray) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Regroup `events` into a row for each entity and label, if they have the label's column.

    `entity_indices` has the entity of each row. Returns the same for the new rows, and their key column `label`.
    """
    label_name = events.config.label
    if not label_name or not events.frame.has_column(label_name):
        return entity_indices, {}
    column = events.frame.get_column(label_name, "label")
    labels = events.parser.parse_labels(column)
    distinct_labels = list(dict.fromkeys(labels))
    label_count = len(distinct_labels)
    codes_by_label = {label: code for code, label in enumerate(distinct_labels)}
    codes = column.expand_to_rows(np.array([codes_by_label[label] for label in labels], int), events.selected_rows)
    event_pairs: np.ndarray = events.group_indices.astype(int) * label_count + codes
    row_pairs, events.group_indices = np.unique(event_pairs, return_inverse=True)
    row_labels = [distinct_labels[code] for code in (row_pairs % label_count).tolist()]
    return entity_indices[row_pairs // label_count], {"label": row_labels}
