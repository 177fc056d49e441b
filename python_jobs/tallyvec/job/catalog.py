"""Looks up what a set has published, and lists, saves and deletes its models."""

from pathlib import Path
from typing import cast

from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

from tallyvec.errors import TallyvecError
from tallyvec.job.metadata import ModelMetadata, PublicationMetadata
from tallyvec.job.model_store import ModelStore, add_model_id, get_pipeline_uri, read_model
from tallyvec.job.publish import get_published_view
from tallyvec.model import model_file
from tallyvec.spark_ml.pipeline import NoPipelineError, build_spark_ml_stages
from tallyvec.spark_ml.stages import load_pipeline
from tallyvec.warehouse import views
from tallyvec.warehouse.lock import Lock
from tallyvec.warehouse.sql import validate_name

ModelUsers = dict[str, tuple[str, int | str | None]]
"""By the name of each set that could need a model: its schema, and the version or id that it is pinned to."""
_LISTED_COLUMNS = (
    "version",
    "created",
    "entities",
    "positions",
    "components",
    "current",
    "id",
    "fitted_with",
    "pipeline",
)


def read_publication(spark: SparkSession, schema: str, name: str) -> PublicationMetadata:
    """Return what the set `name` in `schema` has published. Raise `TallyvecError` if that is nothing.

    The tables in the result belong to one run, and stay readable during the next run.
    """
    publication = _find_publication(spark, validate_name(schema, "schema"), validate_name(name, "feature set"))
    if not publication:
        raise TallyvecError(
            f"`{name}` has no vectors in the schema `{schema}`. Check the two names, or make them: tallyvec run {name}"
        )
    return publication


def list_models(spark: SparkSession, schema: str, name: str) -> tuple[list[str], list[list[object]]]:
    """Return the column names and the rows of a table that describes each model of the set `name` in `schema`."""
    published_table = _find_published_model_table(spark, schema, name)
    rows: list[list[object]] = [
        [
            metadata["version"],
            metadata["created"],
            metadata["entities"],
            metadata["positions"],
            metadata["components"],
            "yes" if metadata["data"] == published_table else "",
            add_model_id(spark, metadata)["id"],
            ", ".join(f"{library} {metadata['libraries'][library]}" for library in ("tallyvec", "spark")),
            _describe_pipeline(spark, metadata),
        ]
        for metadata in ModelStore(spark, schema, name).list_metadata()
    ]
    return list(_LISTED_COLUMNS), rows


def save_model(spark: SparkSession, schema: str, name: str, version: int | None, path: Path) -> ModelMetadata:
    """Save model `version` of the set `name` in `schema` to the file `path`, and return its metadata.

    If `version` is None, it is the model that computed the published vectors.
    """
    metadata = _read_model_metadata(spark, schema, name, version)
    stored_model = read_model(spark, metadata)
    model_file.save_model_file(stored_model, path)
    return {**metadata, "id": stored_model.id}


def read_pipeline(spark: SparkSession, schema: str, name: str, version: int | None = None) -> PipelineModel:
    """Return model `version` of the set `name` in `schema` as a pipeline of Spark ML's own stages.

    The pipeline transforms the rows of `__collected` into vectors. If `version` is None, it is the model that computed
    the published vectors. Raises `TallyvecError` if those stages cannot express the model.
    """
    metadata = _read_model_metadata(spark, validate_name(schema, "schema"), validate_name(name, "feature set"), version)
    try:
        stages = build_spark_ml_stages(read_model(spark, metadata), spark.version)
    except NoPipelineError as reason:
        raise TallyvecError(f"`{name}` has no pipeline, since {reason}. Score with its model file instead.") from None
    return load_pipeline(spark, stages)


def find_models_in_use(spark: SparkSession, schema: str, name: str, users: ModelUsers) -> dict[int, str]:
    """Return, by version, why a model of the set `name` in `schema` cannot be deleted.

    A model is in use if one of `users` is pinned to it, or has published vectors that it computed.
    """
    models = ModelStore(spark, schema, name).list_metadata()
    version_by_table = {metadata["data"]: metadata["version"] for metadata in models}
    reasons = {}
    for user, (user_schema, pin) in users.items():
        published_table = _find_published_model_table(spark, user_schema, user)
        if published_table in version_by_table:
            version = version_by_table[published_table]
            reasons[version] = f"Model {version} made the vectors of `{user}`. Run that set with another first."
        for metadata in models:
            version = metadata["version"]
            if pin and pin in (version, add_model_id(spark, metadata)["id"]):
                reasons[version] = f"The set `{user}` is pinned to model {version}. Change its `model` first."
    return reasons


def delete_model(spark: SparkSession, schema: str, name: str, version: int, users: ModelUsers) -> None:
    """Delete model `version` of the set `name` in `schema`. Raise `TallyvecError` if one of `users` needs it."""
    with Lock(spark, schema, name):
        reasons = find_models_in_use(spark, schema, name, users)
        if version in reasons:
            raise TallyvecError(reasons[version])
        ModelStore(spark, schema, name).delete(version)


def prune_models(
    spark: SparkSession, schema: str, name: str, keep_count: int, users: ModelUsers
) -> tuple[list[int], list[int]]:
    """Delete the models of the set `name` in `schema`, except for the latest `keep_count` and those that `users` need.

    Returns the deleted versions and the kept versions.
    """
    with Lock(spark, schema, name):
        model_store = ModelStore(spark, schema, name)
        versions_in_use = find_models_in_use(spark, schema, name, users)
        versions = [metadata["version"] for metadata in model_store.list_metadata()]
        older_versions = versions[: max(len(versions) - keep_count, 0)]
        deleted_versions = [version for version in older_versions if version not in versions_in_use]
        for version in deleted_versions:
            model_store.delete(version)
    return deleted_versions, [version for version in versions if version not in deleted_versions]


def _find_publication(spark: SparkSession, schema: str, name: str) -> PublicationMetadata | None:
    return cast(PublicationMetadata | None, views.read_view_metadata(spark, get_published_view(schema, name)))


def _find_published_model_table(spark: SparkSession, schema: str, name: str) -> str | None:
    publication = _find_publication(spark, schema, name)
    return publication["model"]["data"] if publication else None


def _read_model_metadata(spark: SparkSession, schema: str, name: str, version: int | None) -> ModelMetadata:
    if version:
        return ModelStore(spark, schema, name).read_metadata(version)
    return read_publication(spark, schema, name)["model"]


def _describe_pipeline(spark: SparkSession, metadata: ModelMetadata) -> str:
    """Return the URI of the model's stored pipeline, or the reason that it has none."""
    reason = metadata.get("no_pipeline") or "`export` and `read_pipeline` make it"
    return get_pipeline_uri(spark, metadata) or f"none: {reason}"
