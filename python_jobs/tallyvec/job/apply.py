"""Applies a model to `__collected` in two steps: the encoders output blocks, which then become vectors."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BooleanType, DoubleType, StructField, StructType

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.executors import storage
from tallyvec.executors.blocks import Block, EncodedBlocks
from tallyvec.executors.tasks import Batches
from tallyvec.job.preflight import list_vector_columns
from tallyvec.job.read import SetTables
from tallyvec.model.attributes import KEY_HASH, LookupEncoder
from tallyvec.model.encoded_levels import EncodedLevels, LevelAliases, rename_levels, to_encoded_levels
from tallyvec.model.encoder import Encoder
from tallyvec.model.model import IS_ZERO_COLUMN, SCORES_COLUMN, UNREDUCED_COLUMN, Model
from tallyvec.model.numbers import NumericEncoder
from tallyvec.spark_ml.pipeline import build_key_hash_sql
from tallyvec.warehouse.sql import quote_identifier
from tallyvec.warehouse.store import StoredTable

IS_TRAINING_COLUMN = "_tallyvec_is_training"
"""The passthrough column of a block that says whether a row meets `fit_where`."""
WRITTEN_KEY_HASH_COLUMN = "_written_key"
"""The column in which `__collected` can hold the hash of the key as the source spells it, for models in format 1."""


def encode_collected(tables: SetTables, encoders: list[Encoder], extra_columns: Sequence[str] = ()) -> EncodedBlocks:
    """Return the rows of `tables.collected` as blocks with a matrix from each of `encoders`. It runs no query yet.

    A block passes through the columns that `__vectors` copies, `extra_columns`, IS_TRAINING_COLUMN and KEY_HASH.
    """
    config = tables.config
    copied_names = list(dict.fromkeys([*_list_copied_columns(config), *extra_columns]))
    numeric_names = [encoder.input for encoder in encoders if isinstance(encoder, NumericEncoder)]
    training_condition = config.fit_where if config.fit_where and not config.pin else "true"
    expressions = {name: F.col(quote_identifier(name)) for name in [*copied_names, *numeric_names]}
    expressions[IS_TRAINING_COLUMN] = F.coalesce(F.expr(training_condition), F.lit(False))
    expressions[KEY_HASH] = _build_key_hash_column(tables, encoders)
    level_names = list(dict.fromkeys(encoder.input for encoder in encoders if encoder.input not in expressions))
    scan_input, scan = storage.scan_table(tables.collected, tables.collected_table, expressions.values(), level_names)

    scanned_names = [*expressions, *level_names]
    passthrough_names = [*copied_names, IS_TRAINING_COLUMN, KEY_HASH]
    aliases = get_input_aliases(tables, encoders)

    def encode_batches(batches: Batches) -> Iterator[Block]:
        for batch in scan(batches):
            passthrough = batch.rename_columns(scanned_names).select(passthrough_names)
            columns = apply_aliases(dict(zip(scanned_names, batch.columns, strict=True)), aliases)
            yield passthrough, [encoder.encode(columns) for encoder in encoders]

    return EncodedBlocks(scan_input, encode_batches, config.pca.driver_memory_mb if config.pca else None)


def _build_key_hash_column(tables: SetTables, encoders: list[Encoder]) -> Column:
    """Return the hash from which the target encoders among `encoders` take an entity's fold."""
    as_written = any(isinstance(encoder, LookupEncoder) and encoder.hashes_written_key for encoder in encoders)
    if as_written and WRITTEN_KEY_HASH_COLUMN in tables.collected.columns:
        return F.col(WRITTEN_KEY_HASH_COLUMN)
    return F.expr(build_key_hash_sql(tables.config.entity, as_written))


def get_input_aliases(tables: SetTables, encoders: list[Encoder]) -> dict[str, LevelAliases]:
    """Return the level aliases of `tables` by the input column of each of `encoders` that has any."""
    return {
        encoder.input: tables.level_aliases[encoder.column]
        for encoder in encoders
        if encoder.column in tables.level_aliases and not isinstance(encoder, NumericEncoder)
    }


def apply_aliases(
    columns: dict[str, pa.Array], aliases: dict[str, LevelAliases]
) -> dict[str, pa.Array | EncodedLevels]:
    """Return `columns` with the levels renamed in those that have `aliases`."""
    return columns | {name: rename_levels(to_encoded_levels(columns[name]), aliases[name]) for name in aliases}


def write_vectors(model: Model, blocks: EncodedBlocks, table: StoredTable) -> None:
    """Apply the assembler and the PCA of `model` to `blocks`, and fill the empty `table` with the result."""
    # The task must not capture `blocks`, whose DataFrames cannot be pickled.
    output_names = table.schema.names
    read_blocks = blocks.read_blocks

    def build_vector_batches(batches: Batches) -> Batches:
        for passthrough, parts in read_blocks(batches):
            columns = dict(zip(passthrough.schema.names, passthrough.columns, strict=True))
            columns |= model.build_output_columns(parts)
            yield pa.record_batch({name: columns[name] for name in output_names})

    storage.write_rows(blocks.source, build_vector_batches, table)


def build_vectors_schema(tables: SetTables) -> StructType:
    """Return the schema of the stored table behind `__vectors`, for the set of `tables`."""
    collected_types = {field.name.lower(): field.dataType for field in tables.collected.schema}
    return StructType(
        [StructField(name, collected_types[name.lower()]) for name in _list_copied_columns(tables.config)]
        + [StructField(name, VectorUDT()) for name in list_vector_columns(tables.config, tables.collected.columns)]
        + [StructField(name, ArrayType(DoubleType())) for name in (SCORES_COLUMN, UNREDUCED_COLUMN)]
        + [StructField(IS_ZERO_COLUMN, BooleanType())]
    )


def _list_copied_columns(config: FeatureSetConfig) -> list[str]:
    """Return the columns that `__vectors` copies from `__collected`: the passthrough columns and the aggregates."""
    names = config.passthrough_columns
    lowercase_names = {name.lower() for name in names}
    return names + [aggregate.name for aggregate in config.aggregates if aggregate.name.lower() not in lowercase_names]
