"""Finds the source columns that a raw configuration names, and gives them the source's own spelling."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from tallyvec.config.columns import build_column_name
from tallyvec.project.scaffold.init import RawConfig
from tallyvec.project.scaffold.model_files import AGGREGATES, RECENCY

COLUMN_KEYS = (
    *("entity", "categorical", "attributes", "numeric", "sum", "count", "count_distinct"),
    *("mean", "min", "max", "days_since", "keep", "label", "time", "known_at"),
)
"""The keys whose value is a column name, a list of names, or a mapping from names to options."""
NUMBER_KEYS = ("sum", "mean", "min", "max", "numeric")
"""The keys whose columns must hold numbers."""
_WINDOW_SUFFIX = re.compile(r"_(\d+[hdw]|all)$")


def list_source_columns(raw_config: RawConfig, keys: Iterable[str]) -> list[str]:
    """Return the source columns that `raw_config` names under `keys`.

    The `value` of a categorical column is listed under `sum`.
    """
    names_by_key = {key: _list_names(raw_config.get(key, [])) for key in COLUMN_KEYS}
    categorical = raw_config.get("categorical")
    if isinstance(categorical, dict):
        names_by_key["sum"] += [options["value"] for options in categorical.values() if "value" in options]
        names_by_key["categorical"] = [
            column for name, options in categorical.items() for column in options.get("columns", [name])
        ]
    return [name for key in keys for name in names_by_key[key] if not _is_aggregate(raw_config, key, name)]


def resolve_column_names(raw_config: RawConfig, resolve_name: Callable[[str], str]) -> RawConfig:
    """Return `raw_config` with each source column renamed by `resolve_name`, which raises for an unknown column."""
    if "model" in raw_config:
        # The names of the features are the model's, and Spark ignores their case. So they are only checked.
        for name in list_source_columns(raw_config, COLUMN_KEYS):
            resolve_name(name)
        return dict(raw_config)

    def resolve_column(key: str, name: str) -> str:
        return name if _is_aggregate(raw_config, key, name) else resolve_name(name)

    def resolve_entry(key: str, name: str, options: Any) -> tuple[str, Any]:
        if key == "categorical" and "value" in options:
            # This entry comes from --per-level, and its own name is no source column.
            level_column = resolve_name(options["columns"][0])
            return name, options | {"columns": [level_column], "value": resolve_name(options["value"])}
        return resolve_column(key, name), options

    resolved_config = dict(raw_config)
    for key in COLUMN_KEYS:
        columns = raw_config.get(key)
        if isinstance(columns, str):
            resolved_config[key] = resolve_column(key, columns)
        elif isinstance(columns, list):
            resolved_config[key] = [resolve_column(key, name) for name in columns]
        elif isinstance(columns, dict):
            resolved_config[key] = dict(resolve_entry(key, name, options) for name, options in columns.items())
    return resolved_config


def _list_names(columns: str | Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _is_aggregate(raw_config: RawConfig, key: str, name: str) -> bool:
    """Return whether `name`, under `key`, is one of the set's own aggregates, with or without a window's suffix."""
    if key != "numeric":
        return False
    aggregate_names = {
        build_column_name(prefix, column).lower()
        for aggregate_key, (prefix, _) in AGGREGATES.items()
        for column in raw_config.get(aggregate_key, [])
    }
    aggregate_names.add("events")
    if raw_config.get("recency"):
        aggregate_names.update(RECENCY)
    return name.lower() in aggregate_names or _WINDOW_SUFFIX.sub("", name.lower()) in aggregate_names
