{#
  Returns the query of `__events` for the set `name`: the rows that `__collected` aggregates.
  A column that several options name is shown once, in the first of its roles.
#}
{% macro events(name) -%}
{%- set feature_set = tallyvec._resolve_fields(tallyvec._configure_model(name, 'events', materialized='tallyvec_view')) -%}
{%- do tallyvec._configure_view(may_copy=false) -%}
{%- set spine = tallyvec._get_spine_input(feature_set) -%}
{%- set output_fields = [] -%}
{%- set origins = [('label', 'the label')] if feature_set.has_label else [] -%}
{%- set has_named_inputs = tallyvec._get_event_inputs(feature_set) | selectattr('name') | list != [] -%}
{%- for input in tallyvec._get_event_inputs(feature_set) -%}
  {%- set fields = input.fields.values() | rejectattr('option', 'in', ['stats', 'known_at']) | list -%}
  {%- set used_names = (feature_set.entity + (['label'] if input.label | lower == 'label' else [])) | map('lower') | list -%}
  {%- for role in ['level', 'number', 'time', 'date', 'value'] -%}
    {%- for field in fields if field.role == role and field.output_name | lower not in used_names -%}
      {%- do used_names.append(field.output_name | lower) -%}
      {%- do output_fields.append(field) -%}
      {%- do origins.append((field.output_name, 'the source column `' ~ field.name ~ '`')) -%}
    {%- endfor -%}
  {%- endfor -%}
{%- endfor -%}
{%- do tallyvec._check_column_names(feature_set, 'events', origins, ['input_name'] if has_named_inputs else []) -%}

{{ tallyvec._build_event_ctes(feature_set) }}

select
    {{ tallyvec._select_output_key(feature_set) }}
    {%- if has_named_inputs %},
    nullif(_input, '') as input_name
    {%- endif %}
    {%- for field in output_fields %},
    {%- set value = tallyvec._fill_null_level(field.alias, feature_set.null_token) if field.option == 'attributes' else field.alias %}
    {% if has_named_inputs %}if(_input = '{{ field.input }}', {{ value }}, null){% else %}{{ value }}{% endif %} as {{ tallyvec._quote_identifier(field.output_name) }}
    {%- endfor %}
    {%- if feature_set.has_label %},
    {{ "_spine_row['label'] as " if spine and spine.label }}label
    {%- endif %}
from events
where if(_problem is null, _exclusion_reason is null{% if spine %} and _input != '{{ spine.name }}'{% endif %}, raise_error(_problem))
{%- endmacro %}
