"""Quotes and validates names and text for Spark SQL."""

import re

from tallyvec.errors import TallyvecError


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted identifier."""
    return "`" + name.replace("`", "``") + "`"


def quote_literal(text: str) -> str:
    """Return `text` as a string literal in ASCII, since many metastores store a view's text in Latin-1.

    Spark substitutes `${...}` in any statement, and SQLTransformer substitutes `__THIS__`, so both are escaped too.
    """
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + re.sub(r"[^ -~]+|(?<=\$)\{|_(?=THIS)", _escape_as_utf16, escaped) + "'"


def _escape_as_utf16(match: re.Match[str]) -> str:
    return re.sub("(....)", r"\\u\1", match[0].encode("utf-16-be").hex())


def validate_name(name: str, kind: str) -> str:
    """Return `name` in lowercase. Raise `TallyvecError` if it is no valid name for a `kind`, such as "schema".

    The Hive metastore allows only letters, digits and underscores, so a valid name needs no quotes.
    """
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise TallyvecError(f"{name!r} is not a valid name for a {kind}. Use letters, digits and underscores.")
    return name.lower()
