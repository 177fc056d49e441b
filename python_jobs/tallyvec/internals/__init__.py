"""All code that depends on undocumented behaviour of dbt, PySpark and Hive.

The tests in `tests/*/internals` fail when one of those behaviours changes.
"""
