"""`TrainingData` on Spark, over the rows of `__collected` that meet `fit_where`."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from scipy import sparse

from tallyvec.config.columns import AttributeConfig, CategoricalConfig, NumericConfig
from tallyvec.errors import TallyvecError
from tallyvec.executors.blocks import Block, EncodedBlocks
from tallyvec.executors.levels import count_levels, fetch_levels
from tallyvec.executors.tasks import (
    PICKLED_ROW_SCHEMA,
    Batches,
    map_partitions,
    pickle_to_batch,
    select_numbered_columns,
    unpickle_batches,
)
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.job.apply import IS_TRAINING_COLUMN, encode_collected
from tallyvec.job.level_matching import match_to_fit
from tallyvec.job.read import SetTables
from tallyvec.model.block_matrix import BlockMatrix
from tallyvec.model.count_vectorizer import CountOptions
from tallyvec.model.encoder import Encoder
from tallyvec.model.fit import build_count_options
from tallyvec.model.labels import MAX_DISTINCT_LABELS
from tallyvec.model.numbers import NumericEncoder
from tallyvec.model.training_data import BlockTransform, EncodedBlock, NumericFitFunction
from tallyvec.spark_ml.pipeline import build_key_hash_sql
from tallyvec.warehouse.sql import quote_identifier


@dataclass(frozen=True)
class SparkEncodedRows:
    """`EncodedRows` that are `blocks` in Spark. They are fetched to the driver if they fit there."""

    blocks: EncodedBlocks

    @property
    def location(self) -> str:
        return "on the driver" if self.blocks.fits_on_driver else "on the executors"

    def build_matrix(self, transform: BlockTransform) -> BlockMatrix:
        return self.blocks.build_matrix(partial(_transform_block, transform))


class SparkTrainingData:
    """`TrainingData` whose rows are a DataFrame. That protocol documents the methods."""

    def __init__(self, tables: SetTables, cleanup: ExitStack) -> None:
        """Count the entities and levels in the training rows of `tables`, and match the other rows' levels to them.

        The result of `encode_rows` stays cached until `cleanup` closes. Raises `TallyvecError` if no row meets
        `fit_where`.
        """
        config = tables.config
        self._config = config
        self._cleanup = cleanup
        self._rows = tables.collected
        self.entity_count = tables.entity_count
        level_counts = tables.levels

        count_options = {column.name: build_count_options(config, column) for column in config.categorical}
        count_options |= {column.name: CountOptions() for column in config.attributes}
        if config.fit_where:
            # What dbt counted covers all rows, so the training rows are counted again.
            self._rows = self._rows.where(config.fit_where)
            self.entity_count = self._group_by_entity(self._rows, []).count()
            if self.entity_count == 0:
                raise TallyvecError(
                    f"No entity meets `fit_where: {config.fit_where}`, so there is nothing to fit. Loosen it."
                )
            arrays = [F.col(quote_identifier(config.get_widest_array(column))) for column in config.categorical]
            arrays += [F.array(quote_identifier(column.name)) for column in config.attributes]
            if arrays:
                level_counts = count_levels(self._group_by_entity(self._rows, arrays), list(count_options))
        self.level_counts = fetch_levels(level_counts, count_options, self.entity_count)

        self.matched_tables, self.matched_level_counts = match_to_fit(tables, self.level_counts)
        self.cached_blocks: EncodedBlocks | None = None

    def count_entities_with_other_levels(self, column: CategoricalConfig, levels: pa.Array) -> int:
        array_name = quote_identifier(self._config.get_widest_array(column))
        has_other_level = F.exists(array_name, lambda level: ~level.isin(levels.to_pylist()))
        return self._group_by_entity(self._rows.where(has_other_level), []).count()

    def find_distinct_labels(self) -> pa.Array:
        return fetch_distinct_labels(self._rows)

    def sum_labels(self, columns: list[AttributeConfig], is_numeric: bool) -> list[pa.Table]:
        key_hash = F.expr(build_key_hash_sql(self._config.entity))
        column_structs = [
            F.struct(
                F.lit(index).alias("index"),
                F.col(quote_identifier(column.name)).alias("level"),
                F.pmod(key_hash, F.lit(column.folds)).alias("fold"),
            )
            for index, column in enumerate(columns)
        ]
        labelled_rows = self._rows.where("label is not null")
        items = labelled_rows.select(self._build_entity_struct(), "label", F.inline(F.array(*column_structs)))

        weight = F.lit(1)
        if self._config.has_several_rows_per_entity:
            weight = 1 / F.count("*").over(Window.partitionBy("entity", "index", "level"))
        group_keys = ["index", "level", "fold"]
        if is_numeric:
            total = F.col("weight") * F.col("label").cast("double")
        else:
            total = F.col("weight")
            group_keys.append("label")
        groups = items.withColumn("weight", weight).groupBy(*group_keys)
        sums = collect_as_arrow(groups.agg(F.sum("weight").alias("rows"), F.sum(total).alias("total")))
        return [sums.filter(pc.field("index") == index) for index in range(len(columns))]

    def map_numeric_columns(self, fit_encoder: NumericFitFunction) -> list[NumericEncoder]:
        columns = self._config.numeric
        if not columns:
            return []
        values = select_numbered_columns(
            self._rows, (F.col(quote_identifier(column.name)).cast("double") for column in columns)
        )
        # All values of a column go to one executor, so that its median and mode are exact.
        chunks = map_partitions(values, _split_into_column_chunks, PICKLED_ROW_SCHEMA)
        chunks = chunks.repartition("key").sortWithinPartitions("key")
        results = map_partitions(chunks, partial(_fit_column_chunks, fit_encoder, columns), PICKLED_ROW_SCHEMA)
        fields_by_index = dict(unpickle_batches(collect_as_arrow(results).to_batches()))
        return [NumericEncoder(**fields_by_index[index]) for index in range(len(columns))]

    def encode_rows(self, encoders: list[Encoder]) -> SparkEncodedRows:
        self.cached_blocks = encode_collected(self.matched_tables, encoders)
        self._cleanup.enter_context(self.cached_blocks.cache())
        return SparkEncodedRows(self.cached_blocks)

    def _build_entity_struct(self) -> Column:
        return F.struct(*map(quote_identifier, self._config.entity)).alias("entity")

    def _group_by_entity(self, rows: DataFrame, arrays: list[Column]) -> DataFrame:
        """Return one row for each entity in `rows`, with each of `arrays` concatenated over the entity's rows."""
        if not self._config.has_several_rows_per_entity:
            return select_numbered_columns(rows, arrays)
        # `agg` needs an aggregate, even if only the groups are counted.
        aggregates = [F.flatten(F.collect_list(array)) for array in arrays] or [F.count("*")]
        entities = rows.groupBy(self._build_entity_struct()).agg(F.array(*aggregates).alias("merged"))
        return select_numbered_columns(entities, [F.col("merged")[index] for index in range(len(arrays))])


