"""Rejects an input whose keys match no entity of the others. The counterpart of `_describe_key_mismatch`."""

import numpy as np

from tallyvec.aggregation.frames import ALL_ROWS
from tallyvec.aggregation.grouping import EventGroups
from tallyvec.aggregation.input_events import InputEvents
from tallyvec.aggregation.values import to_text
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError


def check_keys_overlap(config: FeatureSetConfig, groups: EventGroups) -> None:
    """Raise `TallyvecError` if an input of `groups` has rows, but shares no key with the other inputs of `config`.

    Where there is a spine or a population, each input must share a key with that one.
    """
    inputs = [events for events in groups.inputs.values() if events.frame.row_count]
    anchor = groups.anchor
    if len(inputs) < 2 or (anchor and anchor not in inputs):
        return
    for events in inputs:
        others = [anchor] if anchor else [other for other in inputs if other is not events]
        if events is anchor or any(_share_output_row(events, other, groups.row_count) for other in others):
            continue
        # The cutoff may have removed the events of the shared keys, so only the source rows can tell.
        keys = _read_keys(events)
        other_keys = {key for other in others for key in _read_keys(other)}
        if keys and other_keys and keys.isdisjoint(other_keys):
            raise TallyvecError(
                f"no key of {_describe_input(config, events)} matches one of "
                f"{' or '.join(_describe_input(config, other) for other in others)}: it has "
                f'"{", ".join(min(keys))}", against "{", ".join(min(other_keys))}". Spell the keys alike. If these '
                "entities have no rows there, give that input as an empty list."
            )


def _share_output_row(events: InputEvents, other: InputEvents, row_count: int) -> bool:
    has_event = np.zeros(row_count, bool)
    has_event[other.group_indices] = True
    return bool(has_event[events.group_indices].any())


def _read_keys(events: InputEvents) -> set[tuple[str, ...]]:
    key_columns = []
    for name in events.config.entity:
        column = events.frame.get_column(name, "entity")
        keys = column.map_values(events.parser.nulls.to_key, ALL_ROWS)
        texts = [None if key is None else to_text(key) for key in keys]
        key_columns.append(column.expand_to_rows(np.array(texts, object), ALL_ROWS))
    return {key for key in zip(*key_columns, strict=True) if None not in key}


def _describe_input(config: FeatureSetConfig, events: InputEvents) -> str:
    if events.config is config.spine:
        return "the spine"
    return f"the input `{events.config.name}`" if events.config.name else "the source"
