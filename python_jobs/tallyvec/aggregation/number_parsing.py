"""Parses numbers and labels. The counterpart of `_cast_to_number`, `_build_number_pattern` and `_infer_label_type`.

A `decimal_separator` is "." or ",". With None it is the point, but 1,234 is ambiguous. With "unknown", so is 1.234.
"""

import math
import re
import sys
import unicodedata
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tallyvec.aggregation.values import NullValueMatcher, ValueParseError, ValueTypeError

_PLAIN_FRACTIONS = {None: "[.][0-9]+", ".": "[.][0-9]+", ",": ",[0-9]+", "unknown": "[.][0-9]{1,2}"}
_PLAIN_NUMBERS = {
    decimal_separator: re.compile(f"-?[0-9]{{1,30}}(?:{fraction})?")
    for decimal_separator, fraction in _PLAIN_FRACTIONS.items()
}
"""The fast path: numbers with no currency, no exponent and no grouping."""
_AMBIGUOUS_SEPARATORS = {None: ",", "unknown": ",."}
_CURRENCY_NAMES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|CZK|kr|z\u0142"
_REMEDY = '`decimal` to "." or "," in the source of the file, or else in the set.'


class _NumberPatterns(NamedTuple):
    number: re.Pattern[str]
    formatting: re.Pattern[str]
    """Everything that is not a digit, the decimal separator or the exponent."""
    negative: re.Pattern[str]
    currency: re.Pattern[str]
    ambiguous: re.Pattern[str]
    """A number whose decimal separator could be a thousands separator."""


@cache
def _list_currency_signs() -> str:
    return "".join(sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign) == "Sc")


@cache
def _compile_patterns(decimal_separator: str) -> _NumberPatterns:
    spaces = " \t\xa0\u202f"
    minus = "\u2212-"
    gap = f"[{spaces}]*"
    point = f"[{decimal_separator}]"
    group_separator = f"[{',' if decimal_separator == '.' else '.'}{spaces}'\u2019]"
    currency = f"([A-Z]{{0,2}}[{_list_currency_signs()}]|{_CURRENCY_NAMES})"
    whole_forms = [r"\d+", rf"[1-9]\d{{0,2}}({group_separator}\d{{3}})+"]
    if decimal_separator == ".":
        # Indian grouping, as in 12,34,567.
        whole_forms.append(r"[1-9]\d?(,\d\d)+,\d{3}")
    digits = rf"(({'|'.join(whole_forms)})({point}\d*)?|{point}\d+)([eE](-\d{{1,3}}|[+]?\d\d?))?"
    prefix = f"({currency}{gap})?"
    suffix = f"({gap}{currency})?"
    signed_forms = [
        f"([+{minus}]{gap})?{prefix}{digits}",
        f"{currency}{gap}[+{minus}]{gap}{digits}",
        f"{prefix}[(]{prefix}{digits}{suffix}[)]",
        f"{prefix}{digits}-",
    ]
    return _NumberPatterns(
        number=re.compile(f"^{gap}({'|'.join(signed_forms)}){suffix}{gap}$", re.ASCII),
        formatting=re.compile(f"^[^0-9{decimal_separator}]+|[^0-9]+$|{group_separator}", re.ASCII),
        negative=re.compile(f"^[^0-9]*[({minus}]|[0-9]-[^0-9]*$", re.ASCII),
        currency=re.compile(currency, re.ASCII),
        ambiguous=re.compile(rf"^[^0-9]*[1-9]\d{{0,2}}{point}\d{{3}}[^0-9]*$", re.ASCII),
    )


def nullify_missing_number(nulls: NullValueMatcher, value: Any) -> Any:
    """Return `value` trimmed, or None if `nulls` matches it or it is the text of NaN."""
    return None if isinstance(value, str) and value in ("NaN", "nan") else nulls.trim_and_nullify(value)


def try_parse_number(text: str, decimal_separator: str | None) -> float | None:
    """Return `text` as a number, or None if it is none, or is ambiguous under `decimal_separator`."""
    if _PLAIN_NUMBERS[decimal_separator].fullmatch(text):
        return float(text.replace(",", "."))
    for separator in _AMBIGUOUS_SEPARATORS.get(decimal_separator, ""):
        if _compile_patterns(separator).ambiguous.search(text):
            return None
    patterns = _compile_patterns("," if decimal_separator == "," else ".")
    if not patterns.number.search(text):
        return None
    magnitude = float(patterns.formatting.sub("", text).replace(",", "."))
    return -magnitude if patterns.negative.search(text) else magnitude


def parse_number(value: Any, decimal_separator: str | None) -> float | None:
    """Return `value` as a finite float, or None for None. Raises `ValueParseError` or `ValueTypeError` otherwise."""
    if value is None:
        return None
    if isinstance(value, str):
        number = try_parse_number(value, decimal_separator)
        if number is not None:
            return number
        _check_decimal_separator(value, decimal_separator)
    elif not isinstance(value, int | float | Decimal | np.float32):
        raise ValueTypeError(value, "a number")
    elif abs(value) <= sys.float_info.max if isinstance(value, int) else math.isfinite(value):
        return float(value)
    raise ValueParseError(value, "which is no number. If it stands for a missing value, list it in `null_values`.")


def _check_decimal_separator(text: str, decimal_separator: str | None) -> None:
    """Raise `ValueParseError` if `text`, which did not parse, would with another `decimal_separator`."""
    assumed_separator = "," if decimal_separator == "," else "."
    other_separator = "." if decimal_separator == "," else ","
    if _compile_patterns(assumed_separator).number.search(text):
        raise ValueParseError(text, f"where the mark could be for thousands or for decimals. Set {_REMEDY}")
    if _compile_patterns(other_separator).number.search(text):
        raise ValueParseError(
            text, f'but its decimal mark is "{assumed_separator}". Write the value with that mark, or set {_REMEDY}'
        )


def find_currency(value: Any, decimal_separator: str | None) -> str | None:
    """Return the currency sign or code in `value`, or None if it has none."""
    if not isinstance(value, str) or _PLAIN_NUMBERS[decimal_separator].fullmatch(value):
        return None
    match = _compile_patterns(".").currency.search(value)
    return match[0] if match else None


def parse_labels(values: list[Any], nulls: NullValueMatcher, decimal_separator: str | None) -> list[Any]:
    """Return all `values` of a column as labels. Text becomes numbers if all of it parses, and no two codes merge."""
    labels = [nullify_missing_number(nulls, value) for value in values]
    texts = {label for label in labels if label is not None}
    # Leading zeros and more than 15 digits mark a code.
    if texts and all(isinstance(text, str) and not re.search("^[+-]?0[0-9]|^[0-9]{16,}$", text) for text in texts):
        if all(re.fullmatch("[+-]?[0-9]{1,15}", text) for text in texts):
            return [None if label is None else int(label) for label in labels]
        numbers_by_text = {text: try_parse_number(text, decimal_separator) for text in texts}
        numbers = [number for number in numbers_by_text.values() if number is not None]
        is_lossless = len(set(numbers)) == len(numbers) or not any(number % 1 for number in numbers)
        if len(numbers) == len(texts) and is_lossless:
            return list(map(numbers_by_text.get, labels))
    return list(map(nulls.trim_and_nullify, values))
