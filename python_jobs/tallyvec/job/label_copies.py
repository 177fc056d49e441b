"""Samples a set's labelled rows and searches them for label copies, for the run's summary and for `evaluate`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from tallyvec.executors.tasks import select_numbered_columns
from tallyvec.internals.pyspark import collect_as_arrow
from tallyvec.job.apply import apply_aliases, get_input_aliases
from tallyvec.job.read import SetTables
from tallyvec.model.encoder import Encoder
from tallyvec.model.label_copies import find_label_copies
from tallyvec.model.labels import encode_labels, is_numeric_label
from tallyvec.warehouse.sql import quote_identifier

HASH_BUCKET_COUNT = 1_000_000
MIN_SAMPLE_ROWS = 200
MAX_SAMPLE_ROWS = 5000
MAX_SAMPLE_VALUES = 1_000_000
MAX_ARRAY_LENGTH = 10_000
MIN_SAMPLE_FRACTION = 1 / 8
"""A larger table is sampled from its first rows, which bounds the scan. Its rows are partitioned by entity hash."""


def describe_label_copies(tables: SetTables, encoders: list[Encoder]) -> list[str]:
    """Return a warning for each feature of `encoders` that alone predicts the label in a sample of `tables`."""
    config = tables.config
    if not config.has_label:
        return []
    input_names = list(dict.fromkeys(encoder.input for encoder in encoders))
    sample = _fetch_sample(tables, input_names)
    if len(sample) == 0:
        return []
    labels, entity_hashes, _, *input_arrays = (column.combine_chunks() for column in sample.columns)
    distinct_labels = pc.unique(labels)
    is_numeric = is_numeric_label(distinct_labels, config.label_type)
    names = find_label_copies(
        encoders,
        apply_aliases(dict(zip(input_names, input_arrays, strict=True)), get_input_aliases(tables, encoders)),
        encode_labels(labels, None if is_numeric else distinct_labels),
        entity_hashes.to_numpy(),
        is_numeric=is_numeric,
        null_token=config.null_token,
    )
    return [
        f"`{name}` gives the label away. If it is not known at the cutoff, take it out of the set." for name in names
    ]


def estimate_values_per_row(tables: SetTables) -> float:
    """Return the approximate mean number of values in the arrays of a row of `tables.collected`."""
    config = tables.config
    event_counts = {
        name: counts.get("events_in_windows", counts["rows_read"]) for name, counts in tables.input_counts.items()
    }
    value_count = sum(event_counts[column.input] * len(config.get_windows(column)) for column in config.categorical)
    return value_count / tables.row_count


def build_sample_condition(hashes: Column, fraction: float) -> Column:
    """Return a condition that holds for about `fraction` of the distinct `hashes`, the same ones in each run."""
    return F.pmod(hashes, F.lit(HASH_BUCKET_COUNT)) < fraction * HASH_BUCKET_COUNT


def _fetch_sample(tables: SetTables, input_names: list[str]) -> pa.Table:
    """Return the label, the entity's hash, the row's hash and the columns `input_names`, ordered by the row's hash."""
    values_per_row = estimate_values_per_row(tables) + len(input_names)
    row_count = int(np.clip(MAX_SAMPLE_VALUES / values_per_row, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    row_hash = F.xxhash64(F.lit("label copies"), *map(quote_identifier, tables.config.key))
    entity_hash = F.xxhash64(*map(quote_identifier, tables.config.entity))
    rows = tables.collected.where("label is not null")
    if tables.row_count > row_count:
        fraction = max(row_count / max(rows.count(), 1), MIN_SAMPLE_FRACTION)
        rows = rows.where(build_sample_condition(row_hash, fraction))

    array_names = {field.name.lower() for field in rows.schema if isinstance(field.dataType, ArrayType)}
    columns = [
        F.slice(quote_identifier(name), 1, MAX_ARRAY_LENGTH)
        if name.lower() in array_names
        else F.col(quote_identifier(name))
        for name in input_names
    ]
    sample = collect_as_arrow(
        select_numbered_columns(rows, [F.col("label"), entity_hash, row_hash, *columns]).limit(row_count)
    )
    return sample.sort_by(sample.column_names[2])
