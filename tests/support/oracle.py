"""A feature set in plain pandas, written from the manual. It shares no code with the product.

Its entities are whole numbers named `id`. It takes a set's configuration as a user writes it, with options as mappings.
"""

from collections import Counter, namedtuple
from datetime import date

import numpy as np
import pandas as pd

NULL = "NULL_VALUE"
OTHER = "OTHER_VALUE"
DAY = pd.Timedelta(days=1)
MICROSECOND = pd.Timedelta(1, "us")
Occurrence = namedtuple("Occurrence", ["level", "times", "number", "weight"])


def get_inputs(config):
    """Return the options of each input, by the prefix of its columns."""
    named = {f"{name}_": table for name, table in config.get("inputs", {}).items()}
    return ({"": config} if "from" in config else {}) | named


def get_windows(config, table):
    """Return the windows of the input `table`, by the suffix of their columns."""
    return {f"_{window}": window for window in config.get("windows", []) if "time" in table} or {"": "all"}


def parse_span(window):
    if window == "all":
        return pd.Timedelta(days=99_999)
    return pd.Timedelta(int(window[:-1]), {"h": "h", "d": "D", "w": "W"}[window[-1]])


def get_zone(config, table):
    return table.get("time_zone") or config.get("time_zone") or "UTC"


def parse_times(values, zone):
    """Return `values` as times in `zone`, and whether each is a date with no time of day."""
    is_date = values.map(lambda value: type(value) is date or (isinstance(value, str) and len(value) == 10))
    return pd.to_datetime(values, format="ISO8601").dt.tz_localize(zone), is_date.astype(bool)


def get_last_instants(times, is_date, config):
    """Return `times` in UTC. Under a given cutoff, a date counts as the last microsecond of its day."""
    is_cutoff_given = "as_of" in config or "spine" in config
    return times.mask(is_date & is_cutoff_given, times + pd.DateOffset(days=1) - MICROSECOND).dt.tz_convert("UTC")


def is_in_window(events, time, cutoff, window, config):
    """A date enters a window by the local calendar, which under a given cutoff ends with the day before it."""
    local_cutoff = cutoff.tz_convert(events[time].dt.tz).tz_localize(None)
    window_end = local_cutoff.normalize() if "as_of" in config or "spine" in config else local_cutoff
    by_calendar = events[time].dt.tz_localize(None) >= window_end - parse_span(window)
    return by_calendar.where(events[f"{time}_is_date"], events[time] >= cutoff - parse_span(window))


def _select_usable_rows(rows, config, table):
    """Return the rows that have a key and their times, with the instant from which each may be used."""
    rows = rows.replace(dict.fromkeys(config.get("null_values", []) + table.get("null_values", []), None))
    times = [table[key] for key in ("time", "known_at") if key in table]
    rows = rows.assign(id=pd.to_numeric(rows[table.get("entity", ["id"])[0]])).dropna(subset=["id", *times])
    for name in {*times, *table.get("days_since", {})}:
        rows[name], rows[f"{name}_is_date"] = parse_times(rows[name], get_zone(config, table))
        rows[f"{name}_end"] = get_last_instants(rows[name], rows[f"{name}_is_date"], config)
    ends = [f"{name}_end" for name in times]
    return rows.assign(usable=rows[ends].max(axis=1) if times else pd.Timestamp("1900-01-01", tz="UTC"))


def build_collected(tables, config):
    """Return the expected `__collected`, in the order of its key. `tables` has a frame for each name in a `from`."""
    rows = {
        prefix: _select_usable_rows(tables[table["from"]], config, table)
        for prefix, table in get_inputs(config).items()
    }
    spine = config.get("spine")
    if spine:
        keys = tables[spine["from"]].sort_values(["id", "cutoff"]).to_dict("records")
        keys = [key | {"instant": key["cutoff"].tz_localize(get_zone(config, spine))} for key in keys]
    else:
        latest = max(frame.usable.max() for frame in rows.values())
        cutoff = pd.Timestamp(config["as_of"], tz=get_zone(config, {})) if "as_of" in config else latest + MICROSECOND
        members = [rows[config["population"] + "_"]] if "population" in config else rows.values()
        ids = {key for frame in members for key in frame.id[frame.usable < cutoff]}
        keys = [{"id": key, "instant": cutoff} for key in sorted(ids)]

    collected = []
    for key in keys:
        row = {"id": key["id"]}
        for prefix, table in get_inputs(config).items():
            events = rows[prefix][(rows[prefix].id == key["id"]) & (rows[prefix].usable < key["instant"])]
            row |= _aggregate_input(events, config, table, prefix, key["instant"])
        if spine:
            row |= {"cutoff": key["cutoff"], "label": key[spine["label"]]}
            row |= {f"spine_{name}": NULL if pd.isna(key[name]) else key[name] for name in spine.get("attributes", {})}
            row |= {f"spine_{name}": key[name] for name in spine.get("numeric", {})}
        collected.append(row)
    return pd.DataFrame(collected)


