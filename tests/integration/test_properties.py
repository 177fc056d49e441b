"""Random configurations on random rows: the product equals the oracle, and nothing leaks."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn.decomposition import PCA

from support import oracle
from support.random_sets import (
    COLUMNS,
    CUTOFFS,
    SEEDS,
    build_seeded_config,
    generate_calls,
    generate_config,
    generate_people,
    generate_rows,
    generate_spine,
)
from tallyvec.aggregation.aggregator import aggregate_events
from tallyvec.job.catalog import read_publication
from tallyvec.job.model_store import read_model
from tallyvec.local.training_data import fit_aggregated_events
from tallyvec.warehouse import views


def create_table(project, name, frame, columns=COLUMNS):
    values = frame.astype({key: "Int64" for key in ("id", "y") if key in frame}).astype(object)
    rows = [
        [value.to_pydatetime() if isinstance(value, pd.Timestamp) else value for value in row]
        for row in values.where(frame.notna(), None).values
    ]
    project.create_table(name, rows, columns, partitions=2)


def create_spine_table(project, name, frame):
    create_table(project, name, frame, "id long, cutoff timestamp_ntz, outcome int, offer string, price double")


def normalize_value(value):
    """Return an array as a list, and any kind of null as None."""
    if isinstance(value, dict):
        return value
    if np.ndim(value):
        return list(value)
    return None if pd.isna(value) else value


@pytest.fixture(scope="module")
def project(module_project):
    create_spine_table(module_project, "spine", generate_spine(0))
    create_table(module_project, "calls", generate_calls(0), "caller string, item string, paid double, at string")
    create_table(module_project, "people", generate_people(0), "person int, region string, income double, hobby string")
    for seed in SEEDS:
        create_table(module_project, f"rows{seed}", generate_rows(seed))
    module_project.build(**{f"s{seed}": build_seeded_config(seed) for seed in SEEDS})
    return module_project


@pytest.mark.parametrize("seed", SEEDS)
def test_the_product_equals_the_oracle(project, seed):
    name = f"s{seed}"
    config = build_seeded_config(seed)
    key = ["id", "cutoff"] if "spine" in config else ["id"]
    tables = {"spine": generate_spine(0), "calls": generate_calls(0), "people": generate_people(0)}
    expected = oracle.build_collected(tables | {f"rows{seed}": generate_rows(seed)}, config)
    actual = project.read_frame(f"{name}__collected")
    # Keys of different types are text, unless a population or a spine gives them its own type.
    assert pd.api.types.is_string_dtype(actual.id) == (seed == 6)
    actual = actual.astype({"id": int}).sort_values(key, ignore_index=True)
    key[0] = F.expr("int(id)")
    assert set(actual) == set(expected)
    for column in expected:
        expected_values = [
            pytest.approx(value, rel=1e-12) if isinstance(value, float | dict) else value
            for value in map(normalize_value, expected[column])
        ]
        assert list(map(normalize_value, actual[column])) == expected_values, column

    assert project.run_job(name).entities == expected.id.nunique()
    is_fitted = (expected.id % 4 > 0).values if "fit_where" in config else np.ones(len(expected), bool)
    folds = dict(project.run_sql("select id, pmod(xxhash64(string(id)), 5) from range(100)"))
    features, positions = oracle.build_features(expected, config, is_fitted, expected.id.map(folds))
    assert [tuple(row[1:4]) for row in project.read_rows(f"{name}__features", "position")] == positions
    np.testing.assert_allclose(project.read_vectors(name=name, key=key), features, atol=1e-9)

    names = [prefix + column for prefix, _, column, _ in oracle.list_columns(config, "categorical")]
    counted_feature_count = sum(position[0] in names for position in positions)
    scores = (
        PCA(2, svd_solver="full")
        .fit(features[is_fitted, :counted_feature_count])
        .transform(features[:, :counted_feature_count])
    )
    (kept_column,) = config["keep"]
    embeddings = project.read_rows(f"{name}__embeddings", *key)
    dense_features = [row.dense_features for row in embeddings]
    np.testing.assert_allclose(dense_features, np.hstack([scores, features[:, counted_feature_count:]]), atol=1e-5)
    assert [row[kept_column] for row in embeddings] == [
        None if pd.isna(value) else value for value in expected[kept_column]
    ]
    if seed % 3 == 0:
        project.assert_pipeline_gives_table(name, key)
    assert_scores_without_spark(project, name, config, tables | {f"rows{seed}": generate_rows(seed)})


def assert_scores_without_spark(project, name, config, tables):
    """Score from Arrow, from pandas frames, whose integers with nulls are floats, and one entity at a time."""
    inputs = config.get("inputs", {"": config})
    cutoff_arguments = {}
    if "spine" in config:
        cutoff_arguments = {"spine": project.read_arrow("spine")}
    elif "recency" in config:
        cutoff_arguments = {
            "as_of": views.read_view_metadata(project.spark, f"{project.schema}.{name}__collected")["as_of"] + "Z"
        }
    model, scored = project.assert_scoring_gives_table(
        {input_name: project.read_arrow(table["from"]) for input_name, table in inputs.items()},
        name,
        **cutoff_arguments,
    )
    if "fit_where" not in config:
        job_model = read_model(project.spark, read_publication(project.spark, project.schema, name)["model"])
        arrow_frames = {input_name: project.read_arrow(table["from"]) for input_name, table in inputs.items()}
        events = aggregate_events(job_model.config, arrow_frames, **cutoff_arguments)
        assert fit_aggregated_events(job_model.config, events).is_equivalent_to(job_model)
    frames = {input_name: tables[table["from"]] for input_name, table in inputs.items()}
    assert abs(model.transform(frames, **cutoff_arguments).features.sum(0) - scored.features.sum(0)).max() < 1e-9

    for index, row in scored.entities[::4].iterrows():
        entity_rows = {
            input_name: frame[pd.to_numeric(frame[inputs[input_name].get("entity", ["id"])[0]]) == int(row.id)].to_dict(
                "records"
            )
            for input_name, frame in frames.items()
        }
        entity_arguments = (
            {"spine": cutoff_arguments["spine"].to_pylist()[index]} if "spine" in cutoff_arguments else cutoff_arguments
        )
        np.testing.assert_allclose(model.transform_one(entity_rows, **entity_arguments), row.dense_features, atol=1e-9)


def generate_supervised_config(seed):
    """Return a random set whose fit reads the label in both ways: for target encoding and for selection."""
    config = generate_config(seed) | {"attributes": {"plan": {"encoding": "target", "rule": "last"}, "site": "target"}}
    return config | {"select": {"top": 12, "by": "label"}, "scale": True}


def read_feature_matrix(project, name, key, where="true"):
    rows = project.spark.table(f"{project.schema}.{name}__vectors").where(where).drop("label").orderBy(*key).collect()
    assert len(rows) > 20
    return np.array([np.hstack([row.features.toArray(), row.pca_features.toArray(), row.events]) for row in rows])


@pytest.mark.parametrize("seed", [10, 11])
def test_neither_labels_outside_the_fit_nor_later_events_reach_a_feature(project, seed):
    config = generate_supervised_config(seed)
    rows = generate_rows(seed)
    spine = generate_spine(seed)
    has_spine = "spine" in config
    cutoff = CUTOFFS[0] if has_spine else pd.Timestamp(config["as_of"])
    is_early = f"cutoff <= '{cutoff}'" if has_spine else "true"
    config["fit_where"] = f"id % 4 > 0 and {is_early}"

    def is_later(frame):
        return frame[[config[key] for key in ("time", "known_at") if key in config]].max(axis=1) >= cutoff

    other_rows = generate_rows(seed + 100).assign(item="later")
    changed = pd.concat([rows[~is_later(rows)], other_rows[is_later(other_rows)]], ignore_index=True)
    changed.loc[changed.id % 4 == 0, "y"] = 7
    is_outside = (spine.id % 4 == 0) | (spine.cutoff > cutoff)
    sets = {}
    for name, set_rows, set_spine in [
        (f"before{seed}", rows, spine),
        (f"after{seed}", changed, spine.assign(outcome=spine.outcome.mask(is_outside, 7))),
    ]:
        create_table(project, name, set_rows)
        sets[name] = config | {"from": name}
        if has_spine:
            create_spine_table(project, f"{name}_spine", set_spine)
            sets[name]["spine"] = config["spine"] | {"from": f"{name}_spine"}
    project.run(**sets)

    key = ["id", "cutoff"] if has_spine else ["id"]
    assert project.run_sql(f"select count(*) from after{seed}__collected where label = 7")[0][0] > 5
    assert project.read_positions(f"before{seed}") == project.read_positions(f"after{seed}")
    np.testing.assert_allclose(*(read_feature_matrix(project, name, key, is_early) for name in sets), atol=1e-7)
