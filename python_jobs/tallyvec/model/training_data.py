"""What the fit reads of a feature set's rows. `job` implements it on Spark, and `local` in memory."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.config.columns import AttributeConfig, CategoricalConfig, NumericConfig
from tallyvec.model.block_matrix import BlockMatrix
from tallyvec.model.encoder import Encoder
from tallyvec.model.numbers import NumericEncoder

NumericFitFunction = Callable[[NumericConfig, np.ndarray], NumericEncoder]


class EncodedBlock(NamedTuple):
    """Some rows of a feature set, as its encoders output them."""

    parts: list[sparse.csr_array]
    """One matrix for each encoder."""
    labels: pa.Array | None
    is_training: np.ndarray
    """(rows,), whether each row is a training row."""


BlockTransform = Callable[[EncodedBlock], sparse.csr_array]


class EncodedRows(Protocol):
    """All rows of a feature set as encoded blocks, which the fit reads in several passes."""

    @property
    def location(self) -> str:
        """Where those passes run, for the log, such as "on the driver"."""

    def build_matrix(self, transform: BlockTransform) -> BlockMatrix:
        """Return the matrix that `transform` makes of the blocks. `transform` may be pickled to executors."""


class TrainingData(Protocol):
    """The rows of `__collected`. All but `encode_rows` cover only the training rows.

    An entity can have several rows, under a spine or a split label.
    """

    @property
    def entity_count(self) -> int:
        """The number of distinct entities."""

    @property
    def level_counts(self) -> Mapping[str, pa.Table]:
        """For each categorical column and attribute, the `events` and distinct `entities` of each `level`.

        The rows are ordered by descending `events`, then by `level`. A categorical column is counted in its widest
        window.
        """

    def count_entities_with_other_levels(self, column: CategoricalConfig, levels: pa.Array) -> int:
        """Return the number of entities that have a level of `column` outside `levels`."""

    def find_distinct_labels(self) -> pa.Array:
        """Return what `tallyvec.model.labels.find_distinct_labels` does for the label column."""

    def sum_labels(self, columns: list[AttributeConfig], is_numeric: bool) -> list[pa.Table]:
        """Return for each of `columns` the sums of the labelled rows by `level`, `fold` and, for classes, `label`.

        `rows` sums the rows' weights, and `total` their weights times the label if it `is_numeric`, or else times 1.
        The rows of one entity that have one level share a weight of 1. A group may be spread over several table rows.
        """

    def map_numeric_columns(self, fit_encoder: NumericFitFunction) -> list[NumericEncoder]:
        """Return `fit_encoder(column, values)` for each numeric column, whose `values` have NaN for null."""

    def encode_rows(self, encoders: list[Encoder]) -> EncodedRows:
        """Return all rows, encoded by `encoders`."""
