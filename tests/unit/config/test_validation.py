"""The macros that validate a configuration, under bare Jinja2."""

import pytest
import yaml

from tallyvec.config.macros import call_macro
from tallyvec.errors import ConfigError, TallyvecError
from tallyvec.project.scaffold.init import check_set_name

VALID = {"from": "stg", "entity": ["id"], "categorical": ["c"]}
NAMED = {"from": None, "categorical": None, "inputs": {"a": VALID}}
TARGET = {"time": "t", "attributes": {"a": "target"}}


@pytest.mark.parametrize(
    "change, message",
    [
        ({"categoricals": ["c"]}, r"unknown key `categoricals`.*Example: categorical: \[diagnosis"),
        ({"entity": None}, r"`entity` is missing. Example: entity: \[member_id\]"),
        ({"sum": {"paid": 1}}, "`sum` must be a list of column names, not {'paid': 1}"),
        ({"categorical": [2020]}, "`categorical` must be a list of column names"),
        ({"categorical": {"c": {"mindf": 2}}}, "column `c`: unknown key `mindf`.*Example: min_df: 5"),
        ({"categorical": {"c": {"min_df": True}}}, "`min_df` must be a whole number from 1, or a share"),
        ({"categorical": {"c": 5}}, "column `c`: must be a mapping, not 5"),
        ({"categorical": ["c", "C"]}, "`c` stands twice"),
        ({"categorical": []}, "nothing to put in a vector"),
        ({"attributes": {"a": "hash"}}, "`encoding` must be one of onehot, index"),
        ({"attributes": {"a": "target"}}, "target encoding and selection by label need `label`"),
        ({"label": "c"}, "`c` comes from the entity key or the label"),
        ({"label": "y", "count": ["Y"], "numeric": ["count_y"]}, "`count_Y` comes from the entity key or the label"),
        ({"label": "y", "select": {"top": 5, "by": "label"}}, "would leak the test labels without `fit_where`"),
        ({"label": "y", "label_rule": "last"}, "need `time`"),
        ({"pca": {"components": 1.5}}, "in `pca`, `components` must be"),
        ({"pca": 50}, "`pca` must be a mapping, or false"),
        ({"null_values": [False]}, "each in quotes"),
        ({"null_values": yaml.safe_load("[010]")}, "each in quotes .without them, YAML reads 010 as 8"),
        ({"null_values": yaml.safe_load("[000]")}, "each in quotes"),
        ({"null_values": yaml.safe_load("[99:59]")}, "each in quotes"),
        ({"time": "t", "time_zone": "BST"}, "`time_zone` must be UTC, a name of the form Region/City"),
        ({"time": "t", "time_zone": "Europe/Berln"}, "`time_zone` must be"),
        ({"time": "t", "time_zone": yaml.safe_load("+5:30")}, "an offset in quotes"),
        ({"time_zone": "UTC"}, "`time_zone` need `time`"),
        ({"time": "t", "static": True}, "both `time` and `static: true`"),
        ({"spine": {"from": "x"}}, "the table in `from` has no `time`.* cutoff of `spine`.*`static: true`"),
        ({"days_since": ["born"], "as_of": "2026-01-01"}, "has no `time`.* cutoff of `as_of`"),
        ({"time": "t", "as_of": "2026-01-01", "inputs": {"a": VALID}}, "the input `a` has no `time`"),
        ({"time": "t", "spine": {"from": "x"}, "inputs": {"a": {"from": "y", "sum": "n"}}}, "`a` has no `time`"),
        ({"time": "t", "days_since": {"due": {"known": True}}}, "column `due`: unknown key.*known_in_advance: true"),
        ({"from": {"source": "raw"}}, "`from` must be a model's name, or {source: raw, table: claims}"),
        ({"time": "t", "windows": ["1y"]}, "`windows` must be a list of spans"),
        ({"time": "t", "as_of": "01/02/2026"}, "`as_of` must be a date or time in ISO form"),
        ({"time": "t", "as_of": "2026-02-30"}, "`as_of` must be a date or time in ISO form"),
        ({"time": "t", "as_of": "2026-01-01", "spine": {"from": "x"}}, "both give the cutoff"),
        *(
            ({"time": "t", "time_format": pattern}, f'would misread.*Use time_format: "{spark_pattern}"')
            for pattern, spark_pattern in [
                ("dd/mm/yyyy", "dd/MM/yyyy"),
                ("DD/MM/YYYY", "dd/MM/yyyy"),
                ("%d/%m/%Y", "dd/MM/yyyy"),
                ("%Y-%m-%dT%H:%M:%S", "yyyy-MM-dd'T'HH:mm:ss"),
                ("m/d/yy h:mm", "M/d/yy H:mm"),
                ("YYYY-MM-dd HH:MM:SS", "yyyy-MM-dd HH:mm:ss"),
                ("DD-MON-YYYY HH24:MI", "dd-MMM-yyyy HH:mm"),
                ("yyyymmddhhmmss", "yyyyMMddHHmmss"),
            ]
        ),
        ({"time": "t", "time_format": "M/d"}, "would misread"),
        ({"time": "t", "time_format": "epoch"}, "would misread.*epoch_millis"),
        (TARGET | {"spine": {"from": "x", "label": "y"}}, "would leak later labels into earlier rows.*`fit_where`"),
        ({"time": "t", "attributes": ["y"], "spine": {"from": "stg", "label": "y"}}, "`y` comes from .* the label"),
        ({"keep": ["label"], "label": "y"}, "the label and the kept column `label` would both be"),
        ({"categorical": {"c": {"aggregate": "max"}}}, "`aggregate` needs `value`"),
        ({"categorical": {"c": {"half_life": "60d"}}}, "`half_life` and `aggregate: last` need `time`"),
        ({"categorical": {"c": {"half_life": "all"}}}, "`half_life` must be a span"),
        ({"categorical": {"c": {"value": "n", "binary": True}}}, "`binary` would discard"),
        ({"categorical": {"c": {"levels": ["a", "a"]}}}, "`levels` must be a list of different texts"),
        ({"categorical": {"c": {"levels": [250.10]}}}, "each in quotes"),
        *(
            ({"categorical": {"c": {"levels": yaml.safe_load(levels)}}}, "each in quotes .without them, YAML reads 010")
            for levels in ["[010]", "[a, 000]", "[1:30]", "[01, 02]"]
        ),
        ({"categorical": {"c": {"levels": ["a"], "min_df": 2}}}, "`levels` gives the vocabulary"),
        ({"categorical": {"c": {"value": "y"}}, "label": "y"}, "`c` comes from .* the label"),
        ({"categorical": {"d": {"columns": ["c", "y"]}}, "label": "y"}, "`d` comes from .* the label"),
        ({"mean": ["y"], "numeric": ["mean_y"], "label": "y"}, "`mean_y` comes from .* the label"),
        ({"recency": True}, "`recency`, .* need `time`"),
        ({"days_since": ["born"]}, "`days_since` needs a cutoff"),
        ({"from": None}, "`from` is missing, and so are `inputs`"),
        ({"from": None, "inputs": {"a": VALID}}, "`categorical` describes the rows of one table. Move it"),
        ({"inputs": {"spine": VALID}}, "`spine` cannot name an input"),
        ({"inputs": {"a": VALID | {"windows": ["1d"]}}}, "in the input `a`, unknown key `windows`"),
        ({"inputs": {"a": VALID | {"entity": ["x", "y"]}}}, "in the input `a`, `entity` must have a column for each"),
        ({"time": "t", "inputs": {"a": VALID | {"attributes": {"p": {"rule": "last"}}}}}, "input `a`, .* need `time`"),
        ({"label": "y", "inputs": {"a": VALID | {"label": "z"}}}, "`label` in more than one place"),
        ({"label": "y", "inputs": {"a": VALID | {"attributes": ["y"]}}}, "`a_y` comes from .* the label"),
        ({"categorical": ["a_c"], "inputs": {"a": VALID}}, "`a_c` stands twice"),
        ({"inputs": {"a": VALID}, "population": "b"}, "`population` must name one of `inputs`"),
        (NAMED | {"numeric": ["id"]}, "`id` is no column of an input"),
        (NAMED | {"keep": ["cutoff"]}, "`cutoff` is no column of an input"),
        (NAMED | {"keep": ["region"]}, "`region` is no column of an input.*Example: a_region"),
        ({"model": {"set": "other"}}, "in `model`, `version` is missing"),
    ],
)
def test_an_invalid_option_is_named_with_an_example(macros, change, message):
    with pytest.raises(ConfigError, match=message):
        macros("_resolve_feature_set", "s", sets={"s": VALID | change})


