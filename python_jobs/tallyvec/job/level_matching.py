"""Matches the levels of a set's rows to those of a model, by the rule that `load_model` applies."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from tallyvec.config.columns import CategoricalConfig, ColumnConfig
from tallyvec.errors import TallyvecError
from tallyvec.job.read import SetTables
from tallyvec.log import log
from tallyvec.model.encoded_levels import LevelAliases
from tallyvec.model.level_normalization import LevelMatcher, build_level_matchers, get_column_kind


def match_to_fit(tables: SetTables, fitted_levels: dict[str, pa.Table]) -> tuple[SetTables, dict[str, pa.Table]]:
    """Match the rows of `tables` that `fit_where` excluded to `fitted_levels`, the level counts of the fit.

    The result is that of `match_levels`.
    """
    if not tables.config.fit_where:
        return tables, fitted_levels
    matchers = build_level_matchers(tables.config, fitted_levels, tables.metadata.get("column_types"))
    return match_levels(tables, tables.fetch_all_levels(), matchers)


def match_levels(
    tables: SetTables, levels: dict[str, pa.Table], matchers: Mapping[str, LevelMatcher]
) -> tuple[SetTables, dict[str, pa.Table]]:
    """Return `tables` with their `level_aliases`, and `levels` as the model spells them.

    `levels` has each column's `level` and `events` in the rows of `tables`, and `matchers` the model's levels.
    """
    aliases_by_column = {}
    matched_levels = dict(levels)
    for column in tables.config.categorical + tables.config.attributes:
        name = column.name
        current_levels = levels[name]["level"].drop_null().to_pylist()
        try:
            aliases = _find_aliases(tables, column, current_levels, matchers[name])
            _check_mergeable(column, current_levels, aliases)
        except TallyvecError as error:
            raise TallyvecError(f"feature set `{tables.config.name}`: {error}") from None
        if aliases:
            level, alias = next(iter(aliases.items()))
            log.info(f"`{name}` spells {len(aliases):,} levels unlike the model, such as {level!r} for {alias!r}.")
            aliases_by_column[name] = aliases
            matched_levels[name] = _merge_counts(levels[name], aliases)
    return replace(tables, level_aliases=aliases_by_column), matched_levels


def _find_aliases(tables: SetTables, column: ColumnConfig, levels: list[str], matcher: LevelMatcher) -> LevelAliases:
    kind = get_column_kind(column, tables.metadata.get("column_types"))
    null_token = tables.config.null_token
    # Among several source columns, a null is no level.
    is_null_dropped = isinstance(column, CategoricalConfig) and (column.nulls == "skip" or len(column.columns) > 1)
    aliases: LevelAliases = {}
    for level in levels:
        matched = level if level == null_token else matcher.match(level, kind)
        if matched is None:
            aliases[level] = None if is_null_dropped else null_token
        elif matched != level:
            aliases[level] = matched
    return aliases


def _check_mergeable(column: ColumnConfig, levels: list[str], aliases: LevelAliases) -> None:
    """Raise if dbt has aggregated two spellings of one level apart, and their results cannot be added."""
    if not aliases or not isinstance(column, CategoricalConfig) or not column.is_valued or column.aggregate == "sum":
        return
    first_by_alias: dict[str | None, str] = {}
    for level in levels:
        alias = aliases.get(level, level)
        first = first_by_alias.setdefault(alias, level)
        if first != level and alias is not None:
            raise TallyvecError(
                f"the column `{column.name}` spells the model's level {alias!r} both {first!r} and {level!r}, so "
                f"`aggregate: {column.aggregate}` has two results for it. Spell them alike in a staging model."
            )


def _merge_counts(counts: pa.Table, aliases: LevelAliases) -> pa.Table:
    """Return `counts` under `aliases`. An entity that has two spellings of a level counts twice in `entities`."""
    levels = counts["level"].to_pylist()
    is_kept = [level is None or aliases.get(level, level) is not None for level in levels]
    matched = pa.array([aliases.get(level, level) for level in levels], pa.string())
    renamed = pa.table({"level": matched, "events": counts["events"], "entities": counts["entities"]}).filter(is_kept)
    sums = renamed.group_by("level").aggregate([("events", "sum"), ("entities", "sum")])
    merged = pa.table({"level": sums["level"], "events": sums["events_sum"], "entities": sums["entities_sum"]})
    return merged.sort_by([("events", "descending"), ("level", "ascending")])
