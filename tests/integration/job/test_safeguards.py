"""Runs that would give a wrong number or lose a table either stop, or say so in their summary."""

import re
from datetime import date

import numpy as np
import pytest
import yaml

import tallyvec
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project
from tallyvec.project.run import run_feature_sets
from tallyvec.warehouse import views

SET = {"categorical": ["c"]}
JANUARY = "select id % 50 as id, string(id % 7) as c, date_add(date '2026-01-01', int(id % 31)) as t from range(500)"


def test_a_build_whose_result_would_be_useless_stops(project):
    project.create_table("rows", JANUARY)
    for name, day, row_count in [
        ("sentinel", "9999-12-31", 1),
        ("typo", "2027-01-15", 2),
        ("common", "2099-12-31", 900),
    ]:
        project.create_table(name, f"{JANUARY} union all select 1, 'x', date '{day}' from range({row_count})")
    project.create_table(
        "shifted", f"select id, c, add_months(t, 1200) as t from ({JANUARY}) union all select 1, 'x', date '1900-01-01'"
    )
    project.create_table(
        "sparse", "select id, 'a' as c, date_add(date '2026-01-01', if(id = 0, 3700, int(id))) as t from range(365)"
    )
    project.create_table("strangers", "select 'P-1' as id, date '2026-02-01' as cutoff")
    project.create_table("early", "select 1 as id, date '2025-02-01' as cutoff")
    project.create_table("large", "select 1 as id, 'a' as c, 9000000000000000000 as n, 3 as events from range(2)")
    windowed = SET | {"time": "t", "windows": ["30d"]}
    cases = {
        "sentinel": (
            windowed | {"from": "sentinel"},
            "9999-12-31.*stray date.* 1 of 501 events.*`as_of`.*`null_values`",
        ),
        "typo": (windowed | {"from": "typo"}, "2027-01-15.*stray date"),
        "common": (windowed | {"from": "common"}, "2099-12-31.*stray date"),
        "sparse": (windowed | {"from": "sparse", "windows": ["7d"]}, "2036-02-18.*stray date"),
        "late": (windowed | {"as_of": date(2027, 1, 1)}, "no event is in a window.*2027-01-01.*to 2026-01-31"),
        "strangers": (windowed | {"spine": {"from": "strangers"}}, r'spine has id = "P-1", and the source id = "\d+"'),
        "early": (windowed | {"spine": {"from": "early"}}, "no event is before its cutoff.*2025-02-01.*2026-01-01"),
        "overflow": (
            SET | {"from": "large", "sum": ["n"]},
            "the sum of the column `n` is too large for its type, for id = 1",
        ),
        "clash": (SET | {"from": "large", "numeric": ["events"]}, "`events`, which is both a column of the source and"),
    }
    valid_sets = {
        "shifted": windowed | {"from": "shifted"},
        "listed": cases["sentinel"][0] | {"null_values": ["9999-12-31"]},
    }
    errors = project.get_build_errors(**{name: config for name, (config, _) in cases.items()}, **valid_sets)
    assert errors.keys() == cases.keys()
    for name, (_, message) in cases.items():
        assert re.search(message, errors[name]), errors[name]
    for name in valid_sets:
        assert project.run_sql(f"select sum(events_30d) from {name}__collected") == [(500 - 17,)]


def test_an_entity_counts_once_however_many_cutoffs_it_has(project):
    project.create_table("rows", "select id, if(id = 0, 'own', 'common') as c, date '2025-01-01' as t from range(10)")
    months = "add_months(date '2026-01-01', int(id div 10))"
    project.create_table(
        "spine", f"select id % 10 as id, {months} as cutoff, int(id % 10 < 5) as y, id % 2 as part from range(120)"
    )
    config = {"categorical": {"c": {"min_df": 5}}, "time": "t", "spine": {"from": "spine", "label": "y"}, "pca": False}
    result = project.run(["collected", "levels", "settings", "level_labels", "audit"], s=config | {"keep": ["part"]})
    assert project.read_positions() == [("c", "common")]
    assert project.run_sql("select events, entities from s__levels where level = 'own'") == [(12, 1)]
    (row,) = project.run_sql("select entities, z_score from s__level_labels where level = 'own'")
    assert row == pytest.approx((1, 10**0.5 / 3))
    assert (project.read_audit()["entities"], project.read_audit()["vector_rows"], result.entities) == (10, 120, 10)
    assert project.run_sql("select distinct id % 2 = part from s__embeddings") == [(True,)]
    assert re.search(r"cutoff +from 2026-01-01 to 2026-12-01\n +zero vectors +12 of 120", result.summary())


PEOPLE = """
select
    id, concat('c', id % 9) as c, if(id < 5, 'rare', null) as blank, if(id < 9, 1d, null) as age,
    pmod(hash(id), 2) as y, if(y = 1, 'yes', 'no') as copy, string(id) as own, concat('p', id % 3) as c_30d,
    date '2026-01-01' as t
from range(200)"""
TRAINING = {
    "categorical": ["c"],
    "attributes": {"own": "target", "c_30d": {"drop_last": True}, "copy": {}, "blank": {}},
    "numeric": ["age"],
    "time": "t",
    "windows": ["30d"],
    "pca": {"components": 2},
}
PINNED = TRAINING | {"model": {"set": "s", "version": 1}}


