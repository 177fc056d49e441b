{#
  Returns the query of `__level_labels` for a label that is a quantity: one row per level, with the mean label of the rows
  that have it. `collected_metadata` gives the label's type.
#}
{% macro _select_label_means(feature_set, collected_metadata) -%}
{% if feature_set.has_rows -%}
{{ tallyvec._explode_entity_rows(feature_set) }},

entity_totals as (

    select
        _column,
        _level,
        _entity_rows,
        count(*) as _events,
        count_if(_is_first) as _row_count,
        count(label) filter (where _is_first) as _level_row_count,
        sum(double(label)) filter (where _is_first) as _label_sum
    from level_rows
    group by {{ tallyvec._quote_identifiers(feature_set.entity) }}, _entity_rows, _column, _level

),

level_totals as (

    select
        _column as column_name,
        _level as level,
        sum(_events) as events,
        count(*) as entities,
        count_if(_level_row_count > 0) as level_entities,
        sum(_row_count) as row_count,
        sum(_level_row_count) as level_row_count,
        sum(pow(_level_row_count, 2)) as sum_of_squares,
        sum(double(_level_row_count) * _entity_rows) as sum_of_products,
        try_divide(sum(_label_sum), sum(_level_row_count)) as label_mean
    from entity_totals
    group by _column, _level

),

{{ tallyvec._sum_squared_entity_rows(feature_set) }},
{%- else -%}
{{ tallyvec._build_column_arrays(feature_set, ['label']) }},

{{ tallyvec._explode_levels(['label']) }},

level_totals as (

    select
        _column as column_name,
        _level as level,
        count(*) as events,
        count_if(_is_first) as entities,
        count(label) filter (where _is_first) as level_row_count,
        avg(double(label)) filter (where _is_first) as label_mean
    from level_rows
    group by _column, _level

),
{%- endif %}

label_totals as (

    select
        double(count(label)) as all_rows,
        avg(double(label)) as mean,
        stddev_pop(double(label)) as stddev
    from {{ ref(feature_set.name ~ '__collected') }}

)
{%- call tallyvec._join_level_names(feature_set) %}
select
    column_name,
    level,
    cast(null as {{ collected_metadata.label_type }}) as label,
    events,
    entities,
    double(null) as label_percent,
    false as is_exclusive,
    double(null) as lift,
    double(null) as weight_of_evidence,
    -- For a label of 0 and 1, this is the z score of the class 1.
    try_divide(
        (label_mean - mean) * level_row_count,
        stddev * sqrt({{ tallyvec._get_variance_factor(feature_set.has_rows) }})
    ) as z_score,
    {{ 'level_entities' if feature_set.has_rows else 'level_row_count' }} as labelled_entities,
    double(null) as label_rate,
    label_mean,
    {{ 'row_count' if feature_set.has_rows else 'entities as row_count' }},
    level_row_count as labelled_row_count
from level_totals
cross join label_totals
{%- if feature_set.has_rows %}
cross join entity_sizes
{%- endif %}
{%- endcall %}
{%- endmacro %}
