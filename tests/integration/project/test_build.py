"""Which models `tallyvec run` has dbt build."""

import pytest
import yaml

from tallyvec.errors import BuildError
from tallyvec.project.build import Build
from tallyvec.project.graph import Graph
from tallyvec.project.project import Project
from tallyvec.project.run import run_feature_sets

DIRECTORY_NAMES = ["my staging", "a,b", "v1.2+", "[old] *@ é", "target"]


def write_models(project, files):
    for name, content in files.items():
        path = project.root / "models" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def test_a_model_is_rebuilt_whatever_its_directory_is_called(project):
    project.declare_sets(s={"categorical": ["c"], "pca": False})
    definition = yaml.safe_load((project.root / "dbt_project.yml").read_text())
    definition["vars"]["tallyvec_feature_sets"]["s"]["from"] = "step4"
    (project.root / "dbt_project.yml").write_text(yaml.safe_dump(definition))
    for n in range(5):
        project.spark.sql(f"create view {project.schema}.step{n} as select 1 as id, 'stale' as c")
    steps = ["select * from {{ ref('start') }}", *(f"select * from {{{{ ref('step{n}') }}}}" for n in range(4))]
    write_models(project, {f"{name}/step{n}.sql": steps[n] for n, name in enumerate(DIRECTORY_NAMES)})
    write_models(project, {
        "start.sql": "{{ config(materialized='ephemeral') }} select 1 as id, 'fresh' as c",
        "s__levels/unrelated.sql": "select * from nothing",
    })  # fmt: skip
    list(run_feature_sets(Project(project.root), project.connection, []))
    assert project.read_positions() == [("c", "fresh")]


def test_a_source_is_tested_whatever_it_is_called(project):
    project.create_table("rows", "select int(null) as id")
    project.declare_sets()
    table = {"name": "all,v1.2+", "identifier": "rows", "columns": [{"name": "id", "data_tests": ["not_null"]}]}
    write_models(
        project,
        {"sources.yml": yaml.safe_dump({"sources": [{"name": "my.raw", "schema": project.schema, "tables": [table]}]})},
    )
    dbt_project = Project(project.root)
    source_ids = dbt_project.manifest.sources.keys()
    test_ids = Graph(dbt_project).find_upstream(source_ids) - source_ids
    with pytest.raises(BuildError, match="Got 1 result"):
        Build(dbt_project, test_ids).wait()


def test_a_model_that_dbt_skips_is_an_error(project, monkeypatch):
    project.declare_sets()
    write_models(project, {"staged.sql": "select 1 as id"})
    monkeypatch.setenv("DBT_RESOURCE_TYPES", "seed")
    with pytest.raises(BuildError, match=r"dbt did not build models/staged\.sql"):
        Build(Project(project.root), {"model.consumer.staged"}).wait()
