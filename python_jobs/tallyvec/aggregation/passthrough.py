"""The columns that accompany the vectors: the key, the label, the columns of `keep`, and the aggregates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.aggregation.aggregates import KINDS_WITH_CUTOFF, compute_aggregate, is_integer_column
from tallyvec.aggregation.grouping import EventGroups
from tallyvec.aggregation.single_values import collect_passthrough
from tallyvec.aggregation.values import to_text
from tallyvec.config.columns import AggregateConfig, PassthroughConfig
from tallyvec.config.feature_set import MAIN_INPUT, FeatureSetConfig
from tallyvec.model.encoded_levels import EncodedLevels

_FeatureColumns = Mapping[str, EncodedLevels | np.ndarray]


def build_passthrough_columns(
    config: FeatureSetConfig, groups: EventGroups, feature_columns: _FeatureColumns
) -> dict[str, pa.Array]:
    """Return the passthrough columns of `config` for `groups`, reusing those that `feature_columns` has.

    None of them enters a vector, so one is left out where the frames lack its source column.
    """
    columns: dict[str, Any] = {name: [] for name in config.entity} | groups.key_columns
    labels = collect_labels(config, groups)
    if labels is not None:
        columns["label"] = labels

    aggregates = {
        aggregate.name: _build_aggregate_column(groups, aggregate, feature_columns)
        for aggregate in config.aggregates
        if _has_source(groups, aggregate)
        and not (aggregate.kind in KINDS_WITH_CUTOFF and groups.inputs[aggregate.input].cutoffs is None)
    }
    computed_columns = {name.lower(): values for name, values in {**feature_columns, **aggregates}.items()}
    for kept in config.keep:
        lowercase_name = kept.name.lower()
        if lowercase_name in map(str.lower, columns):
            continue
        if lowercase_name in computed_columns:
            columns[kept.name] = computed_columns[lowercase_name]
            continue
        source = _find_kept_source(config, groups, kept)
        if source:
            columns[kept.name] = collect_passthrough(groups, source)
    used_names = set(map(str.lower, columns))
    columns |= {name: values for name, values in aggregates.items() if name.lower() not in used_names}
    return {name: _convert_to_arrow(values) for name, values in columns.items()}


def collect_labels(config: FeatureSetConfig, groups: EventGroups) -> pa.Array | None:
    """Return the label of each row of `groups`, or None if `config` or the frames have no label."""
    if "label" in groups.key_columns:
        return _convert_to_arrow(groups.key_columns["label"])
    # Under `split`, rows that have the label have it in their key already.
    rule = "single" if config.label_rule == "split" else config.label_rule
    for name, events in groups.inputs.items():
        source_name = events.config.label
        if source_name and events.frame.has_column(source_name):
            label = PassthroughConfig(name="label", input=name, column=source_name, rule=rule)
            return _convert_to_arrow(collect_passthrough(groups, label, is_label=True))
    return None


def _has_source(groups: EventGroups, column_config: AggregateConfig | PassthroughConfig) -> bool:
    events = groups.inputs.get(column_config.input)
    return events is not None and (not column_config.column or events.frame.has_column(column_config.column))


def _find_kept_source(
    config: FeatureSetConfig, groups: EventGroups, kept: PassthroughConfig
) -> PassthroughConfig | None:
    """Return `kept` with the input and the column that have its values, or None if no frame has them."""
    candidates = [kept]
    if config.spine and kept.input == MAIN_INPUT:
        # A column that a plain `from` lacks is the spine's, and can have the spine's prefix.
        spine_name = config.spine.name
        candidates.append(replace(kept, input=spine_name))
        candidates.append(replace(kept, input=spine_name, column=kept.column.removeprefix(f"{spine_name}_")))
    return next((candidate for candidate in candidates if _has_source(groups, candidate)), None)


def _build_aggregate_column(
    groups: EventGroups, aggregate: AggregateConfig, feature_columns: _FeatureColumns
) -> pa.Array:
    values = feature_columns.get(aggregate.name)
    array = _convert_to_arrow(compute_aggregate(groups, aggregate) if values is None else values)
    if aggregate.kind in ("sum", "min", "max"):
        source_column = groups.inputs[aggregate.input].frame.get_column(aggregate.column, aggregate.kind)
        if is_integer_column(source_column):
            return array.cast(pa.int64(), safe=False)
    return array


def _convert_to_arrow(values: EncodedLevels | np.ndarray | pa.Array | list[Any]) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, EncodedLevels):
        return pa.array(values.levels, pa.string()).take(values.codes)
    if isinstance(values, np.ndarray):
        return pa.array(values, mask=np.isnan(values))
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        # In a list of dicts, one column can have values of several types.
        return pa.array([None if value is None else to_text(value) for value in values], pa.string())
