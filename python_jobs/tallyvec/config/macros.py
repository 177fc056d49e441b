"""Calls the dbt package's macros under bare Jinja2, for code that runs without dbt.

This works for every macro that sends no query and resolves no `ref`, such as those of `macros/config`.
"""

import datetime
import hashlib
import json
import re
import zoneinfo
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any, NoReturn

from jinja2 import Environment
from jinja2.environment import TemplateModule
from jinja2.runtime import Macro

from tallyvec.dbt_files import get_package_root
from tallyvec.errors import ConfigError

_MACRO_NAME = re.compile(r"(?:(?<={% macro )|(?<={%- macro ))(\w+)")
_EXPORT_PREFIX = "macro_"
"""Jinja2 exports no macro whose name starts with an underscore."""
_variables: ContextVar[Mapping[str, Any]] = ContextVar("variables")


def call_macro(name: str, *arguments: Any, variables: Mapping[str, Any] | None = None) -> Any:
    """Return the result of the macro `name` for `arguments`.

    `variables` holds the dbt vars that the macro can read. A configuration that the macro rejects raises
    `ConfigError`, with the message that dbt would show.
    """
    token = _variables.set(variables or {})
    try:
        return _run_macro(name, *arguments)
    finally:
        _variables.reset(token)


class _MacroReturn(Exception):
    """Carries the argument of dbt's `return` out of a macro."""


class _PackageNamespace:
    """The `tallyvec` namespace, through which the macros call each other."""

    def __getattr__(self, name: str) -> Any:
        if name not in _index_macro_files():
            raise AttributeError(name)
        return partial(_run_macro, name)


class _TimeZoneModule:
    """The part of dbt's `modules.pytz` that the macros use. The names are listed on first use, which takes 0.1 s."""

    @cached_property
    def all_timezones_set(self) -> set[str]:
        return zoneinfo.available_timezones()


def _run_macro(name: str, *arguments: Any, **keywords: Any) -> Any:
    try:
        return _load_macro(name)(*arguments, **keywords)
    except _MacroReturn as result:
        return result.args[0]


@cache
def _load_macro(name: str) -> Macro:
    macro: Macro = getattr(_compile_file(_index_macro_files()[name]), _EXPORT_PREFIX + name)
    return macro


@cache
def _index_macro_files() -> dict[str, str]:
    """Map each macro's name to the text of its file, so that only the files in use are compiled."""
    texts = [path.read_text(encoding="utf-8") for path in (get_package_root() / "macros").rglob("*.sql")]
    return {name: text for text in texts for name in _MACRO_NAME.findall(text)}


@cache
def _compile_file(text: str) -> TemplateModule:
    exported_text = _MACRO_NAME.sub(rf"{_EXPORT_PREFIX}\1", text)
    return _build_environment().from_string(exported_text).module


@cache
def _build_environment() -> Environment:
    """Return an environment with the part of dbt's Jinja context that the macros use."""
    environment = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    environment.globals.update(
        {
            "exceptions": SimpleNamespace(raise_compiler_error=_raise_config_error),
            "execute": True,
            "fromjson": json.loads,
            "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
            "modules": SimpleNamespace(re=re, datetime=datetime, pytz=_TimeZoneModule()),
            "return": _return_value,
            "set": set,
            "tallyvec": _PackageNamespace(),
            "tojson": json.dumps,
            "var": lambda name, default=None: _variables.get().get(name, default),
            "zip": zip,
        }
    )
    return environment


def _return_value(value: Any) -> NoReturn:
    raise _MacroReturn(value)


def _raise_config_error(message: str) -> NoReturn:
    raise ConfigError(message.removeprefix("tallyvec: "))