@pytest.mark.parametrize(
    "pattern",
    [
        "M/d/yyyy h:mm a",
        "d MMMM yyyy",
        "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        "yyyyDDD",
        "yyyy-MM",
        "EEE, d MMM yy 'at' H'h'mm",
    ],
)
def test_a_valid_time_format_is_accepted(macros, pattern):
    assert (
        macros("_resolve_feature_set", "s", sets={"s": VALID | {"time": "t", "time_format": pattern}})["time_format"]
        == pattern
    )


def test_numbers_that_yaml_keeps_as_written_need_no_quotes(macros):
    resolved = macros("_resolve_feature_set", "s", sets={"s": VALID | {"null_values": [-999, -1, 9999, 99.9, "010"]}})
    assert resolved["null_values"] == ["-999", "-1", "9999", "99.9", "010"]
    resolved = macros("_resolve_feature_set", "s", sets={"s": VALID | {"categorical": {"c": {"levels": [-1, "010"]}}}})
    assert resolved["categorical"][0]["levels"] == ["-1", "010"]


@pytest.mark.parametrize(
    "change",
    [
        {"inputs": {"a": VALID}},
        {"as_of": "2026-01-01", "inputs": {"a": VALID | {"static": True}}},
        {"as_of": "2026-01-01", "population": "a", "inputs": {"a": {"from": "people", "label": "y", "keep": "z"}}},
        {"time": None, "static": True, "spine": {"from": "x"}},
    ],
)
def test_an_input_with_no_time_is_accepted_where_it_cannot_leak(macros, change):
    assert macros("_resolve_feature_set", "s", sets={"s": VALID | {"time": "t"} | change})["name"] == "s"


def test_the_var_tallyvec_as_of_needs_static_too():
    sets = {"s": VALID | {"time": "t", "inputs": {"a": VALID}}}
    with pytest.raises(ConfigError, match=r"the input `a` has no `time`.*`tallyvec_as_of`"):
        call_macro(
            "_resolve_feature_set", "s", variables={"tallyvec_feature_sets": sets, "tallyvec_as_of": "2026-01-01"}
        )


@pytest.mark.parametrize("name", ["Members", "a__b", "a_", "1a", "a" * 61])
def test_init_and_the_macros_reject_the_same_names(macros, name):
    with pytest.raises(ConfigError, match="up to 60 lowercase"):
        macros("_resolve_feature_set", name, sets={name: VALID})
    with pytest.raises(TallyvecError, match="up to 60 lowercase"):
        check_set_name(name)


def test_a_name_collision_describes_both_columns(macros):
    resolved = macros("_resolve_feature_set", "s", sets={"s": VALID | {"entity": ["Level"]}})
    with pytest.raises(ConfigError, match="the entity column `Level` and tallyvec's own column `level`"):
        macros("_check_column_names", resolved, "entity_levels", [], ["level"])
