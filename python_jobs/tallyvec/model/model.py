"""A fitted model: encoders, the assembler and PCA. It computes the same vectors as its Spark ML pipeline, faster."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.model.arrow import to_list_array, to_spark_vectors
from tallyvec.model.assembler import Assembler
from tallyvec.model.block_matrix import replace_values
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.encoder import Encoder
from tallyvec.model.lanczos import Components

SCORES_COLUMN = "_tallyvec_scores"
"""The PCA scores, as an array."""
UNREDUCED_COLUMN = "_tallyvec_unreduced"
"""The positions after the scores in `pca_features`, as an array. Null with no PCA, or above MAX_DENSE_POSITIONS."""
IS_ZERO_COLUMN = "_tallyvec_is_zero"
"""Whether all counted positions of a row are zero. A model with no counted column tests all positions."""
HIDDEN_COLUMNS = (SCORES_COLUMN, UNREDUCED_COLUMN, IS_ZERO_COLUMN)
"""The stored columns that `__vectors` does not show."""
MAX_DENSE_POSITIONS = 2000


@dataclass(frozen=True)
class Model:
    """Everything that turns rows of `__collected` into vectors."""

    encoders: list[Encoder]
    """In the order of their positions. The count vectorizers come first."""
    assembler: Assembler = field(default_factory=Assembler)
    pca: Components | None = None
    """It reads the first `len(pca.weights)` positions. The others follow the scores unreduced."""

    @property
    def feature_count(self) -> int:
        """The number of positions of `features`."""
        if self.assembler.selected is not None:
            return len(self.assembler.selected)
        return sum(encoder.feature_count for encoder in self.encoders)

    @property
    def counted_feature_count(self) -> int:
        """The number of leading positions of `features` that come from count vectorizers."""
        count = sum(encoder.feature_count for encoder in self.encoders if isinstance(encoder, CountVectorizer))
        if self.assembler.selected is None:
            return count
        return int(np.searchsorted(self.assembler.selected, count))

    @property
    def has_dense_features(self) -> bool:
        """Whether the model has PCA, and few enough unreduced positions to output `dense_features`."""
        return self.pca is not None and self.feature_count - len(self.pca.weights) <= MAX_DENSE_POSITIONS

    def describe_positions(self) -> pa.Table:
        """Return the `position`, `column_name`, `level` and `time_window` of each position of `features`."""
        levels = [encoder.get_feature_levels() for encoder in self.encoders]
        encoder_indices = np.repeat(np.arange(len(levels)), list(map(len, levels)))
        columns = pa.array([encoder.column for encoder in self.encoders]).take(encoder_indices)
        windows = pa.array([encoder.window for encoder in self.encoders], pa.string()).take(encoder_indices)
        table = pa.table({"column_name": columns, "level": pa.chunked_array(levels), "time_window": windows})
        if self.assembler.selected is not None:
            table = table.take(self.assembler.selected)
        return table.add_column(0, "position", pa.array(np.arange(len(table), dtype=np.int32)))

    def build_output_columns(self, parts: list[sparse.csr_array]) -> dict[str, pa.Array]:
        """Return the vector columns of `__vectors` and the HIDDEN_COLUMNS, from each encoder's output in `parts`."""
        features = self.assembler.assemble(parts)
        row_count = features.shape[0]
        scores, unreduced = self.apply_pca(features)
        columns = {
            encoder.output: to_spark_vectors(part)
            for encoder, part in zip(self.encoders, parts, strict=True)
            if isinstance(encoder, CountVectorizer)
        }
        columns["features"] = to_spark_vectors(features)
        columns[IS_ZERO_COLUMN] = pa.array(self._find_zero_rows(features))
        columns[SCORES_COLUMN] = to_list_array(scores)
        if self.has_dense_features:
            columns[UNREDUCED_COLUMN] = to_list_array(to_dense_array(unreduced, row_count))
        else:
            columns[UNREDUCED_COLUMN] = pa.nulls(row_count, pa.list_(pa.float64()))
        if self.pca:
            columns["pca_features"] = to_spark_vectors(build_pca_features(scores, unreduced))
        return columns

    def apply_pca(self, features: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array | None]:
        """Return the scores of `features`, and the positions that PCA does not read, or None if it reads all.

        With no PCA, the scores have no columns and all positions are unreduced.
        """
        if self.pca is None:
            return np.empty((features.shape[0], 0)), features
        reduced_count = len(self.pca.weights)
        if reduced_count == features.shape[1]:
            return self.pca.compute_scores(features), None
        return self.pca.compute_scores(features[:, :reduced_count]), features[:, reduced_count:]

    def _find_zero_rows(self, features: sparse.csr_array) -> np.ndarray:
        """Return the value of IS_ZERO_COLUMN for each row of `features`."""
        is_tested = np.arange(features.shape[1]) < (self.counted_feature_count or features.shape[1])
        is_nonzero = replace_values(features, features.data != 0)
        return ~np.asarray(is_nonzero @ is_tested)


def build_pca_features(scores: np.ndarray, unreduced: sparse.csr_array | None) -> np.ndarray | sparse.csr_array:
    """Return `pca_features`: the dense `scores`, or a sparse matrix of them and the `unreduced` positions."""
    if unreduced is None:
        return scores
    return sparse.hstack([sparse.csr_array(scores), unreduced], format="csr")


def to_dense_array(matrix: sparse.csr_array | None, row_count: int) -> np.ndarray:
    """Return `matrix` as a dense array. None gives `row_count` rows with no columns."""
    return np.empty((row_count, 0)) if matrix is None else matrix.toarray()
