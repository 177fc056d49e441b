"""DuckDB expressions for numbers in text. `value` is an SQL expression, and `separator` a decimal separator."""

from functools import cache

from tallyvec.config.macros import call_macro
from tallyvec.files.database import Database, quote_literal

NULL_SPELLINGS = {"na", "n/a", "#n/a", "nan", "null", "none", "nil", "?", "-", "--", ".", "\\n", "<na>", "(null)"}
OTHER_SEPARATOR = {".": ",", ",": "."}


@cache
def render_pattern(part: str, separator: str = ".") -> str:
    """Return `part` of the macro `_build_number_pattern`, the sets' grammar of numbers, as an SQL string."""
    return quote_literal(call_macro("_build_number_pattern", part, separator).strip())


def is_number(value: str, separator: str) -> str:
    """Return the condition that `value` is a number with `separator`."""
    return f"regexp_matches({value}, {render_pattern('number', separator)})"


def requires_separator(value: str, separator: str) -> str:
    """Return the condition that `value` is a number with `separator`, and not with the other one."""
    return f"({is_number(value, separator)} and not {is_number(value, OTHER_SEPARATOR[separator])})"


def is_ambiguous(value: str, separator: str) -> str:
    """Return the condition that `separator` in `value` could separate either thousands or decimals."""
    return f"(regexp_matches({value}, {render_pattern('doubtful', separator)}) and {is_number(value, separator)})"


def normalize_number(value: str, separator: str) -> str:
    """Return `value` as digits with a decimal point and a leading sign, or null if it is not a number."""
    digits = f"replace(regexp_replace({value}, {render_pattern('noise', separator)}, '', 'g'), ',', '.')"
    sign = f"if(regexp_matches({value}, {render_pattern('negative')}), '-', '')"
    return f"if({is_number(value, separator)}, {sign} || {digits}, null)"


def find_lossless_type(database: Database, query: str) -> str:
    """Return the narrowest type that loses no digit of the normalized numbers that `query` selects."""
    are_integers, has_long_integers = database.fetch_rows(
        rf"""select bool_and(regexp_full_match(text, '-?\d+') and try_cast(text as bigint) is not null),
            bool_or(regexp_full_match(text, '-?\d{{16,}}'))
        from ({query}) as numbers(text) where text is not null"""
    )[0]
    if are_integers:
        return "bigint"
    return "varchar" if has_long_integers else "double"
