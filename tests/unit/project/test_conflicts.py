"""Nodes that would overwrite each other are refused."""

import pytest

from tallyvec.errors import TallyvecError
from tallyvec.project.conflicts import check_unique_relations
from tallyvec.project.nodes import Node


def build_source(path=None):
    return Node("source", "rows", "models/sources.yml", "", [], "db.rows", "", meta=path and {"path": path})


def build_model(relation="db.rows", parents=(), materialized="table"):
    return Node("model", "m", "models/m.sql", "", list(parents), relation, "", materialized=materialized)


@pytest.mark.parametrize(
    "nodes",
    [
        {"source.p.a.rows": build_source("a.csv"), "source.p.b.rows": build_source("b.csv")},
        {"source.p.a.rows": build_source("a.csv"), "model.p.rows": build_model()},
        {
            "source.p.a.rows": build_source(),
            "model.p.staged": build_model("db.staged", ["source.p.a.rows"]),
            "model.p.rows": build_model(parents=["model.p.staged"]),
        },
    ],
)
def test_a_shared_relation_is_refused(nodes):
    with pytest.raises(TallyvecError, match=r"source `a\.rows` .* and the \w+ `(b\.)?rows` .* relation `db\.rows`"):
        check_unique_relations(nodes)


@pytest.mark.parametrize(
    "nodes",
    [
        {"source.p.a.rows": build_source("a.csv"), "source.p.b.rows": build_source("a.csv")},
        {"source.p.a.rows": build_source("a.csv"), "source.p.b.rows": build_source()},
        {"source.p.a.rows": build_source(), "model.p.rows": build_model()},
        {"source.p.a.rows": build_source(), "model.p.rows": build_model("db.rows", ["source.p.a.rows"], "incremental")},
    ],
)
def test_a_relation_with_one_writer_is_accepted(nodes):
    assert check_unique_relations(nodes) is None
