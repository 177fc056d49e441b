"""What a user does in a classic session, under any release's spark-submit: notebook.py SCHEMA SET..."""

import runpy
import sys
from pathlib import Path

import numpy as np
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from sklearn.decomposition import PCA

sys.path.insert(0, str(Path(__file__).parents[2] / "python_jobs"))
import tallyvec
from tallyvec.job.export import export_vectors
from tallyvec.spark_ml import pipeline


def to_dense(frame, key, column):
    return np.array([row[0].toArray() for row in frame.orderBy(*key).select(column).collect()])


schema, *names = sys.argv[1:]
spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.sql(f"use {schema}")
for name in names[1:]:
    tallyvec.vectorize(spark, schema, name)

# The script ends the session, which the checks still need.
spark.stop = lambda: None
name = names[0]
sys.argv = ["vectorize.py", schema, name]
runpy.run_path(str(Path(tallyvec.__file__).parents[1] / "vectorize.py"), run_name="__main__")

collected = spark.table(f"{name}__collected")
vectors = spark.table(f"{name}__vectors")
# So that the target encoding takes the form that a large one has.
pipeline.MAX_INLINE_CHARACTERS = 0
output_directory = Path("exported").resolve()
export_vectors(spark, schema, name, output_directory)
transformed = PipelineModel.load(f"file:{output_directory}/pipeline").transform(collected)
np.testing.assert_allclose(
    to_dense(transformed, ["id"], "pca_features"), to_dense(vectors, ["id"], "pca_features"), atol=1e-9
)

stages = [
    tallyvec.MultiCountVectorizer(inputCols=["collected_item_all"], outputCols=["counts"]),
    VectorAssembler(inputCols=["counts"], outputCol="features"),
    tallyvec.WidePCA(k=2, outputCol="scores"),
]
fitted = Pipeline(stages=stages).fit(collected).transform(collected)
expected = PCA(2, svd_solver="full").fit_transform(to_dense(fitted, ["id"], "features"))
np.testing.assert_allclose(to_dense(fitted, ["id"], "scores"), expected, atol=1e-6)

rows = spark.sql(Path("every_row.sql").read_text()).collect()
Path("every_row.txt").write_text("\n".join(row[0] for row in rows))
