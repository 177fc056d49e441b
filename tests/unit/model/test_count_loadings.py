"""A fit stops if the unit of a `value` is why no component depends on the counts."""

import numpy as np
import pandas as pd
import pytest

from support.unfitted import resolve_test_config
from tallyvec.aggregation.aggregator import aggregate_events
from tallyvec.errors import TallyvecError
from tallyvec.local.training_data import fit_aggregated_events

EVENT_COUNT = 4000
PER_SITE = {"columns": ["site"], "value": "bytes"}
PER_DIRECTION = {"columns": ["direction"], "value": "bytes"}


def fit_traffic(volume_options, max_bytes, **options):
    """Return the model for the counts of 100 sites, beside a column `volume` with `volume_options`."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "id": rng.integers(300, size=EVENT_COUNT),
            "site": rng.integers(100, size=EVENT_COUNT),
            "direction": rng.integers(2, size=EVENT_COUNT),
            "bytes": rng.random(EVENT_COUNT) * max_bytes,
            "day": pd.Timestamp("2026-01-01"),
        }
    )
    # One entity has so many events that the count of `port` has over 1e4 times the variance of the sites.
    heavy_rows = pd.DataFrame({"id": 0, "port": ["443"] * 20_000, "day": rows.day[0]})
    categorical = {"site": {"nulls": "skip"}, "volume": volume_options}
    config = resolve_test_config({"categorical": categorical, "time": "day", "as_of": "2026-01-02"} | options)
    return fit_aggregated_events(config, aggregate_events(config, pd.concat([rows, heavy_rows]))).model


@pytest.mark.parametrize("max_bytes", [300, 1e4, 1e5])
@pytest.mark.parametrize(
    ("volume_options", "options"),
    [(PER_SITE, {}), (PER_DIRECTION, {"pca": {"components": 2}}), (PER_DIRECTION, {"pca": {"components": 0.9}})],
)
def test_a_value_that_takes_every_component_raises(volume_options, options, max_bytes):
    with pytest.raises(TallyvecError, match=r"`site`.*Give `volume` `weighting: log`"):
        fit_traffic(volume_options, max_bytes, **options)


@pytest.mark.parametrize(
    ("volume_options", "max_bytes", "options", "component_count"),
    [
        pytest.param(PER_DIRECTION, 1e4, {}, 50, id="later components hold the counts"),
        pytest.param(PER_SITE, 10, {}, 50, id="small values"),
        pytest.param(PER_SITE | {"weighting": "log"}, 1e12, {}, 50, id="logged"),
        pytest.param(PER_SITE, 1e5, {"scale": True}, 50, id="scaled"),
        pytest.param({"columns": ["port"]}, 1, {"pca": {"components": 1}}, 1, id="skewed counts"),
        pytest.param({"columns": ["port"], "half_life": "60d"}, 1, {"pca": {"components": 1}}, 1, id="decayed counts"),
    ],
)
def test_other_fits_pass(volume_options, max_bytes, options, component_count):
    assert len(fit_traffic(volume_options, max_bytes, **options).pca.variances) == component_count
