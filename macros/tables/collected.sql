{#
  Returns the query of `__collected` for the set `name`: one row per entity, with an array of each categorical column's levels.
  This is step 3 of the recipe, and the only scan of the sources. Every other table is made from it, so they all agree.
#}
{% macro collected(name) -%}
{%- set feature_set = tallyvec._resolve_fields(tallyvec._configure_model(name, 'collected')) -%}
{%- do tallyvec._configure_view(feature_set.columns, condition='_is_entity') -%}

{{ tallyvec._build_event_ctes(feature_set, for_collect=true) }},

collected as (

    select
        {{- tallyvec._select_leading_columns(tallyvec._get_grain(feature_set)) }}
        {%- for column in feature_set.categorical %}
        {%- for window in feature_set.inputs[column.input].windows or [none] %}
        {%- if tallyvec._is_valued(column) %}
        {{ tallyvec._collect_pairs(feature_set, column, window) }}
        {%- else %}
        sort_array({{ 'flatten(' if column.field.is_list }}collect_list({{ column.field.alias }}) filter (where {{ tallyvec._build_event_condition(feature_set, column.input, window) }}){{ ')' if column.field.is_list }})
        {%- endif %}
            as {{ tallyvec._quote_identifier(tallyvec._build_column_name('collected', column.name, window)) }},
        {%- endfor %}
        {%- endfor %}
        {%- for aggregate in feature_set.aggregates %}
        {{ tallyvec._build_aggregate(feature_set, aggregate) }} as {{ tallyvec._quote_identifier(aggregate.name) }},
        {%- endfor %}
        {{- tallyvec._collect_entity_values(feature_set) }}
        {{- tallyvec._collect_stats(feature_set) }}
        {{- tallyvec._collect_audit(feature_set) }}
    from events
    group by {{ tallyvec._quote_identifiers(tallyvec._get_grain(feature_set)) }}

)
{%- if tallyvec._get_valued_arrays(feature_set) %},

{{ tallyvec._find_run_ends(feature_set) }}
{%- endif %}
{%- set last_cte = 'with_run_ends' if tallyvec._get_valued_arrays(feature_set) else 'collected' %}
{%- if tallyvec._group_single_values(feature_set) %},

{{ tallyvec._merge_single_values(feature_set, last_cte) }}
{%- endif %}

{{ tallyvec._select_stored_columns(feature_set, 'with_single_values' if tallyvec._group_single_values(feature_set) else last_cte) }}
{%- endmacro %}


{# Returns the SQL aggregate over the CTE `events` for `aggregate`, one of the sums, counts and ages of `feature_set`. #}
{% macro _build_aggregate(feature_set, aggregate) -%}
  {%- set event_filter %}filter (where {{ tallyvec._build_event_condition(feature_set, aggregate.input, aggregate.window) }}){% endset -%}
  {%- if aggregate.kind == 'events' -%}
    count(*) {{ event_filter }}
  {%- elif aggregate.kind == 'sum' -%}
    {#- No events sum to 0. Events whose values are all null have an unknown sum, and so has an overflow. -#}
    if(count(*) {{ event_filter }} = 0, 0, try_sum({{ aggregate.field.alias }}) {{ event_filter }})
  {%- elif aggregate.kind == 'mean' -%}
    avg(double({{ aggregate.field.alias }})) {{ event_filter }}
  {%- elif aggregate.kind in ['count', 'min', 'max'] -%}
    {{ aggregate.kind }}({{ aggregate.field.alias }}) {{ event_filter }}
  {%- elif aggregate.kind == 'days_since' and not aggregate.known_in_advance -%}
    {#- A date that the cutoff does not follow was unknown then, and counts as null. -#}
    min(if({{ tallyvec._get_last_instant(aggregate.field) }} < _as_of, {{ tallyvec._compute_age_in_days(aggregate.field.alias) }}, null)) {{ event_filter }}
  {%- elif aggregate.kind.startswith('days_since') -%}
    {{ 'max' if aggregate.kind == 'days_since_first' else 'min' }}({{ tallyvec._compute_age_in_days(aggregate.field.alias if aggregate.column else '_time') }}) {{ event_filter }}
  {%- else -%}
    {#- count(distinct) would add a shuffle, and a copy of every row for each further column. -#}
    bigint(size(collect_set({{ aggregate.field.alias }}) {{ event_filter }}))
  {%- endif -%}
{%- endmacro %}
