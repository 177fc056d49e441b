"""Windows, cutoffs and spines, against counting by brute force."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np

AS_OF = datetime(2026, 3, 29, 1, 30, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
WINDOWS = {"12h": timedelta(hours=12), "30d": timedelta(days=30), "all": timedelta(days=9999)}
COLUMNS = "id long, c string, paid int, t timestamp, known timestamp, plan string, y int"
SET = {"categorical": ["c"], "sum": ["paid"], "time": "t", "known_at": "known", "windows": list(WINDOWS)}


def generate_events(seed, row_count=400):
    """Return events of which most are on a window's boundary, or one microsecond from it."""
    rng = np.random.default_rng(seed)
    edges = [
        AS_OF - timedelta(days=days_back) - span
        for days_back in (0, 30)
        for span in (timedelta(), WINDOWS["12h"], WINDOWS["30d"])
    ]
    rows = []
    for _ in range(row_count):
        time = (
            edges[rng.integers(len(edges))]
            + [-MICROSECOND, 0 * MICROSECOND, MICROSECOND, timedelta(days=3)][rng.integers(4)]
        )
        known = time + [0 * MICROSECOND, MICROSECOND, timedelta(days=20)][rng.integers(3)]
        level, plan = (str(rng.choice(list(letters))) for letters in ("abcd", "pq"))
        rows.append((int(rng.integers(12)), level, int(rng.integers(9)), time, known, plan, int(rng.integers(3))))
    return rows


def select_visible_events(rows, entity, cutoff, window="all"):
    return [row for row in rows if row[0] == entity and cutoff - WINDOWS[window] <= row[3] < cutoff and row[4] < cutoff]


def assert_counts(row, events, window):
    assert Counter(row[f"collected_c_{window}"]) == Counter(event[1] for event in events)
    assert (row[f"sum_paid_{window}"], row[f"events_{window}"]) == (sum(event[2] for event in events), len(events))


def test_windows_at_their_boundaries_exclude_events_after_the_cutoff(project):
    rows = generate_events(0)
    future = [(99, "a", 1, AS_OF, AS_OF, "p", 0), (1, "leak", 1, AS_OF - MICROSECOND, AS_OF, "leak", 9)]
    project.create_table("rows", [*rows, *future, (1, "a", 1, None, None, "p", 0)], COLUMNS)
    last_value_options = {
        "attributes": {"plan": {"rule": "last"}},
        "label": "y",
        "label_rule": "last",
        "numeric": ["sum_paid"],
    }
    project.declare_sets(
        ["collected", "levels", "settings", "audit"], s=SET | last_value_options | {"as_of": date(2020, 1, 1)}
    )
    project.run_dbt("build", variables="{tallyvec_as_of: '2026-03-29T03:30:00+02:00'}")
    project.run_job()

    collected = project.read_rows("s__collected", "id")
    assert [row.id for row in collected] == list(range(12))
    for row in collected:
        for window in WINDOWS:
            assert_counts(row, select_visible_events(rows, row.id, AS_OF, window), window)
        past = select_visible_events(rows, row.id, AS_OF)
        assert (row.plan, row.label) == tuple(max((*event[3:5], event[index]) for event in past)[2] for index in (5, 6))

    features = project.read_rows("s__features", "position")
    vocabulary = [row.level for row in features[:4]]
    assert [(row.time_window, row.level) for row in features[:12]] == [
        (window, level) for window in WINDOWS for level in vocabulary
    ]
    assert [(row.column_name, row.time_window) for row in features[-3:]] == [("sum_paid", window) for window in WINDOWS]
    assert "leak" not in [row.level for row in features]
    assert project.read_vectors("c_vector_30d").tolist() == [
        [row.collected_c_30d.count(level) for level in vocabulary] for row in collected
    ]
    audit = project.read_audit()
    assert (audit["rows_left_out_no_time"], audit["as_of"]) == (1, AS_OF.timestamp())
    assert audit["rows_left_out_after_cutoff"] == sum(row[4] >= AS_OF for row in rows + future)


