"""Dates, time zones and `days_since` at a cutoff, in SQL and in Python scoring."""

import re
from datetime import date, datetime

import pytest

from support.project import SparkProject
from support.unfitted import build_unfitted_model
from tallyvec.warehouse import views

# The clocks of New York go back on 1 November 2026.
DAYS = """select 1 as id, string(id) as c, date '2026-10-24' + int(id) as day, string(day) as text,
    date_format(day, 'M/d/yyyy') as american, datediff(day, date '1899-12-30') as excel,
    datediff(day, date '1960-01-01') as sas, cast(day as timestamp_ntz) as midnight,
    timestamp '2026-01-01 00:00:00Z' as long_ago, date_format(day, 'yyyy-MM') as month
from range(12)"""
LAST_WEEK = {"categorical": ["c"], "windows": ["7d"], "as_of": "2026-11-03 08:00", "pca": False}
SEVEN_WHOLE_DAYS = ["3", "4", "5", "6", "7", "8", "9"]
SPINE = {"as_of": None, "spine": {"from": "spine"}}
SETS = {
    "typed": (LAST_WEEK | {"time": "day"}, SEVEN_WHOLE_DAYS),
    "american": (LAST_WEEK | {"time": "american", "time_format": "M/d/yyyy"}, SEVEN_WHOLE_DAYS),
    "excel": (LAST_WEEK | {"time": "excel", "time_format": "excel_days"}, SEVEN_WHOLE_DAYS),
    "zoned": (LAST_WEEK | SPINE | {"time": "text", "time_zone": "America/New_York"}, SEVEN_WHOLE_DAYS),
    "known": (
        LAST_WEEK | {"time": "long_ago", "known_at": "sas", "time_format": "sas_days", "windows": ["365d"]},
        [str(index) for index in range(10)],
    ),
    "monthly": (
        LAST_WEEK | {"time": "month", "time_format": "yyyy-MM", "windows": ["365d"]},
        [str(index) for index in range(8)],
    ),
    "midnight": (LAST_WEEK | {"time": "midnight"}, ["10", "4", "5", "6", "7", "8", "9"]),
    "repeated": (LAST_WEEK | {"time": "day", "as_of": "2026-11-03 00:00:00.000001"}, ["10", *SEVEN_WHOLE_DAYS[1:]]),
}
ACCOUNTS = {
    "from": "accounts",
    "static": True,
    "spine": {"from": "account_spine"},
    "days_since": {"closed": {}, "due": {"known_in_advance": True}},
    "numeric": ["days_since_closed", "days_since_due"],
    "pca": False,
}


@pytest.fixture(scope="module")
def project(module_project):
    module_project.create_table("rows", DAYS)
    module_project.create_table("spine", "select 1 as id, '2026-11-03 08:00' as cutoff")
    module_project.create_table(
        "accounts", "select id % 3 as id, date '2026-02-28' + int(id) as closed, closed as due from range(4)"
    )
    module_project.create_table("account_spine", "select id, date '2026-03-01' as cutoff from range(3)")
    module_project.build(["collected"], accounts=ACCOUNTS, **{name: config for name, (config, _) in SETS.items()})
    return module_project


@pytest.mark.parametrize("name", SETS)
def test_a_date_counts_once_its_day_has_ended(project, name):
    config, expected = SETS[name]
    (row,) = project.read_rows(f"{name}__collected")
    column = f"collected_c_{config['windows'][0]}"
    assert row[column] == expected

    cutoff_arguments = {"spine": project.read_arrow("spine")} if "spine" in config else {"as_of": config["as_of"]}
    model = build_unfitted_model(config | {"categorical": [], "sum": ["c"], "numeric": ["sum_c"]})
    entities = model.transform(project.read_arrow("rows"), **cutoff_arguments).entities
    assert entities[f"sum_c_{config['windows'][0]}"].tolist() == [sum(map(int, expected))]
    if "spine" in config:
        assert row.cutoff == entities.cutoff[0] == datetime(2026, 11, 3, 8)


def test_a_date_after_the_cutoff_is_null_unless_it_is_known_in_advance(project):
    rows = project.read_rows("accounts__collected", "id")
    assert [(row.days_since_closed, row.days_since_due) for row in rows] == [(1, -2), (None, 0), (None, -1)]
    assert views.read_view_metadata(project.spark, f"{project.schema}.accounts__collected")["dates_after_cutoff"] == {
        "days_since_closed": 3
    }


def test_times_that_could_pass_the_cutoff_stop_the_build(engine):
    project = SparkProject(*engine)
    row = "1 as id, 'a' as c, '2026-07-01 12:00:00 BST' as british, 46027 as serial"
    project.create_table("rows", f"select {row}")
    errors = project.get_build_errors(
        british={"categorical": ["c"], "time": "british", "time_format": "yyyy-MM-dd HH:mm:ss z"},
        serial={"categorical": ["c"], "time": "serial"},
    )
    assert re.search('"2026-07-01 12:00:00 BST", .*zone name is ambiguous', errors["british"])
    assert re.search('"46027", .*excel_days.*sas_days', errors["serial"])


def test_dates_that_meet_timestamps_outside_utc_need_a_time_zone(engine):
    project = SparkProject(*engine)
    # In Tokyo, the second event is at 05:00 on the day of the cutoff.
    events = "select 1 as id, string(id) as c, timestamp '2026-02-28 10:00:00Z' + id * interval 10 hours as t"
    project.create_table("rows", f"{events} from range(2)")
    project.create_table("spine", [(1, date(2026, 3, 1))], "id int, cutoff date")
    timed_config = {"categorical": ["c"], "time": "t"}
    project.declare_sets(
        ["collected"],
        spined=timed_config | {"spine": {"from": "spine"}},
        bare=timed_config | {"as_of": "2026-03-01"},
        zoned=timed_config | {"spine": {"from": "spine"}, "time_zone": "Asia/Tokyo"},
        offset=timed_config | {"as_of": "2026-03-01T00:00+09:00"},
    )
    compiled = {result.node.name: result.node.compiled_code for result in project.run_dbt("compile")}
    session = project.spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    rows = {name.removesuffix("__collected"): session.sql(sql).first() for name, sql in compiled.items()}
    for name, subject in [("spined", "the column `spine_cutoff`"), ("bare", "`as_of`")]:
        assert re.match(f"{subject} has no time zone.* `t` .*time_zone: Asia/Tokyo", rows[name]["_problem"])
    for name in ("zoned", "offset"):
        assert (rows[name]["_problem"], rows[name].collected_c) == (None, ["0"])
