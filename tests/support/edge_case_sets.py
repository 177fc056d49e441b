"""Sets whose options the random sets of `support.random_sets` do not cover."""

NULL_VALUES = ["?", " NA ", "-999", "2.50", "9999-12-31", "1e3", "true"]
COMMON_OPTIONS = {
    "entity": ["id", "part"],
    "null_values": NULL_VALUES,
    "null_token": "none",
    "other_token": "rest",
    "time": "at",
    "time_format": "d/M/yyyy H:mm",
    "as_of": "2026-01-16",
    "categorical": {
        "code": {"other": True, "max_levels": 4},
        "items": {"weighting": "share", "binary": True},
        "mixed": {"columns": ["items", "size", "code"]},
        "listed": {"split": ",", "value": "paid", "aggregate": "last"},
    },
    "numeric": {"paid": {"rule": "last"}, "days_since_born": {}, "distinct_size": {}},
    "sum": ["paid", "units"],
    "max": ["units"],
    "count": ["code"],
    "count_distinct": ["size"],
    "days_since": ["born"],
    "label": "y",
}
CONFIGS = {
    "csv": COMMON_OPTIONS
    | {"from": "awkward_file", "attributes": {"tier": {"rule": "max", "encoding": "target"}}, "label_rule": "max"}
    | {
        "categorical": {"code": {}, "listed": COMMON_OPTIONS["categorical"]["listed"]},
        "pca": False,
        "select": {"top": 9},
    },
    "typed": COMMON_OPTIONS
    | {"from": "awkward", "decimal": ",", "label_rule": "split", "windows": ["5d", "all"], "pca": {"components": 2}}
    # Unscaled, the amounts of `listed` would take both components.
    | {"scale": True}
    | {"attributes": {"tier": {"rule": "last"}}, "keep": {"code": {"rule": "max"}, "size": {"rule": "last"}}},
}
