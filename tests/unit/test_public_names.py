"""The package's public names are listed, typed, and imported only on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tallyvec


def test_dir_lists_the_public_names_and_imports_none_of_them():
    code = "import sys, tallyvec; print(*dir(tallyvec)); print(*sys.modules)"
    names, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert set(names.split()) == {*tallyvec.__all__, "__version__"}
    assert {"connect", "load_model", "vectorize", "WidePCA"} < set(names.split())
    assert [module for module in modules.split() if module.startswith(("tallyvec.", "numpy", "pyspark"))] == []


def test_type_checkers_see_each_public_name_in_the_module_that_provides_it():
    init_file = Path(tallyvec.__file__)
    static_imports = {
        alias.name: node.module
        for node in ast.walk(ast.parse(init_file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tallyvec.")
        for alias in node.names
    }
    assert static_imports == tallyvec._MODULES_BY_PUBLIC_NAME
    assert static_imports.keys() == set(tallyvec.__all__)
    assert init_file.with_name("py.typed").exists()


@pytest.mark.parametrize("name", tallyvec.__all__)
def test_a_public_name_resolves(name):
    assert getattr(tallyvec, name).__name__ == name


def test_an_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'load_modle'"):
        _ = tallyvec.load_modle
