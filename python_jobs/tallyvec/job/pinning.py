"""Finds the model that a set is pinned to, and checks that the set's configuration and levels still fit it."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from tallyvec.config.comparison import find_pin_mismatches
from tallyvec.config.feature_set import FeatureSetConfig, FilePin, PinConfig, VersionPin
from tallyvec.errors import TallyvecError, format_error
from tallyvec.job.findings import format_example_levels
from tallyvec.job.level_matching import match_levels
from tallyvec.job.metadata import ModelMetadata
from tallyvec.job.model_store import ModelStore, read_model
from tallyvec.job.read import SetTables
from tallyvec.model import model_file
from tallyvec.model.column_types import FILE_DURATION_TYPE, accepts_durations, get_column_type, is_duration_type
from tallyvec.model.level_normalization import LevelMatcher, build_level_matchers
from tallyvec.model.serialization import StoredModel

PINNED_IDS_FILE = "tallyvec_pins.sql"
_QUANTITY_KINDS = ("sum", "mean", "min", "max")


def load_pinned_model(
    spark: SparkSession, schema: str, config: FeatureSetConfig, project_dir: Path
) -> tuple[ModelMetadata | None, StoredModel]:
    """Return the metadata and the model that the set with `config` in `schema` is pinned to.

    The path of a model file is relative to `project_dir`. Its metadata is None until the set has stored a copy of it.
    """
    pin = config.get_pin()
    if isinstance(pin, FilePin):
        stored_model = load_pinned_file(spark, config, pin, project_dir)
        return ModelStore(spark, schema, config.name).find_by_id(stored_model.id), stored_model
    metadata = find_pinned_version(spark, pin.schema or schema, config, pin)
    return metadata, read_model(spark, metadata)


def find_pinned_version(spark: SparkSession, schema: str, config: FeatureSetConfig, pin: VersionPin) -> ModelMetadata:
    """Return the metadata of the model in `schema` that `pin` names, and check that `config` is compatible with it.

    If `pin` has an id, that selects the model, whatever its version.
    """
    model_store = ModelStore(spark, schema, pin.feature_set)
    metadata = model_store.find_by_id(pin.id, pin.version) if pin.id else model_store.read_metadata(pin.version)
    if not metadata:
        if any(model["version"] == pin.version for model in model_store.list_metadata()):
            mismatch = f"its model {pin.version} is another, {model_store.read_metadata(pin.version)['id']}"
        else:
            mismatch = "it has no such model"
        raise TallyvecError(
            f"`{config.name}` is pinned to {_describe_pin(pin)}, which {PINNED_IDS_FILE} records as {pin.id}. But in "
            f"the schema `{schema}`, {mismatch}. Where that model was fitted, run `tallyvec models {pin.feature_set} "
            f"--save FILE --version {pin.version}`, and pin the file with `model: {{file: FILE}}`. To give the number "
            f"to another model, delete its line in {PINNED_IDS_FILE} and run again."
        )
    check_pin_compatibility(config, read_model(spark, metadata, with_pca=False).config)
    return metadata


def load_pinned_file(spark: SparkSession, config: FeatureSetConfig, pin: FilePin, project_dir: Path) -> StoredModel:
    """Load the model file that `pin` names, and check that `config` is compatible with it.

    A path is relative to `project_dir`. A URI, such as s3a://models/members.tvec, is read through Spark.
    """
    if "://" in pin.file:
        stored_model = _load_model_from_uri(spark, pin.file)
    else:
        stored_model = model_file.load_model_file(project_dir / Path(pin.file).expanduser())
    check_pin_compatibility(config, stored_model.config)
    return stored_model


def _load_model_from_uri(spark: SparkSession, uri: str) -> StoredModel:
    try:
        files = spark.read.format("binaryFile").load(uri).select("content").limit(2).collect()
    except PySparkException as error:
        raise TallyvecError(f"Spark cannot read the model file {uri}: {format_error(error)}") from None
    if len(files) != 1:
        raise TallyvecError(f"{uri} is not a model file: it must match exactly one file that is not empty.")
    return model_file.parse_model_file(bytes(files[0]["content"]), uri)


def _describe_pin(pin: PinConfig) -> str:
    if isinstance(pin, FilePin):
        return f"the model in {pin.file}"
    return f"model {pin.version} of `{pin.feature_set}`"


def check_pin_compatibility(config: FeatureSetConfig, fitted_config: FeatureSetConfig) -> None:
    """Raise `TallyvecError` if the pinned set's `config` contradicts `fitted_config`, that of its model."""
    differences = [
        f"  {mismatch.path}: the model has {json.dumps(mismatch.model_value)}, "
        f"the configuration {json.dumps(mismatch.config_value)}"
        for mismatch in find_pin_mismatches(config, fitted_config)
    ]
    if differences:
        raise TallyvecError(
            f"The configuration of `{config.name}` does not fit {_describe_pin(config.get_pin())}:\n"
            + "\n".join(differences)
            + "\nRestore these settings, or remove `model` to fit a new one."
        )


