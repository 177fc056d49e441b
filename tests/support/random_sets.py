"""Seeded random rows and configurations for the property tests."""

import random

import pandas as pd

START = pd.Timestamp("2026-01-01")
CUTOFFS = pd.to_datetime(["2026-02-10 08:00", "2026-03-01 00:00"])
ENTITY_COUNT = 40
COLUMNS = "id long, item string, tags string, plan string, site string, paid double, age double, y int"
COLUMNS += ", t timestamp_ntz, known timestamp_ntz, due date"


def generate_rows(seed, row_count=400):
    rng = random.Random(seed)

    def add_nulls(value, null_share=0.1):
        return None if rng.random() < null_share else value

    rows = []
    for _ in range(row_count):
        key = int(ENTITY_COUNT * rng.random() ** 1.5)
        time = START + pd.Timedelta(days=rng.randrange(70))
        rows.append(
            {
                "id": add_nulls(key, 0.02),
                "item": add_nulls(rng.choice(["?", f"i{int(rng.paretovariate(0.7)) % 25}", f"k{key % 4}"])),
                "tags": add_nulls("| ".join(rng.choices("uvwxyz", k=rng.randint(1, 3)))),
                "plan": add_nulls(rng.choice(["basic", "plus", "pro", f"own{key % 9}"]), 0.5),
                "site": f"s{key % 3}",
                "paid": add_nulls(rng.randrange(-20, 400) / 4),
                "age": add_nulls(float(rng.randrange(90)), 0.7),
                "y": add_nulls(rng.randrange(2), 0.3),
                "t": add_nulls(time, 0.02),
                "known": time + pd.Timedelta(days=rng.choice([0, 0, 0, 1])),
                "due": (time + pd.Timedelta(days=len(rows) % 9 - 2)).date(),
            }
        )
    return pd.DataFrame(rows)


def generate_spine(seed):
    rng = random.Random(seed)
    keys = [(key, cutoff) for key in range(2, ENTITY_COUNT + 2) for cutoff in CUTOFFS if rng.random() < 0.8]
    rows = [(*key, rng.randrange(2), rng.choice(["mail", "app", None]), rng.random()) for key in keys]
    return pd.DataFrame(rows, columns=["id", "cutoff", "outcome", "offer", "price"])


def generate_calls(seed):
    """Return a second table of events, some of whose entities are not in the first.

    Its key is text, in the formats that files have. Its time is text too, and has a time of day in every third row.
    """
    rows = generate_rows(seed + 50, 150).dropna(subset="id")
    key_formats = [random.Random(index).choice(["{}", " {}", "{}.0"]) for index in rows.index]
    callers = [key_format.format(int(key) + 5) for key_format, key in zip(key_formats, rows.id, strict=True)]
    times = rows.t.dt.strftime("%Y-%m-%d") + [" 06:00" if index % 3 == 0 else "" for index in rows.index]
    return pd.DataFrame({"caller": callers, "item": rows.item.values, "paid": rows.paid.values, "at": times.values})


def generate_people(seed):
    """Return a table with one row for most entities, and for two that have no events."""
    rng = random.Random(seed)
    keys = [key for key in range(ENTITY_COUNT) if rng.random() < 0.8] + [70, 71]
    rows = [(key, rng.choice(["n", "s", "-"]), rng.choice([1.5, 4.0, None]), f"h{key % 4}") for key in keys]
    return pd.DataFrame(rows, columns=["person", "region", "income", "hobby"])


PAID = {"columns": ["item"], "value": "paid"}
# Two more columns for each of eight seeds. Those of the seeds 0, 3 and 6 can be expressed by Spark ML's own stages.
EXTRA_COLUMNS = [
    ({"columns": ["item", "plan"], "prefix": 2, "weighting": "log"}, {"columns": ["plan"], "nulls": "skip"}),
    (PAID | {"half_life": "10d", "aggregate": "mean"}, {"columns": ["tags"], "split": "|", "half_life": "36h"}),
    (PAID | {"aggregate": "last", "weighting": "log"}, PAID | {"columns": ["item", "plan"], "aggregate": "min"}),
    (
        {"columns": ["plan"], "levels": ["pro", "never", "basic"], "other": True, "weighting": "tfidf"},
        {"columns": ["tags", "plan"], "split": "|", "prefix": 1, "nulls": "skip", "binary": True, "weighting": "log"},
    ),
    (PAID | {"weighting": "share", "min_df": 4}, PAID | {"aggregate": "max", "nulls": "skip", "prefix": 1}),
    (PAID | {"other": True, "max_levels": 3, "weighting": "share"}, PAID | {"aggregate": "mean", "weighting": "tfidf"}),
    ({"columns": ["plan"], "levels": ["NULL_VALUE", "plus"]}, {"columns": ["plan", "item"], "nulls": "skip"}),
    (PAID | {"half_life": "2w", "weighting": "log"}, PAID | {"columns": ["tags"], "split": "|", "aggregate": "last"}),
]


