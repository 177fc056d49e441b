"""The recipe in Spark ML's own stages, on a classic session with the engine's cores, heap and garbage collector.

`data_file` is a Parquet file of events, and `collected_directory` holds the files of a set's `__collected`.
`max_levels` maps each categorical column to the size of its vocabulary, or to None for all levels.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import (
    PCA,
    CountVectorizer,
    CountVectorizerModel,
    OneHotEncoder,
    PCAModel,
    StringIndexer,
    VectorAssembler,
)
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.mllib.util import MLUtils
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tallyvec.engine.jvm import get_heap_size
from tallyvec.executors import directories
from tallyvec.model.lanczos import Components
from tallyvec.spark_ml import stages
from workloads import COMPONENT_COUNT


class SparkMlBaseline:
    """Writes under `directory`. Each `run_` method ends by writing its vectors to `vectors_directory`."""

    def __init__(self, directory: Path) -> None:
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        self.vectors_directory = directory / "baseline_vectors"
        self.tables_directory = directory / "baseline_tables"
        self._models_directory = directory / "baseline_model"
        conf: dict[str, Any] = {
            "spark.driver.memory": get_heap_size(),
            "spark.driver.maxResultSize": "0",
            "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:+UseTransparentHugePages -XX:MetaspaceSize=512m",
            "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
            "spark.sql.warehouse.dir": str(directory / "baseline_warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
        }
        self.spark = SparkSession.builder.master("local[*]").config(map=conf).getOrCreate()
        self._jvm: Any = self.spark.sparkContext._jvm

    def get_jvm_pid(self) -> int:
        return self._jvm.java.lang.ProcessHandle.current().pid()

    def describe_native_libraries(self) -> str:
        netlib = self._jvm.dev.ludovic.netlib
        interfaces = netlib.blas.BLAS, netlib.lapack.LAPACK, netlib.arpack.ARPACK
        names = [interface.getInstance().getClass().getSimpleName() for interface in interfaces]
        is_native = all(name.startswith("JNI") for name in names)
        return f"{', '.join(names)} ({'native' if is_native else 'NOT native, so the comparison is unfair'})"

    def run_count_recipe(self, data_file: Path, columns: list[str], cache: bool, write_arrays: bool = False) -> None:
        """Count `columns`. `cache` caches the collected arrays, and `write_arrays` stores them, as tallyvec does."""
        events = self.spark.read.parquet(str(data_file))
        array_expressions = [
            F.collect_list(F.coalesce(F.col(name).cast("string"), F.lit("NULL_VALUE"))).alias(name) for name in columns
        ]
        collected = events.groupBy("id").agg(*array_expressions, F.sum("paid").alias("sum_paid"))
        collected = collected.cache() if cache else collected
        if write_arrays:
            collected.write.mode("overwrite").parquet(str(self.tables_directory / "collected"))
        self._write_vectors(self._count_levels(collected, dict.fromkeys(columns)), columns)

    def run_pca(self, collected_directory: Path, max_levels: dict[str, int | None]) -> np.ndarray:
        """Count and reduce with PCA, and return each component's explained variance ratio."""
        counted = (
            self._count_levels(self._read_collected(collected_directory, max_levels), max_levels)
            .drop(*max_levels)
            .cache()
        )
        model = PCA(k=COMPONENT_COUNT, inputCol="features", outputCol="pca_features").fit(counted)
        self._write_vectors(model.transform(counted), [])
        return model.explainedVariance.toArray()

    def run_svd(self, collected_directory: Path, max_levels: dict[str, int | None]) -> np.ndarray:
        """Count and reduce with an SVD, which does not centre, and return the squared singular values."""
        return self._reduce_with_svd(self._read_collected(collected_directory, max_levels), max_levels)

    def run_all_tables(self, data_file: Path, columns: list[str]) -> np.ndarray:
        """Write a default project's tables, except the held-out scores, and then do as `run_svd` does."""

        def write_table(name: str, query: str) -> None:
            frame = self.spark.sql(query)
            if name == "collected":
                frame.cache()
            frame.write.mode("overwrite").parquet(str(self.tables_directory / name))
            frame.createOrReplaceTempView(name)

        self.spark.read.parquet(str(data_file)).createOrReplaceTempView("events")
        array_expressions = ", ".join(
            f"sort_array(collect_list(coalesce({name}, 'NULL_VALUE'))) as {name}" for name in columns
        )
        write_table(
            "collected",
            f"""select id, {array_expressions}, sum(paid) as sum_paid, count(*) as events, max(sick) as label
            from (select /*+ repartition(id) */ * from events) group by id""",
        )
        counts = " union all ".join(
            f"""select '{name}' as column_name, level, label, count(*) as events,
                count_if(idx = 0 or {name}[idx - 1] != level) as entities
            from collected lateral view posexplode({name}) as idx, level group by level, label"""
            for name in columns
        )
        self.spark.sql(counts).cache().createOrReplaceTempView("counts")
        write_table(
            "levels",
            "select column_name, level, sum(events) as events, sum(entities) as entities from counts group by all",
        )
        write_table(
            "level_labels",
            """select *, events / sum(events) over (partition by column_name, label) as label_percent,
                label_percent * sum(events) over (partition by column_name)
                / sum(events) over (partition by column_name, level) as lift
            from counts""",
        )
        write_table(
            "column_scores",
            "select column_name, sum(events * log2(lift)) / sum(events) as gain from level_labels group by all",
        )
        numbers = [("paid", "sick", "events"), ("sum_paid", "label", "collected"), ("events", "label", "collected")]
        stats = " union all ".join(
            f"""select '{name}' as column_name, {label} as label, count({name}) as count, avg({name}) as mean,
                stddev({name}) as stddev, min({name}) as min, max({name}) as max,
                percentile({name}, array(0.25, 0.5, 0.75)) as quartiles
            from {table} group by rollup ({label})"""
            for name, label, table in numbers
        )
        write_table("numeric_stats", f"select *, quartiles[1] as median from ({stats})")
        return self._reduce_with_svd(self.spark.table("collected"), dict.fromkeys(columns))

    def _reduce_with_svd(self, collected: DataFrame, max_levels: dict[str, int | None]) -> np.ndarray:
        counted = self._count_levels(collected, max_levels).drop(*max_levels).cache()
        # From a DataFrame, the rows stay in the JVM. ARPACK reads them hundreds of times, so cache them.
        matrix = RowMatrix(MLUtils.convertVectorColumnsFromML(counted.select("features")))
        rows = matrix._java_matrix_wrapper._java_model.rows().cache()
        svd = matrix.computeSVD(COMPONENT_COUNT)
        rows.unpersist(False)
        eigenvalues = svd.s.toArray() ** 2
        # Projecting with a PCAModel keeps that step in the JVM too.
        stage, _ = stages.build_centred_pca_stages(
            "features", "pca", Components(svd.V.toArray(), eigenvalues, eigenvalues, 0 * eigenvalues), svd.V.numRows
        )
        model_directory = self._models_directory / os.urandom(4).hex()
        directories.write_local_files(str(model_directory), stages.build_pipeline_files([stage]))
        self._write_vectors(PCAModel.load(str(next(model_directory.glob("stages/*")))).transform(counted), [])
        return eigenvalues

    def apply_pipeline(self, collected_directory: Path, model_directory: Path) -> None:
        """Write the vectors of the pipeline that the job saved in `model_directory`."""
        rows = self.spark.read.parquet(str(collected_directory))
        vectors = PipelineModel.load(str(model_directory / "_pipeline")).transform(rows)
        self._write_vectors(vectors, [name for name in vectors.columns if name.startswith(("collected_", "_"))])

    def run_one_hot(self, data_file: Path, columns: list[str]) -> None:
        """One-hot encode `columns` of `data_file`, which has one row per entity."""
        rows = self.spark.read.parquet(str(data_file)).select("id", *columns).fillna("NULL_VALUE")
        index_columns = [f"{name}_index" for name in columns]
        one_hot_columns = [f"{name}_one_hot" for name in columns]
        pipeline = Pipeline(
            stages=[
                StringIndexer(inputCols=columns, outputCols=index_columns),
                OneHotEncoder(inputCols=index_columns, outputCols=one_hot_columns, dropLast=False),
                VectorAssembler(inputCols=one_hot_columns, outputCol="features"),
            ]
        )
        self._write_vectors(pipeline.fit(rows).transform(rows).select("id", "features"), [])

    def _read_collected(self, collected_directory: Path, columns: dict[str, int | None]) -> DataFrame:
        arrays = [F.col(f"collected_{name}").alias(name) for name in columns]
        return self.spark.read.parquet(str(collected_directory)).select("id", "sum_paid", *arrays).cache()

    def _count_levels(self, collected: DataFrame, max_levels: dict[str, int | None]) -> DataFrame:
        models: list[CountVectorizerModel] = [
            CountVectorizer(inputCol=name, outputCol=f"{name}_vector", vocabSize=limit or 2**24).fit(collected)
            for name, limit in max_levels.items()
        ]
        for model in models:
            collected = model.transform(collected)
        return VectorAssembler(inputCols=[f"{name}_vector" for name in max_levels], outputCol="features").transform(
            collected
        )

    def _write_vectors(self, vectors: DataFrame, dropped_columns: list[str]) -> None:
        vectors.drop(*dropped_columns).write.mode("overwrite").parquet(str(self.vectors_directory))
        self.spark.catalog.clearCache()
