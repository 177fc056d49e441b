"""Queries what the report shows. Spark aggregates and samples, so the frames do not grow with the data."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

import pandas as pd
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.job.metadata import ModelMetadata, PublicationMetadata
from tallyvec.job.positions import read_named_positions
from tallyvec.job.publish import get_published_view
from tallyvec.job.read import read_config
from tallyvec.model.model import SCORES_COLUMN
from tallyvec.report import MIN_ENTITIES
from tallyvec.report.disclosure import DisclosurePolicy
from tallyvec.report.name_filter import LEVEL_KEY, NameFilter
from tallyvec.warehouse import views
from tallyvec.warehouse.sql import quote_identifier

MAX_COLUMNS = 24
MAX_BARS = 10
MAX_CANDIDATES = 3 * MAX_BARS
"""The levels that are fetched for one chart of rates or means. Disclosure control can reject some."""
MAX_LABELS = 6
MAX_MEDIANS = 8
MAX_COMPONENTS = 6
MAX_POINTS = 2000
MIN_GAIN = 0.0005
"""A smaller held-out gain would be printed as 0."""

Queries = dict[str, DataFrame]


@dataclass(frozen=True)
class ReportData:
    """The query results for the set `name`.

    `frames` lacks the frames of a table that is not built. No frame names a level or a label of fewer than
    `min_entities` entities, but the counts are exact: they must pass through `disclosure`.
    """

    name: str
    config: FeatureSetConfig
    model: ModelMetadata | None
    label_is_quantity: bool
    frames: dict[str, pd.DataFrame]
    min_entities: int
    has_outdated_rates: bool = False
    """Whether an earlier release built `__level_labels`, without the counts that the rates need."""

    @property
    def policy(self) -> DisclosurePolicy:
        """The disclosure policy for counts of this set's rows."""
        max_rows_per_entity = self.frames["totals"].max_rows_per_entity[0] if "totals" in self.frames else 1
        return DisclosurePolicy(self.min_entities, int(max_rows_per_entity))


def read_report_data(
    spark: SparkSession, name: str, tables: dict[str, str], min_entities: int = MIN_ENTITIES
) -> ReportData:
    """Query the report's data for the set `name`, without the names that fewer than `min_entities` entities have.

    `tables` maps each of the set's dbt tables, such as `levels`, to its qualified view.
    """
    schema = tables["settings"].rpartition(".")[0]
    config = read_config(spark, schema, name)
    metadata = views.read_views_metadata(spark, get_published_view(schema, name), *tables.values())
    published = cast(PublicationMetadata | None, metadata.get(get_published_view(schema, name)))
    is_quantity = metadata.get(tables.get("collected", ""), {}).get("label_is_quantity", False)
    built = {table: spark.table(metadata[view].get("data", view)) for table, view in tables.items() if view in metadata}

    frames = {"column_scores": _fetch_frame(built["column_scores"])} if "column_scores" in built else {}
    queries = {"audit": built["audit"]} if "audit" in built else {}

    empty = spark.sql("select '' as column_name, '' as level, '' as label, 0L as entities where false")
    levels = built["levels"].where("events is not null").drop("_by_label") if "levels" in built else empty
    rows = built["collected"].where("_is_entity") if "collected" in built else None
    labels = _count_labels(config, rows) if rows is not None and config.has_label else empty
    name_filter = NameFilter(config, levels, labels, min_entities)

    if "levels" in built:
        queries |= _query_levels(config, levels, min_entities)
    if rows is not None:
        queries["totals"] = _query_totals(config, rows, is_quantity)
    if rows is not None and config.has_label and not is_quantity:
        shown_labels = name_filter.get_common_labels().orderBy(F.desc("row_count"), "label").limit(MAX_LABELS)
        other_labels = labels.join(shown_labels.select("label"), "label", "left_anti")
        queries["labels"] = shown_labels
        queries["other_labels"] = other_labels.agg(F.coalesce(F.max("entities"), F.lit(0)).alias("max_entities"))
        median_columns = select_median_columns(frames.get("column_scores", pd.DataFrame()))
        if median_columns:
            shown_rows = rows.join(shown_labels.select("label"), "label", "left_semi")
            queries["medians"] = _query_medians(config, shown_rows, median_columns, min_entities)

    level_labels = _add_row_counts(config, built["level_labels"]) if "level_labels" in built else None
    if level_labels is not None and {"totals", "top_levels"} <= queries.keys():
        queries |= _query_level_labels(name_filter.filter_levels(level_labels), queries, min_entities)

    positions = None
    if published and config.pin:
        queries["drift"] = spark.table(f"{schema}.{name}__drift").orderBy(F.desc("psi"), "column_name")
    if published and published["model"]["components"]:
        positions = read_named_positions(spark, published)
        queries["components"] = spark.table(f"{schema}.{name}__components").orderBy("component")
        queries["loadings"] = _query_loadings(positions, name_filter)
        queries["points"] = _sample_points(spark.table(published["data"]), published["key"], published["has_label"])
    queries["withheld"] = name_filter.count_withheld(positions)

    with ThreadPoolExecutor(4) as pool:
        frames.update(zip(queries, pool.map(_fetch_frame, queries.values()), strict=True))
    model = published["model"] if published else None
    has_outdated_rates = "level_labels" in built and level_labels is None
    return ReportData(name, config, model, is_quantity, frames, min_entities, has_outdated_rates)


