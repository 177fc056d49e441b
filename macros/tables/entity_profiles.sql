{# Returns the query of `__entity_profiles` for the set `name`: one row per entity and column, with its top level and entropy. #}
{% macro entity_profiles(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'entity_profiles', materialized='tallyvec_view') -%}
{%- set grain = tallyvec._get_grain(feature_set) -%}
{%- do tallyvec._check_column_names(feature_set, 'entity_profiles', [], ['column_name', 'levels', 'top_level', 'top_share', 'entropy'] + (['top_level_name'] if feature_set.names else [])) -%}

{{ tallyvec._build_column_arrays(feature_set, grain) }},

{{ tallyvec._count_levels_per_row(grain) }}
{%- call tallyvec._join_level_names(feature_set, 'top_level') %}
select
    {{ tallyvec._quote_identifiers(grain) }},
    _column as column_name,
    size(_events) as levels,
    -- The levels are sorted, so the first of those that tie is the lowest.
    element_at(_levels, int(array_position(_events, array_max(_events)))) as top_level,
    array_max(_events) / _values as top_share,
    aggregate(_events, 0d, (bits, n) -> bits + n / _values * log2(_values / n)) as entropy
from level_counts
{%- endcall %}
{%- endmacro %}
