"""Every public macro has its documentation."""

import re

import yaml

from support.paths import REPO


def test_every_public_macro_is_documented():
    defined = {
        name
        for path in (REPO / "macros").rglob("*.sql")
        for name in re.findall(r"{% macro ([a-z]\w*)", path.read_text())
    }
    defined |= {f"test_{path.stem}" for path in (REPO / "tests/dbt/generic").iterdir()}
    assert {macro["name"] for macro in yaml.safe_load((REPO / "macros/_macros.yml").read_text())["macros"]} == defined
