"""A level matches the model's whichever reader and type it came through, and codes stay distinct."""

import io
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tallyvec.aggregation.values import NullValueMatcher
from tallyvec.config.resolve import resolve_config
from tallyvec.errors import ConfigError, TallyvecError
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.model import count_vectorizer, model_file
from tallyvec.model.encoded_levels import rename_levels, to_encoded_levels
from tallyvec.model.model import Model
from tallyvec.model.numbers import NumericEncoder
from tallyvec.model.serialization import StoredModel

TEXT_TYPES = {"": {}}
HOUR = timedelta(hours=1)


def fit_counts(name, levels, binary=False):
    counts = pa.table({"level": levels, "events": [1] * len(levels), "entities": [1] * len(levels)})
    encoder = count_vectorizer.fit_count_vectorizer(
        name, counts, len(levels), count_vectorizer.CountOptions(binary=binary)
    )
    return replace(encoder, input=f"collected_{name}"), counts


def build_config(raw_config):
    return resolve_config("s", {"entity": ["id"], "pca": False} | raw_config)


def build_model(levels, column_types=TEXT_TYPES, **options):
    encoder, counts = fit_counts("c", levels, options.get("binary", False))
    config = build_config({"from": "rows", "categorical": {"c": options}})
    return LoadedModel(StoredModel(Model([encoder]), config, {"c": counts}, len(levels), {}, column_types))


def score_values(model, *values):
    return model.transform_one([{"c": value} for value in values]).tolist()


@pytest.mark.parametrize(
    ("level", "value"),
    [
        ("True", True),
        ("FALSE", np.False_),
        ("true", "True"),
        ("10.0", 10),
        ("10.0", "10"),
        ("00501", 501),
        ("2.50", 2.5),
        ("2,5", Decimal("2.50")),
        ("1e-05", 0.00001),
        ("inf", float("inf")),
        ("1.1", float(np.float32(1.1))),
        ("1.10000002384186", np.float32(1.1)),
        ("1.10000002384186", "1.1"),
        ("0.333333333333333", 1 / 3),
        ("2026-01-02", datetime(2026, 1, 2)),
        ("2026-01-02 00:00:00", date(2026, 1, 2)),
        ("2026-01-02 04:00:00+01:00", datetime(2026, 1, 2, 3, tzinfo=UTC)),
        ("2026-01-02 03:00:00", pd.Timestamp("2026-01-02 04:00", tz=ZoneInfo("Europe/Berlin"))),
        ("2026-01-02 03:00:00", "2026-01-02T04:00:00.000000+0100"),
        ("03:04:05.5", time(3, 4, 5, 500_000)),
        ("1 days 01:00:00", 25 * HOUR),
        ("2 days", np.timedelta64(48 * 3600 * 10**9, "ns")),
        ("-1 days +23:00:00", -HOUR),
        ("1 day, 1:00:00", "25:00:00"),
        ("INTERVAL '-1 01:00:00' DAY TO SECOND", -25 * HOUR),
        ("tea", b"tea"),
        ("Z\u00fcrich", "Zu\u0308rich"),
        ("NULL_VALUE", ""),
    ],
)
def test_another_notation_of_a_value_matches(level, value):
    assert score_values(build_model([level, "other"]), value) == [1, 0]


@pytest.mark.parametrize(
    ("level", "value"),
    [
        ("00501", "501"),
        ("501", "00501"),
        ("250.1", "250.10"),
        ("250", "250.0"),
        ("1,234", 1.234),
        ("1", True),
        ("a", "A"),
        ("a", " a"),
        ("9007199254740992", 9007199254740993),
        ("1.1", 1.1000001),
        ("2026-01-02", datetime(2026, 1, 2, 0, 0, 1)),
    ],
)
def test_another_value_or_code_is_unseen(level, value):
    assert score_values(build_model([level, "other"]), value) == [0, 0]


@pytest.mark.parametrize(
    ("levels", "value"),
    [
        (["00501", "501"], 501),
        (["250.10", "250.1"], 250.1),
        (["TRUE", "True"], True),
        (["9007199254740992", "9007199254740993"], float(2**53)),
    ],
)
def test_a_parsed_value_that_could_be_two_levels_is_rejected(levels, value):
    model = build_model(levels)
    assert score_values(model, levels[0], levels[1], levels[1]) == [1, 2]
    with pytest.raises(TallyvecError, match=f"could be the model's level .*{levels[0]}.*Read the column as text"):
        score_values(model, value)


def test_a_prefix_of_a_number_is_rejected_where_codes_have_leading_zeros():
    with pytest.raises(TallyvecError, match="lost any leading zero, as in '005'"):
        score_values(build_model(["005", "501"], prefix=3), 501)
    assert score_values(build_model(["100", "501"], prefix=3), 50123) == [0, 1]


def test_text_matches_by_value_where_the_fit_read_numbers():
    assert score_values(build_model(["1", "2.5"], {"": {"c": "double"}}), "1.0", "2.50", "2.5") == [1, 2]


