"""Builds fitted Spark ML stages in Spark ML's own file format.

Spark has no constructor that takes a PCAModel's components, or most other fitted state, but it can load them.
"""

import json
import time
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import PipelineModel
from pyspark.ml.linalg import MatrixUDT, VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    IntegerType,
    LongType,
    StringType,
    StructField,
    StructType,
)

from tallyvec.executors.directories import DirectoryContents, create_scratch_directory, write_files
from tallyvec.model.arrow import to_list_array, to_spark_vectors
from tallyvec.model.lanczos import Components
from tallyvec.warehouse.sql import quote_literal

DataField = tuple[pa.Array, DataType]
"""A column of a stage's data file: its single value, and its Spark type."""
FILE_FORMAT_VERSION = "3.5.0"
"""The release of Spark whose file format this module writes. Later releases read it."""


@dataclass(frozen=True)
class Stage:
    """A fitted stage, as Spark ML saves it."""

    name: str
    """A class in `pyspark.ml.feature`."""
    params: dict[str, Any]
    data: dict[str, DataField] | None = None
    """The single row of its data file."""


def build_pipeline_files(stages: list[Stage]) -> DirectoryContents:
    """Return the files that `PipelineModel.save` would write for `stages`."""
    uids = [_generate_uid(stage.name) for stage in stages]
    metadata = _build_metadata("PipelineModel", _generate_uid("PipelineModel"), {"stageUids": uids})
    files: DirectoryContents = {"metadata": metadata}
    index_digits = len(str(len(stages)))
    for index, (stage, uid) in enumerate(zip(stages, uids, strict=True)):
        directory = f"stages/{index:0{index_digits}}_{uid}"
        files[f"{directory}/metadata"] = _build_metadata(f"feature.{stage.name}", uid, stage.params)
        if stage.data:
            table = pa.table({name: value for name, (value, _) in stage.data.items()})
            schema = StructType([StructField(name, data_type) for name, (_, data_type) in stage.data.items()])
            files[f"{directory}/data"] = (table, schema)
    return files


def load_pipeline(spark: SparkSession, stages: list[Stage]) -> PipelineModel:
    """Return `stages` as a `PipelineModel` of `spark`, by writing them to a scratch directory and loading them."""
    with create_scratch_directory(spark) as uri:
        write_files(spark, uri, build_pipeline_files(stages))
        return PipelineModel.load(uri)


def _generate_uid(class_name: str) -> str:
    return f"{class_name}_{uuid.uuid4().hex[:12]}"


def _build_metadata(class_name: str, uid: str, params: dict[str, Any]) -> str:
    return json.dumps(
        {
            "class": f"org.apache.spark.ml.{class_name}",
            "timestamp": int(time.time() * 1000),
            "sparkVersion": FILE_FORMAT_VERSION,
            "uid": uid,
            "paramMap": params,
            "defaultParamMap": {},
        }
    )


def _to_vector_field(values: np.ndarray) -> DataField:
    return to_spark_vectors(np.asarray(values, float)[None]), VectorUDT()


def _to_single_list(values: pa.Array) -> pa.Array:
    """Return an array whose only element is the list `values`."""
    return pa.ListArray.from_arrays([0, len(values)], values)


def _build_column_params(source: str | list[str], target: str | list[str]) -> dict[str, Any]:
    input_param = "inputCols" if isinstance(source, list) else "inputCol"
    output_param = "outputCols" if isinstance(target, list) else "outputCol"
    return {input_param: source, output_param: target}


def build_sql_transformer(expressions: list[str]) -> Stage:
    """Return a stage that selects the SQL `expressions`."""
    return Stage("SQLTransformer", {"statement": f"select {', '.join(expressions)} from __THIS__"})


def build_count_vectorizer(source: str, target: str, levels: pa.Array, binary: bool) -> Stage:
    """Return a stage that counts `levels` in the array `source` into `target`. `binary` caps each count at 1."""
    params = _build_column_params(source, target) | {"binary": binary, "vocabSize": len(levels)}
    return Stage("CountVectorizerModel", params, {"vocabulary": (_to_single_list(levels), ArrayType(StringType()))})


def build_level_remover(source: str, target: str, levels: list[str]) -> Stage:
    """Return a stage that copies the array `source` to `target`, without the items that are among `levels`."""
    params = _build_column_params(source, target) | {"stopWords": levels, "caseSensitive": True}
    return Stage("StopWordsRemover", params)


def build_idf(source: str, target: str, idf: np.ndarray, entity_counts: np.ndarray, fit_entity_count: int) -> Stage:
    """Return a stage that multiplies the vector `source` by `idf` into `target`.

    The stage reports `entity_counts` and `fit_entity_count` as its `docFreq` and `numDocs`.
    """
    data = {
        "idf": _to_vector_field(idf),
        "docFreq": (_to_single_list(pa.array(entity_counts)), ArrayType(LongType(), False)),
        "numDocs": (pa.array([fit_entity_count]), LongType()),
    }
    return Stage("IDFModel", _build_column_params(source, target), data)


def build_l1_normalizer(source: str, target: str) -> Stage:
    """Return a stage that divides the vector `source` by the sum of its absolute values into `target`."""
    return Stage("Normalizer", _build_column_params(source, target) | {"p": 1.0})


def build_scalar_product(source: str, factor: str, target: str) -> Stage:
    """Return a stage that multiplies the vector `source` by the numeric column `factor` into `target`."""
    return Stage("Interaction", _build_column_params([source, factor], target))