@pytest.fixture(scope="module")
def trained(module_project):
    """The project, and the summary of `s`. Tests may declare other sets, but none rebuilds `s`."""
    module_project.create_table("rows", PEOPLE.replace("concat('p', id % 3)", "concat('c', id % 3)"))
    return module_project, module_project.run(s=TRAINING | {"label": "y", "keep": ["copy", "t"]}).summary()


def test_the_summary_reports_the_cutoff_null_columns_and_label_copies(trained):
    summary = trained[1]
    assert re.search("cutoff +2026-01-01 00:00:00.000001, just after the latest event", summary)
    assert re.search(r"mostly null +`blank`: 97\.5%\n +`age`: 95\.5%\n", summary)
    assert re.findall(r"`(\w+)` gives the label away", summary) == ["copy"]


def test_the_matrix_has_unique_names_kept_columns_and_dense_features(trained):
    project = trained[0]
    _, _, names, entities = tallyvec.read_matrix(project.spark, project.schema, "s")
    assert len(set(names)) == len(names)
    assert len([name for name in names if name.startswith("c_30d=c0")]) == 2
    entities = entities.sort_values("id")
    np.testing.assert_array_equal(np.stack(entities.dense_features), project.read_vectors("pca_features"))
    assert (set(entities["copy"]), set(entities.t)) == ({"yes", "no"}, {date(2026, 1, 1)})


def test_a_pinned_model_on_other_rows(trained):
    project = trained[0]
    rows = f"{project.schema}.rows"
    project.create_table("doubles", f"select double(id) as id, * except (id) from {rows}")
    project.create_table("recoded", f"select upper(c) as c, * except (c) from {rows}")
    project.create_table(
        "newer", f"select if(id < 50, 'new', c_30d) as c_30d, own || '.0' as own, * except (c_30d, own) from {rows}"
    )
    project.create_table("renamed", f"select upper(copy) as copy, * except (copy) from {rows}")
    project.build(**{name: PINNED | {"from": name} for name in ("doubles", "recoded", "newer", "renamed")})
    with pytest.raises(TallyvecError, match="knows no level of `copy`"):
        project.run_job("renamed")
    project.run_job("doubles")
    np.testing.assert_array_equal(project.read_vectors(name="doubles"), project.read_vectors())
    with pytest.raises(TallyvecError, match=r"knows no level.*In `c` the rows have 'C0', .*and the model 'c0', "):
        project.run_job("recoded")
    assert re.search(
        r"unseen levels +`c_30d`: 25.0% of its values \(50\), most often 'new'\n +mostly",
        project.run_job("newer").summary(),
    )


def test_an_invalid_option_is_rejected_before_any_table_is_built(trained):
    project = trained[0]
    for config, message in [
        (SET | {"fit_where": "idd % 5 > 0"}, "must be a repeatable condition.*`idd`"),
        (SET | {"fit_where": "rand() < 0.5"}, "must be a repeatable condition"),
        (SET | {"pca": {"components": 5000}}, "the limit is 2,000"),
        (SET | {"attributes": ["features"]}, "would both be `features`"),
        (PINNED | {"model": {"set": "s", "version": 9}}, "has no model 9"),
        (PINNED | {"scale": True}, "scale: the model has false"),
    ]:
        project.declare_sets(
            first=SET | {"fit_where": "pmod(xxhash64(id), 5) > 0 and size(collected_c) > 0"}, wrong=config
        )
        with pytest.raises(TallyvecError, match=message):
            list(run_feature_sets(Project(project.root), project.connection, []))
    assert project.run_sql("show tables like 'first*|wrong*'") == []


def test_empty_builds_and_lost_rows_are_detected(project):
    def declare_set_with_tests():
        project.declare_sets(s=SET | {"pca": False})
        accounts = {"tallyvec.accounts_for_source": {"name": "accounts", "arguments": {"feature_set": "s"}}}
        drift = {"name": "s__drift", "data_tests": [{"tallyvec.drift_below": {"name": "drift"}}]}
        tests = {
            "models": [{"name": "s__collected", "data_tests": [accounts]}],
            "sources": [{"name": "job", "schema": project.schema, "tables": [drift]}],
        }
        (project.root / "models/tests.yml").write_text(yaml.safe_dump(tests))

    def run_set():
        return list(run_feature_sets(Project(project.root), project.connection, []))

    project.create_table("rows", JANUARY)
    declare_set_with_tests()
    run_set()
    project.create_table("rows", f"select * from ({JANUARY}) where false")
    with pytest.raises(TallyvecError, match="its source has no rows"):
        run_set()
    assert project.run_sql("select (select count(*) from s__collected), (select count(*) from s__levels)") == [(50, 7)]

    project.run_dbt("run", "--empty", "--select", "s__levels")
    with pytest.raises(TallyvecError, match="was built with --empty"):
        project.run_job()

    # With no pin, drift is measured from the model that a run replaces.
    project.create_table("rows", f"select id, 'new' || c as c from ({JANUARY})")
    with pytest.raises(TallyvecError, match=r"^drift: Got 1 result"):
        run_set()
    assert project.run_sql("select unseen_share, unseen_share_since_last_fit from s__drift") == [(0, 1)]

    view = f"{project.schema}.s__collected"
    metadata = views.read_view_metadata(project.spark, view)
    views.switch_view(
        project.spark, view, metadata, f"id, collected_c, events from {metadata['data']} where id > 0", exists=True
    )
    with pytest.raises(TallyvecError, match=r"^accounts: "):
        project.run_dbt("test", "--select", "accounts")
