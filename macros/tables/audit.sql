{# Returns the query of `__audit` for the set `name`: the rows read, the rows excluded and why, and the nulls filled. #}
{% macro audit(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'audit', materialized='tallyvec_view') -%}
{%- set collected = ref(name ~ '__collected') -%}
{#- Excluded rows are in no table. They were counted in the scan that made `__collected`. -#}
{%- set collected_metadata = tallyvec._read_view_metadata(collected) -%}

with totals as (

    select inline(array(
        {%- for input in tallyvec._get_event_inputs(feature_set) %}
        {%- set counts = tallyvec._get_input_counts(collected_metadata, input.name) %}
        {%- for reason, row_count in tallyvec._count_skipped_file_rows(input['from']).items() %}
        struct({{ tallyvec._quote_literal('file_rows_skipped_' ~ reason) }} as metric, '{{ input.name }}' as input_name, {{ row_count | int }}d as value),
        {%- endfor %}
        struct('rows_read' as metric, '{{ input.name }}' as input_name, {{ counts.rows_read or 0 }}d as value),
        {%- for reason in tallyvec._list_exclusion_reasons(feature_set, input) %}
        struct('rows_left_out_{{ reason }}' as metric, '{{ input.name }}' as input_name, {{ counts.left_out[reason] or 0 }}d as value),
        {%- endfor %}
        {%- if counts.respelled_keys %}
        struct('keys_respelled' as metric, '{{ input.name }}' as input_name, {{ counts.respelled_keys }}d as value),
        {%- endif %}
        struct('events' as metric, '{{ input.name }}' as input_name, coalesce(sum({{ tallyvec._build_column_name('events', input.name) }}), 0) as value),
        {%- endfor %}
        {%- if collected_metadata.as_of %}
        struct('as_of' as metric, '' as input_name, unix_micros(timestamp '{{ collected_metadata.as_of }}Z') / 1e6 as value),
        {%- endif %}
        {%- if feature_set.has_rows %}
        struct('vector_rows' as metric, '' as input_name, count(*) as value),
        {%- endif %}
        {%- if feature_set.has_label %}
        struct('entities_without_label' as metric, '' as input_name, {{ tallyvec._count_entities(feature_set) }} - {{ tallyvec._count_entities(feature_set) }} filter (where label is not null) as value),
        {%- endif %}
        struct('entities' as metric, '' as input_name, {{ tallyvec._count_entities(feature_set) }} as value)
    ))
    from {{ collected }}

),

by_column as (

    select
        column_name,
        count(*) as levels,
        sum(if(level = {{ tallyvec._quote_literal(feature_set.null_token) }}, events, 0)) as nulls_filled
    from {{ ref(name ~ '__levels') }}
    group by column_name

)

select
    metric,
    cast(null as string) as column_name,
    value,
    if(metric = 'as_of', {{ tallyvec._quote_literal(collected_metadata.as_of or '') }}, null) as moment,
    nullif(input_name, '') as input_name
from totals

union all

select
    metric,
    column_name,
    value,
    null as moment,
    {%- set input_columns = (feature_set.categorical + feature_set.attributes) | selectattr('input') | list %}
    {% if input_columns %}map({% for column in input_columns %}{{ tallyvec._quote_literal(column.name) }}, '{{ column.input }}'{{ ', ' if not loop.last }}{% endfor %})[column_name]{% else %}null{% endif %} as input_name
from by_column
unpivot (value for metric in (levels, nulls_filled))
{%- endmacro %}
