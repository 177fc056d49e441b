"""The process from which Spark forks its Python workers. It preloads modules, so that no worker has to import them."""

import sys
from importlib import import_module

PRELOADED_MODULES = (
    "pandas",
    "pyarrow.compute",
    "pyarrow.parquet",
    "scipy.linalg",
    "scipy.sparse",
    "pyspark.ml.linalg",
)

if __name__ == "__main__":
    # Spark puts its zipped copy of pyspark first on the path, which Python would recompile in every process.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    import_module("pyspark.daemon").manager()
