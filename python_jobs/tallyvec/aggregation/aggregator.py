"""`aggregate_events`: from frames of event rows to the columns of `__collected`."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.aggregates import KINDS_WITH_CUTOFF, compute_aggregate
from tallyvec.aggregation.categorical import collect_categorical
from tallyvec.aggregation.column_parser import ColumnParser, FittedSchema
from tallyvec.aggregation.frames import Frame, to_python_value
from tallyvec.aggregation.grouping import EventGroups, group_events
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.key_hash import compute_key_hash
from tallyvec.aggregation.key_overlap import check_keys_overlap
from tallyvec.aggregation.passthrough import build_passthrough_columns, collect_labels
from tallyvec.aggregation.single_values import collect_attribute, collect_numeric
from tallyvec.aggregation.source_types import infer_column_types
from tallyvec.aggregation.time_parsing import parse_span, parse_time
from tallyvec.aggregation.time_zones import load_zone
from tallyvec.aggregation.values import ValueParseError, ValueTypeError
from tallyvec.config.columns import AttributeConfig, NumericConfig
from tallyvec.config.feature_set import MAIN_INPUT, FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.model.column_types import ColumnTypes
from tallyvec.model.encoded_levels import EncodedLevels

SPINE_KEY = "spine"
"""The key under which a dict of frames can hold the spine."""


@dataclass(frozen=True)
class AggregatedEvents:
    """The rows of `__collected`. Its methods compute the columns that not every caller needs."""

    columns: dict[str, EncodedLevels | np.ndarray]
    """By their names in `__collected`: the arrays and maps of `categorical`, the `attributes`, and `numeric`.

    NaN stands for a null number. The `levels` of a column can include some that occur in no row.
    """
    _config: FeatureSetConfig = field(repr=False)
    _groups: EventGroups = field(repr=False)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self._groups.row_count

    @property
    def key_columns(self) -> dict[str, list[Any]]:
        """The entity columns, and `cutoff` under a spine or `label` under `label_rule: split`."""
        return self._groups.key_columns

    @property
    def entity_indices(self) -> np.ndarray:
        """For each row, an index that is equal for all rows of one entity. The indices can have gaps."""
        return self._groups.entity_indices

    def collect_labels(self) -> pa.Array | None:
        """Return the label of each row, or None if the configuration or the frames have no label."""
        return collect_labels(self._config, self._groups)

    def compute_key_hashes(self, as_written: bool = False) -> np.ndarray:
        """Return the hash that assigns each row's entity to a fold. `as_written` is as for `compute_key_hash`."""
        entity_names = self._config.entity
        if as_written:
            entity_columns = self._groups.written_key_columns
        else:
            entity_columns = [self.key_columns[name] for name in entity_names if name in self.key_columns]
        if not entity_columns and self.row_count:
            raise TallyvecError(f"target encoding takes an entity's fold from its key. Give {', '.join(entity_names)}.")
        return np.array([compute_key_hash(key, as_written) for key in zip(*entity_columns, strict=True)], np.int64)

    def build_passthrough_columns(self) -> dict[str, pa.Array]:
        """Return the key, the label, the columns of `keep` and the aggregates, as far as the frames have them."""
        return build_passthrough_columns(self._config, self._groups, self.columns)

    def infer_column_types(self) -> ColumnTypes:
        """Return the Spark types of the source columns, as `StoredModel.column_types` holds them."""
        return infer_column_types(self._config, {name: events.frame for name, events in self._groups.inputs.items()})


def aggregate_events(
    config: FeatureSetConfig, frames: Any, *, as_of: Any = None, spine: Any = None
) -> AggregatedEvents:
    """Aggregate `frames` for a fit of `config`, with every level spelled as in the source.

    The parameters are those of `EventAggregator.aggregate`, but without a `spine`, `as_of` defaults to `config.as_of`.
    """
    if as_of is None and spine is None:
        as_of = config.as_of
    return EventAggregator(config).aggregate(frames, as_of=as_of, spine=spine)


