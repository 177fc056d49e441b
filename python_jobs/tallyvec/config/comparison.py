"""Compares configurations: for a model's id, for a refit, for a pin, and against a build."""

from dataclasses import dataclass
from typing import Any

from tallyvec.config.columns import build_column_name
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.config.options import IDENTIFYING_KEYS, Option, OptionValues, select_options
from tallyvec.config.upgrade import FORMAT_2_TAGS

DecimalMarks = dict[str, dict[str, str]]
"""By input and lowercase column, the decimal separator of numbers in text, where a file gave it and no option did."""


@dataclass(frozen=True)
class PinMismatch:
    """An option, at `path`, in which a pinned set differs from its model."""

    path: str
    model_value: Any
    config_value: Any


def get_hashed_options(config: FeatureSetConfig, decimal_marks: DecimalMarks) -> OptionValues:
    """Return what a model's id hashes of `config` and `decimal_marks`: how source rows become aggregates.

    The options of the fit enter the id through the fitted values.
    """
    options = select_options(config, _is_hashed)
    for input_name, input_options in options["inputs"].items():
        input_options["decimal_marks"] = decimal_marks.get(input_name, {})
    return options


def is_same_fit(first: FeatureSetConfig, second: FeatureSetConfig) -> bool:
    """Return whether `first` and `second` specify the same model, regardless of the tables that they read and write."""
    return _describe_fit(first, second) == _describe_fit(second, first)


def find_pin_mismatches(config: FeatureSetConfig, model_config: FeatureSetConfig) -> list[PinMismatch]:
    """Return the options in which the pinned set `config` contradicts `model_config`, that of its model.

    A column that only one of them has is reported once, in the list of names of its section.
    """
    config_values = _get_pinned_values(config, model_config)
    return [
        PinMismatch(path, model_value, config_values[path])
        for path, model_value in _get_pinned_values(model_config, config).items()
        if path in config_values and config_values[path] != model_value
    ]


def find_changed_options(built: FeatureSetConfig, declared: FeatureSetConfig) -> list[str]:
    """Return the keys in which the `declared` configuration differs from the one that dbt has `built`."""
    built_values = {**built.stored, **select_options(built, lambda option: True, declared)}
    declared_values = {**declared.stored, **select_options(declared, lambda option: True, built)}
    # A build adds a schema and an id to `model`, which the comparison of the parsed pins ignores.
    comparable_keys = built_values.keys() - {"columns", "model", "option_tags"}
    changed_keys = [
        key for key, value in declared_values.items() if key in comparable_keys and built_values[key] != value
    ]
    if built.pin != declared.pin:
        changed_keys.append("model")
    return changed_keys


def _is_hashed(option: Option) -> bool:
    """An option that is newer than format 2 is left out at its default, so that adding one changes no id."""
    is_new = option.key not in FORMAT_2_TAGS.get(option.section, {})
    return option.stage == "aggregate" and option.in_model and not (is_new and option.value == option.default)


def _describe_fit(config: FeatureSetConfig, reference: FeatureSetConfig) -> OptionValues:
    """Return the options that specify the model, and the two derived values that a stored model depends on."""
    options = select_options(config, lambda option: option.stage != "publish" and option.in_model, reference)
    options["needs_static"] = {name: input_config.needs_static for name, input_config in config.inputs.items()}
    options["may_shrink"] = config.pca and config.pca.may_shrink
    return options


def _get_pinned_values(config: FeatureSetConfig, reference: FeatureSetConfig) -> dict[str, Any]:
    """Return the options that give the vectors their meaning, by the path that a mismatch reports."""
    options = select_options(config, lambda option: option.scope == "vectors", reference)
    values = {key: value for key, value in options.items() if key not in ("inputs", *IDENTIFYING_KEYS)}

    for section in ("categorical", "attributes", "numeric"):
        values[section] = sorted(column["name"] for column in options[section])
        for column in options[section]:
            for key in sorted(column.keys() - {"name", "input", "column"}):
                values[f"{section}.{column['name']}.{key}"] = column[key]
            for key, value in options["inputs"][column["input"]].items():
                values[build_column_name(column["input"], key)] = sorted(value) if key == "null_values" else value

    for aggregate in options["aggregates"]:
        if aggregate["name"] in values["numeric"]:
            for key in sorted(aggregate.keys() - IDENTIFYING_KEYS["aggregates"]):
                # None means that the option does not apply to this kind, or that the model predates it.
                if aggregate[key] is not None:
                    values[f"{aggregate['name']}.{key}"] = aggregate[key]

    if any(column.encoding == "target" for column in config.attributes):
        # The saved pipeline takes an entity's fold from these columns.
        values["entity"] = config.entity
    return values
