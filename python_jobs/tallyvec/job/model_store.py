"""Stores the numbered models of a set. Only `ModelStore.delete` removes one.

Model N is the table `<set>__model_N__<run>` in the store, and it exists once the view `<set>__model_N` does:

    the view's metadata   a `ModelMetadata`
    the table's rows      each position of `features`, with its PCA weights; and at negative positions, the chunks of
                          one JSON text: the description from `model/serialization.py`, without those weights
    _pipeline/            in the table's directory, if that is on a local disk: a PipelineModel of Spark ML's own
                          stages, unless the metadata has a reason in `no_pipeline`

In format 1 the description is a file in the directory `_model/`, and every model has a `_pipeline/`.
"""

import json
import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import scipy
from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, DoubleType, StructType

from tallyvec import __version__
from tallyvec.config.comparison import is_same_fit
from tallyvec.errors import TallyvecError
from tallyvec.executors import directories, storage
from tallyvec.internals.hive import get_table_location
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.job.metadata import ModelMetadata
from tallyvec.model import arrow
from tallyvec.model.model import Model
from tallyvec.model.serialization import FORMAT, StoredModel, deserialize_model, serialize_model, to_json_list
from tallyvec.spark_ml.pipeline import NoPipelineError, build_spark_ml_stages
from tallyvec.spark_ml.stages import build_pipeline_files
from tallyvec.warehouse import store, views

DESCRIPTION_CHUNK_LENGTH = 1_000_000
_MODEL_TABLE_SCHEMA = (
    StructType()
    .add("position", "integer")
    .add("column_name", "string")
    .add("level", "string")
    .add("time_window", "string")
    .add("weights", ArrayType(DoubleType()))
    .add("description", "string")
)


class ModelVersion(NamedTuple):
    """A numbered model of the store."""

    metadata: ModelMetadata
    stored_model: StoredModel


class ModelStore:
    """The models of the set `name` in `schema`."""

    def __init__(self, spark: SparkSession, schema: str, name: str) -> None:
        self._spark = spark
        self._name = name
        self._store_schema = store.get_store_schema(schema)
        self._view_prefix = f"{store.get_table_prefix(schema, name)}model_"

    def list_metadata(self) -> list[ModelMetadata]:
        """Return the metadata of each model, in ascending order of version."""
        metadata_by_view = views.list_view_metadata(self._spark, self._store_schema, f"{self._name}__model_*")
        # The view of a deleted model has no `data`.
        models = [
            cast(ModelMetadata, metadata) for metadata in metadata_by_view.values() if metadata and "data" in metadata
        ]
        return sorted(models, key=lambda metadata: metadata["version"])

    def read_metadata(self, version: int) -> ModelMetadata:
        """Return the metadata of model `version`, with its id. Raise `TallyvecError` if there is no such model."""
        metadata = views.read_view_metadata(self._spark, self._get_view(version))
        if not metadata or "data" not in metadata:
            raise self._build_missing_version_error(version)
        return add_model_id(self._spark, cast(ModelMetadata, metadata))

    def find_by_id(self, model_id: str, expected_version: int | None = None) -> ModelMetadata | None:
        """Return the metadata of a model with `model_id`, or None. Prefer `expected_version`, and then the latest."""
        latest_first = reversed(self.list_metadata())
        for candidate in sorted(latest_first, key=lambda metadata: metadata["version"] != expected_version):
            metadata = add_model_id(self._spark, candidate)
            if metadata["id"] == model_id:
                return metadata
        return None

    def find_equivalent(self, fitted_model: StoredModel, previous: ModelVersion | None) -> ModelVersion | None:
        """Return a stored model that has the fit options of `fitted_model` and computes the same, or None.

        The order of the rows changes the last digits of a fit, and so its id. Therefore `previous`, the published model
        without its PCA, is compared within a tolerance. All other models are compared by id.
        """
        candidates = [metadata for metadata in reversed(self.list_metadata()) if metadata.get("id") == fitted_model.id]
        if (
            previous
            and previous.metadata["set"] == self._name
            and previous.stored_model.is_equivalent_to(fitted_model.without_pca())
        ):
            candidates.insert(0, previous.metadata)
        for metadata in candidates:
            if not is_same_fit(read_model(self._spark, metadata, with_pca=False).config, fitted_model.config):
                continue
            if metadata.get("id") == fitted_model.id:
                return ModelVersion(metadata, fitted_model)
            stored_model = read_model(self._spark, metadata)
            if stored_model.is_equivalent_to(fitted_model):
                return ModelVersion({**metadata, "id": stored_model.id}, stored_model)
        return None

    def read_next_version(self) -> int:
        """Return the version of the next model. The version of a deleted model is never reused."""
        names = store.list_tables(self._spark, self._view_prefix)
        suffixes = [name.removeprefix(self._view_prefix) for name in names]
        return 1 + max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)

    def find_uncommitted_tables(self, names: Collection[str]) -> list[str]:
        """Return the model tables among `names`, a listing of the store with its views, that no model reads."""
        view_pattern = re.compile(re.escape(self._view_prefix) + r"\d+")
        uncommitted_tables = []
        for view in {match[0] for match in map(view_pattern.match, names) if match}:
            tables = store.select_versions(names, view)
            if view not in names:
                uncommitted_tables += tables
            elif len(tables) > 1:
                # A failed run left a table under the version that a later model took.
                committed_table = (views.read_view_metadata(self._spark, view) or {}).get("data")
                uncommitted_tables += [table for table in tables if committed_table and table != committed_table]
        return uncommitted_tables

    def write(self, version: int, stored_model: StoredModel) -> ModelMetadata:
        """Write the table of `stored_model` as model `version`, and return the metadata to pass to `commit`."""
        model = stored_model.model
        table = store.create_table(self._spark, self._get_view(version), _MODEL_TABLE_SCHEMA)
        rows = [_build_position_rows(model), _build_description_rows(stored_model)]
        storage.write_table(self._spark, pa.concat_tables(rows, promote_options="default"), table)
        no_pipeline_reason = None
        try:
            stages = build_spark_ml_stages(stored_model, self._spark.version)
        except NoPipelineError as error:
            no_pipeline_reason = str(error)
        else:
            if table.directory:
                directories.write_files(self._spark, f"file:{table.directory}/_pipeline", build_pipeline_files(stages))
        library_versions = {"tallyvec": __version__, "spark": self._spark.version}
        library_versions |= {module.__name__: module.__version__ for module in (np, scipy, pa)}
        return {
            "format": FORMAT,
            "id": stored_model.id,
            "set": self._name,
            "version": version,
            "created": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%SZ}",
            "entities": stored_model.entity_count,
            "positions": model.feature_count,
            "components": len(model.pca.variances) if model.pca else 0,
            "variance_kept": float(model.pca.variance_ratios.sum()) if model.pca else None,
            "libraries": library_versions,
            "no_pipeline": no_pipeline_reason,
            "is_local": bool(table.directory),
            "data": table.name,
        }

    def commit(self, metadata: ModelMetadata) -> None:
        """Create the view of the model for which `write` returned `metadata`. From then on the model exists."""
        views.switch_view(self._spark, self._get_view(metadata["version"]), metadata, exists=False)

    def delete(self, version: int) -> None:
        """Delete model `version`. Raise `TallyvecError` if the set never had it."""
        view = self._get_view(version)
        if views.read_view_metadata(self._spark, view) is None:
            raise self._build_missing_version_error(version)
        # The view stays, so that no other model gets its version.
        views.switch_view(self._spark, view, {"version": version}, exists=True)
        store.drop_parquet_tables(self._spark, store.select_versions(store.list_tables(self._spark, view), view))

    def _get_view(self, version: int) -> str:
        return f"{self._view_prefix}{version}"

    def _build_missing_version_error(self, version: int) -> TallyvecError:
        versions = ", ".join(str(metadata["version"]) for metadata in self.list_metadata()) or "none"
        return TallyvecError(f"The set `{self._name}` has no model {version}. Its models are: {versions}.")


