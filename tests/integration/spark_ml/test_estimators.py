"""The estimators for notebooks."""

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import CountVectorizer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import functions as F
from sklearn.decomposition import PCA

from support.events import make_random_events
from support.project import to_dense
from tallyvec import MultiCountVectorizer, TallyvecError, WidePCA
from tallyvec.model import encoder


@pytest.fixture(scope="module")
def frame(spark):
    events = spark.createDataFrame(make_random_events(5))
    lists = [F.collect_list(name).alias(name) for name in ("item", "shop")]
    rows = events.groupBy("id").agg(*lists, F.max(F.expr("double(outcome <=> 'high')")).alias("label")).toArrow()
    return spark.createDataFrame(rows.sort_by("id"))


def build_stages(k=3, **vectorizer_params):
    return [
        MultiCountVectorizer(inputCols=["item", "shop"], outputCols=["a", "b"], **vectorizer_params),
        VectorAssembler(inputCols=["a", "b"], outputCol="features"),
        WidePCA(k=k, inputCol="features", outputCol="scores"),
    ]


def test_they_fit_to_spark_ml_models_that_save_and_load(frame, tmp_path):
    Pipeline(stages=build_stages(minDF=0.2)).fit(frame).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model"))
    assert "tallyvec" not in "".join(path.read_text() for path in tmp_path.rglob("metadata/part*"))
    spark_ml_model = CountVectorizer(inputCol="item", outputCol="x", minDF=0.2).fit(frame)
    assert sorted(model.stages[0].stages[0].vocabulary) == sorted(spark_ml_model.vocabulary)
    rows = model.transform(frame).collect()
    expected = PCA(3, svd_solver="full").fit_transform(to_dense(row.features for row in rows))
    np.testing.assert_allclose(to_dense(row.scores for row in rows), expected, atol=1e-6)


def test_they_work_in_a_cross_validator(frame):
    vectorizer, assembler, pca = build_stages()
    pipeline = Pipeline(stages=[vectorizer, assembler, pca, NaiveBayes(featuresCol="scores", modelType="gaussian")])
    grid = [{vectorizer.vocabSize: 1, pca.k: 1}, {vectorizer.vocabSize: 20, pca.k: 2}]
    validator = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=MulticlassClassificationEvaluator(), numFolds=2, seed=0
    )
    fitted = validator.fit(frame)
    assert fitted.avgMetrics[1] > 0.9
    assert len(fitted.bestModel.transform(frame).first().scores) == 2


def test_too_many_levels_are_truncated_in_spark_or_rejected(frame, monkeypatch):
    expected = MultiCountVectorizer(inputCols=["item", "shop"], vocabSize=4).fit(frame).stages[0].vocabulary
    monkeypatch.setattr(encoder, "MAX_POSITIONS", 10)
    assert MultiCountVectorizer(inputCols=["item", "shop"], vocabSize=4).fit(frame).stages[0].vocabulary == expected
    with pytest.raises(TallyvecError, match=r"the limit is 10\. The column `item` alone.*`max_levels`"):
        MultiCountVectorizer(inputCols=["item", "shop"]).fit(frame)


@pytest.mark.parametrize(
    "second_row, options, message",
    [
        ("array('b')", {"minDF": 5}, "`minDF` requires a level to occur in 5 rows.*`c` occurs in 1 of 2 rows"),
        ("array('b')", {"minDF": -1}, "`minDF` is -1"),
        ("array('b')", {"vocabSize": 0}, "`vocabSize` is 0"),
        ("null", {}, r"`c` is null in 1 of the rows.*coalesce\(c, array\(\)\)"),
    ],
)
def test_the_vectorizer_names_the_invalid_parameter_or_column(spark, second_row, options, message):
    rows = spark.sql(f"select * from values (array('a')), ({second_row}) as t(c)")
    with pytest.raises(TallyvecError, match=message):
        MultiCountVectorizer(inputCols=["c"], **options).fit(rows)


@pytest.mark.parametrize(
    "last_row, driver_memory_mb, message",
    [("array(1d)", None, "The first has the size 2, and 1 of the others do not"), ("null", 0, "is null in 1\\.")],
)
def test_pca_rejects_ragged_and_null_vectors(spark, last_row, driver_memory_mb, message):
    arrays = spark.range(5, numPartitions=1).selectExpr(f"if(id < 4, array(double(id), 1d), {last_row}) as values")
    rows = arrays.select(F.when(F.col("values").isNotNull(), array_to_vector("values")).alias("features"))
    with pytest.raises(TallyvecError, match=message):
        WidePCA(k=1, driverMemoryMb=driver_memory_mb).fit(rows)
