"""Numbered models, pinning, drift and export."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import tallyvec
from support.cli import restore_active_session
from support.events import make_random_events
from support.processes import run_command
from tallyvec.errors import TallyvecError
from tallyvec.job import export
from tallyvec.job.catalog import delete_model, list_models
from tallyvec.job.model_store import ModelStore
from tallyvec.project.pins import check_pin, read_pinned_ids
from tallyvec.project.project import Project
from tallyvec.warehouse import views

SET = {"categorical": ["item", "shop"], "label": "outcome", "pca": {"components": 4}}
WITHOUT_TALLYVEC = """
import sys
sys.modules["tallyvec"] = None
import numpy, pandas
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
rows = PipelineModel.load("out/pipeline").transform(spark.read.parquet("collected")).orderBy("id").collect()
numpy.save("pipeline_output.npy", [[*row.features.toArray(), *row.pca_features] for row in rows])
"""


def make_drifted_events():
    """Return the training events, and those of new entities who shop in `west` in place of `north`."""
    new = make_random_events(4).assign(id=lambda rows: rows.id + 70)
    new["shop"] = new.shop.replace({"north": "west"})
    return pd.concat([make_random_events(3), new])


@pytest.fixture(scope="module")
def project(module_project):
    """`s` has its vectors, and no test changes them. Each of the pinned sets serves one test."""
    module_project.create_table("rows", make_random_events(3))
    module_project.create_table("drifted_rows", make_drifted_events())
    pinned = SET | {"model": {"set": "s", "version": 1}}
    mismatched = pinned | {"categorical": {"item": {"binary": True}, "shop": {}}}
    module_project.build(s=SET, drifted=pinned | {"from": "drifted_rows"}, mismatched=mismatched)
    module_project.run_job()
    return module_project


def test_export_and_its_pipeline_in_a_process_without_tallyvec(project, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "BATCH_BYTES", 8000)
    for _ in range(2):
        export.export_vectors(project.spark, project.schema, "s", tmp_path / "out")
    entities = pd.read_parquet(tmp_path / "out/entities.parquet")
    matrix = sparse.load_npz(tmp_path / "out/features.npz")
    order = np.argsort(entities.id.values)
    np.testing.assert_array_equal(matrix.toarray()[order], project.read_vectors())
    np.testing.assert_array_equal(np.stack(entities.pca)[order], project.read_vectors("pca_features"))
    labels = pq.read_table(tmp_path / "out/entities.parquet")["label"].take(order).to_pylist()
    assert labels == [row.label for row in project.read_rows("s__collected", "id")]
    assert list(pd.read_parquet(tmp_path / "out/positions.parquet").name) == [
        f"{column}={level}" for column, level in project.read_positions()
    ]

    project.spark.table(f"{project.schema}.s__collected").write.parquet(str(tmp_path / "collected"))
    run_command("python", "-c", WITHOUT_TALLYVEC, cwd=tmp_path, SPARK_LOCAL_IP="127.0.0.1")
    np.testing.assert_allclose(
        np.load(tmp_path / "pipeline_output.npy"),
        np.hstack([project.read_vectors(), project.read_vectors("pca_features")]),
        atol=1e-9,
    )
    with pytest.raises(TallyvecError, match="holds something other than an export"):
        export.export_vectors(project.spark, project.schema, "s", tmp_path)


def test_the_python_calls(project):
    with restore_active_session(), tallyvec.connect(project.root) as spark:
        assert (
            tallyvec.read_vectors(spark, project.schema, "s").orderBy("id").collect()
            == spark.table("s__vectors").orderBy("id").collect()
        )
        features, labels, names, entities = tallyvec.read_matrix(spark, project.schema, "s")
    np.testing.assert_array_equal(features.toarray(), project.read_vectors()[entities.id])
    assert (list(labels), len(names)) == (list(entities.label), features.shape[1])


def test_a_pinned_model_keeps_its_meaning_and_reports_drift(project):
    assert project.run_job("drifted").is_pinned
    assert project.read_positions("drifted") == project.read_positions()
    order = ("component", "position")
    assert project.read_rows("drifted__loadings", *order) == project.read_rows("s__loadings", *order)
    np.testing.assert_allclose(
        project.read_vectors("pca_features", "drifted")[:60], project.read_vectors("pca_features"), atol=1e-12
    )

    training_events = make_random_events(3)
    drifted_events = make_drifted_events()
    fitted_shares = training_events.shop.value_counts(normalize=True)
    current_shares = drifted_events.shop.value_counts(normalize=True)
    fitted_shares["west"] = 1e-6
    (row,) = project.run_sql("select unseen_share, psi, model_version from drifted__drift where column_name = 'shop'")
    expected_psi = ((current_shares - fitted_shares) * np.log(current_shares / fitted_shares)).sum()
    assert row == pytest.approx((current_shares["west"], expected_psi, 1))
    tests = [
        {"tallyvec.drift_below": {"name": name, "arguments": {"psi": psi, "unseen_share": 1}}}
        for name, psi in [("strict", 0.25), ("lax", 9)]
    ]
    source = {"name": "job", "schema": project.schema, "tables": [{"name": "drifted__drift", "data_tests": tests}]}
    (project.root / "models/drift.yml").write_text(str({"sources": [source]}))
    with pytest.raises(TallyvecError, match=r"^strict: Got 1 result[^\n]*$"):
        project.run_dbt("test")


def test_a_configuration_that_does_not_fit_is_refused_with_the_difference(project):
    with pytest.raises(TallyvecError, match=r"categorical\.item\.binary: the model has false, the configuration true"):
        project.run_job("mismatched")


def test_the_versions_of_a_set_from_its_first_fit_to_its_drop(make_spark_project):
    """Each step needs the models that the steps before it leave."""
    project = make_spark_project()
    project.create_table("rows", make_random_events(3))
    project.run(s=SET)
    assert_only_a_different_refit_makes_a_version(project)
    assert_a_pin_by_number_means_the_recorded_model(project)
    assert_only_a_command_deletes_a_model(project)
    assert_drop_removes_only_the_undeclared_set(project)


def list_versions(project):
    return [row[0] for row in list_models(project.spark, project.schema, "s")[1]]


def assert_only_a_different_refit_makes_a_version(project):
    first = project.load_saved_model().id
    project.create_table("rows", make_random_events(3).sample(frac=1, random_state=0), partitions=3)
    assert f"version 1 of s, unchanged (id {first})" in project.run(s=SET).summary()
    for seed in (5, 6):
        project.create_table("rows", make_random_events(seed))
        project.run_dbt("run")
        assert project.run_job().model["id"] != first
    assert list_versions(project) == [1, 2, 3]


def assert_a_pin_by_number_means_the_recorded_model(project):
    project.declare_sets(s=SET, scoring={"model": {"set": "s", "version": 1}})
    dbt_project = Project(project.root)
    ids = [row[6] for row in list_models(project.spark, project.schema, "s")[1]]
    check_pin(dbt_project, project.spark, "scoring")
    assert read_pinned_ids(dbt_project) == {"s": {"1": ids[0]}}

    # As in a copy of the project in which the same model got another number, or was never fitted.
    pins = project.root / "macros/tallyvec_pins.sql"
    pins.write_text(pins.read_text().replace(ids[0], "0" * 20))
    with pytest.raises(
        TallyvecError, match=f"records as 0{{20}}. But in the schema .*, its model 1 is another, {ids[0]}"
    ):
        check_pin(dbt_project, project.spark, "scoring")
    pins.write_text(pins.read_text().replace("0" * 20, ids[1]))
    project.run_dbt("run", "--select", "+scoring__settings")
    assert project.run_job("scoring").model["version"] == 2


def assert_only_a_command_deletes_a_model(project):
    assert "is pinned to model 2" in project.run_cli("models", "s", "--delete", 2, check=False).stderr
    assert project.run_cli("models", "s", "--prune", 1).stdout == "Deleted the models: 1.\nKept the models: 2, 3.\n"
    assert len(list((project.root / ".tallyvec/warehouse").glob(f"{project.schema}__*/s__model_*"))) == 2
    with pytest.raises(TallyvecError, match="made the vectors of `s`"):
        delete_model(project.spark, project.schema, "s", 3, {"s": (project.schema, None)})
    assert ModelStore(project.spark, project.schema, "s").read_next_version() == 4


def assert_drop_removes_only_the_undeclared_set(project):
    def list_relations():
        return {
            row[1]
            for suffix in ("", "__tallyvec")
            for row in project.run_sql(f"show tables in {project.schema}{suffix}")
        }

    assert "Nothing was dropped. The set `scoring` is pinned" in project.run_cli("drop", "s", check=False).stderr
    project.create_table("s__notes", "select 1 as mine")
    # A source names another target's schema, which has a set of the same name.
    other = f"{project.schema}_prod"
    project.spark.sql(f"create schema {other}")
    views.switch_view(project.spark, f"{other}.s__collected", {"set": "s"}, exists=False)
    (project.root / "models/other.yml").write_text(
        str({"sources": [{"name": other, "tables": [{"name": "s__collected"}]}]})
    )
    project.run_dbt("run", "--select", "s__settings")
    before = list_relations()
    project.declare_sets()
    project.run_cli("drop", "s")
    assert list_relations() == {name for name in before if name.startswith("scoring__")} | {"rows", "s__notes"}
    assert not list((project.root / ".tallyvec/warehouse").glob(f"{project.schema}__*/s__*"))
    assert project.run_sql(f"select * from {other}.s__collected") == [(1,)]
