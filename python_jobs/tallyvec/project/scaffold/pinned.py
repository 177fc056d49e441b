"""Reconstructs a set's configuration, as a user would write it, from a model's. dbt cannot read a model file."""

from collections.abc import Mapping
from typing import Any

from tallyvec.config.columns import build_column_name
from tallyvec.config.feature_set import FeatureSetConfig, PcaConfig
from tallyvec.config.options import Option, OptionValues, select_options
from tallyvec.config.resolve import get_option_defaults
from tallyvec.errors import TallyvecError
from tallyvec.project.scaffold.model_files import AGGREGATES

RawColumns = list[str] | dict[str, OptionValues]
"""Columns as a user lists them: names, or a mapping of name to options."""


def build_raw_config(config: FeatureSetConfig, input_name: str) -> OptionValues:
    """Return the options of the input `input_name` of `config`, and those of the whole set that a pin inherits.

    Defaults are left out, and so is `from`. Raises `TallyvecError` if `config` has no such input.
    """
    _check_input_exists(config, input_name)
    options = select_options(config, _is_portable)
    raw_config = dict(options["inputs"][input_name])
    for section in ("categorical", "attributes"):
        raw_config[section] = {
            column["column"]: _omit_defaults(section, column)
            for column in options[section]
            if column["input"] == input_name
        }
    raw_config |= _build_raw_aggregates(options["aggregates"], input_name)
    raw_config["numeric"] = _build_raw_numeric(config, options["numeric"], input_name)
    if not raw_config["days_since"] and not raw_config["time"]:
        # The input has inherited these from its set, and could not declare them itself.
        raw_config |= {"time_format": None, "time_zone": None}

    # An input with no time has no windows, but the set's other inputs need them.
    raw_config["windows"] = max((input_config.windows for input_config in config.inputs.values()), key=len)
    # `inputs` and `population` name other inputs, which a separate `init` adds.
    raw_config |= {key: value for key, value in options.items() if key not in ("inputs", "population", *raw_config)}
    raw_config["pca"] = _build_raw_pca(config.pca, options["pca"]) if config.pca else False
    return _omit_defaults("set", {key: value for key, value in raw_config.items() if value != {}})


def merge_columns(model_columns: RawColumns, added_columns: RawColumns) -> RawColumns:
    """Return `model_columns` and `added_columns` as one list, or as a mapping to options if a column has any."""
    merged: dict[str, OptionValues] = {}
    for columns in (model_columns, added_columns):
        for name in columns:
            merged[name] = merged.get(name, {}) | (columns[name] if isinstance(columns, dict) else {})
    return merged if any(merged.values()) else list(merged)


def _is_portable(option: Option) -> bool:
    """Return whether a pinned set in another project inherits `option`. Its tables and its machine are its own."""
    return option.scope != "set" and option.key not in ("from", "driver_memory_mb")


def _check_input_exists(config: FeatureSetConfig, input_name: str) -> None:
    if input_name not in config.event_inputs:
        cause = f"no input `{input_name}`" if input_name else "named inputs"
        remedy = " and ".join(f"with --input {name}" if name else "without --input" for name in config.event_inputs)
        raise TallyvecError(f"The model has {cause}. Run init {remedy}.")


def _build_raw_aggregates(aggregates: list[OptionValues], input_name: str) -> OptionValues:
    """Return the options, such as `sum` and `recency`, that declare the `aggregates` of the input `input_name`."""
    aggregates = [aggregate for aggregate in aggregates if aggregate["input"] == input_name]
    raw_config: OptionValues = {}
    for key, (kind, _) in AGGREGATES.items():
        column_names = [aggregate["column"] for aggregate in aggregates if aggregate["kind"] == kind]
        raw_config[key] = list(dict.fromkeys(column_names))

    date_options = {}
    for aggregate in aggregates:
        if aggregate["kind"] == "days_since":
            # A model that predates `known_in_advance` has None there, and was fitted on every date.
            is_known_in_advance = aggregate["known_in_advance"] is not False
            options = aggregate | {"known_in_advance": is_known_in_advance}
            date_options[aggregate["column"]] = _omit_defaults("days_since", options)
    if any(date_options.values()):
        raw_config["days_since"] = date_options
    raw_config["recency"] = any(aggregate["kind"] == "days_since_last" for aggregate in aggregates)
    return raw_config


def _build_raw_numeric(
    config: FeatureSetConfig, numeric_options: list[OptionValues], input_name: str
) -> dict[str, OptionValues]:
    """Return `numeric` for the input `input_name`. An aggregate with equal options in all windows is listed once."""
    options_by_name = {column["name"]: _omit_defaults("numeric", column) for column in numeric_options}
    raw_numeric = {}
    for column in config.numeric:
        if column.input != input_name:
            continue
        options = options_by_name[column.name]
        declared_name = column.column
        if column.is_aggregate:
            aggregates = [
                aggregate
                for aggregate in config.aggregates
                if aggregate.input == input_name and aggregate.base == column.base
            ]
            is_same_in_all_windows = all(options_by_name.get(aggregate.name) == options for aggregate in aggregates)
            window = None if is_same_in_all_windows else column.window
            declared_name = build_column_name(aggregates[0].kind, aggregates[0].column, window)
        raw_numeric[declared_name] = options
    return raw_numeric


def _build_raw_pca(pca: PcaConfig, options: OptionValues) -> OptionValues:
    """An omitted `components` may shrink to the rank of the data, so one that equals the default must stay explicit."""
    raw_pca = _omit_defaults("pca", options)
    if not pca.may_shrink:
        raw_pca["components"] = pca.components
    return raw_pca


def _omit_defaults(section: str, values: Mapping[str, Any]) -> OptionValues:
    """Return those of `values` that are options of `section`, and differ from their defaults."""
    defaults = get_option_defaults(section)
    return {key: value for key, value in values.items() if key in defaults and value != defaults[key]}
