"""One feature vector per entity from categorical event rows, with dbt and Spark."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# spark-submit runs a clone with whatever Python the cluster has.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"tallyvec needs Python 3.11 or later, and this is {sys.version.split()[0]}: set PYSPARK_PYTHON to one.")

# Each name is imported on first use, so that `tallyvec --help` and scoring do not import Spark.
_MODULES_BY_PUBLIC_NAME = {
    "MultiCountVectorizer": "tallyvec.spark_ml.estimators",
    "TallyvecError": "tallyvec.errors",
    "WidePCA": "tallyvec.spark_ml.estimators",
    "connect": "tallyvec.project.connection",
    "load_model": "tallyvec.local.loaded_model",
    "read_matrix": "tallyvec.job.export",
    "read_pipeline": "tallyvec.job.catalog",
    "read_vectors": "tallyvec.job.export",
    "vectorize": "tallyvec.job.vectorize",
}
_SPARK_PACKAGES = ("tallyvec.job", "tallyvec.spark_ml")

# Type checkers and editors read `__all__` only as a literal.
__all__ = [
    "MultiCountVectorizer",
    "TallyvecError",
    "WidePCA",
    "connect",
    "load_model",
    "read_matrix",
    "read_pipeline",
    "read_vectors",
    "vectorize",
]


def _import_public_name(name: str) -> Any:
    if name not in _MODULES_BY_PUBLIC_NAME:
        raise AttributeError(f"module 'tallyvec' has no attribute {name!r}")
    module_name = _MODULES_BY_PUBLIC_NAME[name]
    if module_name.startswith(_SPARK_PACKAGES):
        # An unsupported PySpark would otherwise fail with an ImportError that names no remedy.
        import_module("tallyvec.versions").check_spark_version(import_module("pyspark").__version__)
    return getattr(import_module(module_name), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if TYPE_CHECKING:
    from tallyvec.errors import TallyvecError
    from tallyvec.job.catalog import read_pipeline
    from tallyvec.job.export import read_matrix, read_vectors
    from tallyvec.job.vectorize import vectorize
    from tallyvec.local.loaded_model import load_model
    from tallyvec.project.connection import connect
    from tallyvec.spark_ml.estimators import MultiCountVectorizer, WidePCA
else:
    # A type checker that saw `__getattr__` would accept any misspelled name.
    __getattr__ = _import_public_name
