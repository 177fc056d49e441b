"""`TrainingData` in memory, over the columns that `aggregate_events` returns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.aggregation.aggregator import AggregatedEvents
from tallyvec.config.columns import AttributeConfig, CategoricalConfig
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.machine import get_core_count
from tallyvec.model.arrow import find_indices
from tallyvec.model.attributes import KEY_HASH
from tallyvec.model.block_matrix import BLOCK_VALUES, BlockMatrix, LocalBlockMatrix
from tallyvec.model.encoded_levels import EncodedLevels, count_levels_per_row, to_encoded_levels
from tallyvec.model.encoder import Columns, Encoder
from tallyvec.model.fit import fit_feature_set, get_target_encoded_attributes
from tallyvec.model.labels import encode_labels, find_distinct_labels
from tallyvec.model.numbers import NumericEncoder
from tallyvec.model.serialization import StoredModel
from tallyvec.model.training_data import BlockTransform, EncodedBlock, NumericFitFunction


def fit_aggregated_events(config: FeatureSetConfig, events: AggregatedEvents) -> StoredModel:
    """Fit the set `config` on all rows of `events`, and return the model that the job would store for them."""
    if config.fit_where:
        raise TallyvecError("`fit_where` is SQL, so it needs Spark. Remove it, and pass only the rows to fit on.")
    if events.row_count == 0:
        raise TallyvecError("There are no entities to fit on. Check the rows, their keys and the cutoff.")
    columns = dict(events.columns)
    if get_target_encoded_attributes(config):
        columns[KEY_HASH] = events.compute_key_hashes()
    is_training = np.ones(events.row_count, bool)
    data = LocalTrainingData(config, columns, events.collect_labels(), events.entity_indices, is_training)
    model = fit_feature_set(config, data)
    return StoredModel(model, config, data.level_counts, data.entity_count, column_types=events.infer_column_types())


@dataclass(frozen=True)
class LocalEncodedRows:
    """`EncodedRows` that are one `block` in this process."""

    block: EncodedBlock
    location: str = "in memory"

    def build_matrix(self, transform: BlockTransform) -> BlockMatrix:
        """Return `transform` of the rows, split into blocks that threads process in parallel."""
        return LocalBlockMatrix(_split_rows(transform(self.block)))


@dataclass(frozen=True)
class LocalTrainingData:
    """`TrainingData` whose rows are arrays in this process. That protocol documents the methods."""

    config: FeatureSetConfig
    columns: Columns
    """The columns of `__collected`, and for target encoding KEY_HASH."""
    labels: pa.Array | None
    entity_indices: np.ndarray
    """(rows,), a small non-negative integer that is equal for the rows of one entity."""
    is_training: np.ndarray
    """(rows,)"""

    @cached_property
    def entity_count(self) -> int:
        return _count_distinct(self.entity_indices[self.is_training])

    @cached_property
    def level_counts(self) -> dict[str, pa.Table]:
        input_names = {column.name: self.config.get_widest_array(column) for column in self.config.categorical}
        input_names |= {column.name: column.name for column in self.config.attributes}
        with ThreadPoolExecutor(get_core_count()) as pool:
            return dict(zip(input_names, pool.map(self._count_levels, input_names.values()), strict=True))

    def count_entities_with_other_levels(self, column: CategoricalConfig, levels: pa.Array) -> int:
        items = self._select_training_items(self.config.get_widest_array(column))
        is_other_level = find_indices(pa.array(items.levels, pa.string()), levels) == len(levels)
        return _count_distinct(items.row_indices[is_other_level[items.codes]])

    def find_distinct_labels(self) -> pa.Array:
        if self.labels is None:
            return pa.nulls(0)
        return find_distinct_labels(self.labels.filter(self.is_training))

    def sum_labels(self, columns: list[AttributeConfig], is_numeric: bool) -> list[pa.Table]:
        return [self._weight_labels(column, is_numeric) for column in columns]

    def map_numeric_columns(self, fit_encoder: NumericFitFunction) -> list[NumericEncoder]:
        return [
            fit_encoder(column, self.columns[column.name][self.is_training].astype(float, copy=False))
            for column in self.config.numeric
        ]

    def encode_rows(self, encoders: list[Encoder]) -> LocalEncodedRows:
        with ThreadPoolExecutor(get_core_count()) as pool:
            parts = list(pool.map(lambda encoder: encoder.encode(self.columns), encoders))
        return LocalEncodedRows(EncodedBlock(parts, self.labels, self.is_training))

    def _select_training_items(self, input_name: str) -> EncodedLevels:
        """Return the levels that the training rows have in the column `input_name`, with one row for each entity."""
        column = to_encoded_levels(self.columns[input_name])
        codes = column.codes
        row_indices = column.row_indices
        if not self.is_training.all():
            is_training_item = self.is_training[row_indices]
            codes = codes[is_training_item]
            row_indices = row_indices[is_training_item]
        return EncodedLevels(column.levels, codes, self.entity_indices[row_indices], int(self.entity_indices.max()) + 1)

    def _count_levels(self, input_name: str) -> pa.Table:
        items = self._select_training_items(input_name)
        level_count = len(items.levels)
        event_counts = np.bincount(items.codes, minlength=level_count)
        counts_per_entity = count_levels_per_row(items, items.codes, level_count)
        entity_counts = np.bincount(counts_per_entity.indices, minlength=level_count)
        counts = pa.table(
            {"level": pa.array(items.levels, pa.string()), "events": event_counts, "entities": entity_counts}
        )
        return counts.filter(event_counts > 0).sort_by([("events", "descending"), ("level", "ascending")])

    def _weight_labels(self, column: AttributeConfig, is_numeric: bool) -> pa.Table:
        """Return the label sums of `column` ungrouped, with a table row for each labelled training row."""
        assert self.labels is not None
        items = to_encoded_levels(self.columns[column.name])
        is_included = self.is_training & np.asarray(self.labels.is_valid())
        is_included_item = is_included[items.row_indices]
        row_indices = items.row_indices[is_included_item]
        codes = items.codes[is_included_item]

        entity_level_pairs = self.entity_indices[row_indices].astype(np.int64) * len(items.levels) + codes
        _, pair_indices, pair_row_counts = np.unique(entity_level_pairs, return_inverse=True, return_counts=True)
        weights = 1 / pair_row_counts[pair_indices]
        labels = self.labels.take(row_indices)
        return pa.table(
            {
                "level": pa.array(items.levels, pa.string()).take(codes),
                "fold": np.asarray(self.columns[KEY_HASH])[row_indices] % column.folds,
                "label": labels,
                "rows": weights,
                "total": weights * encode_labels(labels, None) if is_numeric else weights,
            }
        )


def _count_distinct(indices: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(indices)))


def _split_rows(matrix: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """Yield consecutive row ranges of `matrix` that each hold about BLOCK_VALUES stored values or more."""
    block_count = matrix.nnz // BLOCK_VALUES
    if block_count < 2:
        yield matrix
        return
    inner_bounds = np.searchsorted(matrix.indptr, np.arange(1, block_count) * (matrix.nnz // block_count))
    for start, end in pairwise([0, *inner_bounds, matrix.shape[0]]):
        yield matrix[start:end]