class EventAggregator:
    """Aggregates rows by `config`, and if a `fitted_schema` is given, matches their levels to it.

    It keeps its parsers between calls, and no state of the rows, so threads can share it.
    """

    def __init__(self, config: FeatureSetConfig, fitted_schema: FittedSchema | None = None) -> None:
        self._config = config
        schema = fitted_schema or FittedSchema(decimal_marks={}, column_types={}, level_matchers={})
        self._parsers = {
            name: ColumnParser(config, input_config, schema) for name, input_config in config.inputs.items()
        }
        self._event_input_names = list(config.event_inputs)

        numeric_names = {column.name for column in config.numeric}
        self._feature_aggregates = [aggregate for aggregate in config.aggregates if aggregate.name in numeric_names]
        self._numeric_columns = [column for column in config.numeric if not column.is_aggregate]
        single_value_columns: list[AttributeConfig | NumericConfig] = [*config.attributes, *config.numeric]
        self._needs_spine = any(column.input not in self._event_input_names for column in single_value_columns)
        self._needs_cutoff = (
            any(parse_span(window) for input_config in config.inputs.values() for window in input_config.windows)
            or any(column.half_life for column in config.categorical)
            or any(aggregate.kind in KINDS_WITH_CUTOFF for aggregate in self._feature_aggregates)
        )

    def aggregate(self, frames: Any, *, as_of: Any = None, spine: Any = None) -> AggregatedEvents:
        """Return a row for each entity in `frames`, or for each row of the frame `spine`.

        `frames` is a pandas, Polars or Arrow frame, a list of dicts, or a dict of those by input. Only events before
        `as_of`, or before the cutoff of their row of `spine`, count. Raises `TallyvecError` for invalid rows.
        """
        groups = self._group_events(frames, as_of, spine, is_single_entity=False)
        check_keys_overlap(self._config, groups)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return self._collect_columns(groups, pool.map)

    def aggregate_one(
        self, frames: Any, *, as_of: Any = None, spine: Mapping[str, Any] | None = None
    ) -> AggregatedEvents:
        """Return one row for the single entity of `frames`, which need have no key and no events.

        `spine` is that entity's row of the spine, whose cutoff `as_of` overrides.
        """
        if spine is not None and not isinstance(spine, Mapping):
            raise TallyvecError("for one entity, `spine` is one dict.")
        if spine is not None and as_of is not None and self._config.spine is not None:
            spine = {**spine, self._config.spine.time_columns["time"]: as_of}
        groups = self._group_events(frames, as_of, [spine] if spine else spine, is_single_entity=True)
        if groups.row_count != 1:
            raise TallyvecError("the spine must have one row. Use `transform` for several.")
        return self._collect_columns(groups, map)

    def _group_events(self, frames: Any, as_of: Any, spine: Any, is_single_entity: bool) -> EventGroups:
        rows_by_input = self._get_rows_by_input(frames)
        spine = rows_by_input.pop(SPINE_KEY, spine)
        if rows_by_input.keys() != set(self._event_input_names):
            example = ", ".join(f"{name!r}: ..." for name in self._event_input_names)
            raise TallyvecError(
                f"give the rows of each input, as {{{example}}}. One that has none takes an empty list."
            )
        if spine is not None:
            if self._config.spine is None or (as_of is not None and not is_single_entity):
                raise TallyvecError("`spine` is for a model that was fitted with one, and takes the place of `as_of`.")
            rows_by_input[self._config.spine.name] = spine
        elif self._needs_spine:
            raise TallyvecError("some features are columns of the spine. Give its rows as `spine`.")
        elif as_of is None and self._needs_cutoff:
            raise TallyvecError('its features count from a cutoff. Give that as `as_of`, such as as_of="2026-01-01".')
        cutoff = None if as_of is None else self._parse_cutoff(as_of)
        inputs = {
            name: InputEvents(parser, Frame(rows_by_input[name], name))
            for name, parser in self._parsers.items()
            if name in rows_by_input
        }
        return group_events(self._config, inputs, cutoff, is_single_entity)

    def _get_rows_by_input(self, frames: Any) -> dict[str, Any]:
        # With only a plain `from`, a dict that lacks its key is a misplaced row, which `Frame` reports.
        if isinstance(frames, Mapping) and (self._event_input_names != [MAIN_INPUT] or MAIN_INPUT in frames):
            return dict(frames)
        return {self._event_input_names[0]: frames}

    def _parse_cutoff(self, as_of: Any) -> int:
        with suppress(ValueParseError, ValueTypeError):
            cutoff = parse_time(to_python_value(as_of), None, load_zone(self._config.time_zone))
            if cutoff is not None:
                return cutoff
        raise TallyvecError(f"`as_of` must be a date or time in ISO form, not {as_of!r}.")

    def _collect_columns(self, groups: EventGroups, map_function: Callable[..., Iterable[Any]]) -> AggregatedEvents:
        """Collect the features of `groups`. `map_function` is `map`, or the `map` of a thread pool."""
        config = self._config
        columns: dict[str, EncodedLevels | np.ndarray] = {}
        for window_columns in map_function(partial(collect_categorical, groups), config.categorical):
            columns |= window_columns
        for attribute in config.attributes:
            columns[attribute.name] = collect_attribute(groups, attribute, config.null_token)
        for column in self._numeric_columns:
            columns[column.name] = collect_numeric(groups, column)
        for aggregate in self._feature_aggregates:
            columns[aggregate.name] = compute_aggregate(groups, aggregate)
        return AggregatedEvents(columns, config, groups)
