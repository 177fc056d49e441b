"""Reads a set's labelled rows, or a sample of whole entities, as the model's encoders output them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy import sparse

from tallyvec.config.comparison import is_same_fit
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.executors.blocks import Block
from tallyvec.job import apply, pinning
from tallyvec.job.catalog import read_publication
from tallyvec.job.label_copies import build_sample_condition, describe_label_copies, estimate_values_per_row
from tallyvec.job.level_matching import match_to_fit
from tallyvec.job.model_store import read_model
from tallyvec.job.read import SetTables, read_tables
from tallyvec.job.training_data import fetch_distinct_labels
from tallyvec.model.attributes import KEY_HASH
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.encoded_levels import EncodedLevels, to_encoded_levels
from tallyvec.model.encoder import Columns, Encoder
from tallyvec.model.fit import get_target_encoded_attributes
from tallyvec.model.labels import find_label_classes
from tallyvec.model.model import Model
from tallyvec.warehouse.sql import quote_identifier

MAX_ROWS = 20_000
MAX_VALUES = 12_000_000


@dataclass(frozen=True)
class RawCounts:
    """The output of a count vectorizer before its weighting."""

    vectorizer: CountVectorizer
    counts: sparse.csr_array
    row_totals: np.ndarray
    """(rows,), the number of items in each row, including those whose level has no position."""


@dataclass(frozen=True)
class Sample:
    """Labelled rows of the set `config` in the order of their key, and the `model` that made its vectors."""

    config: FeatureSetConfig
    model: Model
    labelled_row_count: int
    """The number of rows that the sample was drawn from."""
    labels: pa.Array
    distinct_labels: pa.Array
    """Those of all labelled rows, so the sample can lack some."""
    key_hashes: np.ndarray
    is_training: np.ndarray
    """Whether each row meets `fit_where`."""
    parts: list[sparse.csr_array]
    """The output of each of the model's encoders."""
    raw_counts: dict[int, RawCounts]
    """By the index of each encoder that is a count vectorizer with neither `value` nor `half_life`."""
    target_columns: dict[str, pa.Array | EncodedLevels]
    """By name, the levels of each attribute whose target encoding was fitted on this set's labels."""
    label_copies: list[str]
    """A warning for each feature that alone predicts the label."""

    @property
    def classes(self) -> pa.Array | None:
        """The classes of the label, or None if it is numeric."""
        return find_label_classes(self.distinct_labels, self.config.label_type)


def read_sample(spark: SparkSession, schema: str, name: str, project_dir: Path = Path()) -> Sample:
    """Return a sample of the set `name` in `schema`. The path of a pinned model file is relative to `project_dir`.

    Raises `TallyvecError` if the set has no labels, or if its vectors were made with another configuration.
    """
    tables = read_tables(spark, schema, name)
    config = tables.config
    if not config.has_label or config.label_rule == "split":
        raise TallyvecError(f"`{name}` needs one `label` for each row to be evaluated on. Example: label: readmitted")
    model, tables = _read_model(spark, schema, tables, project_dir)
    labelled_rows = tables.collected.where("label is not null")
    labelled_row_count = labelled_rows.count()
    if labelled_row_count == 0:
        raise TallyvecError(f"No row of `{name}` has a label. Check `label`, and `null_values`.")

    vectorizers = {
        index: encoder
        for index, encoder in enumerate(model.encoders)
        if isinstance(encoder, CountVectorizer) and not encoder.is_valued
    }
    raw_encoders = [_build_raw_count_encoder(vectorizer) for vectorizer in vectorizers.values()]
    target_names = [] if config.pin else [column.name for column in get_target_encoded_attributes(config)]
    # Under a pin the job ignores `fit_where`, but here it still separates the training rows from the test rows.
    sampled_tables = replace(
        tables, collected=_sample_entities(tables, labelled_rows, labelled_row_count), config=replace(config, pin=None)
    )
    blocks = apply.encode_collected(sampled_tables, [*model.encoders, *raw_encoders], target_names).local_blocks
    if not blocks:
        raise TallyvecError(f"Each entity of `{name}` has too many rows or events to be sampled whole.")
    passthrough, parts = _concatenate_in_key_order(blocks, config.key)

    raw_counts = {}
    for (index, vectorizer), part in zip(vectorizers.items(), parts[len(model.encoders) :], strict=True):
        raw_counts[index] = RawCounts(vectorizer, part[:, :-1], part[:, [-1]].toarray().ravel())
    target_columns = {column_name: passthrough[column_name].combine_chunks() for column_name in target_names}
    target_encoders = [encoder for encoder in model.encoders if encoder.input in target_columns]
    return Sample(
        config=config,
        model=model,
        labelled_row_count=labelled_row_count,
        labels=passthrough["label"].combine_chunks(),
        distinct_labels=fetch_distinct_labels(labelled_rows),
        key_hashes=passthrough[KEY_HASH].to_numpy(),
        is_training=passthrough[apply.IS_TRAINING_COLUMN].to_numpy(),
        parts=parts[: len(model.encoders)],
        raw_counts=raw_counts,
        target_columns=apply.apply_aliases(target_columns, apply.get_input_aliases(tables, target_encoders)),
        label_copies=describe_label_copies(tables, model.encoders),
    )