def match_to_pinned_model(tables: SetTables, stored_model: StoredModel) -> tuple[SetTables, dict[str, pa.Table]]:
    """Return `tables` with their levels matched to `stored_model`, and each column's counts of those levels.

    Raises `TallyvecError` if the model cannot read one of the columns.
    """
    _check_durations(tables, stored_model)
    _check_later_dates(tables, stored_model)
    matchers = build_level_matchers(stored_model.config, stored_model.levels, stored_model.column_types)
    tables, level_counts = match_levels(tables, tables.fetch_all_levels(), matchers)
    for name, counts in level_counts.items():
        _check_any_level_known(tables.config, name, counts, matchers[name], stored_model.levels[name])
    return tables, level_counts


def _check_any_level_known(
    config: FeatureSetConfig, name: str, counts: pa.Table, matcher: LevelMatcher, fitted_counts: pa.Table
) -> None:
    """Raise if the rows and the model both have levels in the column `name`, but none in common."""
    non_null_counts = counts.filter(pc.field("level") != config.null_token)
    if len(non_null_counts) and matcher.levels and matcher.levels.isdisjoint(non_null_counts["level"].to_pylist()):
        raise TallyvecError(
            f"In the rows of `{config.name}`, {_describe_pin(config.get_pin())} knows no level of `{name}`, so its "
            f"positions would say nothing. In `{name}` the rows have {format_example_levels(non_null_counts)}, and the "
            f"model {format_example_levels(fitted_counts)}. Spell them alike in a staging model, make the column null "
            "there to score without it, or remove `model` to fit a new one."
        )


def _check_later_dates(tables: SetTables, stored_model: StoredModel) -> None:
    """Raise if dates after the cutoff became null in a feature whose model predates `known_in_advance`."""
    feature_names = {column.name for column in stored_model.config.numeric}
    for aggregate in stored_model.config.aggregates:
        date_count = tables.metadata.get("dates_after_cutoff", {}).get(aggregate.name)
        if date_count and aggregate.name in feature_names and aggregate.known_in_advance is None:
            raise TallyvecError(
                f"In `{aggregate.name}` of `{tables.config.name}`, {date_count:,} dates after the cutoff count "
                f"as null, but {_describe_pin(tables.config.get_pin())} is from a release that gave them negative "
                "days. If they are known beforehand, as a due date is, keep its vectors with days_since: "
                f"{{{aggregate.column}: {{known_in_advance: true}}}}. Otherwise remove `model` to fit a new one."
            )


def _check_durations(tables: SetTables, stored_model: StoredModel) -> None:
    """Raise if a column holds durations, where the model was fitted on numbers of an unknown unit."""
    config = tables.config
    feature_names = {column.name for column in config.numeric}
    source_columns = [(column.input, column.value) for column in config.categorical if column.value]
    source_columns += [(column.input, column.column) for column in config.numeric if not column.is_aggregate]
    source_columns += [
        (aggregate.input, aggregate.column)
        for aggregate in config.aggregates
        if aggregate.name in feature_names and aggregate.kind in _QUANTITY_KINDS
    ]
    column_types = tables.metadata.get("column_types")
    if stored_model.column_types is None:
        # Such a model's levels are a file's durations as counts of the file's own unit.
        source_columns += [
            (column.input, column.column)
            for column in config.categorical + config.attributes
            if get_column_type(column_types, column.input, column.column) == FILE_DURATION_TYPE
        ]
    for input_name, name in source_columns:
        is_duration = is_duration_type(get_column_type(column_types, input_name, name))
        if is_duration and not accepts_durations(stored_model.column_types, input_name, name):
            raise TallyvecError(
                f"The column `{name}` of `{config.name}` holds durations, which count as their seconds, but "
                f"{_describe_pin(config.get_pin())} was fitted on plain numbers there. In a staging model, convert it "
                "to a double in the model's unit, or remove `model` to fit a new one."
            )