def generate_config(seed):
    """Return a configuration with no `from`. Any four consecutive seeds cover the four kinds of cutoff."""
    rng = random.Random(seed)

    def sample_options(**choices):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.6}

    def sample_count_options():
        limits = {"min_df": [3, 6, 0.2], "max_levels": [3, 6]}
        return sample_options(
            **limits, binary=[False, True], other=[True, False], weighting=["tfidf", "share", "share"]
        )

    cutoff_kind = ["none", "latest", "as_of", "spine"][seed % 4]
    rules = ["max"] if cutoff_kind == "none" else ["max", "last", "last"]
    encodings = ["onehot", "index", "target", "target", "binary", "frequency", "target", "frequency"]
    config = {
        "categorical": {"item": sample_count_options(), "tags": sample_count_options() | {"split": "|"}}
        | dict(zip("ab", EXTRA_COLUMNS[seed % 8], strict=True)),
        "attributes": {"plan": {"encoding": encodings[seed % 8], "rule": rng.choice(rules)}},
        "numeric": {
            "age": sample_options(impute=["mean"], missing_flag=[True]) | {"rule": rng.choice(rules)},
            "sum_paid": {},
        },
        "sum": ["paid"],
        "keep": {"site": {}},
        "pca": {"components": 2},
    } | sample_options(count=[["item"]], count_distinct=[["item", "paid"]], null_values=[["?"]], scale=[True])
    config |= {"mean": ["paid"]} | sample_options(min=[["paid"]], max=[["age", "paid"]])
    config["numeric"]["mean_paid"] = sample_options(log=[True], missing_flag=[True])
    if cutoff_kind != "none":
        config |= {"recency": True, "days_since": {"known": {}, "due": {"known_in_advance": seed % 3 == 0}}}
        config |= {"time_zone": "America/New_York"} if seed % 8 in (2, 5, 7) else {}
        config["numeric"]["days_since_last"] = {"log": seed % 2 == 0}
        config |= {"time": "t"} | sample_options(known_at=["known"], windows=[["10d", "all"], ["1w", "30d"], ["240h"]])
    if cutoff_kind == "spine":
        return config | {"spine": {"from": "spine", "label": "outcome"}, "fit_where": "id % 4 > 0"}
    config |= {"as_of": "2026-02-20 08:00"} if cutoff_kind == "as_of" else {}
    return config | {"label": "y", "label_rule": rng.choice(rules)} | sample_options(fit_where=["id % 4 > 0"])


def add_inputs(config, seed):
    """Return `config` with its table as one of three inputs."""
    row_keys = ["from", "categorical", "attributes", "numeric", "sum", "count", "count_distinct"]
    row_keys += ["mean", "min", "max", "days_since", "time", "known_at", "label"]
    time_options = {"time": "at"} if "time" in config else {}
    time_options |= {"time_zone": "Asia/Tokyo"} if seed == 6 else {}
    inputs = {
        "buys": {key: config[key] for key in row_keys if key in config},
        "calls": {"from": "calls", "entity": ["caller"], "categorical": {"item": {}}, "sum": ["paid"]} | time_options,
        "people": {"from": "people", "entity": ["person"], "null_values": ["-"], "categorical": {"hobby": {}}}
        | {"attributes": {"region": {}}, "numeric": {"income": {"missing_flag": True}}}
        | ({"static": True} if "spine" in config or "as_of" in config else {}),
    }
    config = {key: value for key, value in config.items() if key not in row_keys}
    if "spine" in config:
        config["spine"] = config["spine"] | {"attributes": {"offer": {}}, "numeric": {"price": {}}}
    return config | {"inputs": inputs, "keep": {"buys_site": {}}} | ({"population": "people"} if seed in (4, 5) else {})


def build_seeded_config(seed):
    config = generate_config(seed) | {"from": f"rows{seed}"}
    return config if seed < 4 else add_inputs(config, seed)


SEEDS = range(8)