def test_spellings_of_one_level_count_as_one():
    assert score_values(build_model(["10", "20"]), "10", "10.0", "20.0") == [2, 1]
    assert score_values(build_model(["10", "20"], binary=True), "10", "10.0", "20.0") == [1, 1]


def test_an_older_model_keeps_its_hexadecimal_levels():
    model = build_model(["746561", "6A616D"], column_types=None)
    assert score_values(model, b"tea", "tea", b"jam") == [2, 1]
    assert score_values(build_model(["31", "32"], column_types=None), "1", b"2") == [0, 1]


def test_levels_that_a_reader_lost_or_that_look_alike_are_logged(caplog):
    model = build_model(["NA", "FR"])
    text = "id,c\n1,NA\n2,FR\n3,\n"
    model.transform(pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""]))
    assert not caplog.text
    model.transform(pd.read_csv(io.StringIO(text)))
    assert "has the level 'NA', which pandas reads as null" in caplog.text
    fit_counts("city", ["Z\u00fcrich", "Zu\u0308rich"])
    assert r"differ in their Unicode form: 'Z\xfcrich' and 'Zu\u0308rich'" in caplog.text


def test_renamed_levels_are_merged_or_dropped():
    renamed = rename_levels(
        to_encoded_levels(pa.array([["10", "10.0", ""], ["20.0"]])), {"10.0": "10", "20.0": "20", "": None}
    )
    assert renamed.levels.to_pylist() == ["10", "20"]
    assert renamed.codes.tolist() == [0, 0, 1]
    assert renamed.row_indices.tolist() == [0, 0, 1]


def test_nested_lists_are_flattened():
    assert NullValueMatcher([]).to_levels("[Salsa, [Rice, ['a]', Cheese]]]", ",") == ["Salsa", "Rice", "a]", "Cheese"]
    assert NullValueMatcher([]).to_levels("[a], [b]", ",") == ["[a]", "[b]"]


def test_a_duration_is_its_seconds_only_where_the_fit_read_durations(tmp_path):
    config = build_config({"from": "rows", "sum": ["wait"], "numeric": ["sum_wait"]})
    encoder = NumericEncoder(column="sum_wait", input="sum_wait", fill=0.0, mean=0.0, stddev=1.0, has_flag=False)
    stored = StoredModel(Model([encoder]), config, {}, 1, {}, {"": {"wait": "interval day to second"}})
    model_file.save_model_file(stored, tmp_path / "model.tvec")
    rows = pd.DataFrame({"id": 1, "wait": [HOUR, HOUR / 2, None]})
    model = LoadedModel(model_file.load_model_file(tmp_path / "model.tvec"))
    assert model.transform(rows).features.toarray().tolist() == [[5400]]
    for column_types in (None, {"": {"wait": "bigint"}}):
        with pytest.raises(TallyvecError, match="but needs a number"):
            LoadedModel(replace(stored, column_types=column_types)).transform(rows)


@pytest.mark.parametrize("population", [None, "a"])
def test_an_input_whose_keys_match_no_entity_is_rejected(population):
    inputs = {name: {"from": name, "categorical": ["c"]} for name in "ab"}
    encoders, counts = zip(*(fit_counts(name, ["x"]) for name in ("a_c", "b_c")), strict=True)
    config = build_config({"inputs": inputs, "population": population})
    model = LoadedModel(StoredModel(Model(list(encoders)), config, dict(zip(("a_c", "b_c"), counts, strict=True)), 1))
    rows = [{"id": 1, "c": "x"}]
    assert model.transform({"a": rows, "b": [{"id": "1.0", "c": "x"}]}).features.toarray().tolist() == [[1, 1]]
    assert model.transform({"a": rows, "b": []}).features.toarray().tolist() == [[1, 0]]
    with pytest.raises(TallyvecError, match=r'no key of the input `.` matches one of the input `.`.*"P-1"'):
        model.transform({"a": rows, "b": [{"id": "P-1", "c": "x"}]})


def test_a_pinned_set_with_new_rows_names_the_table_of_each_input(macros):
    inputs = {name: {"from": f"old_{name}", "categorical": ["c"]} for name in "ab"}

    def resolve_sources(pinned_inputs, **owner_inputs):
        sets = {
            "training": {"entity": ["id"], "inputs": inputs | owner_inputs},
            "s": {"model": {"set": "training", "version": 1}, "inputs": pinned_inputs},
        }
        return [table["from"] for table in macros("_resolve_feature_set", "s", sets=sets)["inputs"].values()]

    assert resolve_sources({}) == ["old_a", "old_b"]
    assert resolve_sources({"a": {"from": "new_a"}, "b": {"from": "old_b"}}) == ["new_a", "old_b"]
    assert resolve_sources({"a": {"from": "new_a"}}, b=inputs["b"] | {"static": True}) == ["new_a", "old_b"]
    with pytest.raises(ConfigError, match="no `from` for the input `b`, and so would read the rows that `training`"):
        resolve_sources({"a": {"from": "new_a"}})
