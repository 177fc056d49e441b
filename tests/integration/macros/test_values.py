"""Awkward values, names and shapes of data."""

from decimal import Decimal

import numpy as np
import pytest

from support.events import make_random_events
from tallyvec.errors import TallyvecError

TEXTS = [
    "",
    " a",
    "A",
    "a",
    "Cote d'Ivoire",
    "back\\slash",
    "new\nline",
    "{{ x }}",
    "%s",
    "${env:HOME}",
    "__THIS__",
    "é/*",
]
NAMES = [
    "Sepal.Length",
    "a-b",
    "order date",
    "select",
    "level",
    "events",
    "label",
    "features",
    "it`s",
    "x,y",
    "{{ z }}",
]


@pytest.mark.parametrize("ansi", ["false", "true"])
def test_a_number_is_the_same_level_in_every_type(project, ansi):
    rows = [
        (1, 17850, 17850.0, Decimal("17850.00"), 0.1, Decimal("0.0000000100"), 1.5),
        (1, None, 12345678.0, Decimal("250.80"), float("nan"), Decimal(0), float("nan")),
        (1, -3, 12345678.25, Decimal("100.00"), 1e-5, None, 2.0),
        (2, None, float("nan"), None, 1e20, None, None),
    ]
    project.create_table(
        "rows", rows, "id int, i int, d double, n decimal(10,2), f float, tiny decimal(20,10), paid double"
    )
    project.declare_sets(["collected"], s={"categorical": ["i", "d", "n", "f", "tiny"], "sum": ["paid"]})
    (compiled,) = project.run_dbt("compile", "--select", "s__collected")
    project.spark.conf.set("spark.sql.ansi.enabled", ansi)
    first, second = project.spark.sql(compiled.node.compiled_code).orderBy("id").collect()
    project.spark.conf.unset("spark.sql.ansi.enabled")
    assert first.collected_i == ["-3", "17850", "NULL_VALUE"]
    assert first.collected_d == ["12345678", "12345678.25", "17850"]
    assert first.collected_n == ["100", "17850", "250.8"]
    assert first.collected_f == ["0.00001", "0.1", "NULL_VALUE"]
    assert first.collected_tiny == ["0", "0.00000001", "NULL_VALUE"]
    assert (first.sum_paid, second.sum_paid) == (3.5, None)
    assert (second.collected_d, second.collected_f) == (["NULL_VALUE"], ["100000000000000000000"])


def test_odd_names_and_texts_stay_as_they_are(project):
    rows = [(index % 4, "k", *[text] * len(NAMES)) for index, text in enumerate([*TEXTS, None, "?'\\"])]
    ddl = ", ".join(f"`{name.replace('`', '``')}` string" for name in ["key.2", *NAMES])
    project.create_table("rows", rows, f"id int, {ddl}")
    token = "it's {{ null }} \\ %s ${x}"
    categorical = {name: {"other": name == "a-b"} for name in NAMES}
    config = {"entity": ["id", "key.2"], "categorical": categorical, "null_token": token, "null_values": ["?'\\"]}
    project.run("all", s=config | {"count": ["Sepal.Length"]})
    for name in NAMES:
        levels = [level for column, level in project.read_positions() if column == name and level != "OTHER_VALUE"]
        assert levels == [token, *sorted(TEXTS)]
    assert project.run_sql("select count(*), count(distinct `it``s`) from s__events") == [(14, 13)]
    assert project.run_sql("select max(levels) from s__column_scores") == [(13,)]
    project.assert_pipeline_gives_table()


def test_neither_partitions_nor_the_solvers_location_change_the_result(project):
    events = make_random_events(1, events=500).assign(tied=list("edcba") * 100)
    project.create_table("one", events)
    project.create_table("seven", events.sample(frac=1, random_state=0), partitions=7)
    config = {"categorical": ["tied", "item"]}
    project.run(
        driver=config | {"from": "one", "pca": {"components": 3}},
        executors=config | {"from": "seven", "pca": {"components": 3, "driver_memory_mb": 0}},
    )
    assert project.read_positions("driver")[:5] == [("tied", level) for level in "abcde"]
    assert project.read_positions("driver") == project.read_positions("executors")
    np.testing.assert_allclose(
        project.read_vectors("pca_features", "executors"), project.read_vectors("pca_features", "driver"), atol=1e-8
    )


def test_label_rules(project):
    project.create_table(
        "rows", [(1, "a", 0), (1, "a", 1), (1, "b", 1), (2, "b", 0), (2, "b", None)], "id int, c string, y int"
    )
    config = {"categorical": ["c"], "label": "y"}
    tables = ["collected", "levels", "entity_labels", "level_labels"]
    project.build(tables, most=config | {"label_rule": "max"}, apart=config | {"label_rule": "split"})
    assert project.run_sql("select * from most__entity_labels order by id") == [(1, 1, 3, 1), (2, 0, 2, 1)]
    assert project.run_sql("select level, label, events from most__level_labels order by 1, 2") == [
        ("a", 1, 2),
        ("b", 0, 2),
        ("b", 1, 1),
    ]
    expected = [(1, 0, 1, 0.5), (1, 1, 2, 1), (2, None, 1, 1), (2, 0, 1, 0.5)]
    assert project.run_sql("select * from apart__entity_labels order by id, label") == expected


