{# Returns the query of `__entity_labels` for the set `name`: one row per entity and label, with its share of the label's events. #}
{% macro entity_labels(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'entity_labels', materialized='tallyvec_view') -%}
{%- do tallyvec._check_column_names(feature_set, 'entity_labels', [], ['label', 'target_count', 'label_percent']) -%}

with entities as (

    select
        {{ tallyvec._quote_identifiers(feature_set.key) }},
        label,
        {% for input in tallyvec._get_event_inputs(feature_set) %}{{ tallyvec._build_column_name('events', input.name, input.widest) }}{{ ' + ' if not loop.last }}{% endfor %} as target_count
    from {{ ref(name ~ '__collected') }}

),

label_totals as (

    select
        label,
        sum(target_count) as events
    from entities
    group by label

)

select
    {{ tallyvec._quote_identifiers(feature_set.key, 'entities.') }},
    entities.label,
    entities.target_count,
    try_divide(entities.target_count, label_totals.events) as label_percent
from entities
inner join label_totals on entities.label <=> label_totals.label
{%- endmacro %}
