{# Returns the query of `__column_scores` for the set `name`: one row per column, with how well it predicts the label. #}
{% macro column_scores(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'column_scores') -%}
{%- set collected_metadata = tallyvec._read_view_metadata(ref(name ~ '__collected')) if feature_set.has_label else {} -%}
{%- set sample_share = tallyvec._compute_sample_share(feature_set, collected_metadata) -%}

{% if feature_set.has_label -%}
{{ tallyvec._build_scored_arrays(feature_set, sample_share) }},

{{ tallyvec._explode_levels(['label']) }},

{{ tallyvec._compute_variance_gains() if collected_metadata.label_is_quantity else tallyvec._compute_impurity_gains() }},

{{ tallyvec._compute_held_out_gains(feature_set, collected_metadata) }},

{% else -%}
with {% endif -%}
column_summaries as (

    select
        column_name as _column,
        {{ tallyvec._select_column_summary(feature_set.null_token) }}
    from {{ ref(name ~ '__levels') }}
    group by column_name
    {%- if feature_set.has_label %}

    union all

    select
        _column,
        {{ tallyvec._select_column_summary(feature_set.null_token) }}
    from bin_sizes
    group by _column
    {%- endif %}

)

select
    {%- if feature_set.has_label %}
    replace(_column, {{ tallyvec._get_numeric_prefix() }}, '') as column_name,
    {%- else %}
    _column as column_name,
    {%- endif %}
    column_summaries.levels,
    column_summaries.null_share,
    column_summaries.column_entropy
    {%- if feature_set.has_label %},
    {#- The measures for the other kind of label are null. #}
    {%- set class_prefix = 'double(null) as ' if collected_metadata.label_is_quantity else 'gains.' %}
    {%- set quantity_prefix = 'gains.' if collected_metadata.label_is_quantity else 'double(null) as ' %}
    {%- for measure in ['entropy', 'gini', 'error'] %}
    {{ class_prefix }}label_{{ measure }},
    {{ class_prefix }}label_{{ measure }}_after,
    {%- endfor %}
    {%- for measure in ['information_gain', 'gini_gain', 'error_gain', 'gain_ratio'] %}
    {{ class_prefix }}{{ measure }},
    {%- endfor %}
    held_out.gain as held_out_gain,
    row_number() over (order by held_out.gain desc, column_summaries.levels asc, _column asc) as rank,
    {{ sample_share }}d as sampled_share,
    startswith(_column, {{ tallyvec._get_numeric_prefix() }}) as is_numeric,
    {{ quantity_prefix }}variance_explained
from column_summaries
left join gains using (_column)
left join held_out using (_column)
    {%- else %}
from column_summaries
    {%- endif %}
{%- endmacro %}


{# Returns the aggregates that summarize a column, over rows with a `level` and its `events`. `null_token` is the level of nulls. #}
{% macro _select_column_summary(null_token) -%}
        count(*) as levels,
        sum(if(level = {{ tallyvec._quote_literal(null_token) }}, events, 0)) / sum(events) as null_share,
        {{ tallyvec.entropy('events') }} as column_entropy
{%- endmacro %}
