"""What must hold on a cluster's defaults, and in a container."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import tallyvec
from support.events import make_random_events
from support.project import to_dense
from tallyvec.executors import blocks, storage
from tallyvec.executors.tasks import select_numbered_columns
from tallyvec.job import model_store
from tallyvec.job.catalog import list_models
from tallyvec.model.attributes import LookupEncoder, OneHotEncoder
from tallyvec.model.lanczos import Components
from tallyvec.model.model import Model
from tallyvec.model.serialization import StoredModel
from tallyvec.project.project import Project


def test_off_the_local_disk_everything_goes_through_the_table_api_in_chunks(project, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_MESSAGE_BYTES", 20_000)
    monkeypatch.setattr(model_store, "DESCRIPTION_CHUNK_LENGTH", 1000)
    project.spark.sql(f"create schema {project.schema}__tallyvec location 'viewfs://store/root{tmp_path}'")
    rows = make_random_events(2, events=600)
    project.add_file_source("rows", {"rows.csv": rows.to_csv(index=False)})
    project.run(s={"categorical": ["item"], "pca": {"components": 2}})

    assert len(list(tmp_path.glob("rows__*/*.parquet"))) > 1
    # Spark gives each file that it writes a checksum.
    assert all(path.with_name(f".{path.name}.crc").exists() for path in tmp_path.glob("*/[!.]*"))
    assert "`read_pipeline`" in list_models(project.spark, project.schema, "s")[1][0][-1]
    project.assert_scoring_gives_table(rows.astype({"id": str}))
    transformed = tallyvec.read_pipeline(project.spark, project.schema, "s").transform(
        project.spark.table(f"{project.schema}.s__collected")
    )
    np.testing.assert_allclose(
        to_dense(row.pca_features for row in transformed.orderBy("id").collect()),
        project.read_vectors("pca_features"),
        atol=1e-9,
    )
    assert not list((project.root / ".tallyvec/warehouse").glob(f"{project.schema}*/s__*"))


@pytest.mark.compat
def test_a_model_beyond_connects_largest_message_is_stored_and_read(project, tmp_path):
    """Its description has 150 MB, and its weights 160."""
    project.spark.sql(f"create schema {project.schema}__tallyvec location 'viewfs://store/root{tmp_path}'")
    project.declare_sets(s={"attributes": {"zip": "target"}, "label": "y"})
    rng = np.random.default_rng(0)
    levels = pa.array(np.arange(400_000).astype(str))
    encoders = [
        OneHotEncoder(column="zip", input="zip", levels=levels),
        LookupEncoder(
            column="zip", input="zip", levels=levels, table=rng.random((18, 400_001, 1)), feature_levels=["target"]
        ),
    ]
    pca = Components(rng.random((400_001, 50)), *rng.random((3, 50)))
    stored = StoredModel(Model(encoders, pca=pca), Project(project.root).configs["s"], {}, 1)
    metadata = model_store.ModelStore(project.spark, project.schema, "s").write(1, stored)
    assert model_store.read_model(project.spark, metadata).id == stored.id


def test_the_drivers_budget_counts_keys(spark):
    def encode(batches):
        return ((batch, [sparse.csr_array(np.ones((len(batch), 1)))]) for batch in batches)

    for key, fits in (("int(id)", True), ("uuid()", False)):
        frame = select_numbered_columns(rows := spark.range(30_000).selectExpr(f"{key} as key"), [rows.key])
        assert blocks.EncodedBlocks(frame, encode, driver_memory_mb=1).fits_on_driver == fits
