"""Users' text in YAML and Jinja, and additions to a YAML file."""

import re

import pytest
import yaml
from dbt.clients.jinja import get_rendered
from hypothesis import assume, given

from support.strategies import texts
from tallyvec.project.scaffold.yaml_text import add_yaml_entry, dump_yaml, escape_jinja


@given(texts)
def test_text_survives_yaml_and_jinja(text):
    assume(text)
    assert get_rendered(yaml.safe_load(dump_yaml({"name": escape_jinja(text)}))["name"], {}) == text
    added = add_yaml_entry("name: x\n", ["vars", "sets"], {"s": {"entity": [text]}})
    assert yaml.safe_load(added)["vars"]["sets"]["s"]["entity"] == [text]


@pytest.mark.parametrize(
    "before",
    [
        "name: x  # mine",
        "name: x\nvars:\n",
        "\n# top\n---\n\nname: x\n",
        "vars: {}\nname: x\n",
        "vars: {a: 1}  # inline\n",
        "# top\r\nvars:  # why\r\n    # four spaces\r\n    a: 1\r\nname: x\r\n",
        "paths:\n- 'a'\nflag: no\nvars:\n  day: 2026-01-01\n",
        'paths:\n    - a\nquoted: "{{ x }}"\n',
        "vars:\n  sets:\n    old: {entity: [id]}  # keep\n\nmodels: {}\n",
    ],
)
def test_an_entry_is_added_and_nothing_else_changes(before):
    after = add_yaml_entry(before, ["vars", "sets"], {"new": {"entity": ["a b"]}})
    parsed = yaml.safe_load(after)
    assert parsed["vars"]["sets"].pop("new") == {"entity": ["a b"]}
    original = yaml.safe_load(before)
    assert parsed | {"vars": 0} == original | {"vars": 0}
    assert parsed["vars"] == {"sets": {}} | (original.get("vars") or {})
    original_lines = [line for line in before.splitlines(keepends=True) if not line.startswith("vars: {")]
    expected_lines = [line if line.endswith("\n") else line + "\n" for line in original_lines]
    stripped_lines = {line.strip() for line in original_lines}
    preserved_lines = [line for line in after.splitlines(keepends=True) if line.strip() in stripped_lines]
    assert preserved_lines[: len(expected_lines)] == expected_lines
    assert re.findall("#.*", after) == re.findall("#.*", before)
