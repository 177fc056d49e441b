"""The current code opens the projects that released commits built."""

import numpy as np
import pandas as pd
import pytest
import yaml
from pyspark.ml import PipelineModel
from scipy import sparse

import tallyvec
from support.project import SparkProject, to_dense
from support.releases import (
    ENCODERS,
    MODEL_IDS,
    VECTOR_COLUMNS,
    assert_same_matrix,
    get_row_order,
    read_expected_vectors,
    read_vector_frame,
    restore_warehouse,
    score_release_rows,
    unpack_fixture,
)
from tallyvec.engine.lifecycle import Engine
from tallyvec.job.catalog import list_models
from tallyvec.project.pins import read_pinned_ids
from tallyvec.project.project import Project


class ReleasedProject(SparkProject):
    """A copy of the project that `commit` built, in a new schema of the shared engine."""

    def __init__(self, engine, commit, directory):
        self.commit = commit
        self.directory = unpack_fixture(commit, directory)
        engine_root, connection = engine
        super().__init__(directory / "project", connection)
        state_directory = Engine(engine_root).directory.path
        (self.root / ".tallyvec").symlink_to(state_directory)
        restore_warehouse(self.spark, directory, self.schema, state_directory / "warehouse")
        self.apply_upgrade_steps()
        self.model_ids = MODEL_IDS[commit]
        self.pinned_sets = {"scoring": "training"} | {name: name for name in self.model_ids if name != "training"}

    def apply_upgrade_steps(self):
        """Make the changes to the project that the changelog asks of its users."""
        path = self.root / "dbt_project.yml"
        definition = yaml.safe_load(path.read_text())
        for config in definition["vars"]["tallyvec_feature_sets"].values():
            if "inputs" in config:
                config["inputs"]["members"]["static"] = True
                config["inputs"]["members"]["days_since"] = {"born_on": {}, "renews_on": {"known_in_advance": True}}
        path.write_text(yaml.safe_dump(definition, sort_keys=False))

    def assert_same_vectors(self, name):
        vectors = read_vector_frame(self.spark, self.schema, name)
        for column, expected in read_expected_vectors(self.directory, name).items():
            np.testing.assert_allclose(np.stack(vectors[column]), expected, atol=1e-9, err_msg=f"{name}.{column}")


@pytest.fixture(scope="module", params=MODEL_IDS)
def released(request, engine, tmp_path_factory):
    """For the tests that change no table."""
    return ReleasedProject(engine, request.param, tmp_path_factory.mktemp("released"))


def test_the_tables_read(released):
    assert released.run_sql("select count(*), sum(events) from training__collected") == [(60, 900)]
    assert released.run_sql("select count(*), max(size(pca)) from scoring__embeddings") == [(60, 3)]
    assert {column for column, _ in released.read_positions("training")} == {
        name for kind in ("categorical", "attributes", "numeric") for name in ENCODERS[kind]
    }
    for _, table, _ in released.run_sql("show views"):
        assert released.spark.table(f"{released.schema}.{table}").head(1), table


def test_the_readers_give_the_stored_vectors(released):
    for name in ["scoring", *released.model_ids]:
        expected = read_expected_vectors(released.directory, name)
        rows = tallyvec.read_vectors(released.spark, released.schema, name).collect()
        order = get_row_order(pd.DataFrame([row.asDict() for row in rows]))
        for column in VECTOR_COLUMNS:
            np.testing.assert_allclose(to_dense(row[column] for row in rows)[order], expected[column], atol=1e-9)
        matrix = tallyvec.read_matrix(released.spark, released.schema, name)
        assert_same_matrix(matrix, expected)
        assert ("hot=b" if name in ("training", "scoring") else "members_plan=plus") in matrix.names


def test_the_export_and_its_pipeline_give_the_stored_vectors(released, tmp_path):
    expected = read_expected_vectors(released.directory, "training")
    output_directory = tmp_path / "out"
    released.run_cli("export", "training", output_directory)
    order = get_row_order(pd.read_parquet(output_directory / "entities.parquet"))
    features = sparse.load_npz(output_directory / "features.npz")
    np.testing.assert_array_equal(features.toarray()[order], expected["features"])
    assert tallyvec.load_model(output_directory / "model.tvec").id == released.model_ids["training"]

    pipeline = PipelineModel.load(str(output_directory / "pipeline"))
    rows = pipeline.transform(released.spark.table(f"{released.schema}.training__collected")).collect()
    rows.sort(key=lambda row: float(row.id))
    np.testing.assert_allclose(to_dense(row.pca_features for row in rows), expected["pca_features"], atol=1e-9)


def test_the_stored_models_keep_their_ids_and_score_raw_rows(released, tmp_path):
    for name, model_id in released.model_ids.items():
        columns, (row,) = list_models(released.spark, released.schema, name)
        assert row[columns.index("id")] == model_id
        released.run_cli("models", name, "--save", tmp_path / f"{name}.tvec", "--version", 1)
        model = tallyvec.load_model(tmp_path / f"{name}.tvec")
        assert model.id == model_id
        scored = score_release_rows(model, released.directory, name)
        assert_same_matrix(scored, read_expected_vectors(released.directory, name))


@pytest.mark.parametrize("commit", MODEL_IDS)
def test_the_job_reads_the_released_tables_and_a_run_keeps_the_pins(engine, commit, tmp_path):
    released = ReleasedProject(engine, commit, tmp_path)
    for name, fitted_set in released.pinned_sets.items():
        result = released.run_job(name)
        assert result.is_pinned
        assert (result.model["version"], result.model["id"]) == (1, released.model_ids[fitted_set])
        released.assert_same_vectors(name)
    # A refit of a model of format 1 differs in its folds and in `share`.
    assert released.run_job("training").model["version"] == (2 if commit == "66c6d04" else 1)
    query = "select count(*), min(size(dense_features)) > 3 from training__embeddings"
    assert released.run_sql(query) == [(60, True)]

    output = released.run_cli("run").stdout
    assert "version 1 of training, pinned" in output
    assert output.count(", pinned") == len(released.pinned_sets)
    assert released.run_sql("select min(id) from scoring__collected") == [("0",)]
    for name in released.pinned_sets:
        released.assert_same_vectors(name)
    # `timed` is pinned to a file, which needs no record.
    expected_pins = {name: {"1": model_id} for name, model_id in released.model_ids.items() if name != "timed"}
    assert read_pinned_ids(Project(released.root)) == expected_pins