def build_string_indexer(sources: list[str], targets: list[str], levels: list[pa.Array]) -> Stage:
    """Return a stage that indexes `sources` by their `levels` into `targets`. Unseen levels get the next index."""
    labels = _to_single_list(pa.concat_arrays([_to_single_list(column_levels) for column_levels in levels]))
    params = _build_column_params(sources, targets) | {"handleInvalid": "keep"}
    return Stage("StringIndexerModel", params, {"labelsArray": (labels, ArrayType(ArrayType(StringType())))})


def build_one_hot_encoder(sources: list[str], targets: list[str], sizes: list[int]) -> Stage:
    """Return a stage that encodes the indices `sources` as vectors `targets` of the given `sizes`.

    The stage drops its last category, so the index of an unseen level gives all zeros.
    """
    category_sizes = pa.array([[size + 1 for size in sizes]])
    data: dict[str, DataField] = {"categorySizes": (category_sizes, ArrayType(IntegerType(), False))}
    return Stage("OneHotEncoderModel", _build_column_params(sources, targets), data)


def build_unit_vector_sql(position: str, size: int) -> str:
    """Return SQL for a vector of `size` with a 1 at the SQL expression `position`.

    Unlike a OneHotEncoder, it adds no metadata per position to the schema.
    """
    return _build_sparse_vector_sql(str(size), f"array({position})", "array(1d)")


def build_log1p_sql(counts: str) -> str:
    """Return SQL for ln(1 + x) of each position of the sparse vector column `counts`."""
    schema = "vector struct<size: int, indices: array<int>, values: array<double>>"
    vector = f"from_json(to_json(named_struct('vector', {counts})), '{schema}').vector"
    logarithms = f"transform({vector}.values, count -> log1p(count))"
    return _build_sparse_vector_sql(f"{vector}.size", f"{vector}.indices", logarithms)


def _build_sparse_vector_sql(size: str, indices: str, values: str) -> str:
    """Return SQL that constructs a vector. Spark SQL has no vector functions, but converts vectors to and from JSON."""
    fields = f"'type', 0, 'size', {size}, 'indices', {indices}, 'values', {values}"
    schema = StructType().add("vector", VectorUDT()).json()
    return f"from_json(to_json(named_struct('vector', named_struct({fields}))), {quote_literal(schema)}).vector"


def build_imputer(sources: list[str], targets: list[str], fills: list[float]) -> Stage:
    """Return a stage that copies `sources` to `targets`, with `fills` for null and NaN."""
    data: dict[str, DataField] = {
        name: (pa.array([fill]), DoubleType()) for name, fill in zip(sources, fills, strict=True)
    }
    return Stage("ImputerModel", _build_column_params(sources, targets), data)


def build_assembler(sources: list[str], target: str) -> Stage:
    """Return a stage that concatenates `sources` into the vector `target`."""
    return Stage("VectorAssembler", _build_column_params(sources, target))


def build_slicer(source: str, target: str, positions: np.ndarray) -> Stage:
    """Return a stage that copies the `positions` of the vector `source` to `target`."""
    return Stage("VectorSlicer", _build_column_params(source, target) | {"indices": positions.tolist()})


def build_scaler(source: str, target: str, means: np.ndarray | None = None, stddevs: np.ndarray | None = None) -> Stage:
    """Return a stage that computes (`source` - `means`) / `stddevs` into `target`. Either array can be omitted."""
    params = _build_column_params(source, target) | {"withMean": means is not None, "withStd": stddevs is not None}
    size = max(len(array) for array in (means, stddevs) if array is not None)
    data = {
        "std": _to_vector_field(np.ones(size) if stddevs is None else stddevs),
        "mean": _to_vector_field(np.zeros(size) if means is None else means),
    }
    return Stage("StandardScalerModel", params, data)


def build_matrix_product(
    source: str, target: str, weights: np.ndarray, variance_ratios: np.ndarray | None = None
) -> Stage:
    """Return a stage that multiplies the vector `source` by the matrix `weights` into `target`.

    The only such stage in Spark ML is a PCAModel, which reports `variance_ratios` as its `explainedVariance`.
    """
    row_count, column_count = weights.shape
    # A dense, row-major MatrixUDT.
    arrays = {
        "type": pa.array([1]),
        "numRows": pa.array([row_count]),
        "numCols": pa.array([column_count]),
        "colPtrs": pa.nulls(1),
        "rowIndices": pa.nulls(1),
        "values": to_list_array(weights.reshape(1, -1)),
        "isTransposed": pa.array([True]),
    }
    # PyArrow before 20 cannot cast a nullable field to a non-nullable one.
    nullable_names = ("colPtrs", "rowIndices", "values")
    fields = [pa.field(name, array.type, name in nullable_names) for name, array in arrays.items()]
    data = {
        "pc": (pa.StructArray.from_arrays(list(arrays.values()), fields=fields), MatrixUDT()),
        "explainedVariance": _to_vector_field(np.zeros(column_count) if variance_ratios is None else variance_ratios),
    }
    return Stage("PCAModel", _build_column_params(source, target) | {"k": column_count}, data)


def build_centred_pca_stages(source: str, target: str, components: Components, feature_count: int) -> list[Stage]:
    """Return stages that project the vector `source`, of size `feature_count`, on `components` into `target`.

    A PCAModel does not centre, so it writes `<target>_uncentred`, and a scaler subtracts the projected mean.
    Positions beyond those of `components` get the weight 0.
    """
    weights = components.weights
    if len(weights) < feature_count:
        weights = np.pad(weights, ((0, feature_count - len(weights)), (0, 0)))
    uncentred = f"{target}_uncentred"
    return [
        build_matrix_product(source, uncentred, weights, components.variance_ratios),
        build_scaler(uncentred, target, means=components.projected_mean),
    ]
