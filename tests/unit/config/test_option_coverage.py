"""The tests that hold SQL and Python equal, and `init --model`, cover every option of the macros."""

import pytest

from support.edge_case_sets import CONFIGS
from support.random_sets import SEEDS, build_seeded_config
from tallyvec.config.comparison import find_pin_mismatches
from tallyvec.config.resolve import get_option_defaults, resolve_config
from tallyvec.project.scaffold.pinned import build_raw_config

RAW_CONFIGS = [*map(build_seeded_config, SEEDS), *CONFIGS.values()]


def list_raw_sections(section):
    """Return every mapping in `RAW_CONFIGS` that can hold options of `section`."""
    tables = RAW_CONFIGS + [table for config in RAW_CONFIGS for table in config.get("inputs", {}).values()]
    if section == "set":
        return tables
    return [column for table in tables if isinstance(table.get(section), dict) for column in table[section].values()]


@pytest.mark.parametrize("section", ["set", "categorical", "attributes", "numeric", "keep", "days_since"])
def test_each_option_that_scoring_reads_is_tested_in_sql_and_in_python(macros, section):
    """This fails when an option of the aggregation, or a value that one allows, is in no test of both sides."""
    scoring_options = {
        key: option
        for key, option in macros("_get_options", section).items()
        if option.get("stage", "aggregate") == "aggregate" and option.get("in_model", True)
    }
    assert scoring_options
    for key, option in scoring_options.items():
        default = option.get("default")
        tested_values = [values[key] for values in list_raw_sections(section) if values.get(key, default) != default]
        assert tested_values, key
        if isinstance(option["kind"], list) and key != "decimal":
            assert {*tested_values, default} == set(option["kind"]), key


@pytest.mark.parametrize("raw_config", RAW_CONFIGS)
def test_init_writes_a_configuration_that_matches_the_model(raw_config):
    raw_config = {"entity": ["id"]} | raw_config
    if "spine" in raw_config:
        # `init` does not write a spine's own features.
        raw_config["spine"] = {"from": "spine", "label": "y"}
    model_config = resolve_config("s", raw_config)

    written = {name: build_raw_config(model_config, name) | {"from": "rows"} for name in model_config.event_inputs}
    input_keys = get_option_defaults("input")
    if "" in written:
        pinned_config = written[""]
    else:
        pinned_config = {key: value for key, value in written["buys"].items() if key not in input_keys}
        pinned_config["entity"] = ["id"]
        pinned_config["inputs"] = {
            name: {key: value for key, value in options.items() if key in input_keys}
            for name, options in written.items()
        }
    pinned_config["model"] = {"file": "m.tvec"}
    assert find_pin_mismatches(resolve_config("s", pinned_config), model_config) == []
