"""The configuration keys of a file source."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from tallyvec.errors import TallyvecError

FORMATS = ("csv", "json", "parquet", "feather", "orc", "xlsx")
WHITESPACE = "whitespace"


def _is_text(value: Any, max_bytes: float = float("inf")) -> bool:
    return isinstance(value, str) and len(value.encode()) <= max_bytes and value not in "\r\n"


def _is_encoding(value: Any) -> bool:
    try:
        return isinstance(codecs.lookup(value).encode("")[0], bytes)
    except (LookupError, TypeError):
        return False


def _define_key(is_valid: Callable[[Any], bool], expected: str, default: Any = None) -> Any:
    """Return a dataclass field with its validator. `expected` describes a valid value in error messages."""
    return field(default_factory=lambda: default, metadata={"is_valid": is_valid, "expected": expected})


_TEXT = _is_text, "a string, in quotes if it looks like a number"
_COUNT = lambda value: type(value) is int and value >= 0, "a non-negative integer"
_TEXTS = lambda value: isinstance(value, list) and all(map(_is_text, value)), "a list of strings, such as [id, '2026']"


@dataclass(frozen=True)
class FileSpec:
    """`meta.tallyvec` of a dbt source table, as docs/files.md describes it. None means: detect it."""

    path: str = _define_key(_is_text, "a file, a directory or a glob pattern, such as data/*.csv")
    package: str | None = _define_key(*_TEXT)
    format: str | None = _define_key(FORMATS.__contains__, f"one of {', '.join(FORMATS)}")
    sheet: str | None = _define_key(*_TEXT)
    encoding: str | None = _define_key(_is_encoding, "an encoding, such as cp1252")
    delimiter: str | None = _define_key(
        lambda value: value == WHITESPACE or _is_text(value, 4), "up to four characters, such as ';', or whitespace"
    )
    quote: str | None = _define_key(lambda value: value == "none" or _is_text(value, 1), "one character, or none")
    escape: str | None = _define_key(lambda value: _is_text(value, 1), "one character")
    skip: int | None = _define_key(*_COUNT)
    header_rows: int | None = _define_key(*_COUNT)
    columns: list[str] = _define_key(*_TEXTS, [])
    totals: str | None = _define_key(("skip", "keep").__contains__, "skip or keep")
    decimal: str | None = _define_key((".", ",").__contains__, "'.' or ','")
    decimal_columns: list[str] = _define_key(*_TEXTS, [])
    numbers: list[str] = _define_key(*_TEXTS, [])
    null_values: list[str] = _define_key(*_TEXTS, [])
    optional: list[str] = _define_key(*_TEXTS, [])
    row_number: str | None = _define_key(*_TEXT)

    @classmethod
    def parse(cls, raw_config: Any, table: str) -> "FileSpec":
        """Validate `raw_config`, the `meta.tallyvec` mapping of the source table named `table`."""
        config: dict[str, Any] = {"path": ""} | (raw_config if isinstance(raw_config, dict) else {})
        rules = {key.name: key.metadata for key in fields(cls)}
        for key, value in config.items():
            if key not in rules:
                hint = f"The keys are: {', '.join(rules)}."
                raise TallyvecError(f"The source `{table}` has an unknown key `{key}` in `meta.tallyvec`. {hint}")
            if not rules[key]["is_valid"](value):
                expected = rules[key]["expected"]
                raise TallyvecError(f"In the source `{table}`, `{key}` must be {expected}, not {value!r}.")
        if config.get("header_rows") == 0 and not config.get("columns"):
            raise TallyvecError(f"The source `{table}` has no header rows, so it needs `columns`, such as [id, item].")
        return cls(**config)