def fetch_distinct_labels(rows: DataFrame) -> pa.Array:
    """Return what `tallyvec.model.labels.find_distinct_labels` does for the `label` column of `rows`."""
    labels = rows.select("label").dropna().distinct().sort("label").limit(MAX_DISTINCT_LABELS)
    return collect_as_arrow(labels)["label"].combine_chunks()


def _transform_block(transform: BlockTransform, block: Block) -> sparse.csr_array:
    passthrough, parts = block
    labels = passthrough["label"] if "label" in passthrough.schema.names else None
    return transform(EncodedBlock(parts, labels, np.asarray(passthrough[IS_TRAINING_COLUMN])))


def _split_into_column_chunks(batches: Batches) -> Batches:
    """Yield the values of each column of each of `batches` as a pickled row, whose key is the column's index."""
    for batch in batches:
        for index, values in enumerate(batch.columns):
            yield pickle_to_batch(index, values.to_numpy(zero_copy_only=False))


def _fit_column_chunks(fit_encoder: NumericFitFunction, columns: list[NumericConfig], batches: Batches) -> Batches:
    """Yield the fields of an encoder for each column whose chunks are in `batches`, which are sorted by key."""
    for index, chunks in groupby(unpickle_batches(batches), key=itemgetter(0)):
        values = np.concatenate([chunk for _, chunk in chunks])
        # An executor cannot import the encoder's class, so it cannot pickle an instance either.
        yield pickle_to_batch(index, vars(fit_encoder(columns[index], values)))
