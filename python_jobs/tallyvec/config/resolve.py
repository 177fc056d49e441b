"""Validates a configuration as a user wrote it, with the macros that dbt runs."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.config.macros import call_macro
from tallyvec.config.parsing import parse_config


def resolve_config(name: str, raw_config: Mapping[str, Any]) -> FeatureSetConfig:
    """Return the feature set `name`, declared as `raw_config`, with its defaults filled in.

    Raises `ConfigError` with the message that dbt would show.
    """
    variables = {"tallyvec_feature_sets": {name: raw_config}}
    return parse_config(call_macro("_resolve_feature_set", name, variables=variables))


@cache
def get_option_defaults(section: str) -> Mapping[str, Any]:
    """Return the default of each option in `section` of `macros/config/_options.sql`. A required option has None."""
    return {key: option.get("default") for key, option in call_macro("_get_options", section).items()}
