"""Rows whose values the random rows of `support.random_sets` do not cover."""

import random

import pyarrow as pa


def generate_edge_case_rows(seed, row_count=300):
    """Return an Arrow table for the sets of `support.edge_case_sets`, with nulls and irregular spellings."""
    rng = random.Random(seed)

    def sample_column(*choices):
        return [rng.choice([*choices, None]) for _ in range(row_count)]

    keys = sample_column(*(spelling.format(key) for key in range(9) for spelling in ("{}", " {}", "{}.0")), "?", " ")
    return pa.table(
        {
            "Id": keys,
            "part": pa.array(sample_column(1, 1, 2, 2, 2), pa.int32()),
            "code": sample_column("", " a", "A", "a", "250", "250.0", "?", "é"),
            "size": sample_column(1.0, 2.5, float("nan"), -999.0, 1e7),
            "items": sample_column([], ["x"], ["x", None, "y", "x"], ["?"]),
            "listed": sample_column("['x', 'z']", "x, y", "[]", " ", "[None, 1]"),
            "paid": sample_column("1.234", "-1.000,50 €", "(2,5)", "NA", " ", "7"),
            "units": sample_column(1, 2, 30),
            "tier": sample_column("9", "10", "x", "1,5", " ", "?"),
            "y": sample_column("1", "2,0", " 3", "NA"),
            "at": sample_column(*(f"{day}/1/2026 {day}:30" for day in range(1, 20)), "2026-01-15T10:00Z", "?"),
            "born": sample_column("1/1/1950 0:00", "1990-05-01"),
        }
    )
