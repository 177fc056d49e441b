"""Relation names, parsed so that quoting and case do not affect a comparison."""

import re
from typing import NamedTuple

from tallyvec.warehouse.sql import quote_identifier

_NAME_PART = re.compile(r"`((?:[^`]|``)*)`|([^.`]+)")


class Relation(NamedTuple):
    """The lowercase, unquoted parts of a table's or view's name."""

    namespace: tuple[str, ...]
    identifier: str

    @classmethod
    def parse(cls, name: str) -> "Relation":
        """Parse `name`, a dotted SQL name whose parts may be in backticks."""
        parts = [quoted.replace("``", "`") or plain for quoted, plain in _NAME_PART.findall(name.lower())]
        return cls(tuple(parts[:-1]), parts[-1])

    @property
    def schema(self) -> str:
        """The namespace as SQL."""
        return ".".join(map(_quote_if_needed, self.namespace))

    def __str__(self) -> str:
        return ".".join(map(_quote_if_needed, (*self.namespace, self.identifier)))


def _quote_if_needed(part: str) -> str:
    return part if re.fullmatch(r"\w+", part, re.ASCII) else quote_identifier(part)
