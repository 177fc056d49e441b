"""`pyspark.ml` estimators for your own Pipeline. Each fits to a PipelineModel of Spark ML's own stages.

They run the stages `fit_count_vectorizer` and `fit_pca` of the job's fit on a DataFrame.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml import Estimator, PipelineModel
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasInputCols, HasOutputCol, HasOutputCols
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from tallyvec.errors import TallyvecError
from tallyvec.executors.blocks import Block, EncodedBlocks
from tallyvec.executors.levels import count_levels, fetch_levels
from tallyvec.executors.tasks import Batches, select_numbered_columns
from tallyvec.internals.pyspark import declare_param
from tallyvec.model import count_vectorizer, pca
from tallyvec.model.arrow import from_spark_vectors, get_vector_sizes
from tallyvec.spark_ml import stages
from tallyvec.spark_ml.pipeline import build_vectorizer_stages

NULL_ARRAYS = ""
"""The name of an extra counted column, whose levels are the names of the input columns that are null in the row."""


class _Estimator(Estimator[PipelineModel], DefaultParamsReadable[Any], DefaultParamsWritable):
    """An estimator that takes its parameters as keyword arguments, and leaves those that are None unset."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._set(**{name: value for name, value in params.items() if value is not None})

    def _get_param_or_none(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isSet(name) else None


class MultiCountVectorizer(_Estimator, HasInputCols, HasOutputCols):
    """Fits a CountVectorizer for each of `inputCols` in one scan. Levels with equal counts are ordered by their text.

    `outputCols` defaults to each input's name plus `_vector`. `minDF`, `vocabSize` and `binary` are as in Spark ML.
    """

    minDF = declare_param("minDF", "The rows that must hold a level, or below 1 their share.", TypeConverters.toFloat)
    vocabSize = declare_param("vocabSize", "The most levels of each column; all if unset.", TypeConverters.toInt)
    binary = declare_param("binary", "Whether every count above 0 is 1.", TypeConverters.toBoolean)

    def __init__(
        self,
        *,
        inputCols: list[str] | None = None,
        outputCols: list[str] | None = None,
        minDF: float = 1,
        vocabSize: int | None = None,
        binary: bool = False,
    ) -> None:
        super().__init__(inputCols=inputCols, outputCols=outputCols, minDF=minDF, vocabSize=vocabSize, binary=binary)

    def _fit(self, dataset: DataFrame) -> PipelineModel:
        input_names = self.getInputCols()
        output_names = (
            self.getOutputCols() if self.isDefined("outputCols") else [f"{name}_vector" for name in input_names]
        )
        if len(input_names) != len(output_names):
            raise TallyvecError(
                f"There are {len(input_names)} inputCols and {len(output_names)} outputCols. Give one for each."
            )
        for name, type_name in dataset.select(*input_names).dtypes:
            if type_name != "array<string>":
                raise TallyvecError(f"The column `{name}` is {type_name}. Cast it to array<string>.")

        options = count_vectorizer.CountOptions(
            min_df=self._get_param_or_none("minDF"),
            max_levels=self._get_param_or_none("vocabSize"),
            binary=self._get_param_or_none("binary"),
        )
        if options.min_df < 0:
            raise TallyvecError(f"`minDF` is {options.min_df:g}. Set it to a number of rows, or to a share below 1.")
        if options.max_levels is not None and options.max_levels < 1:
            raise TallyvecError(f"`vocabSize` is {options.max_levels}. Set it to 1 or more, or leave it unset.")

        # Only a `minDF` that is a share needs the row count, which costs a scan.
        row_count = dataset.count() if options.min_df < 1 else 0
        level_counts = _count_input_levels(dataset, list(dict.fromkeys(input_names)), options, row_count)
        fitted_stages = []
        for name, output_name in zip(input_names, output_names, strict=True):
            _check_has_vocabulary(dataset, name, level_counts[name], options.get_min_entity_count(row_count))
            vectorizer = count_vectorizer.fit_count_vectorizer(name, level_counts[name], row_count, options)
            fitted_stages += build_vectorizer_stages(
                name, output_name, vectorizer.levels, vectorizer.binary, dataset.sparkSession.version
            )
        return stages.load_pipeline(dataset.sparkSession, fitted_stages)


def _count_input_levels(
    dataset: DataFrame, names: list[str], options: count_vectorizer.CountOptions, row_count: int
) -> dict[str, pa.Table]:
    """Return the level counts of the columns `names`, and raise if the same scan meets a null array."""
    null_names = F.array_compact(F.array(*(F.when(F.col(name).isNull(), name) for name in names)))
    counts = count_levels(select_numbered_columns(dataset, [*map(F.col, names), null_names]), [*names, NULL_ARRAYS])
    options_by_name = dict.fromkeys(names, options) | {NULL_ARRAYS: count_vectorizer.CountOptions()}
    level_counts = fetch_levels(counts, options_by_name, row_count)
    null_counts = level_counts.pop(NULL_ARRAYS).to_pylist()
    if null_counts:
        name = null_counts[0]["level"]
        null_count = null_counts[0]["entities"]
        raise TallyvecError(
            f"The column `{name}` is null in {null_count:,} of the rows, and Spark's CountVectorizerModel cannot "
            f"transform a null array. Replace the nulls with empty arrays: coalesce({name}, array())"
        )
    return level_counts


def _check_has_vocabulary(dataset: DataFrame, name: str, level_counts: pa.Table, min_row_count: float) -> None:
    """Raise if no level in `level_counts` of the column `name` occurs in `min_row_count` rows of `dataset`."""
    if len(level_counts) == 0:
        raise TallyvecError(f"The column `{name}` has no values. Remove it from `inputCols`.")
    max_row_count = pc.max(level_counts["entities"]).as_py()
    if max_row_count < min_row_count:
        raise TallyvecError(
            f"`minDF` requires a level to occur in {min_row_count:,.10g} rows, but the most common level of the column "
            f"`{name}` occurs in {max_row_count:,} of {dataset.count():,} rows. Lower `minDF`."
        )


class WidePCA(_Estimator, HasInputCol, HasOutputCol):
    """Centred PCA of wide, sparse vectors. It fits to a PCAModel and a scaler that centres the scores.

    `k` is the number of components, or below 1 the share of the variance to keep. The solver runs on the driver if the
    rows fit into `driverMemoryMb`, and otherwise on the executors. The model maps `inputCol` to `outputCol`.
    """

    k = declare_param(
        "k", "The number of components, or below 1 the share of variance to keep.", TypeConverters.toFloat
    )
    driverMemoryMb = declare_param(
        "driverMemoryMb", "Rows beyond this size stay on the executors.", TypeConverters.toInt
    )

    def __init__(
        self,
        *,
        k: float | None = None,
        inputCol: str = "features",
        outputCol: str = "pca_features",
        driverMemoryMb: int | None = None,
    ) -> None:
        super().__init__(k=k, inputCol=inputCol, outputCol=outputCol, driverMemoryMb=driverMemoryMb)

    def _fit(self, dataset: DataFrame) -> PipelineModel:
        k = self._get_param_or_none("k")
        if k is None or k <= 0 or (k > 1 and k % 1):
            raise TallyvecError("Set `k` to a number of components, or to a share of variance such as 0.9.")
        k = k if k < 1 else int(k)
        vectors = dataset.select(self.getInputCol())
        first_row = vectors.first()
        if not isinstance(vectors.schema[0].dataType, VectorUDT) or first_row is None or first_row[0] is None:
            raise TallyvecError(f"The column `{self.getInputCol()}` must hold a Spark ML vector in every row.")
        feature_count = len(first_row[0])
        pca.check_pca_size(feature_count, k)

        def encode_batches(batches: Batches) -> Iterator[Block]:
            return (_encode_vectors(batch.column(0), feature_count) for batch in batches)

        blocks = EncodedBlocks(
            select_numbered_columns(dataset, [F.unwrap_udt(self.getInputCol())]),
            encode_batches,
            self._get_param_or_none("driverMemoryMb"),
        )
        with blocks.cache():
            _check_vectors(blocks, self.getInputCol(), feature_count)
            components = pca.fit_pca(blocks.build_matrix(_get_vector_matrix), k)
        fitted_stages = stages.build_centred_pca_stages(
            self.getInputCol(), self.getOutputCol(), components, feature_count
        )
        return stages.load_pipeline(dataset.sparkSession, fitted_stages)


def _encode_vectors(vectors: pa.Array, feature_count: int) -> Block:
    """Return `vectors` as a block that flags the invalid ones. Raising here would show the worker's traceback."""
    is_null = np.asarray(vectors.is_null())
    has_other_size = ~is_null & (get_vector_sizes(vectors) != feature_count)
    is_valid = not np.any(is_null | has_other_size)
    matrix = from_spark_vectors(vectors, feature_count) if is_valid else sparse.csr_array((len(vectors), feature_count))
    return pa.record_batch({"is_null": is_null, "has_other_size": has_other_size}), [matrix]


def _get_vector_matrix(block: Block) -> sparse.csr_array:
    _, (matrix,) = block
    return matrix


def _build_flag_matrix(block: Block) -> sparse.csr_array:
    flags, _ = block
    return sparse.csr_array(np.column_stack(flags.columns), dtype=np.int64)


def _check_vectors(blocks: EncodedBlocks, name: str, feature_count: int) -> None:
    """Raise if `blocks` flags a vector of the column `name` as null, or as not having the size `feature_count`."""
    flags = blocks.build_matrix(_build_flag_matrix)
    null_count, other_size_count = flags.sum(lambda matrix: matrix.sum(axis=0))
    if null_count:
        raise TallyvecError(
            f"The column `{name}` must hold a Spark ML vector in every row, but is null in {null_count:,}. "
            "Filter those rows out."
        )
    if other_size_count:
        raise TallyvecError(
            f"The vectors in the column `{name}` must have one size. The first has the size {feature_count:,}, and "
            f"{other_size_count:,} of the others do not. Build them all with one vectorizer or assembler."
        )
