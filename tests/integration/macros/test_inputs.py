"""Sets that read several tables. The oracle's test covers their values."""

import re

import numpy as np
import pytest

import tallyvec
from tallyvec.project.project import Project
from tallyvec.report.data import read_report_data
from tallyvec.report.page import render_page

DX = """select if(id = 0, null, id % 12) as id, concat('d', id % 3) as code, date '2026-01-01' + int(id) as day
from range(60)"""
DRUGS = "select concat(id % 4 + 8, '.0') as patient, 'pill' as code, 2.5d as cost from range(8)"
PEOPLE = "select int(id + 2) as person, if(id % 2 = 0, 'f', 'm') as sex, int(id % 3 = 0) as sick from range(12)"
INPUTS = {
    "dx": {"from": "dx", "time": "day", "categorical": ["code"]},
    "drugs": {"from": "drugs", "entity": ["patient"], "categorical": ["code"], "sum": ["cost"], "static": True},
    "people": {"from": "people", "entity": ["person"], "attributes": ["sex"], "label": "sick", "static": True},
}
SET = {"inputs": INPUTS, "population": "people", "windows": ["30d", "all"], "as_of": "2026-02-20"}
SET |= {"numeric": ["sum_drugs_cost"], "keep": ["people_sex"], "pca": {"components": 2}}


@pytest.fixture(scope="module")
def built_project(module_project):
    for name, query in {"dx": DX, "drugs": DRUGS, "people": PEOPLE}.items():
        module_project.create_table(name, query)
    summary = module_project.run("all", s=SET).summary()
    # Tests declare other sets in this project, so the names of the tables are read here. None rebuilds `s`.
    return module_project, summary, Project(module_project.root).get_table_names("s")


def test_the_audit_and_the_summary_account_for_each_input(built_project):
    project, summary, tables = built_project
    audit = {
        row[:2]: row[2] for row in project.run_sql("select input_name, metric, sum(value) from s__audit group by all")
    }
    # Of the 60 diagnoses, one has no key, nine are of the patients 0 and 1, and of the others ten come too late.
    metrics = [
        "rows_read",
        *(f"rows_left_out_{reason}" for reason in ("null_entity", "not_in_population", "after_cutoff")),
    ]
    assert [audit["dx", metric] for metric in [*metrics, "events", "levels"]] == [60, 1, 9, 10, 40, 3]
    assert [audit["drugs", metric] for metric in ("rows_read", "keys_respelled", "events")] == [8, 8, 8]
    assert (audit["people", "events"], audit[None, "entities"]) == (12, 12)
    assert re.search(r"inputs +`dx`: 60 rows\n +`drugs`: 8 rows", summary)
    assert "`dx`: 1 (null_entity), 9 (not_in_population), 10 (after_cutoff)" in summary
    assert "<dt>drugs: rows read</dt><dd>8</dd>" in render_page(read_report_data(project.spark, "s", tables, 1))


def test_rows_of_one_input_are_no_nulls_of_another(built_project):
    project = built_project[0]
    assert project.run_sql("select count(*) from s__levels where level = 'NULL_VALUE'") == [(0,)]
    measures = "count(*), count(dx_code), count(dx_day), count(drugs_code), sum(drugs_cost), count(people_sex)"
    assert project.run_sql(f"select input_name, {measures} from s__events group by 1 order by 1") == [
        ("drugs", 8, 0, 0, 8, 20, 0),
        ("dx", 40, 40, 40, 0, None, 0),
        ("people", 12, 0, 0, 0, None, 12),
    ]
    (row,) = project.run_sql("select collected_dx_code_all, events_dx, people_sex from s__collected where id = 13")
    assert row == ("[]", 0, "m")
    assert project.run_sql("select sum(target_count) from s__entity_labels") == [(60,)]
    names, entities = tallyvec.read_matrix(project.spark, project.schema, "s")[2:]
    assert [name.partition("=")[0] for name in names[2:8]] == [
        "dx_code_30d",
        *["dx_code_all"] * 3,
        "drugs_code",
        "people_sex",
    ]
    assert (names[-1], set(entities.people_sex)) == ("sum_drugs_cost", {"f", "m"})


def test_each_source_is_read_once_and_all_rows_are_shuffled_once(built_project):
    project = built_project[0]
    project.create_table("spine", "select 3 as id, date '2026-02-01' as cutoff")
    project.declare_sets(
        ["collected"], s=SET, spined=SET | {"population": None, "as_of": None, "spine": {"from": "spine"}}
    )
    for result in project.run_dbt("compile"):
        plan = project.spark.sql(f"explain {result.node.compiled_code}").first()[0]
        assert plan.count("FileScan") == (4 if "spined" in result.node.name else 3)
        # Rows that match nothing are partitioned by their own key too, and so do not skew one task.
        assert re.findall(r"Exchange (\w+\(\w+)", plan) == ["hashpartitioning(id"]


def test_a_pin_holds_and_drift_names_the_inputs_column(built_project):
    project = built_project[0]
    project.create_table("later", DRUGS.replace("'pill'", "if(id < 2, 'new', 'pill')"))
    # `moved` lists no features, and so inherits those of `s`.
    pin = {"model": {"set": "s", "version": 1}, "as_of": SET["as_of"]}
    sources = {"dx": {"from": "dx"}, "drugs": {"from": "later"}, "people": {"from": "people"}}
    project.declare_sets(s=SET, same=SET | pin, moved=pin | {"inputs": sources})
    project.run_dbt("run", "--select", "+same__settings", "+moved__settings")
    project.run_job("same")
    project.run_job("moved")
    np.testing.assert_allclose(
        project.read_vectors("pca_features", "same"), project.read_vectors("pca_features"), atol=1e-12
    )
    assert project.run_sql("select column_name, unseen_share from moved__drift where psi > 0") == [("drugs_code", 0.25)]


def test_inputs_with_no_common_key_stop_the_run(built_project):
    project = built_project[0]
    project.create_table("unmatched", "select 'P-1' as patient, 'pill' as code, 1 as cost")
    project.create_table("no_rows", f"select * from ({DRUGS}) where false")

    def replace_drugs_table(table):
        return {"inputs": INPUTS | {"drugs": INPUTS["drugs"] | {"from": table}}}

    early_config = SET | {"as_of": "2020-01-01", "model": {"set": "s", "version": 1}}
    errors = project.get_build_errors(
        apart=replace_drugs_table("unmatched"),
        outside=SET | replace_drugs_table("unmatched"),
        empty=replace_drugs_table("no_rows"),
        early=early_config,
    )
    assert errors["early"].startswith("no event of the input `dx` is before its cutoff")
    assert re.match('the input `drugs` has no entity in common with the input `dx`.* patient = "P-1"', errors["apart"])
    assert re.match(r'no key of the input `people` matches.* person = "\d+", and .* = "P-1"', errors["outside"])
    assert errors["empty"].startswith("the input `drugs` has no rows")
