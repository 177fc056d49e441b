"""Counts the levels of many columns in one scan, and fetches the counts."""

import math
from collections import Counter

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from tallyvec.executors.tasks import Batches, map_partitions
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.model import encoder
from tallyvec.model.count_vectorizer import CountOptions
from tallyvec.model.encoded_levels import count_batch_levels


def count_levels(arrays: DataFrame, names: list[str]) -> DataFrame:
    """Return the `column_name`, `level`, `events` and `entities` of each level, as `__levels` has them.

    `arrays` comes from `select_numbered_columns`. It has a row per entity, and an array of strings for each of `names`.
    """
    batch_counts = map_partitions(arrays, _count_partition, "index int, level string, events long, entities long")
    column_name = F.lit(names)[F.col("index")].alias("column_name")
    return batch_counts.groupBy(column_name, "level").agg(
        F.sum("events").alias("events"), F.sum("entities").alias("entities")
    )


def _count_partition(batches: Batches) -> Batches:
    for batch in batches:
        yield from count_batch_levels(batch).to_batches()


def fetch_levels(levels: DataFrame, options: dict[str, CountOptions], entity_count: int) -> dict[str, pa.Table]:
    """Return the rows of `levels` by column, ordered by descending `events` and then by `level`.

    `levels` is a result of `count_levels` for `entity_count` entities. If it has more than MAX_POSITIONS rows, the
    levels that a column's `options` exclude are merged into one row, whose level is null.
    """
    table = collect_as_arrow(levels.limit(encoder.MAX_POSITIONS + 1))
    if len(table) > encoder.MAX_POSITIONS:
        table = _fetch_pruned_levels(levels, options, entity_count)
    table = table.sort_by([("column_name", "ascending"), ("events", "descending"), ("level", "ascending")])
    levels_by_column = dict.fromkeys(options, table.slice(0, 0))
    start = 0
    for group in table["column_name"].value_counts().to_pylist():
        levels_by_column[group["values"]] = table.slice(start, group["counts"])
        start += group["counts"]
    return levels_by_column


def _fetch_pruned_levels(levels: DataFrame, options: dict[str, CountOptions], entity_count: int) -> pa.Table:
    """Fetch the `levels` that meet `min_df` and `max_levels`, and one row per column for all others."""
    min_entities = _look_up_by_column({name: options[name].get_min_entity_count(entity_count) for name in options})
    max_levels = _look_up_by_column({name: options[name].max_levels or math.inf for name in options})
    frequent = levels.where(F.col("entities") >= min_entities)
    level_counts = frequent.groupBy("column_name").count()
    feature_counts = level_counts.select("column_name", F.least("count", max_levels).cast("long"))
    encoder.check_feature_count(Counter(dict(feature_counts.collect())))

    rank = F.row_number().over(Window.partitionBy("column_name").orderBy(F.desc("events"), "level"))
    kept = frequent.withColumn("rank", rank).where(F.col("rank") <= max_levels).drop("rank")
    excluded = levels.join(kept, ["column_name", "level"], "anti")
    excluded_totals = excluded.groupBy("column_name").agg(
        F.lit(None).alias("level"), F.sum("events"), F.max("entities")
    )
    return collect_as_arrow(kept.union(excluded_totals))


def _look_up_by_column(value_by_column: dict[str, float]) -> Column:
    """Return an expression for the entry of `value_by_column` for a row's `column_name`."""
    values = [float(value) for value in value_by_column.values()]
    return F.map_from_arrays(F.lit(list(value_by_column)), F.lit(values))[F.col("column_name")]
