"""Column names, which are matched case-insensitively, as in Spark."""

import difflib
from collections.abc import Sequence

from tallyvec.errors import TallyvecError


def deduplicate_names(header: Sequence[str]) -> list[str]:
    """Return the names in `header`, with its position appended to each empty or repeated one."""
    names: dict[str, str] = {}
    for position, name in enumerate(header, 1):
        while not name or name.lower() in names:
            name = f"{name or 'column'}_{position}"
        names[name.lower()] = name
    return list(names.values())


def resolve_name(name: str, names: Sequence[str], table: str, hint: str = "") -> str:
    """Return the element of `names` that equals `name` in any case, or raise an error about `table` with `hint`."""
    names_by_key = {candidate.lower(): candidate for candidate in reversed(names)}
    if name.lower() not in names_by_key:
        nearest = names_by_key[difflib.get_close_matches(name.lower(), names_by_key, n=1, cutoff=0)[0]]
        raise TallyvecError(
            f"{table} has no column `{name}`. Did you mean `{nearest}`? Its columns are: {format_names(names)}{hint}"
        )
    return names_by_key[name.lower()]


def format_names(names: Sequence[str], max_count: int = 40) -> str:
    """Return the first `max_count` of `names` as the end of a sentence."""
    return ", ".join(names[:max_count]) + (", ..." if len(names) > max_count else ".")
