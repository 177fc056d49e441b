{#
  On `__collected`: every row that the source had at the build is an entity's event, or was counted as left out.
  Rows that are lost, or that the source no longer has, are an error. A source that has grown since gives a warning.
#}
{% test accounts_for_source(model, feature_set) %}
{%- set feature_set = tallyvec._resolve_feature_set(feature_set) -%}
{%- set collected_metadata = tallyvec._read_view_metadata(model) -%}
{{ config(fail_calc='coalesce(sum(unaccounted), 0)', warn_if='> 0', error_if='< 0') }}

with counts as (
    {%- for input in tallyvec._get_event_inputs(feature_set) %}
    {%- set counts = tallyvec._get_input_counts(collected_metadata, input.name) %}
    {%- set rows_read = counts.rows_read or 0 %}
    {%- set source_rows = (collected_metadata.source_rows[input.name] if collected_metadata.source_rows is mapping else collected_metadata.source_rows) or 0 %}
    {#- With a spine, one event can count for several cutoffs, so the events do not add up to the rows. #}
    {%- set event_count = counts.events or 0 if feature_set.spine else rows_read - counts.left_out.values() | sum %}

    select
        (select count(*) from {{ tallyvec._get_relation(input['from']) }}) - {{ rows_read }} as grown,
        {{ [source_rows - rows_read, 0] | max }} + abs({{ event_count }} - coalesce(sum({{ tallyvec._build_column_name('events', input.name) }}), 0)) as lost
    from {{ model }}
    {%- if not loop.last %}

    union all
    {%- endif %}
    {%- endfor %}

)

select if(lost > 0, -lost, grown) as unaccounted
from counts
where lost > 0 or grown != 0
{% endtest %}