def test_a_spine_row_does_not_change_with_what_follows_its_cutoff(project):
    rows = generate_events(1)
    earlier = AS_OF - timedelta(days=30)
    changed = [row for row in rows if row[4] < earlier] + [row for row in generate_events(11) if row[4] >= earlier]
    spine = [(str(entity), cutoff, entity % 2) for entity in [*range(10), 50] for cutoff in (earlier, AS_OF)]
    project.create_table("rows", rows, COLUMNS)
    project.create_table("changed", changed, COLUMNS)
    project.create_table("training", spine, "id string, at timestamp, churned int")
    config = SET | {"spine": {"from": "training", "time": "at", "label": "churned"}}
    project.build(["collected"], other=config | {"from": "changed"})
    project.run("all", s=config)

    actual = project.read_rows("s__collected", "id", "cutoff")
    assert [(row.id, row.cutoff.astimezone(UTC), row.label) for row in actual] == sorted(spine)
    for row in actual:
        for window in WINDOWS:
            assert_counts(row, select_visible_events(rows, int(row.id), row.cutoff.astimezone(UTC), window), window)
    other = project.read_rows("other__collected", "id", "cutoff")
    assert other[::2] == actual[::2]
    assert other[1::2] != actual[1::2]
    assert not project.read_vectors(key=("id", "cutoff"))[[row.id == "50" for row in actual]].any()
    assert (project.read_audit()["rows_read"], project.read_audit()["rows_left_out_not_in_spine"]) == (
        400,
        sum(row[0] > 9 for row in rows),
    )


def test_every_kind_of_time_is_read_alike_in_any_time_zone(project):
    # Clocks in Berlin skip this hour.
    texts = [
        "2026-03-29 02:30",
        "2026-03-29T04:30:00+02:00",
        "2026-03-29T02:30Z",
        "2026/3/29 2:30",
        "29.03.2026 02:30:00",
    ]
    texts += ["29 Mar 2026 2:30", "March 29, 2026 2:30", "3/29/2026 2:30"]
    ddl = "id int, c string, text string"
    project.create_table(
        "texts", [(index, "a", text) for index, text in enumerate([*texts, "20260329", "29-mar-2026"])], ddl
    )
    times = "timestamp '2026-03-29 02:30:00Z' as instant, timestamp_ntz '2026-03-29 02:30' as wall"
    times += ", date '2026-03-29' as day"
    project.create_table("rows", f"select 1 as id, 'a' as c, {times}")
    sets = {name: {"categorical": ["c"], "time": name} for name in ("instant", "wall", "day", "text")}
    sets["text"] |= {"from": "texts", "time_format": "M/d/yyyy H:mm"}
    project.declare_sets(["events"], **sets)
    compiled = {result.node.name: result.node.compiled_code for result in project.run_dbt("compile")}
    instant = datetime(2026, 3, 29, 2, 30)
    midnight = datetime(2026, 3, 29)
    expected = {"instant": [instant], "wall": [instant], "day": [midnight], "text": [instant] * 8 + [midnight] * 2}
    for zone in ("Europe/Berlin", "Pacific/Auckland"):
        project.spark.conf.set("spark.sql.session.timeZone", zone)
        actual = {
            name: [row[name] for row in project.spark.sql(compiled[f"{name}__events"]).sort("id").collect()]
            for name in sets
        }
        project.spark.conf.set("spark.sql.session.timeZone", "UTC")
        assert actual == expected


def test_without_a_cutoff_windows_end_just_after_the_latest_event(project):
    project.create_table(
        "rows",
        [(1, "old", date(2026, 1, 1)), (1, "edge", date(2026, 1, 2)), (2, "new", date(2026, 1, 31))],
        "id int, c string, day date",
    )
    project.build(["collected", "levels", "audit"], s={"categorical": ["c"], "time": "day", "windows": ["30d"]})
    assert [row.collected_c_30d for row in project.read_rows("s__collected", "id")] == [["edge"], ["new"]]
    assert project.run_sql("select moment from s__audit where metric = 'as_of'") == [("2026-01-31 00:00:00.000001",)]