def test_the_greatest_attribute_is_the_greatest_number_in_text_too(project):
    project.create_table(
        "rows", [(1, 9, "9"), (1, 10, "10"), (1, None, None), (2, None, None)], "id int, tier int, code string"
    )
    project.build(["collected"], s={"attributes": {"tier": {"rule": "max"}, "code": {"rule": "max"}}})
    assert project.run_sql("select tier, code from s__collected order by id") == [
        ("10", "10"),
        ("NULL_VALUE", "NULL_VALUE"),
    ]


def test_one_entity_and_one_class_give_no_nan(project):
    project.create_table(
        "rows", [(1, None, "yes", None), (1, None, "yes", None)], "id int, c string, y string, paid double"
    )
    project.run("all", s={"categorical": ["c"], "label": "y", "sum": ["paid"], "pca": False})
    assert (project.read_positions(), project.read_vectors().tolist()) == ([("c", "NULL_VALUE")], [[2]])
    assert project.run_sql("select label_percent, lift, weight_of_evidence, z_score from s__level_labels") == [
        (1, 1, None, None)
    ]
    assert (
        project.run_sql("select information_gain, gain_ratio, held_out_gain from s__column_scores")
        == [(0, None, 0)] * 3
    )
    assert project.run_sql("select count, nulls, mean, median from s__numeric_stats where column_name = 'paid'")[0] == (
        0,
        2,
        None,
        None,
    )
    assert (
        project.run_sql("select count(*) from s__components")
        == project.run_sql("select count(*) from s__loadings")
        == [(0,)]
    )


def test_bad_rows_stop_the_build_with_cause_and_remedy(project):
    rows = [(1, "NULL_VALUE", "OTHER_VALUE", "a", "30d", 0, "01/02/2026"), (1, "x", "y", "b", "1", 1, "2026-01-01")]
    project.create_table("rows", rows, "id int, token string, other string, c string, paid string, y int, day string")
    project.create_table(
        "padded_rows", [("1", "a", "2026-01-01"), ("007", "b", "2026-01-01")], "id string, c string, day string"
    )
    project.create_table("cutoffs", [(1, "2026-02-01"), (7, "2026-02-01")], "id int, cutoff string")
    base_config = {"categorical": ["c"]}
    leading_zeros = 'column `id` holds "007", a key with leading zeros, but another input has numbers for keys. Cast'
    cases = {
        "padded": (
            {"inputs": {"numbers": base_config | {"from": "rows"}, "texts": base_config | {"from": "padded_rows"}}},
            leading_zeros,
        ),
        # The row of 007 is excluded, as it matches no row of the spine.
        "padded_spine": (
            base_config | {"from": "padded_rows", "time": "day", "spine": {"from": "cutoffs"}},
            leading_zeros,
        ),
        "token": ({"categorical": ["token"]}, 'column `token` has a real level spelled "NULL_VALUE".*Set `null_token`'),
        "other": ({"categorical": {"other": {"other": True}}}, "column `other` has a real level.*Set `other_token`"),
        "number": (base_config | {"sum": ["paid"]}, 'column `paid` holds "30d", which is no number.*`null_values`'),
        "label": (base_config | {"label": "y"}, "column `y` has several values for id = 1. Set `label_rule`"),
        "fact": ({"attributes": ["c"]}, "column `c` has several values for id = 1. Give it `rule: max`"),
        "day": (base_config | {"time": "day"}, 'column `day` holds "01/02/2026".*time_format'),
        "typo": ({"categorical": ["tokn"]}, "names the column `tokn`.*Did you mean `token`"),
        "empty": (base_config | {"null_values": ["1"]}, r"no entities: all 2 rows were left out \(2 for null_entity"),
        "absent": (base_config | {"from": "nothing"}, "nothing` does not exist"),
    }
    project.declare_sets(["collected"], **{name: config for name, (config, _) in cases.items()})
    with pytest.raises(TallyvecError) as error:
        project.run_dbt("run")
    for name, (_, message) in cases.items():
        error.match(f"feature set `{name}`: .*{message}")
    for name in ("token", "other", "number", "label", "fact", "day"):
        assert project.get_scoring_error(name, project.read_arrow("rows")) in str(error.value)
    assert "org.apache" not in str(error.value)
    assert sorted(row[1] for row in project.run_sql("show tables")) == ["cutoffs", "padded_rows", "rows"]


def test_the_job_names_what_it_cannot_do(project):
    project.create_table("rows", [(1, 1, "a"), (2, 2, "b")], "id int, features int, c string")
    base_config = {"categorical": ["c"]}
    cases = {
        "rare": ({"categorical": {"c": {"min_df": 2}}}, "No level of the column `c` reaches `min_df: 2`"),
        "clash": (base_config | {"entity": ["features"]}, "`features` of `clash__collected` and tallyvec's own column"),
        "lots": (base_config | {"fit_where": "rand() < 0.5"}, "must be a repeatable condition"),
        "huge": (base_config | {"pca": {"components": 5000}}, "is too large.*widest column, `c`"),
    }
    project.build(**{name: config for name, (config, _) in cases.items()})
    for name, (_, message) in cases.items():
        with pytest.raises(TallyvecError, match=message):
            project.run_job(name)
