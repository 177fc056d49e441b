"""The model files of a feature set, and the YAML that documents and tests them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from tallyvec.config.columns import build_column_name
from tallyvec.config.feature_set import MAIN_INPUT
from tallyvec.project.scaffold.yaml_text import dump_yaml, escape_jinja
from tallyvec.project.sets import LABEL_TABLES

TABLES = yaml.safe_load(Path(__file__).with_name("tables.yml").read_text(encoding="utf-8"))
"""The descriptions of a set's dbt `models`, and of the job's tables, which are dbt `sources`."""
AGGREGATES = {
    "sum": ("sum", "The sum over the entity's events."),
    "count": ("count", "How many values are not null."),
    "count_distinct": ("distinct", "How many different values there are, null aside."),
    "mean": ("mean", "The mean over the entity's events; null where there are none."),
    "min": ("min", "The least value."),
    "max": ("max", "The greatest value."),
    "days_since": ("days_since", "The days from the latest of these dates to the cutoff."),
}
"""By option, the kind of its aggregates, which prefixes their columns in `__collected`, and their description."""
RECENCY = {
    "days_since_first": "The days from the entity's first event to the cutoff.",
    "days_since_last": "The days from its last event to the cutoff.",
}
"""By kind, the description of the columns that `recency` adds."""
_LEVEL_ARRAYS = {"categorical": ("collected", "The level of each event, sorted.")}
_LEVEL_NAME_DESCRIPTION = "The level's description from `names`, or else the level."

_RawConfig = Mapping[str, Any]
"""A set, or one of its inputs, as a user wrote it. It is not validated."""


def build_model_files(set_name: str, raw_config: _RawConfig, existing_tables: Collection[str] = ()) -> dict[str, str]:
    """Return, by file name, the SQL and YAML for the dbt models of the set `set_name`, declared as `raw_config`.

    Tables in `existing_tables` are skipped, and so are those that need a label if the set has none.
    """
    tables = [
        table
        for table in TABLES["models"]
        if table not in existing_tables and (table not in LABEL_TABLES or _has_label(raw_config))
    ]
    if not tables:
        return {}
    files = {f"{set_name}__{table}.sql": f"{{{{ tallyvec.{table}('{set_name}') }}}}\n" for table in tables}
    # Models that are added later get their own YAML file, as the user may have edited the first.
    yaml_suffix = tables[0] if existing_tables else "models"
    properties = {"models": [_build_model_properties(set_name, table, raw_config) for table in tables]}
    files[f"_{set_name}__{yaml_suffix}.yml"] = dump_yaml(properties)
    return files


def build_job_source(set_name: str) -> dict[str, Any]:
    """Return the dbt source that declares the tables which the job writes for the set `set_name`."""
    return {
        "name": set_name,
        "description": f"The tables that the tallyvec job writes for the feature set `{set_name}`.",
        "schema": "{{ target.schema }}",
        "tables": [
            {"name": f"{set_name}__{table}", "description": description}
            for table, description in TABLES["sources"].items()
        ],
    }


def _build_model_properties(set_name: str, table: str, raw_config: _RawConfig) -> dict[str, Any]:
    """Return the entry of `table` under `models` in a dbt properties file."""
    template = TABLES["models"][table]
    properties = {"name": f"{set_name}__{table}", "description": template["description"]}
    if "test" in template:
        test = {"name": f"{set_name}__{table}_{template['test']}", "arguments": {"feature_set": set_name}}
        properties["data_tests"] = [{f"tallyvec.{template['test']}": test}]
    properties["columns"] = [
        {"name": escape_jinja(column_name), "description": description}
        for column_name, description in _describe_columns(table, raw_config).items()
    ]
    return properties


def _describe_columns(table: str, raw_config: _RawConfig) -> dict[str, str]:
    """Return the description of each column of `table`, by name."""
    template = TABLES["models"][table]
    descriptions: dict[str, str] = {}
    if template.get("key"):
        descriptions = dict.fromkeys(_list_column_names(raw_config, "entity"), "The entity key.")
    for input_name, raw_input in _get_raw_inputs(raw_config).items():
        if table == "events":
            for column_name in _list_column_names(raw_input, "categorical"):
                descriptions[build_column_name(input_name, column_name)] = "The level, as text."
        elif table == "collected":
            descriptions |= _describe_aggregates(raw_config, input_name, raw_input)
    descriptions |= template["columns"]
    if _has_label(raw_config):
        descriptions |= template.get("label_columns", {})
    else:
        descriptions.pop("label", None)
    if _has_level_names(raw_config):
        for column_name in ("level", "top_level"):
            if column_name in template["columns"]:
                descriptions[f"{column_name}_name"] = _LEVEL_NAME_DESCRIPTION
    return descriptions


def _describe_aggregates(raw_config: _RawConfig, input_name: str, raw_input: _RawConfig) -> dict[str, str]:
    """Return the description of each column that one input of `raw_config` adds to `__collected`, by name."""
    has_time = bool(raw_input.get("time"))
    descriptions = {}
    for key, (kind, description) in (_LEVEL_ARRAYS | AGGREGATES).items():
        windows = raw_config.get("windows") if has_time and key != "days_since" else None
        for column_name in _list_column_names(raw_input, key):
            for window in windows or [None]:
                descriptions[build_column_name(kind, input_name, column_name, window)] = description
    if has_time and (raw_input.get("recency") or raw_config.get("recency")):
        descriptions |= {build_column_name(kind, input_name): description for kind, description in RECENCY.items()}
    descriptions[build_column_name("events", input_name)] = "The entity's number of events."
    return descriptions


def _has_label(raw_config: _RawConfig) -> bool:
    tables = [*_get_raw_inputs(raw_config).values(), raw_config.get("spine") or {}]
    return any(table.get("label") for table in tables)


def _has_level_names(raw_config: _RawConfig) -> bool:
    for raw_input in _get_raw_inputs(raw_config).values():
        for columns in (raw_input.get("categorical"), raw_input.get("attributes")):
            column_options = columns.values() if isinstance(columns, dict) else []
            if any(isinstance(options, dict) and "names" in options for options in column_options):
                return True
    return False


def _get_raw_inputs(raw_config: _RawConfig) -> dict[str, _RawConfig]:
    """Return the options of each input by its name. A set with a plain `from` is its own main input."""
    main_input = {MAIN_INPUT: raw_config} if "from" in raw_config else {}
    return {**main_input, **(raw_config.get("inputs") or {})}


def _list_column_names(raw_input: _RawConfig, key: str) -> list[str]:
    """Return the columns under `key`, whose value is a name, a list of names, or a mapping of name to options."""
    columns = raw_input.get(key) or []
    return [columns] if isinstance(columns, str) else list(columns)