def _read_model(spark: SparkSession, schema: str, tables: SetTables, project_dir: Path) -> tuple[Model, SetTables]:
    """Return the set's pinned or published model, and `tables` with their levels matched to it."""
    config = tables.config
    if config.pin:
        _, stored_model = pinning.load_pinned_model(spark, schema, config, project_dir)
        matched_tables, _ = pinning.match_to_pinned_model(tables, stored_model)
        return stored_model.model, matched_tables
    stored_model = read_model(spark, read_publication(spark, schema, config.name)["model"])
    if not is_same_fit(stored_model.config, config):
        raise TallyvecError(
            f"The vectors of `{config.name}` were made with other settings. Make them anew: tallyvec run {config.name}"
        )
    matched_tables, _ = match_to_fit(tables, stored_model.levels)
    return stored_model.model, matched_tables


def _sample_entities(tables: SetTables, rows: DataFrame, row_count: int) -> DataFrame:
    """Return all `rows` of as many entities as keep them within MAX_ROWS and MAX_VALUES. `rows` has `row_count`."""
    value_count = row_count * estimate_values_per_row(tables) + 1
    fraction = min(MAX_ROWS / row_count, MAX_VALUES / value_count, 1)
    # The salt makes the sample independent of a hash that `fit_where` splits by.
    entity_hash = F.xxhash64(F.lit("evaluate"), *map(quote_identifier, tables.config.entity))
    return rows.where(build_sample_condition(entity_hash, fraction))


def _concatenate_in_key_order(blocks: list[Block], key: list[str]) -> tuple[pa.Table, list[sparse.csr_array]]:
    """Return the rows of `blocks` sorted by the columns `key`, so that no result depends on Spark's partitioning."""
    batches, parts_by_block = zip(*blocks, strict=True)
    passthrough = pa.Table.from_batches(batches)
    order = pc.sort_indices(passthrough, [(name, "ascending") for name in key]).to_numpy()
    parts = [sparse.vstack(matrices, format="csr")[order] for matrices in zip(*parts_by_block, strict=True)]
    return passthrough.take(order), parts


@dataclass(frozen=True, kw_only=True)
class _RawCountEncoder(Encoder):
    """Outputs the counts of `vectorizer`, and in a last position each row's number of items."""

    vectorizer: CountVectorizer

    def encode(self, columns: Columns) -> sparse.csr_array:
        items = to_encoded_levels(columns[self.input])
        row_totals = sparse.csr_array(np.bincount(items.row_indices, minlength=items.row_count)[:, None])
        return sparse.hstack([self.vectorizer.encode({self.input: items}), row_totals], format="csr")


def _build_raw_count_encoder(vectorizer: CountVectorizer) -> Encoder:
    unweighted = replace(vectorizer, weighting="count", binary=False)
    return _RawCountEncoder(column=vectorizer.column, input=vectorizer.input, vectorizer=unweighted)
