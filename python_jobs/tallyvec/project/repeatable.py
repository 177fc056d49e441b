"""Decides whether a user's SQL is repeatable: whether it always returns the same rows from the same parent models.

Only repeatable SQL is cacheable, so whatever is not understood counts as not repeatable. sqlglot is slow to import, and
is imported only to analyze SQL that a user wrote.
"""

import logging
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.tokenizer_core import Token

_PARENT_PLACEHOLDER = "__parent__"
_MACRO_PLACEHOLDER = "(select 1)"
"""Valid as a query, a subquery and an expression, which is what tallyvec's macros expand to."""

_PARENT_CALL = r"""\{\{-?\s*(?:ref|source)\((?:\s*(?:\w+\s*=\s*)?(?:'[^']*'|"[^"]*"|\d+)\s*,?)+\s*\)\s*-?\}\}"""
_MACRO_CALL = r"""\{\{-?\s*tallyvec\.[a-z_]+\(\s*['"]\w+['"]\s*\)\s*-?\}\}"""
_JINJA_COMMENT = r"\{#.*?#\}"
_CONFIG_CALL = r"\{\{-?\s*config\((?:(?!\}\}\s*[^\s,)]|\{\{).)*?\)\s*-?\}\}"
_JINJA_OR_SPARK_VARIABLE = r"\{[{%]|\$\{"

_VOLATILE_FUNCTION = r"current_\w+|curdate|curtime|now|rand\w*|uniform|uuid|shuffle|\w*reflect|java_method|identifier"
_VOLATILE_KEYWORD = r"current_(date|time|timestamp|user)|session_user|localtime\w*|tablesample|table"
"""These need no parentheses. `table x` reads a table, but sqlglot can parse it as a name with an alias."""
_RELATIVE_DATE_LITERAL = r"""['"]\s*(now|today|yesterday|tomorrow)\s*['"]"""
_REPEATABLE_TABLE_FUNCTIONS = ("range", "explode")

# Otherwise its warnings about unsupported syntax would be printed on stderr.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def extract_repeatable_sql(raw_code: str) -> str | None:
    """Return the SQL of a model's `raw_code` with placeholders for its Jinja, or None if it is not repeatable.

    It is repeatable if its Jinja is only `ref`, `source`, `config` and tallyvec's macros, it reads no table but its
    parents, and it uses neither the clock nor random numbers. A model that is one call of a macro gives "".
    """
    sql = re.sub(_PARENT_CALL, f" {_PARENT_PLACEHOLDER} ", raw_code)
    # The arguments of `config` are hashed with the model's configuration.
    sql = re.sub(f"{_JINJA_COMMENT}|{_CONFIG_CALL}", " ", sql, flags=re.DOTALL)
    sql = re.sub(_MACRO_CALL, _MACRO_PLACEHOLDER, sql).strip().lower()
    if sql == _MACRO_PLACEHOLDER:
        return ""
    if re.search(_JINJA_OR_SPARK_VARIABLE, sql) or re.search(_RELATIVE_DATE_LITERAL, sql):
        return None

    import sqlglot

    try:
        query = sqlglot.parse_one(sql, dialect="spark")
        is_repeatable = (
            isinstance(query, sqlglot.exp.Query) and _reads_only_parents(query) and not _is_volatile(sql, query)
        )
    except Exception:
        # Besides its own errors, sqlglot raises built-in ones, such as RecursionError for deep nesting.
        return None
    return sql if is_repeatable else None


def find_called_functions(sql: str) -> list[str]:
    """Return the sorted names that precede a parenthesis in `sql`, a result of `extract_repeatable_sql`.

    They include every function that it calls. A name with a schema, which only a user-defined function has, ends in a
    dot. The names come from the tokens, since sqlglot's syntax tree renames the functions that it knows.
    """
    if not sql:
        return []
    texts = ["", *(token.text for token in _tokenize_without_strings(sql))]
    names = set()
    for previous, name, following in zip(texts, texts[1:], texts[2:], strict=False):
        if following == "(":
            names.add(f"{name}." if previous == "." else name)
    return sorted(name.lower() for name in names)


def _tokenize_without_strings(sql: str) -> list["Token"]:
    from sqlglot import TokenType, tokenize

    string_types = (TokenType.STRING, TokenType.RAW_STRING)
    return [token for token in tokenize(sql, dialect="spark") if token.token_type not in string_types]


def _is_volatile(sql: str, query: "exp.Query") -> bool:
    """Return whether `sql`, parsed as `query`, uses the clock, the session, random numbers or an external program."""
    from sqlglot import exp

    # sqlglot gives `unix_timestamp()` the current timestamp as its argument.
    if query.find(exp.CurrentTimestamp, exp.QueryTransform):
        return True
    if any(re.fullmatch(_VOLATILE_KEYWORD, token.text) for token in _tokenize_without_strings(sql)):
        return True
    return any(re.fullmatch(_VOLATILE_FUNCTION, name) for name in find_called_functions(sql))


def _reads_only_parents(query: "exp.Query") -> bool:
    """Return whether each table in `query` is a parent, a CTE in scope or generated rows."""
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    cte_reference_ids = {
        id(table) for scope in traverse_scope(query) for table in scope.tables if table.name in scope.cte_sources
    }
    for table in query.find_all(exp.Table):
        if table.find_ancestor(exp.Hint):
            continue
        if table.db:
            return False
        if isinstance(table.this, exp.Func):
            function_name = table.this.name if isinstance(table.this, exp.Anonymous) else table.this.key
            if function_name not in _REPEATABLE_TABLE_FUNCTIONS:
                return False
        elif table.name != _PARENT_PLACEHOLDER and id(table) not in cte_reference_ids:
            return False
    return True
