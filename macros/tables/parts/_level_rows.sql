{# Returns the columns `names` for the start of a select list, each on its own line and followed by a comma. #}
{% macro _select_leading_columns(names) %}{% for name in names %}
        {{ tallyvec._quote_identifier(name) }},{% endfor %}
{%- endmacro %}


{# Returns the names of the columns that identify a row of the `__collected` of `feature_set`. #}
{% macro _get_grain(feature_set) %}
  {{ return(feature_set.key + (['label'] if feature_set.label_rule == 'split' else [])) }}
{% endmacro %}


{# Returns the aggregate that counts the entities in the `__collected` of `feature_set`, each once however many rows it has. #}
{% macro _count_entities(feature_set) -%}
  count({% if feature_set.has_rows %}distinct {{ tallyvec._quote_identifiers(feature_set.entity) }}{% else %}*{% endif %})
{%- endmacro %}


{# Returns a with clause that has the CTE `column_arrays`: `_unpivot_arrays` of the `__collected` of `feature_set`. #}
{% macro _build_column_arrays(feature_set, kept_columns=[], attributes_per_scan=none) -%}
with column_arrays as (
    {{- tallyvec._unpivot_arrays(feature_set, kept_columns, ref(feature_set.name ~ '__collected'), attributes_per_scan) }}

)
{%- endmacro %}


{#
  Returns a select with one row per row of `relation` and encoded column of `feature_set`: `kept_columns`, _column and _levels.
  An attribute gives an array of one level. `attributes_per_scan` limits how many of them one scan of `relation` reads.
#}
{% macro _unpivot_arrays(feature_set, kept_columns, relation, attributes_per_scan=none) %}
    {%- if feature_set.categorical or not feature_set.attributes %}

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        inline(array(
            {%- for column in feature_set.categorical %}
            {%- set levels = tallyvec._quote_identifier(tallyvec._build_column_name('collected', column.name, feature_set.inputs[column.input].widest)) %}
            struct({{ tallyvec._quote_literal(column.name) }} as _column, {{ levels }} as _levels){{ ',' if not loop.last }}
            {%- else %}
            struct('' as _column, cast(array() as array<string>) as _levels)
            {%- endfor %}
        ))
    from {{ relation }}
    {%- endif %}
    {#- There can be hundreds. A struct and an array for each would take twice as long. #}
    {%- for names in feature_set.attributes | map(attribute='name') | batch(attributes_per_scan or feature_set.attributes | length) %}
    {%- if feature_set.categorical or not loop.first %}

    union all
    {%- endif %}

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        array({% for name in names %}{{ tallyvec._quote_literal(name) }}{{ ', ' if not loop.last }}{% endfor %})[_index] as _column,
        array(_level) as _levels
    from {{ relation }}
        lateral view posexplode(array({{ tallyvec._quote_identifiers(names) }})) as _index, _level
    {%- endfor %}
{%- endmacro %}


{#
  Returns the CTE `level_rows`, from `column_arrays`: one row per value, with `kept_columns`, its _level, the number of _values
  in its array, and whether it _is_first of them on that level.
#}
{% macro _explode_levels(kept_columns=[]) -%}
level_rows as (

    -- The arrays are sorted, so equal levels are adjacent.
    select{{ tallyvec._select_leading_columns(kept_columns) }}
        _column,
        _level,
        size(_levels) as _values,
        _position = 0 or _levels[_position - 1] != _level as _is_first
    from column_arrays
        lateral view posexplode(_levels) as _position, _level

)
{%- endmacro %}


{# Returns the CTEs up to `level_totals`: the events and entities of each column and level, and with `by_label` of each label. #}
{% macro _count_level_totals(feature_set, by_label) -%}
{%- set kept_columns = (feature_set.entity if feature_set.has_rows else []) + (['label'] if by_label else []) -%}
{#- Past 100 columns Spark reads row by row, which takes twice as long. -#}
{{ tallyvec._build_column_arrays(feature_set, kept_columns, attributes_per_scan=50) }},

{{ tallyvec._explode_levels(kept_columns) }},

level_totals as (

    select
        _column as column_name,
        _level as level,
        {%- if by_label %}
        label,
        {%- endif %}
        count(*) as events,
        {{ tallyvec._count_entities(feature_set) if feature_set.has_rows else 'count_if(_is_first)' }} as entities
    from level_rows
    group by _column, _level{{ ', label' if by_label }}

)
{%- endmacro %}


{#
  Returns the CTEs from `column_arrays` to `level_counts`: one row per entity and column that has values,
  with `kept_columns`, the distinct _levels in order, the _events on each, and their total, _values.
  Counting runs within each array needs no shuffle.
  Explode it with `outer`: otherwise Spark first tests for empty arrays, and so counts everything three times.
#}
{% macro _count_levels_per_row(kept_columns) -%}
runs as (

    select
        *,
        filter(sequence(1, size(_levels)), i -> i = size(_levels) or _levels[i - 1] != _levels[i]) as _ends
    from column_arrays
    where size(_levels) > 0

),

level_counts as (

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        _column,
        transform(_ends, last -> _levels[last - 1]) as _levels,
        transform(_ends, (last, i) -> last - coalesce(get(_ends, i - 1), 0)) as _events,
        size(_levels) as _values
    from runs

)
{%- endmacro %}
