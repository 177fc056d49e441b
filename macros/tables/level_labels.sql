{# Returns the query of `__level_labels` for the set `name`: one row per column, level and label. #}
{% macro level_labels(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'level_labels') -%}
{%- set collected_metadata = tallyvec._read_view_metadata(ref(name ~ '__collected')) -%}
{%- set levels_metadata = tallyvec._read_view_metadata(ref(name ~ '__levels')) -%}
{{ tallyvec._select_label_means(feature_set, collected_metadata) if collected_metadata.label_is_quantity else tallyvec._select_class_rates(feature_set, collected_metadata, levels_metadata) }}
{%- endmacro %}


{#
  Returns the query of `__level_labels` for a label with classes, given the view metadata of its two parents.
  Rates are over the rows of `__collected`, each of which has one label.
#}
{% macro _select_class_rates(feature_set, collected_metadata, levels_metadata) -%}
{% if feature_set.has_rows -%}
{{ tallyvec._count_level_rows_by_label(feature_set) }}
{%- elif levels_metadata.by_label and levels_metadata.build == collected_metadata.build -%}
with level_totals as (

    -- `__levels` has counted these already.
    select
        column_name,
        level,
        inline(_by_label)
    from {{ levels_metadata.data }}

)
{%- else -%}
{{ tallyvec._count_level_totals(feature_set, by_label=true) }}
{%- endif %},

label_totals as (

    select
        label,
        double(count(*)) as label_rows,
        double(sum(count(label)) over ()) as all_rows
    from {{ ref(feature_set.name ~ '__collected') }}
    group by label

),

{% if feature_set.has_rows -%}
{{ tallyvec._sum_squared_entity_rows(feature_set) }},

{% endif -%}
-- A null label keeps its counts, but is no class: it is on neither side of a comparison.
totals as (

    select
        counts.*,
        label_totals.label_rows,
        label_totals.all_rows,
        sum(counts.events) over (partition by counts.column_name, counts.label) as label_events,
        sum(if(counts.label is null, 0, counts.events)) over (partition by counts.column_name) as all_events,
        sum(if(counts.label is null, 0, counts.events)) over by_level as level_events,
        {%- if feature_set.has_rows %}
        sum(if(counts.label is null, 0, counts.row_count)) over by_level as level_row_count,
        sum(if(counts.label is null, 0, counts.square_terms)) over by_level as sum_of_squares,
        sum(if(counts.label is null, 0, counts.product_terms)) over by_level as sum_of_products,
        bigint(round(sum(if(counts.label is null, 0, counts.entity_fractions)) over by_level)) as level_entities
        {%- else %}
        counts.entities as row_count,
        sum(if(counts.label is null, 0, counts.entities)) over by_level as level_row_count
        {%- endif %}
    from level_totals as counts
    inner join label_totals on counts.label <=> label_totals.label
    window by_level as (partition by counts.column_name, counts.level)

)
{%- call tallyvec._join_level_names(feature_set) %}
select
    column_name,
    level,
    label,
    events,
    entities,
    events / label_events as label_percent,
    label is not null and events = level_events as is_exclusive,
    if(label is null, null, (events / label_events) / (level_events / all_events)) as lift,
    if(
        label is null or label_events = all_events,
        null,
        ln((events + 0.5d) / (label_events + 1)) - ln((level_events - events + 0.5d) / (all_events - label_events + 1))
    ) as weight_of_evidence,
    -- With one row per entity, this is the signed root of chi-squared for this label against the rest.
    if(label is null, null, try_divide(
        row_count * all_rows - level_row_count * label_rows,
        sqrt(label_rows * (all_rows - label_rows) * {{ tallyvec._get_variance_factor(feature_set.has_rows) }})
    )) as z_score,
    {{ 'level_entities' if feature_set.has_rows else 'level_row_count' }} as labelled_entities,
    if(label is null, null, row_count / level_row_count) as label_rate,
    double(null) as label_mean,
    row_count,
    level_row_count as labelled_row_count
from totals
{%- if feature_set.has_rows %}
cross join entity_sizes
{%- endif %}
{%- endcall %}
{%- endmacro %}