def select_median_columns(column_scores: pd.DataFrame) -> list[str]:
    """Return the names of the numeric columns of `column_scores` that predict the label, best first."""
    if "is_numeric" not in column_scores:
        return []
    is_predictive = column_scores.is_numeric & (column_scores.held_out_gain >= MIN_GAIN)
    return list(column_scores[is_predictive].sort_values("rank").column_name.head(MAX_MEDIANS))


def list_level_columns(config: FeatureSetConfig) -> list[str]:
    """Return the names of the categorical columns and attributes of `config`, in their declared order."""
    return [column.name for column in config.categorical + config.attributes]


def _fetch_frame(query: DataFrame) -> pd.DataFrame:
    if "label" in query.columns:
        query = query.withColumn("label", F.col("label").cast("string"))
    return collect_as_arrow(query).to_pandas()


def _select_top(rows: DataFrame, group: str, order: Column, count: int) -> DataFrame:
    """Return the first `count` levels of each `group` of `rows` by `order`, with their `rank`."""
    rank = F.row_number().over(Window.partitionBy(group).orderBy(order, *LEVEL_KEY))
    return rows.withColumn("rank", rank).where(F.col("rank") <= count).orderBy(group, "rank")


def _get_entity_key(config: FeatureSetConfig) -> Column:
    return F.struct(*map(quote_identifier, config.entity))


def _sum_where(condition: Column, value: Column | str | int) -> Column:
    return F.sum(F.when(condition, F.col(value) if isinstance(value, str) else value).otherwise(0))


def _count_labels(config: FeatureSetConfig, rows: DataFrame) -> DataFrame:
    """Return the `row_count` and the distinct `entities` of each label of `rows`."""
    entities = F.count_distinct(_get_entity_key(config)) if config.has_several_rows_per_entity else F.count("*")
    labelled = rows.where("label is not null")
    return labelled.groupBy("label").agg(F.count("*").alias("row_count"), entities.alias("entities"))


def _query_totals(config: FeatureSetConfig, rows: DataFrame, is_quantity: bool) -> DataFrame:
    """Return one row with the sizes of the labelled and unlabelled parts of `rows`, and a numeric label's mean."""
    is_labelled = F.col("label").isNotNull() if config.has_label else F.lit(False)
    entities = rows.select(
        _get_entity_key(config).alias("entity"),
        F.lit(1).alias("size"),
        is_labelled.cast("int").alias("labelled"),
        (F.col("label") if is_quantity else F.lit(0)).cast("double").alias("label_sum"),
    )
    if config.has_several_rows_per_entity:
        entities = entities.groupBy("entity").agg(*(F.sum(name).alias(name) for name in entities.columns[1:]))
    return entities.selectExpr(
        "coalesce(sum(size), 0) as row_count",
        "coalesce(max(size), 1) as max_rows_per_entity",
        "coalesce(sum(labelled), 0) as labelled_row_count",
        "count_if(labelled > 0) as labelled_entities",
        "count_if(labelled < size) as unlabelled_entities",
        "try_divide(sum(label_sum), sum(labelled)) as label_mean",
    )


def _query_levels(config: FeatureSetConfig, levels: DataFrame, min_entities: int) -> Queries:
    """Return the queries for each column's totals, its top levels and its rank-frequency curve."""
    is_null = F.col("level") == config.null_token
    is_rare = F.col("entities") < min_entities
    column_totals = levels.groupBy("column_name").agg(
        F.count("*").alias("level_count"),
        F.sum("events").alias("events"),
        _sum_where(is_null, "events").alias("null_events"),
        _sum_where(is_null, "entities").alias("null_entities"),
        _sum_where(is_rare, 1).alias("rare_level_count"),
        _sum_where(is_rare & ~is_null, "events").alias("rare_events"),
        _sum_where(is_rare & ~is_null, "entities").alias("rare_entities"),
    )
    named_levels = levels.where(~is_rare & F.col("column_name").isin(list_level_columns(config)[:MAX_COLUMNS]))
    # Levels of nearly the same count form one step of the curve.
    steps = named_levels.groupBy("column_name", F.floor(F.log(1.1, "events")).alias("step"))
    tails = steps.agg(F.count("*").alias("level_count"), F.sum("events").alias("events"))
    return {
        "column_totals": column_totals,
        "top_levels": _select_top(named_levels, "column_name", F.desc("events"), MAX_BARS),
        "tails": tails,
    }


