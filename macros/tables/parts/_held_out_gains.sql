{#
  Returns the CTEs from `column_arrays` and `cells` up to `held_out` (_column, gain).

  The gain says how much better a level predicts an entity's label than the whole set does, when both are counted
  without that entity: in bits for classes, and as a share of the squared error for a quantity. Each entity has
  weight 1, shared among its events. A level's prediction is shrunk towards the set's at four strengths; the best gain,
  less two standard errors over entities, is the score. So an id, or noise, scores 0 however many levels it has.
#}
{% macro _compute_held_out_gains(feature_set, collected_metadata) -%}
{%- set strengths = [0.25, 2, 16, 128] -%}
{%- set is_quantity = collected_metadata.label_is_quantity -%}
{#- Each total, as the column that it sums and its grouping keys within `_column`. -#}
{%- set totals = {
  'cell': ('weighted', ['level']) if is_quantity else ('weight', ['level', 'label']),
  'level': ('weight', ['level']),
  'label': ('weighted', []) if is_quantity else ('weight', ['label']),
  'column': ('weight', []),
} -%}
{{ tallyvec._count_levels_per_row(feature_set.entity + ['label']) }},

shares as (

    select
        xxhash64({{ tallyvec._quote_identifiers(feature_set.entity) }}) as entity,
        {{ 'double(label) as ' if is_quantity }}label,
        _column,
        _level as level,
        {%- if is_quantity %}
        _events[_position] / _values * label as weighted,
        {%- endif %}
        _events[_position] / _values as weight
    from level_counts
        lateral view outer posexplode(_levels) as _position, _level
    where label is not null

),

totals as (

    select
        _column,{{ tallyvec._select_leading_columns(totals.cell[1]) }}
        {%- for total, (value, keys) in totals.items() if total != 'cell' %}
        sum({{ value }}) over (partition by {{ tallyvec._quote_identifiers(['_column'] + keys) }}) as of_{{ total }},
        {%- endfor %}
        {{ totals.cell[0] }} as of_cell
    from cells

),

leave_one_out as (

    select{{ ' /*+ broadcast(totals) */' if tallyvec._has_few_cells(feature_set.name, collected_metadata) }}
        shares.entity,
        shares._column,
        shares.weight,
        {#- With a spine or a split label an entity has several rows, and all of them are held out together. #}
        {%- for total, (value, keys) in totals.items() %}
        {%- if feature_set.has_rows %}
        totals.of_{{ total }} - sum(shares.{{ value }}) over (partition by shares.entity, {{ tallyvec._quote_identifiers(['_column'] + keys, 'shares.') }})
        {%- elif 'level' in keys %}
        totals.of_{{ total }} - shares.{{ value }}
        {%- else %}
        totals.of_{{ total }} - {{ 1 if value == 'weight' else 'shares.label' }}
        {%- endif %} as on_{{ total }},
        {%- endfor %}
        {%- if is_quantity %}
        shares.label,
        on_label / nullif(round(on_column, 6), 0) as prior
        {%- else %}
        (on_label + 0.5d) / (on_column + 1) as prior
        {%- endif %}
    from shares
    inner join totals using ({{ (['_column'] + totals.cell[1]) | join(', ') }})

),

by_entity as (

    select
        _column,
        {%- for strength in strengths %}
        {%- if is_quantity %}
        sum(weight * (pow(label - prior, 2) - pow(label - (on_cell + {{ strength }}d * prior) / (on_level + {{ strength }}d), 2))) / sum(weight)
        {%- else %}
        sum(weight * log2((on_cell / prior + {{ strength }}d) / (on_level + {{ strength }}d))) / sum(weight)
        {%- endif %}
            as gain_{{ loop.index }},
        {%- endfor %}
        {{ 'sum(weight * pow(label - prior, 2)) / sum(weight)' if is_quantity else '1d' }} as unit
    from leave_one_out
    group by _column, entity

),

held_out as (

    select
        _column,
        round(greatest(
            {%- for strength in strengths %}
            try_divide(avg(gain_{{ loop.index }}) - 2 * stddev(gain_{{ loop.index }}) / sqrt(count(*)), avg(unit)),
            {%- endfor %}
            0
        ), 9) as gain
    from by_entity
    group by _column

)
{%- endmacro %}


{# Returns whether `totals` of the set `set_name` is small enough to broadcast.
   Spark learns that only after it has shuffled `shares`, the large side. #}
{% macro _has_few_cells(set_name, collected_metadata) %}
  {% set levels = ref(set_name ~ '__levels') %}
  {% set query %}select coalesce(sum(least(entities, {{ 1 if collected_metadata.label_is_quantity else collected_metadata.labels or 'entities' }})), 0) from {{ levels }}{% endset %}
  {{ return(tallyvec._is_built(levels) and run_query(query)[0][0] <= 1000000) }}
{% endmacro %}
