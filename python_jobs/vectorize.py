"""Runs only the job, for use on a cluster: spark-submit python_jobs/vectorize.py SCHEMA SET

The driver needs the `tallyvec` directory beside this file, but not dbt. Executors need neither.
"""

import argparse
import logging
import sys

from pyspark.sql import SparkSession

import tallyvec
from tallyvec.errors import format_error
from tallyvec.log import log


def main() -> None:
    """Run the job for the set on the command line, and print its summary."""
    parser = argparse.ArgumentParser(description="Writes a feature set's vector tables from its dbt tables.")
    parser.add_argument("schema", help="the schema that holds SET__settings")
    parser.add_argument("set")
    parser.add_argument(
        "--project-dir", default=".", help="the directory that a pinned model file's path is relative to"
    )
    arguments = parser.parse_args()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        # The lazy import checks the version of PySpark, so it comes before a session starts.
        vectorize = tallyvec.vectorize
        with SparkSession.builder.appName(f"tallyvec {arguments.set}").enableHiveSupport().getOrCreate() as spark:
            print(vectorize(spark, arguments.schema, arguments.set, arguments.project_dir).summary())
    except Exception as error:
        sys.exit(f"error: {format_error(error)}")


if __name__ == "__main__":
    main()