def _add_row_counts(config: FeatureSetConfig, level_labels: DataFrame) -> DataFrame | None:
    """Return `level_labels` with its row counts, or None if an earlier release built it and they cannot be derived."""
    if "row_count" in level_labels.columns:
        return level_labels
    if config.has_several_rows_per_entity or "label_rate" not in level_labels.columns:
        return None
    return level_labels.withColumns({"row_count": F.col("entities"), "labelled_row_count": F.col("labelled_entities")})


def _query_level_labels(level_labels: DataFrame, queries: Queries, min_entities: int) -> Queries:
    """Return the queries for the `candidates` of the charts of rates or means, and for their `cells`.

    The cells split each level that the page can show by label, with a null label for all labels that it does not show.
    `queries` has `top_levels`, and for classes `labels`.
    """
    eligible = level_labels.where(F.col("labelled_entities") >= min_entities)
    if "labels" in queries:
        # A small majority is eligible too, or a level's presence would prove that its complement is almost empty.
        is_large = (F.col("entities") >= min_entities) | (F.col("label_rate") > 0.5)
        eligible = eligible.where(is_large & (F.col("z_score") > 0))
        eligible = eligible.join(queries["labels"].select("label"), "label", "left_semi")
        candidates = _select_top(eligible, "label", F.desc("z_score"), MAX_CANDIDATES)

        shown_labels = queries["labels"].select("label", F.col("label").alias("shown_label"))
        cells = level_labels.where("label is not null").join(shown_labels, "label", "left")
        cells = cells.select(*LEVEL_KEY, F.col("shown_label").alias("label"), "row_count", "entities")
    else:
        sides = eligible.where("z_score != 0").withColumn("is_higher", F.col("z_score") > 0)
        candidates = _select_top(sides, "is_higher", F.abs("z_score").desc(), MAX_CANDIDATES)
        cells = level_labels.selectExpr(
            *LEVEL_KEY, "label", "labelled_row_count as row_count", "labelled_entities as entities"
        )

    shown_levels = candidates.select(*LEVEL_KEY).union(queries["top_levels"].select(*LEVEL_KEY))
    groups = cells.join(shown_levels, LEVEL_KEY, "left_semi").groupBy(*LEVEL_KEY, "label")
    cells = groups.agg(F.sum("row_count").alias("row_count"), F.max("entities").alias("entities"))
    return {"candidates": candidates, "cells": cells}


def _query_medians(config: FeatureSetConfig, rows: DataFrame, columns: list[str], min_entities: int) -> DataFrame:
    """Return the exact median of each of `columns` over the `rows` of each label, as `__numeric_stats` defines it.

    A median that rests on fewer than `min_entities` entities is left out.
    """
    pairs = [
        F.struct(F.lit(name).alias("column_name"), F.col(quote_identifier(name)).cast("double").alias("value"))
        for name in columns
    ]
    values = rows.select(_get_entity_key(config).alias("entity"), "label", F.inline(F.array(*pairs)))
    key = ["column_name", "label"]
    groups = values.where("value is not null and not isnan(value)").groupBy(*key)
    median = F.median("value").alias("median")
    if config.has_several_rows_per_entity:
        # In the same aggregate as a distinct count, the median would keep a buffer for each entity.
        medians = groups.agg(median).join(groups.agg(F.count_distinct("entity").alias("entities")), key)
    else:
        medians = groups.agg(median, F.count("*").alias("entities"))
    return medians.where(F.col("entities") >= min_entities)


def _query_loadings(positions: DataFrame, name_filter: NameFilter) -> DataFrame:
    """Return the `positions` with the largest weights in each of the first components."""
    weights = F.posexplode(F.slice("weights", 1, MAX_COMPONENTS)).alias("component", "weight")
    loadings = positions.select("*", weights).drop("weights")
    largest = _select_top(loadings, "component", F.abs("weight").desc(), MAX_BARS)
    return name_filter.mask_positions(largest).orderBy("component", "rank")


def _sample_points(vectors: DataFrame, key: list[str], has_label: bool) -> DataFrame:
    """Return the first two scores and the label of a repeatable sample of `vectors`, without their `key`."""
    sample = vectors.orderBy(F.xxhash64(*map(quote_identifier, key))).limit(MAX_POINTS)
    second_score = F.coalesce(F.get(SCORES_COLUMN, 1), F.lit(0.0))
    label = F.col("label") if has_label else F.lit(None)
    return sample.select(F.col(SCORES_COLUMN)[0].alias("x"), second_score.alias("y"), label.alias("label"))
