"""Selects a feature set's options by their tags, which `macros/config/_options.sql` defines and explains.

A resolved configuration carries the tags of the release that resolved it, so this needs no macro files.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tallyvec.config.feature_set import FeatureSetConfig

OptionValues = dict[str, Any]
"""Options by their keys in a configuration. The value of a nested section is `OptionValues`, or a list of them."""

_COLUMN_KEYS = ("name", "input", "column")
IDENTIFYING_KEYS = {
    "categorical": _COLUMN_KEYS,
    "attributes": _COLUMN_KEYS,
    "numeric": (*_COLUMN_KEYS, "is_aggregate"),
    "keep": _COLUMN_KEYS,
    "aggregates": (*_COLUMN_KEYS, "kind", "window"),
    "stats": ("name", "input"),
}
"""For each list of columns, the keys that identify an entry. They are not options, and they enter a model's id."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """The `value` of the option `key` in one `section` of a resolved configuration, with the option's tags."""

    section: str
    key: str
    value: Any
    default: Any
    stage: Literal["aggregate", "fit", "publish"]
    scope: Literal["vectors", "source", "set"]
    in_model: bool


def select_options(
    config: FeatureSetConfig, predicate: Callable[[Option], bool], reference: FeatureSetConfig | None = None
) -> OptionValues:
    """Return the options of `config` that satisfy `predicate`, nested as in the resolved configuration.

    The result always has `aggregates`, and each entry in a list of columns keeps its `IDENTIFYING_KEYS`. To compare
    two configurations, pass each as the other's `reference`: an option that only the release of `reference` has is
    then selected too, at its default.
    """
    tags = config.stored["option_tags"]
    reference_tags = reference.stored["option_tags"] if reference else {}

    def select_from(section: str, values: Mapping[str, Any]) -> OptionValues:
        selected = {key: values[key] for key in IDENTIFYING_KEYS.get(section, ())}
        for key, option_tags in (reference_tags.get(section, {}) | tags.get(section, {})).items():
            value = values.get(key, option_tags["default"])
            if predicate(Option(section=section, key=key, value=value, **option_tags)):
                selected[key] = value
        return selected

    options = select_from("set", config.stored) | {"aggregates": config.stored["aggregates"]}
    for key, value in options.items():
        if key == "inputs":
            options[key] = {name: select_from("input", values) for name, values in value.items()}
        elif key in IDENTIFYING_KEYS:
            options[key] = [select_from(key, column) for column in value]
        elif key in tags and value:
            options[key] = select_from(key, value)
    return options
