"""Seeded random event rows."""

import numpy as np
import pandas as pd


def make_random_events(seed, events=1500, entities=60):
    """A pandas frame with skewed levels, nulls, three label classes and some entities without a label."""
    random = np.random.default_rng(seed)
    ids = random.integers(entities, size=events)
    labels = np.array(["high", "low", "mid", "low", "high", "low", None], object)[ids % 7]
    item = np.minimum(random.zipf(1.4, events), 40) + 3 * (labels == "high")
    return pd.DataFrame(
        {
            "id": ids,
            "item": np.where(random.random(events) < 0.05, None, np.char.add("i", item.astype(str))),
            "shop": random.choice(["north", "south", "east"], events, p=[0.6, 0.3, 0.1]),
            "paid": np.where(random.random(events) < 0.1, np.nan, random.gamma(2, 5, events).round(2)),
            "outcome": labels,
        }
    )
