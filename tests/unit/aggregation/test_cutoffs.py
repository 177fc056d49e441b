"""Time zones, dates and inputs with no time, as scoring without Spark reads them."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from support.unfitted import build_stored_model, build_unfitted_model, resolve_test_config
from tallyvec.aggregation.time_parsing import Period, get_period, parse_time
from tallyvec.aggregation.time_zones import ZONE_ABBREVIATIONS
from tallyvec.aggregation.values import ValueParseError
from tallyvec.config.parsing import parse_config
from tallyvec.errors import TallyvecError
from tallyvec.job.pinning import check_pin_compatibility, match_to_pinned_model
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.project.scaffold.pinned import build_raw_config

COUNTED = {"time": "t", "numeric": ["events"]}
DUE = {"time": "t", "days_since": ["due"], "numeric": ["days_since_due"]}
KNOWN_DUE = DUE | {"days_since": {"due": {"known_in_advance": True}}}
DUE_ROWS = [{"id": 1, "t": "2026-01-01", "due": "2026-03-04"}]


def get_microseconds(text):
    return pd.Timestamp(text).value // 1000


@pytest.mark.parametrize(
    "value, pattern, expected, period",
    [
        (46027, "excel_days", "2026-01-05", Period.DAY),
        ("46027,333333333", "excel_days", "2026-01-05 08:00", Period.INSTANT),
        (61.0, "excel_days", "1900-03-01", Period.DAY),
        (-1, "sas_days", "1959-12-31", Period.DAY),
        ("24111", "sas_days", "2026-01-05", Period.DAY),
        (1767571200, "epoch_seconds", "2026-01-05", Period.INSTANT),
        ("2026-01-05 00", None, "2026-01-05", Period.INSTANT),
        ("5 Jan 2026", None, "2026-01-05", Period.DAY),
        ("202601050000", "yyyyMMddHHmm", "2026-01-05", Period.INSTANT),
        ("2026-01-05", "M/d/yyyy H:mm", "2026-01-05", Period.DAY),
        ("1/5/2026", "M/d/yyyy[ H:mm]", "2026-01-05", Period.DAY),
        ("2026-01", "yyyy-MM", "2026-01-01", Period.MONTH),
        ("2026-07-01 12:00 PST", "yyyy-MM-dd HH:mm z", "2026-07-01 20:00", Period.INSTANT),
    ],
)
def test_a_value_gives_its_time_and_period(value, pattern, expected, period):
    assert (parse_time(value, pattern), get_period(value, pattern)) == (get_microseconds(expected), period)


@pytest.mark.parametrize(
    "value, pattern, message",
    [
        ("2026-07-01 12:00:00 BST", "yyyy-MM-dd HH:mm:ss z", "zone name is ambiguous"),
        (46027, None, "excel_days .* sas_days"),
        (60, "excel_days", "does not fit"),
    ],
)
def test_a_value_with_several_meanings_is_rejected(value, pattern, message):
    with pytest.raises(ValueParseError, match=message):
        parse_time(value, pattern)


def test_the_macros_know_the_same_zone_abbreviations(macros):
    pairs = re.findall(r"'([A-Z]+)', '([+-]\d\d):00'", macros("_replace_zone_abbreviation", "v"))
    assert {name: int(hours) for name, hours in pairs} == ZONE_ABBREVIATIONS


@pytest.mark.parametrize("null_values", [[], ["9999-12-31"]])
@pytest.mark.parametrize("has_zone", [False, True])
def test_time_zone_applies_only_to_times_that_have_none(macros, has_zone, null_values):
    model = build_unfitted_model(COUNTED | {"time_zone": "Asia/Tokyo", "null_values": null_values})
    times = [datetime(2026, 3, 1) + timedelta(hours=hours) for hours in range(24)]
    if has_zone:
        times = [time.replace(tzinfo=ZoneInfo("Asia/Tokyo")).astimezone(ZoneInfo("Europe/Paris")) for time in times]
    rows = [{"id": 1, "t": time} for time in times]
    frames = [rows, pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)]
    frames += [pd.DataFrame(rows).astype({"t": "category"}), pd.DataFrame(rows).astype({"t": str})]
    for frame in frames:
        for as_of in ("2026-03-01 10:00", datetime(2026, 3, 1, 1, tzinfo=UTC)):
            assert model.transform(frame, as_of=as_of).entities.events.tolist() == [10]


@pytest.mark.parametrize("day", [date(2026, 3, 1), "2026-03-01", 20260301])
def test_a_date_counts_once_its_day_has_ended(macros, day):
    model = build_unfitted_model(COUNTED)
    cutoffs = ["2026-03-01 08:00", "2026-03-01 23:59:59.999999", "2026-03-02"]
    assert [model.transform_one([{"t": day}], as_of=as_of)[0] for as_of in cutoffs] == [0, 0, 1]


@pytest.mark.parametrize("fitted_types, expected", [({}, 1), ({"t": "date"}, 1), ({"t": "timestamp_ntz"}, 2)])
def test_dates_that_pandas_holds_as_timestamps_stay_dates(macros, fitted_types, expected):
    model = LoadedModel(replace(build_stored_model(resolve_test_config(COUNTED)), column_types={"": fitted_types}))
    frame = pd.DataFrame({"id": 1, "t": pd.to_datetime(["2026-02-28", "2026-03-01", None])})
    for rows in (frame, frame.to_dict("records")):
        assert model.transform(rows, as_of="2026-03-01 08:00").entities.events.tolist() == [expected]
    hourly = pd.DataFrame({"id": 1, "t": pd.to_datetime(["2026-02-28 23:00", "2026-03-01 00:00"])})
    assert model.transform(hourly, as_of="2026-03-01 08:00").entities.events.tolist() == [2]


def test_a_later_date_is_null_unless_it_is_known_in_advance(macros):
    scored = [build_unfitted_model(config).transform(DUE_ROWS, "2026-03-01") for config in (DUE, KNOWN_DUE)]
    assert scored[0].entities.days_since_due.isna().all()
    assert scored[1].entities.days_since_due.tolist() == [-3]
    with pytest.raises(TallyvecError, match=r"days_since_due\.known_in_advance: the model has true"):
        check_pin_compatibility(resolve_test_config(DUE | {"model": 1}), resolve_test_config(KNOWN_DUE))


def test_a_two_digit_year_after_the_cutoff_is_null_with_a_warning(caplog):
    model = build_unfitted_model(DUE | {"time_format": "dd/MM/yy"})
    rows = [{"id": key, "t": "01/01/26", "due": due} for key, due in enumerate(["01/02/26", "1955-02-01", "01/02/55"])]
    expected = [28, (date(2026, 3, 1) - date(1955, 2, 1)).days]
    assert model.transform(rows[:2], "2026-03-01").entities.days_since_due.tolist() == expected
    assert "1969 to 2068" not in caplog.text
    assert model.transform(rows, "2026-03-01").entities.days_since_due.isna().tolist() == [False, False, True]
    assert "1 dates after the cutoff count as null. `yy` in `time_format` is from 1969 to 2068" in caplog.text


def test_a_model_stored_before_these_options_keeps_its_id_and_vectors(macros):
    def remove_new_keys(value):
        if isinstance(value, dict):
            new_keys = ("static", "needs_static", "time_zone", "known_in_advance", "option_tags")
            return {key: remove_new_keys(item) for key, item in value.items() if key not in new_keys}
        return list(map(remove_new_keys, value)) if isinstance(value, list) else value

    current_config = resolve_test_config(DUE)
    stored = build_stored_model(parse_config(remove_new_keys(current_config.stored)))
    assert stored.id == build_stored_model(current_config).id
    assert LoadedModel(stored).transform_one(DUE_ROWS, as_of="2026-03-01").tolist() == [-3]
    assert build_raw_config(stored.config, "")["days_since"] == KNOWN_DUE["days_since"]
    for config in (DUE, KNOWN_DUE):
        check_pin_compatibility(resolve_test_config(config | {"model": 1}), stored.config)
    pinned_config = resolve_test_config(DUE | {"model": 1})
    tables = SimpleNamespace(config=pinned_config, metadata={"dates_after_cutoff": {"days_since_due": 1}})
    with pytest.raises(TallyvecError, match=r"keep its vectors with days_since: {due: {known_in_advance: true}}"):
        match_to_pinned_model(tables, stored)


def test_an_input_with_no_time_needs_static_at_a_cutoff_in_the_past(macros):
    orders = {"from": "orders", "numeric": ["amount"]}
    undeclared = build_unfitted_model(COUNTED | {"inputs": {"orders": orders}})
    static = build_unfitted_model(COUNTED | {"inputs": {"orders": orders | {"static": True}}})
    frames = {"": [{"id": 1, "t": "2026-01-01"}, {"id": 1, "t": "2026-03-01"}], "orders": [{"id": 1, "amount": 5}]}
    assert undeclared.id == static.id
    assert undeclared.transform(frames, as_of="2026-04-01").features.toarray().tolist() == [[2, 5]]
    assert static.transform(frames, as_of="2026-02-01").features.toarray().tolist() == [[1, 5]]
    with pytest.raises(TallyvecError, match=r"the input `orders` has no `time`.*`static: true`"):
        undeclared.transform(frames, as_of="2026-02-01")
