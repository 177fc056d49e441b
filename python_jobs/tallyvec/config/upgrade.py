"""Converts the stored configuration of an earlier release to the keys that the macros write today.

An option that a later release adds needs no entry here if its default gives the earlier results.
"""

from collections.abc import Mapping
from typing import Any

StoredConfig = Mapping[str, Any]

_ADDED_AFTER_FORMAT_1: dict[str, dict[str, Any]] = {
    "set": {
        "decimal": None,
        "population": None,
        "recency": False,
        "label_type": "auto",
        **{key: [] for key in ("keep", "mean", "min", "max", "days_since", "names")},
    },
    "categorical": {
        "columns": [],
        "levels": [],
        "nulls": "level",
        "aggregate": "sum",
        "prefix": None,
        "value": None,
        "half_life": None,
    },
    "numeric": {"log": False},
}
"""By section, the keys that format 1 lacks, with the values that give its results."""
_ADDED_WITHIN_FORMAT_2: dict[str, dict[str, Any]] = {
    "set": {"time_zone": None},
    "input": {"static": False, "needs_static": False, "time_zone": None},
    "aggregates": {"known_in_advance": None},
}
"""By section, the keys that format 2 can lack, with the values that give its results."""


def _tag_options(*keys: str, stage: str, scope: str, in_model: bool = True) -> dict[str, dict[str, Any]]:
    """An upgraded configuration has a value for each of these `keys`, so their defaults are never read."""
    return {key: {"stage": stage, "scope": scope, "in_model": in_model, "default": None} for key in keys}


FORMAT_2_TAGS = {
    "set": {
        **_tag_options("null_token", "other_token", stage="aggregate", scope="vectors"),
        **_tag_options("inputs", "categorical", "attributes", "numeric", stage="aggregate", scope="vectors"),
        **_tag_options("entity", "population", "time_zone", stage="aggregate", scope="source"),
        **_tag_options("keep", "label_rule", stage="aggregate", scope="set"),
        **_tag_options("stats", "label_type", "as_of", "spine", stage="aggregate", scope="set", in_model=False),
        **_tag_options("scale", "select", "pca", stage="fit", scope="vectors"),
        **_tag_options("fit_where", stage="fit", scope="set"),
        **_tag_options("model", stage="fit", scope="set", in_model=False),
    },
    "input": {
        **_tag_options("windows", "null_values", stage="aggregate", scope="vectors"),
        **_tag_options("entity", "decimal", stage="aggregate", scope="source"),
        **_tag_options("time", "time_format", "time_zone", "known_at", stage="aggregate", scope="source"),
        **_tag_options("from", "static", stage="aggregate", scope="source", in_model=False),
        **_tag_options("label", stage="aggregate", scope="set"),
    },
    "spine": {
        **_tag_options("from", stage="aggregate", scope="source", in_model=False),
        **_tag_options("entity", "time", "time_format", "time_zone", stage="aggregate", scope="source"),
        **_tag_options("label", stage="aggregate", scope="set"),
    },
    "categorical": {
        **_tag_options("columns", "split", "prefix", "nulls", "other", stage="aggregate", scope="vectors"),
        **_tag_options("value", "aggregate", "half_life", stage="aggregate", scope="vectors"),
        **_tag_options("min_df", "max_levels", "binary", "weighting", "levels", stage="fit", scope="vectors"),
    },
    "attributes": {
        **_tag_options("rule", stage="aggregate", scope="vectors"),
        **_tag_options("encoding", "drop_last", "order", stage="fit", scope="vectors"),
        **_tag_options("smoothing", "folds", "label_type", stage="fit", scope="vectors"),
    },
    "numeric": {
        **_tag_options("rule", stage="aggregate", scope="vectors"),
        **_tag_options("impute", "log", "missing_flag", "standardize", stage="fit", scope="vectors"),
    },
    "keep": _tag_options("rule", stage="aggregate", scope="vectors"),
    "aggregates": _tag_options("known_in_advance", stage="aggregate", scope="vectors"),
    "stats": _tag_options("column", "field", "position", stage="aggregate", scope="vectors"),
    "select": _tag_options("top", "by", stage="fit", scope="vectors"),
    "pca": {
        **_tag_options("components", "over", stage="fit", scope="vectors"),
        **_tag_options("driver_memory_mb", stage="fit", scope="source", in_model=False),
    },
}
"""The tags of a configuration in format 1 or 2 that carries none. They decide stored models' ids: never edit them."""


def upgrade_config(stored: StoredConfig) -> StoredConfig:
    """Return the `stored` configuration of any release with the keys that the macros write today."""
    is_format_1 = "widest" in stored
    config = _convert_format_1(stored) if is_format_1 else stored
    return {
        **_ADDED_WITHIN_FORMAT_2["set"],
        **config,
        "inputs": {name: _ADDED_WITHIN_FORMAT_2["input"] | options for name, options in config["inputs"].items()},
        "aggregates": [_ADDED_WITHIN_FORMAT_2["aggregates"] | aggregate for aggregate in config["aggregates"]],
        "option_tags": config.get("option_tags", FORMAT_2_TAGS),
    }


def _convert_format_1(stored: StoredConfig) -> StoredConfig:
    """Convert a configuration in format 1, which describes one table, to format 2."""
    config = {
        **_ADDED_AFTER_FORMAT_1["set"],
        "has_rows": bool(stored["spine"]) or stored["label_rule"] == "split",
        **stored,
        # In format 1, `inputs` holds the relations that the job reads.
        "tables": stored["inputs"],
        "inputs": _build_format_1_inputs(stored),
    }
    del config["widest"]
    if stored["spine"]:
        config["spine"] = stored["spine"] | {"entity": None, "attributes": [], "numeric": [], "time_format": None}
    if stored["model"]:
        config["model"] = stored["model"] | {"file": None}
    for section in ("categorical", "attributes", "numeric", "keep", "aggregates", "stats"):
        added_options = _ADDED_AFTER_FORMAT_1.get(section, {})
        config[section] = [
            {**added_options, "input": "", "column": column.get("base", column["name"]), **column}
            for column in config[section]
        ]
    return config


def _build_format_1_inputs(stored: StoredConfig) -> dict[str, dict[str, Any]]:
    shared_options = {key: stored.get(key) for key in ("entity", "time_format", "null_values", "decimal")}
    main_options = {key: stored[key] for key in ("from", "label", "time", "known_at", "windows", "widest")}
    inputs = {"": {"name": "", **shared_options, **main_options}}
    if stored["spine"]:
        spine_defaults: dict[str, Any] = {"name": "spine", "known_at": None, "windows": [], "widest": None}
        inputs["spine"] = {**spine_defaults, **shared_options, **stored["spine"]}
    return inputs
