"""The error texts of dbt and Spark become error classes and short messages."""

import pickle

from tallyvec.errors import (
    BuildError,
    ConfigError,
    InvalidValueError,
    TallyvecError,
    format_error,
    parse_dbt_exception,
    parse_dbt_failures,
)


def format_macro_error(message):
    """Return `message` as dbt relays it from a macro."""
    return f"Compilation Error in model m\n  tallyvec: feature set `s`: {message}\n  \n  > in macro m (macros/m.sql)"


def test_an_exception_from_a_macro_is_a_config_error():
    error = parse_dbt_exception(RuntimeError(format_macro_error("`entity` is required.")))
    assert type(error) is ConfigError
    assert str(error) == "feature set `s`: `entity` is required."
    assert type(parse_dbt_exception(RuntimeError("Parsing Error"))) is TallyvecError


def test_nodes_that_fail_for_one_cause_share_a_line():
    error = parse_dbt_failures({"a": "Got 1 result", "b": "no such table", "c": "no such table"})
    assert type(error) is BuildError
    assert str(error) == "a: Got 1 result\nc: no such table"


def test_a_rejected_value_is_an_error_with_its_column_and_value():
    message = 'the column `unit price` holds "2,5 "a"", but its decimal mark is ".".'
    error = parse_dbt_failures({"other": "Got 1 result", "s__collected": format_macro_error(message)})
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert type(copy) is InvalidValueError
        assert (copy.column, copy.value) == ("unit price", '2,5 "a"')
        assert str(copy) == f"other: Got 1 result\ns__collected: feature set `s`: {message}"


def test_an_out_of_memory_error_names_the_option_to_change():
    jvm_trace = (
        "org.apache.spark.SparkException: Job aborted\n\tat org.A.b(A.scala:1)\nCaused by: java.lang.OutOfMemoryError"
    )
    cause, remedy = format_error(RuntimeError(jvm_trace)).splitlines()
    assert cause == "Job aborted"
    assert "TALLYVEC_MEMORY" in remedy
    python_trace = "Traceback (most recent call last):\n  File 'a.py', line 1\nMemoryError: 9 GB\n SQLSTATE: 38000"
    assert format_error(RuntimeError(python_trace)).startswith("MemoryError: 9 GB\nPython ran out of memory")