def _aggregate_input(events, config, table, prefix, cutoff):
    times = [table[key] for key in ("time", "known_at") if key in table]

    def reduce_by_rule(name, rule):
        values = events.dropna(subset=name).sort_values([*(times if rule == "last" else []), name])[name]
        return values.iloc[-1] if len(values) else None

    event_count_name = f"events_{prefix}"[:-1]
    row = {event_count_name: len(events)}
    for suffix, window in get_windows(config, table).items():
        window_events = events if window == "all" else events[is_in_window(events, times[0], cutoff, window, config)]
        for name, options in table.get("categorical", {}).items():
            row |= _collect_categorical(
                window_events, f"{prefix}{name}{suffix}", options.get("columns", [name]), options, times, cutoff
            )
        for kind in ("mean", "min", "max"):
            row |= {
                f"{kind}_{prefix}{column}{suffix}": window_events[column].agg(kind) for column in table.get(kind, [])
            }
        row[event_count_name + suffix] = len(window_events)
        row |= {
            f"sum_{prefix}{column}{suffix}": window_events[column].sum(min_count=len(window_events) > 0)
            for column in table.get("sum", [])
        }
        row |= {f"count_{prefix}{column}{suffix}": window_events[column].count() for column in table.get("count", [])}
        row |= {
            f"distinct_{prefix}{column}{suffix}": window_events[column].nunique()
            for column in table.get("count_distinct", [])
        }
    if times and config.get("recency"):
        ages = (cutoff - events[times[0]]) / DAY
        row |= {f"days_since_first_{prefix}"[:-1]: ages.max(), f"days_since_last_{prefix}"[:-1]: ages.min()}
    for name, options in table.get("days_since", {}).items():
        known = events if options.get("known_in_advance") else events[events[f"{name}_end"] < cutoff]
        row[f"days_since_{prefix}{name}"] = ((cutoff - known[name]) / DAY).min()
    for name, options in table.get("attributes", {}).items():
        row[prefix + name] = reduce_by_rule(name, options.get("rule")) or NULL
    kept_columns = {name.removeprefix(prefix): {} for name in config.get("keep", {}) if name.startswith(prefix)}
    for name, options in (table.get("numeric", {}) | kept_columns).items():
        if name in events:
            row[prefix + name] = reduce_by_rule(name, options.get("rule"))
    return row | ({"label": reduce_by_rule(table["label"], config.get("label_rule"))} if "label" in table else {})


def _collect_categorical(events, name, sources, options, times, cutoff):
    """Return the array of a column's levels, and the map of their numbers if it has one."""
    occurrences = []
    for event in events.to_dict("records"):
        cells = [event[source] for source in sources if not pd.isna(event[source])]
        levels = [
            part.strip()[: options.get("prefix")] for cell in cells for part in cell.split(options.get("split", "\0"))
        ]
        number = event[options["value"]] if "value" in options else 1
        weight = 0.5 ** ((cutoff - event[times[0]]) / parse_span(options["half_life"])) if "half_life" in options else 1
        for level in levels or ([] if options.get("nulls") == "skip" else [NULL]):
            if not pd.isna(number):
                occurrences.append(Occurrence(level, [event[time] for time in times], number, weight))
    row = {f"collected_{name}": sorted(occurrence.level for occurrence in occurrences)}
    if "value" not in options and "half_life" not in options:
        return row

    def aggregate_level(level):
        matches = sorted(occurrence for occurrence in occurrences if occurrence.level == level)
        numbers = [match.number for match in matches]
        weights = [match.weight for match in matches]
        by_kind = {"sum": np.dot(numbers, weights), "mean": np.average(numbers, weights=weights), "last": numbers[-1]}
        return (by_kind | {"min": min(numbers), "max": max(numbers)})[options.get("aggregate", "sum")]

    return row | {f"values_{name}": {level: aggregate_level(level) for level in row[f"collected_{name}"]}}


def compute_signed_log(values):
    return np.sign(values) * np.log(1 + abs(values))


def list_columns(config, kind):
    """Return the columns under `kind`, in the order of `features`, as (prefix, input options, name, options)."""
    tables = get_inputs(config) | ({"spine_": config["spine"]} if "spine" in config else {})
    return [(prefix, table, *column) for prefix, table in tables.items() for column in table.get(kind, {}).items()]


