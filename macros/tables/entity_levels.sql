{# Returns the query of `__entity_levels` for the set `name`: one row per entity, column and level. #}
{% macro entity_levels(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'entity_levels', materialized='tallyvec_view') -%}
{%- set grain = tallyvec._get_grain(feature_set) -%}
{%- do tallyvec._check_column_names(feature_set, 'entity_levels', [], ['column_name', 'level', 'events'] + (['level_name'] if feature_set.names else [])) -%}

{{ tallyvec._build_column_arrays(feature_set, grain) }},

{{ tallyvec._count_levels_per_row(grain) }}
{%- call tallyvec._join_level_names(feature_set) %}
select
    {{ tallyvec._quote_identifiers(grain) }},
    _column as column_name,
    _level as level,
    bigint(_events[_position]) as events
from level_counts
    lateral view outer posexplode(_levels) as _position, _level
{%- endcall %}
{%- endmacro %}
