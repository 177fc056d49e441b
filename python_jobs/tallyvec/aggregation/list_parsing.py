"""Parses text that holds a list or a set, as Python or JSON writes one. The counterpart of `_split_levels`."""

import json
import re

_ITEM = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[^,\[\]{}'"\s][^,\[\]{}]*+"""
_JSON_ESCAPE = r'\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'
_NULL_ITEMS = ("None", "nan", "null", "NULL")
_MAX_DEPTH = 5


def _compile_list_pattern() -> re.Pattern[str]:
    items = rf"(?:[\s,]++|{_ITEM})*+"
    for _ in range(_MAX_DEPTH - 1):
        items = rf"(?:[\s,]++|{_ITEM}|\[{items}\])*+"
    return re.compile(rf"\s*[\[{{]{items}[\]}}]\s*", re.ASCII)


_LIST = _compile_list_pattern()


def parse_list_literal(text: str) -> list[str | None] | None:
    """Return the items of the list in `text`, with nested lists flattened, or None if `text` is no list."""
    if not _LIST.fullmatch(text):
        return None
    return [_unquote_item(item) for item in re.findall(_ITEM, text, re.ASCII)]


def _unquote_item(item: str) -> str | None:
    if item[0] not in "'\"":
        item = item.strip(" ")
        return None if item in _NULL_ITEMS else item
    # The escapes are those of JSON, but any character can be escaped.
    json_text = re.sub(rf'({_JSON_ESCAPE})|\\(.)|"', lambda match: match[1] or match[2] or '\\"', item[1:-1])
    try:
        return str(json.loads(f'"{json_text}"', strict=False))
    except ValueError:
        return None
