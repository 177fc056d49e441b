"""The shape of the source, as docs/architecture.md describes it."""

import ast
import re
import sys

from support.paths import REPO

PACKAGE = REPO / "python_jobs/tallyvec"
LAYERS = [
    {"errors", "log", "machine", "__init__"},
    {"dbt_files", "versions"},
    {"config"},
    {"model", "internals"},
    {"aggregation", "warehouse", "engine", "files"},
    {"local", "executors"},
    {"spark_ml"},
    {"job"},
    {"project", "report", "evaluate"},
    {"cli"},
    {"__main__"},
]


def list_imports():
    """Return a pair for each import: the subpackage or top-level module that has it, and the imported name."""
    imports = []
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports += [(importer, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                imports += [(importer, f"{node.module}.{alias.name}") for alias in node.names]
    return imports


def test_a_layer_imports_only_lower_layers():
    layer_index = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    # `__init__` imports the public names only for type checkers, which test_public_names.py verifies.
    edges = {
        (importer, name.split(".")[1])
        for importer, name in list_imports()
        if re.match(r"tallyvec\.[a-z]", name) and importer != "__init__"
    }
    assert len(edges) > 30
    assert [
        (importer, imported)
        for importer, imported in edges
        if importer != imported and layer_index[importer] <= layer_index[imported]
    ] == []


def test_the_model_needs_only_numpy_scipy_and_arrow():
    scoring_modules = ("model", "aggregation", "local", "errors", "log", "machine")
    libraries = {name.split(".")[0] for importer, name in list_imports() if importer in scoring_modules}
    assert libraries - sys.stdlib_module_names == {"numpy", "scipy", "pyarrow", "tallyvec"}


def test_only_one_subpackage_imports_the_internals_of_a_library():
    private_module = r"dbt(_common)?\.|pyspark\.(cloudpickle|sql\.(connect|pandas))"
    assert {importer for importer, name in list_imports() if re.match(private_module, name)} == {"internals"}


def test_the_package_imports_no_test_tools():
    test_tool = r"(unittest|mock|pytest)\b"
    assert [(importer, name) for importer, name in list_imports() if re.match(test_tool, name)] == []


def test_no_macro_joins_strings_into_sql():
    sql_start = (
        r"select |drop |create |alter |show |\b(if|cast|coalesce|concat|collect_list|max|transform|trim)\(|when "
    )
    concatenation = re.compile(rf"""['"]({sql_start})[^'"]*['"] *~""")
    assert concatenation.search("{% set sql = 'collect_list(' ~ column ~ ')' %}")
    assert [path.name for path in (REPO / "macros").rglob("*.sql") if concatenation.search(path.read_text())] == []
