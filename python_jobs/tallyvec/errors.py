"""The package's error classes, and the one place that parses the error texts of dbt and Spark."""

import re
from collections.abc import Mapping

DISK_FULL_MESSAGE = "The disk is full. Free some space and run again; the last good tables are intact."
MAX_CAUSE_LENGTH = 1500

_RESOURCE_REMEDIES = {
    r"OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY|Java heap space|GC overhead limit": (
        "Spark ran out of memory. On the local target, raise TALLYVEC_MEMORY (for example TALLYVEC_MEMORY=16g) and "
        "restart the engine; on a cluster, raise spark.executor.memory."
    ),
    r"No space left on device": DISK_FULL_MESSAGE,
}
_REMEDIES = _RESOURCE_REMEDIES | {
    r"\bMemoryError|Unable to allocate": (
        "Python ran out of memory. Lower `pca: {driver_memory_mb}` or `pca: {components}`, or set `max_levels`; "
        "on a cluster, raise spark.executor.memoryOverhead."
    ),
    r"Error validating the login": "Thrift refused the login. Check TALLYVEC_USER and the password.",
    r'CAST_INVALID_INPUT.*of the type "STRING"': (
        "Levels are text, and so is a key from a CSV file. Compare them with quoted text."
    ),
    r"Unrecognized type name": (
        "Thrift cannot return Spark ML vectors. Select the other columns, or read `pca` from `__embeddings`."
    ),
    r"TSocket read 0 bytes|Could not connect to|Connection (refused|reset|lost)|Broken pipe|UNAVAILABLE": (
        "The connection to Spark failed. On the local target, see .tallyvec/engine.log and run again; "
        "otherwise check the target's host and port, and SPARK_REMOTE."
    ),
}

# A macro's message, up to the stack of macro calls that dbt appends.
_MACRO_MESSAGE = re.compile(r"tallyvec: (?P<message>feature set .*?)(\n\s*\n\s*> in |\Z)", re.DOTALL)
_INVALID_VALUE_MESSAGE = re.compile(r'the column `(?P<column>.+?)` holds "(?P<value>.*?)", [a-z]', re.DOTALL)
_THRIFT_RESPONSE = re.compile(r"T\w+Resp\(status=.*?errorMessage=.(?P<message>.*?)(\\n|.\)).*")
_STACK_TRACE_OR_QUERY_PLAN = re.compile(r"\n\s*(?:at [\w$.]+[(/]|JVM stacktrace:)|(?<=;)\n\s*'?[A-Z]\w+\b")
_JVM_ERROR_PREFIX = re.compile(r"(?:[a-z]\w*\.){2,}[\w$]+(?:Exception|Error): |Error running query: (\[[\w.]+\] )?")


class TallyvecError(Exception):
    """An error that the user can fix. Its message names the cause and the remedy."""


class ConfigError(TallyvecError):
    """The configuration of a feature set is invalid."""


class BuildError(TallyvecError):
    """A dbt model or test has failed."""


class InvalidValueError(BuildError):
    """A dbt model has rejected `value`, which is in the source column `column`."""

    def __init__(self, message: str, column: str = "", value: str = "") -> None:
        # Unpickling calls this with `message` alone, and then restores the attributes.
        super().__init__(message)
        self.column = column
        self.value = value


def parse_dbt_exception(exception: BaseException) -> TallyvecError:
    """Return the error for an `exception` that ended dbt before it ran a node: a `ConfigError` if a macro raised it."""
    error_class = ConfigError if _MACRO_MESSAGE.search(str(exception)) else TallyvecError
    return error_class(format_error(exception))


def parse_dbt_failures(messages_by_node: Mapping[str, str]) -> BuildError:
    """Return one error for the failed nodes in `messages_by_node`, with one line for each distinct cause."""
    nodes_by_cause = {format_error(message): node_name for node_name, message in messages_by_node.items()}
    message = "\n".join(f"{node_name}: {cause}" for cause, node_name in nodes_by_cause.items())
    match = _INVALID_VALUE_MESSAGE.search(message)
    if match:
        return InvalidValueError(message, match["column"], match["value"])
    return BuildError(message)


def is_missing_schema_error(error: Exception) -> bool:
    """Return whether `error`, which a DB-API cursor raised, says that the schema does not exist."""
    return "SCHEMA_NOT_FOUND" in str(error)


def find_exhausted_resource(log_text: str) -> str | None:
    """Return the remedy if `log_text` shows that Spark ran out of memory or disk space, and otherwise None."""
    return _find_remedy(log_text, _RESOURCE_REMEDIES)


def format_error(error: BaseException | str) -> str:
    """Return the message of `error` without its stack trace and tokens, followed by a remedy if one is known."""
    text = _get_error_text(error)
    macro_match = _MACRO_MESSAGE.search(text)
    if macro_match:
        return macro_match["message"].strip()
    if isinstance(error, TallyvecError):
        return text

    cause = _extract_cause(text)
    remedy = _find_remedy(text, _REMEDIES)
    return f"{cause}\n{remedy}" if remedy else cause


def _get_error_text(error: BaseException | str) -> str:
    # PyHive raises Thrift's whole response object. Through dbt, only the repr of that object arrives.
    first_argument = next(iter(getattr(error, "args", ())), None)
    thrift_status = getattr(first_argument, "status", None)
    text = getattr(thrift_status, "errorMessage", None) or str(error)
    if isinstance(error, MemoryError | LookupError | AssertionError):
        # The messages of these classes are empty, or meaningless alone.
        text = f"{type(error).__name__}: {text}"
    text = re.sub(r"(;token=)[^;\s]+", r"\1***", text)
    return _THRIFT_RESPONSE.sub(r"\g<message>", text)


def _extract_cause(text: str) -> str:
    cause = _STACK_TRACE_OR_QUERY_PLAN.split(text)[0]
    if "Traceback (most recent call last)" in cause:
        # A Python worker has failed, and the last line of its traceback is the exception.
        traceback_text = cause.partition(" SQLSTATE:")[0]
        cause = traceback_text.strip().splitlines()[-1]
    return _JVM_ERROR_PREFIX.sub("", cause).strip()[:MAX_CAUSE_LENGTH]


def _find_remedy(text: str, remedies_by_pattern: Mapping[str, str]) -> str | None:
    return next((remedy for pattern, remedy in remedies_by_pattern.items() if re.search(pattern, text)), None)
