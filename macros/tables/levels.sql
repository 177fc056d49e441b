{# Returns the query of `__levels` for the set `name`: one row per column and level. #}
{% macro levels(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'levels') -%}
{%- set view_columns = ['column_name', 'level', 'events', 'entities'] + (['level_name'] if feature_set.names else []) -%}
{%- do tallyvec._configure_view(view_columns, condition='events is not null' if feature_set.names else none) -%}
{%- set by_label = tallyvec._counts_by_label(feature_set, tallyvec._read_view_metadata(ref(name ~ '__collected'))) -%}

{{ tallyvec._count_level_totals(feature_set, by_label) }}
{%- if by_label %},

all_labels as (

    select
        column_name,
        level,
        sum(events) as events,
        sum(entities) as entities,
        collect_list(struct(label, events, entities)) as _by_label
    from level_totals
    group by column_name, level

)
{%- endif %}
{%- if feature_set.names %},

{{ tallyvec._build_level_names(feature_set) }}
{%- endif %}

select
    column_name,
    level,
    events,
    entities
    {%- if by_label %},
    _by_label
    {%- endif %}
    {%- if feature_set.names %},
    coalesce(level_name, level) as level_name
    {%- endif %}
from {{ 'all_labels' if by_label else 'level_totals' }}
{%- if feature_set.names %}
{{ 'full outer' if tallyvec._keeps_all_names(feature_set) else 'left' }} join level_names using (column_name, level)
{%- endif %}
{%- endmacro %}


{#
  Returns whether the stored table of `__levels` also has each label's counts, which saves `__level_labels` a pass over the
  arrays. That needs few labels in `collected_metadata`, and one row per entity, so that the labels' entities add up.
#}
{% macro _counts_by_label(feature_set, collected_metadata) %}
  {{ return(feature_set.has_label and not feature_set.has_rows and not collected_metadata.label_is_quantity and 0 < collected_metadata.get('labels', 0) <= 100
    and not tallyvec._has_own_readers(feature_set.name, ['collected'])) }}
{% endmacro %}
