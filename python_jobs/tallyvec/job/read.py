"""Finds a feature set's dbt tables, and checks that they belong to one build."""

import json
from dataclasses import dataclass, field
from typing import cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from tallyvec.config.comparison import find_changed_options
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.config.parsing import parse_config
from tallyvec.errors import TallyvecError
from tallyvec.executors.levels import fetch_levels
from tallyvec.job.metadata import CollectedMetadata, InputCounts
from tallyvec.model.count_vectorizer import CountOptions
from tallyvec.model.encoded_levels import LevelAliases
from tallyvec.model.encoder import MAX_POSITIONS
from tallyvec.warehouse import views
from tallyvec.warehouse.sql import validate_name

SETTINGS_FORMAT = 2


@dataclass(frozen=True)
class SetTables:
    """The dbt tables of one build of a set, which are the job's input."""

    config: FeatureSetConfig
    collected_table: str
    """The name of the stored table behind `__collected`."""
    collected: DataFrame
    levels: DataFrame
    """The `events` and `entities` of each `column_name` and `level`."""
    names: DataFrame | None
    """The `level_name` of each `column_name` and `level` where it differs from the level. None without `names`."""
    metadata: CollectedMetadata
    level_aliases: dict[str, LevelAliases] = field(default_factory=dict)
    """By column, the levels of `collected` that the model spells differently."""

    @property
    def entity_count(self) -> int:
        """The number of distinct entities in `collected`."""
        return self.metadata["entities"]

    @property
    def row_count(self) -> int:
        """The number of rows of `collected`. With a spine or a split label, an entity has several."""
        return self.metadata.get("rows", self.entity_count)

    @property
    def input_counts(self) -> dict[str, InputCounts]:
        """By input name, the counts of its rows. Format 1 has one input, whose counts are at the top level."""
        return self.metadata.get("inputs", {"": cast(InputCounts, self.metadata)})

    def fetch_all_levels(self) -> dict[str, pa.Table]:
        """Return each column's level counts over all rows. If there are too many, the rarest are summed in one row."""
        names = [column.name for column in self.config.categorical + self.config.attributes]
        options = CountOptions(max_levels=MAX_POSITIONS // max(len(names), 1))
        return fetch_levels(self.levels, dict.fromkeys(names, options), self.entity_count)


def read_config(spark: SparkSession, schema: str, name: str) -> FeatureSetConfig:
    """Return the configuration with which dbt built the set `name` in `schema`."""
    config, _ = _read_settings_view(spark, schema, name)
    return config


def check_config_is_built(spark: SparkSession, schema: str, declared_config: FeatureSetConfig) -> None:
    """Raise `TallyvecError` if dbt built the set's tables in `schema` with other options than `declared_config`."""
    name = declared_config.name
    changed_options = find_changed_options(read_config(spark, schema, name), declared_config)
    if changed_options:
        raise TallyvecError(
            f"`{name}` was built with other settings than the project has now: {', '.join(changed_options)}. "
            f"Rebuild it with `tallyvec run {name}`, or pass the --vars that the build had."
        )


def read_tables(spark: SparkSession, schema: str, name: str) -> SetTables:
    """Return the dbt tables of the set `name` in `schema`. Raise `TallyvecError` unless they are one complete build."""
    config, settings_metadata = _read_settings_view(spark, schema, name)
    metadata_by_view = views.read_views_metadata(spark, *config.tables.values())
    collected_metadata = metadata_by_view.get(config.tables["collected"], {})
    levels_metadata = metadata_by_view.get(config.tables["levels"], {})
    problem = _find_build_problem(name, settings_metadata, collected_metadata, levels_metadata)
    if problem:
        raise TallyvecError(f"{problem}. Rebuild them: tallyvec run {name}, or dbt run --select +{name}__settings")

    # The job reads the stored tables, since another build could switch the views during the run.
    collected = spark.table(collected_metadata["data"]).where("_is_entity")
    levels = spark.table(levels_metadata["data"])
    names = levels.select("column_name", "level", "level_name").where("level_name != level") if config.names else None
    return SetTables(
        config=config,
        collected_table=collected_metadata["data"],
        collected=collected,
        levels=levels.where("events is not null").select("column_name", "level", "events", "entities"),
        names=names,
        metadata=cast(CollectedMetadata, collected_metadata),
    )


def _read_settings_view(spark: SparkSession, schema: str, name: str) -> tuple[FeatureSetConfig, views.ViewMetadata]:
    """Return the configuration in the set's `__settings`, and the metadata of that view."""
    schema = validate_name(schema, "schema")
    name = validate_name(name, "feature set")
    # Under a dbt alias the view has another name, and only its metadata identifies it.
    for pattern in (f"{name}__settings", "*"):
        for view, metadata in views.list_view_metadata(spark, schema, pattern).items():
            if metadata and metadata.get("set") == name and metadata.get("table") == "settings":
                row = spark.table(f"{schema}.{view}").collect()[0]
                if row["format_version"] > SETTINGS_FORMAT:
                    raise TallyvecError(f"`{schema}.{view}` is from a later release of tallyvec. Upgrade tallyvec.")
                return parse_config(json.loads(row["settings"])), metadata
    raise TallyvecError(
        f"The schema `{schema}` has no table `{name}__settings`. Check the two names, or build it: tallyvec run {name}"
    )


def _find_build_problem(
    name: str, settings: views.ViewMetadata, collected: views.ViewMetadata, levels: views.ViewMetadata
) -> str | None:
    """Return why the job cannot read the three views with this metadata, or None. A missing view has empty metadata."""
    if not collected or not levels:
        return f"`{name}__collected` or `{name}__levels` is missing, as after a partial build"
    if collected.get("is_dry_run") or levels.get("is_dry_run"):
        return f"`{name}__collected` or `{name}__levels` was built with --empty or --sample, and lacks rows"
    if levels["build"] != collected["build"]:
        return f"`{name}__levels` was not made from the current `{name}__collected`, as after a partial build"
    has_one_digest = settings["digest"] == collected["digest"] == levels["digest"]
    if not has_one_digest or settings.get("names") != levels.get("names"):
        return f"`{name}__settings`, `{name}__collected` and `{name}__levels` come from different settings"
    if not collected["entities"]:
        return f"`{name}__collected` has no entities"
    return None
