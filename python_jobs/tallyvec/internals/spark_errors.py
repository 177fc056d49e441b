"""Classifies the errors of Spark 3.5 and later, in classic sessions and over Spark Connect."""

from pyspark.errors import AnalysisException, PySparkException


def get_error_condition(error: PySparkException) -> str | None:
    """Return the error condition of `error`, such as `SCHEMA_NOT_FOUND`, or None if it has none."""
    # Spark 4 renamed the method, and warns under the old name.
    return error.getCondition() if hasattr(error, "getCondition") else error.getErrorClass()


def is_already_exists_error(error: AnalysisException) -> bool:
    """Return whether `error` says that the relation to create exists.

    When two sessions create it at once, Spark can relay the metastore's own error, which has no error condition.
    """
    return "already exists" in str(error)


def is_connection_error(error: BaseException | None) -> bool:
    """Return whether `error` says that the Spark Connect server is unreachable.

    That is a gRPC status and no error condition, and PySpark 4.0 has it only in the message.
    """
    return "UNAVAILABLE" in str(error)
