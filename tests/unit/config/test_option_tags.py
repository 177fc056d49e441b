"""An option's tags in `_options.sql` alone decide the digest, a model's id, the refit, the pin and the inheritance."""

import subprocess
import sys
from dataclasses import MISSING, fields

import pytest

from support.unfitted import build_stored_model
from tallyvec.config import columns, feature_set
from tallyvec.config import macros as macro_loader
from tallyvec.config.comparison import PinMismatch, find_changed_options, find_pin_mismatches, is_same_fit
from tallyvec.config.macros import call_macro
from tallyvec.config.parsing import parse_config
from tallyvec.config.resolve import get_option_defaults, resolve_config
from tallyvec.config.upgrade import FORMAT_2_TAGS
from tallyvec.errors import ConfigError
from tallyvec.project.scaffold.pinned import build_raw_config

BASE = {"from": "rows", "entity": ["id"], "categorical": ["c"], "numeric": ["age"]}
WITH_NEW_OPTION = BASE | {"categorical": {"c": {"case": "fold"}}}


@pytest.fixture
def add_option(monkeypatch):
    """Return a function that adds the option `case` to the text of `_options.sql`, before the option `next_key`."""

    def clear_caches():
        macro_loader._load_macro.cache_clear()
        get_option_defaults.cache_clear()

    def add(next_key, **tags):
        files = dict(macro_loader._index_macro_files())
        definition = {"default": "keep", "kind": ["keep", "fold"], "example": "fold"} | tags
        anchor = f"'{next_key}': {{"
        assert files["_get_option_sections"].count(anchor) == 1
        files["_get_option_sections"] = files["_get_option_sections"].replace(anchor, f"'case': {definition}, {anchor}")
        monkeypatch.setattr(macro_loader, "_index_macro_files", lambda: files)
        clear_caches()

    yield add
    clear_caches()


def compute_digest(config):
    return call_macro("_compute_digest", config.stored)


def resolve_pinned_set(parent):
    raw_configs = {"parent": parent, "s": {"model": {"set": "parent", "version": 1}}}
    return call_macro("_resolve_feature_set", "s", variables={"tallyvec_feature_sets": raw_configs})


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, {"digest", "id", "refit", "pin", "inheritance"}),
        ({"stage": "fit"}, {"refit", "pin", "inheritance"}),
        ({"stage": "publish", "scope": "source"}, {"inheritance"}),
        ({"scope": "source"}, {"digest", "id", "refit", "inheritance"}),
        ({"scope": "set"}, {"digest", "id", "refit"}),
        ({"scope": "source", "in_model": False}, {"digest", "inheritance"}),
    ],
)
def test_a_new_option_of_a_counted_column_has_the_effects_of_its_tags(add_option, tags, expected):
    add_option("min_df", **tags)
    default = resolve_config("s", BASE)
    changed = resolve_config("s", WITH_NEW_OPTION)
    effects = {
        "digest": compute_digest(default) != compute_digest(changed),
        "id": build_stored_model(default).id != build_stored_model(changed).id,
        "refit": not is_same_fit(default, changed),
        "pin": bool(find_pin_mismatches(changed, default)),
        "inheritance": resolve_pinned_set(WITH_NEW_OPTION)["categorical"][0]["case"] == "fold",
    }
    assert {name for name, has_effect in effects.items() if has_effect} == expected
    assert ("case" in build_raw_config(changed, "")["categorical"]["c"]) == ("inheritance" in expected)


@pytest.mark.parametrize("has_tags", [True, False])
@pytest.mark.parametrize(
    ("next_key", "changed_raw_config", "path"),
    [
        ("min_df", WITH_NEW_OPTION, "categorical.c.case"),
        ("known_at", BASE | {"case": "fold"}, "case"),
        ("population", BASE | {"case": "fold"}, "case"),
    ],
)
def test_a_model_that_predates_an_option_has_its_default(add_option, next_key, changed_raw_config, path, has_tags):
    stored = resolve_config("s", BASE).stored
    older = parse_config({key: value for key, value in stored.items() if has_tags or key != "option_tags"})
    add_option(next_key)

    default = resolve_config("s", BASE)
    assert build_stored_model(default).id == build_stored_model(older).id
    assert is_same_fit(older, default)
    assert find_pin_mismatches(default, older) == []
    assert find_changed_options(older, default) == []

    changed = resolve_config("s", changed_raw_config)
    assert compute_digest(changed) != compute_digest(default)
    assert build_stored_model(changed).id != build_stored_model(older).id
    assert not is_same_fit(older, changed)
    assert find_pin_mismatches(changed, older) == [PinMismatch(path, "keep", "fold")]
    assert find_changed_options(older, changed)


def test_a_new_option_of_an_input_cannot_be_given_for_all_inputs(add_option):
    add_option("known_at")
    with pytest.raises(ConfigError, match="`case` describes the rows of one table"):
        resolve_config("s", {"entity": ["id"], "inputs": {"a": BASE}, "case": "fold"})


def test_the_options_of_format_2_keep_the_tags_that_decide_an_id():
    current_tags = call_macro("_get_option_tags")
    for section, options in FORMAT_2_TAGS.items():
        for key, frozen in options.items():
            current = current_tags[section][key]
            assert (current["stage"], current["in_model"]) == (frozen["stage"], frozen["in_model"]), (section, key)


COLUMN_FIELDS = {"name", "input", "column"}


@pytest.mark.parametrize(
    ("section", "config_class", "derived_fields", "unparsed_options"),
    [
        ("categorical", columns.CategoricalConfig, COLUMN_FIELDS, set()),
        ("attributes", columns.AttributeConfig, COLUMN_FIELDS, set()),
        ("numeric", columns.NumericConfig, COLUMN_FIELDS | {"base", "window", "is_aggregate"}, set()),
        ("keep", columns.PassthroughConfig, COLUMN_FIELDS, set()),
        ("aggregates", columns.AggregateConfig, COLUMN_FIELDS | {"base", "window", "kind"}, set()),
        ("pca", feature_set.PcaConfig, {"may_shrink"}, set()),
        ("select", feature_set.SelectConfig, set(), set()),
        ("input", feature_set.InputConfig, {"name", "reference", "needs_static", "widest_window"}, {"from"}),
        (
            "set",
            feature_set.FeatureSetConfig,
            {"name", "key", "collected_columns", "aggregates", "names", "has_label", "pin"}
            | {"tables", "output_sources", "grants", "stored"},
            {"model", "spine", "stats"},
        ),
    ],
)
def test_the_dataclass_fields_are_the_options(section, config_class, derived_fields, unparsed_options):
    options = call_macro("_get_option_tags")[section]
    option_fields = [field for field in fields(config_class) if field.name not in derived_fields]
    assert {field.name for field in option_fields} == options.keys() - unparsed_options
    for field in option_fields:
        default = field.default if field.default_factory is MISSING else field.default_factory()
        # Models that predate `known_in_advance` behave like neither of its values.
        if default is not MISSING and field.name != "known_in_advance":
            assert default == options[field.name]["default"], field.name


def test_reading_a_stored_configuration_imports_neither_jinja_nor_yaml():
    code = "import sys, tallyvec.config.comparison, tallyvec.config.parsing; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "tallyvec.config.upgrade" in modules
    assert {"jinja2", "yaml"}.isdisjoint(modules)
