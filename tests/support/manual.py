"""Extracts the examples of the manual."""

import re

from support.paths import REPO


def read_code_blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found
