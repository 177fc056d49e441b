{#
  The parts of `__level_labels` for a set whose entities have several rows: under a spine, or `label_rule: split`.
  Below, an entity has n labelled rows, of which a have the level, and p is the level's share of all labelled rows.
#}

{# Returns the CTEs up to `level_rows` of `feature_set`, which keeps the entity, the label, and n as _entity_rows. #}
{% macro _explode_entity_rows(feature_set) -%}
{%- set kept_columns = feature_set.entity + ['label', '_entity_rows'] -%}
with sized_rows as (

    -- This shuffles by entity, so that the aggregates by entity and level need no shuffle of their own.
    select
        *,
        count(label) over (partition by {{ tallyvec._quote_identifiers(feature_set.entity) }}) as _entity_rows
    from {{ ref(feature_set.name ~ '__collected') }}

),

column_arrays as (
    {{- tallyvec._unpivot_arrays(feature_set, kept_columns, 'sized_rows') }}

),

{{ tallyvec._explode_levels(kept_columns) }}
{%- endmacro %}


{#
  Returns the CTEs up to `level_totals`: one row per column, level and label. Summed over a level's labels, square_terms is
  sum(a * a), product_terms is sum(a * n), and entity_fractions is the number of distinct entities.
#}
{% macro _count_level_rows_by_label(feature_set) -%}
{%- set entity = tallyvec._quote_identifiers(feature_set.entity) -%}
{{ tallyvec._explode_entity_rows(feature_set) }},

entity_totals as (

    select
        _column,
        _level,
        label,
        _entity_rows,
        count(*) as _events,
        count_if(_is_first) as _row_count,
        sum(count_if(_is_first and label is not null)) over (partition by {{ entity }}, _column, _level) as _level_row_count
    from level_rows
    group by {{ entity }}, _entity_rows, _column, _level, label

),

level_totals as (

    select
        _column as column_name,
        _level as level,
        label,
        sum(_events) as events,
        count(*) as entities,
        sum(_row_count) as row_count,
        sum(double(_row_count) * _level_row_count) as square_terms,
        sum(double(_row_count) * _entity_rows) as product_terms,
        sum(try_divide(_row_count, _level_row_count)) as entity_fractions
    from entity_totals
    group by _column, _level, label

)
{%- endmacro %}


{# Returns the CTE `entity_sizes` of `feature_set`: one row, with sum(n * n) as sum_of_squared_sizes. #}
{% macro _sum_squared_entity_rows(feature_set) -%}
entity_sizes as (

    select sum(pow(_entity_rows, 2)) as sum_of_squared_sizes
    from (
        select count(label) as _entity_rows
        from {{ ref(feature_set.name ~ '__collected') }}
        group by {{ tallyvec._quote_identifiers(feature_set.entity) }}
    )

)
{%- endmacro %}


{#
  Returns the variance of sum((has_level - p) * label) over the labelled rows, in units of the label's variance.

  Entities are independent. However an entity's labels are correlated, its rows contribute at most
  (a * (1 - p) + (n - a) * p) ^ 2, and this is the sum of those. So repeating every row changes no z score.
  Without `has_dependent_rows` an entity has one row, and the sum is all_rows * p * (1 - p).
#}
{% macro _get_variance_factor(has_dependent_rows) -%}
  {%- set p = 'try_divide(level_row_count, all_rows)' -%}
  {%- if has_dependent_rows -%}
    (
            pow(1 - 2 * {{ p }}, 2) * sum_of_squares
            + 2 * {{ p }} * (1 - 2 * {{ p }}) * sum_of_products
            + pow({{ p }}, 2) * sum_of_squared_sizes
        )
  {%- else -%}
    (all_rows - level_row_count) * {{ p }}
  {%- endif -%}
{%- endmacro %}
