"""Hypothesis strategies that both tiers of tests use."""

from hypothesis import strategies as st

QUOTING_TOKENS = ["'", '"', "\\", "`", "\\u0041", "\n", "\r", " "]
TEMPLATE_TOKENS = ["${", "}", "{{", "}}", "{%", "{#", "%s"]
SQL_AND_YAML_TOKENS = ["--", "/*", "*/", ";", ": ", "#"]

_tokens = st.sampled_from(QUOTING_TOKENS + TEMPLATE_TOKENS + SQL_AND_YAML_TOKENS)
_characters = st.characters(codec="utf-8", exclude_characters="\0")
texts = st.lists(_tokens | _characters, max_size=8).map("".join)
"""Text with the tokens that SQL, Jinja and YAML treat as syntax."""
