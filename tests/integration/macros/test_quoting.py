"""Users' text survives its way into SQL."""

from hypothesis import given
from hypothesis import strategies as st

from support.strategies import texts
from tallyvec.warehouse import sql, views


@given(st.lists(texts, min_size=1, max_size=6))
def test_text_and_names_survive_sql(macros, spark, values):
    names = [value.replace("${", "") + "n" for value in values]
    columns = [
        f"{macros('_quote_literal', value)} as {macros('_quote_identifier', name)}"
        for value, name in zip(values, names, strict=True)
    ]
    columns += [
        f"{sql.quote_literal(value)} as {sql.quote_identifier(name)}" for value, name in zip(values, names, strict=True)
    ]
    (row,) = spark.sql(views.build_view_query({"texts": values}, ", ".join(columns))).collect()
    assert (list(row), list(row.__fields__)) == (values * 2, names * 2)