def build_features(collected, config, is_fitted, folds):
    """Return `features`, and a (column, level, window) for each position. `folds` has each row's fold of five."""
    fit_rows = collected[is_fitted]
    features = {}
    for prefix, table, name, options in list_columns(config, "categorical"):
        features |= _encode_categorical(collected, fit_rows, prefix + name, options, get_windows(config, table))
    for prefix, _, name, options in list_columns(config, "attributes"):
        features |= _encode_attribute(collected.assign(fold=folds), is_fitted, prefix + name, options)
    for prefix, table, name, options in list_columns(config, "numeric"):
        if name.startswith("days_since"):
            name = f"{name}_{prefix}"[:-1]
        else:
            name = prefix + name if prefix + name in collected else name.replace("_", f"_{prefix}", 1)
        for suffix, window in ({"": None} if name in collected else get_windows(config, table)).items():
            values = collected[name + suffix].astype(float)
            window = window if suffix else None
            values = compute_signed_log(values) if options.get("log") else values
            fill = values[is_fitted].agg(options.get("impute", "median"))
            filled = values.fillna(0 if np.isnan(fill) else fill)
            features[name, None, window] = (filled - filled[is_fitted].mean()) / (filled[is_fitted].std() or 1)
            if options.get("missing_flag"):
                features[name, "missing", window] = values.isna()
    matrix = np.column_stack([np.asarray(values, float) for values in features.values()])
    if config.get("scale"):
        stddevs = matrix[is_fitted].std(axis=0, ddof=1)
        matrix /= np.where(stddevs > 1e-12, stddevs, 1)
    return matrix, list(features)


def _encode_categorical(collected, fit_rows, name, options, windows):
    widest = max(windows, key=lambda suffix: parse_span(windows[suffix]))
    pairs = fit_rows[["id"]].assign(level=fit_rows[f"collected_{name}{widest}"]).explode("level").dropna()
    counts = pairs.groupby("level").id.agg(["size", "nunique"]).sort_values("size", ascending=False, kind="stable")
    min_df = options.get("min_df", 1)
    common = counts[counts["nunique"] >= (min_df if min_df >= 1 else min_df * fit_rows.id.nunique())]
    vocabulary = options.get("levels") or list(common.index[: options.get("max_levels")])

    def get_output_level(level):
        is_new_null = level == NULL and NULL not in counts.index
        return OTHER if options.get("other") and level not in vocabulary and not is_new_null else level

    levels = [*vocabulary, OTHER] if options.get("other") else vocabulary
    features = {}
    entity_counts = pairs.groupby(pairs.level.map(get_output_level)).id.nunique().reindex(levels, fill_value=0)
    for suffix, window in windows.items():
        cells = collected.get(f"values_{name}{suffix}", collected[f"collected_{name}{suffix}"].map(Counter))
        level_values = pd.DataFrame(list(cells), index=collected.index).fillna(0).T.groupby(get_output_level).sum().T
        level_values = level_values.clip(upper=1) if options.get("binary") else level_values
        values = level_values.reindex(columns=levels, fill_value=0)
        if options.get("weighting") == "tfidf":
            values = values * np.log((fit_rows.id.nunique() + 1) / (entity_counts + 1))
        elif options.get("weighting") == "share":
            values = values.div(abs(values if options.get("other") else level_values).sum(axis=1), axis=0).fillna(0)
        elif options.get("weighting") == "log":
            values = compute_signed_log(values)
        features |= {(name, level, window if suffix else None): values[level] for level in levels}
    return features


def _encode_attribute(collected, is_fitted, name, options):
    values = collected[name]
    fit_rows = collected[is_fitted]
    encoding = options.get("encoding", "onehot")
    levels = list(fit_rows[name].value_counts().sort_index().sort_values(ascending=False, kind="stable").index)
    if NULL not in levels:
        levels.append(NULL)
    index = values.map(lambda level: levels.index(level) if level in levels else len(levels))
    if encoding == "onehot":
        return {(name, level, None): values == level for level in levels}
    if encoding == "binary":
        return {(name, f"bit {bit}", None): index // 2**bit % 2 for bit in reversed(range(len(levels).bit_length()))}
    if encoding == "frequency":
        return {
            (name, encoding, None): values.map(fit_rows.groupby(name).id.nunique() / fit_rows.id.nunique()).fillna(0)
        }
    if encoding == "index":
        return {(name, encoding, None): index}

    def encode_target(row):
        """Return the smoothed out-of-fold mean of a 0/1 label. An entity has weight 1 on each of its levels."""
        other_folds = fit_rows[(fit_rows.fold != row.fold) & fit_rows.label.notna()].groupby([name, "id"]).label.mean()
        same_level = other_folds[other_folds.index.get_level_values(name) == row[name]]
        return (same_level.sum() + 20 * other_folds.mean()) / (len(same_level) + 20)

    return {(name, "target 1", None): collected.apply(encode_target, axis=1)}