def read_model(spark: SparkSession, metadata: ModelMetadata, with_pca: bool = True) -> StoredModel:
    """Read the model that `metadata` describes. Unless `with_pca`, omit its PCA, which is most of its size."""
    if metadata["format"] > FORMAT:
        raise TallyvecError(
            f"Model {metadata['version']} is from tallyvec {metadata['libraries']['tallyvec']}. Upgrade to it."
        )
    description = json.loads(_read_description(spark, metadata["data"]))
    description["entities"] = metadata["entities"]
    if not with_pca:
        description["pca"] = None
    if description["pca"]:
        description["pca"]["weights"] = _read_weights(spark, metadata["data"])
    return deserialize_model(description, metadata["format"])


def add_model_id(spark: SparkSession, metadata: ModelMetadata) -> ModelMetadata:
    """Return `metadata` with the model's id. Format 1 does not store it, so there the model is read and hashed."""
    if "id" in metadata:
        return metadata
    return {**metadata, "id": read_model(spark, metadata).id}


def build_positions_query(table: str) -> str:
    """Return a query for the positions in the model table `table`: the columns of `__features`, and `weights`."""
    return f"select position, column_name, level, time_window, weights from {table} where position >= 0"


def get_pipeline_uri(spark: SparkSession, metadata: ModelMetadata) -> str | None:
    """Return the URI of the stored pipeline of the model that `metadata` describes, or None if it has none."""
    if not metadata.get("is_local", True) or metadata.get("no_pipeline"):
        return None
    return f"{get_table_location(spark, metadata['data'])}/_pipeline"


def _read_weights(spark: SparkSession, table: str) -> np.ndarray:
    """Return the PCA weights in the model table `table`, with the shape (positions, components)."""
    rows = collect_as_arrow(spark.table(table).where("weights is not null").select("position", "weights"))
    weights: np.ndarray = rows.sort_by("position")["weights"].combine_chunks().flatten().to_numpy()
    return weights.reshape(len(rows), -1)


# A model's table never changes, and a run reads a pinned model both before dbt and in the job.
@lru_cache(1)
def _read_description(spark: SparkSession, table: str) -> str:
    rows = spark.table(table)
    if "description" in rows.columns:
        chunks = collect_as_arrow(rows.where("position < 0").select("position", "description"))
        return "".join(chunks.sort_by("position")["description"].to_pylist())
    # Format 1 has a file of one line.
    lines = collect_as_arrow(spark.read.text(f"{get_table_location(spark, table)}/_model/description"))
    description: str = lines["value"][0].as_py()
    return description


def _build_position_rows(model: Model) -> pa.Table:
    weights = arrow.to_list_array(model.pca.weights if model.pca else np.empty((0, 0)))
    # The positions that PCA does not read come last.
    null_weights = pa.nulls(model.feature_count - len(weights), weights.type)
    return model.describe_positions().append_column("weights", pa.chunked_array([weights, null_weights]))


def _build_description_rows(stored_model: StoredModel) -> pa.Table:
    description = serialize_model(stored_model)
    if description["pca"]:
        description["pca"] = description["pca"] | {"weights": None}
    text = json.dumps(description, default=to_json_list)
    chunks = [text[start : start + DESCRIPTION_CHUNK_LENGTH] for start in range(0, len(text), DESCRIPTION_CHUNK_LENGTH)]
    return pa.table({"position": pa.array(range(-len(chunks), 0), pa.int32()), "description": chunks})
