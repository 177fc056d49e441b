{#
  Step 1 of the recipe. Returns the CTE `cast_rows` of `input`: each of its fields cast to a key, a level, a number,
  a time or a label.
#}
{% macro _cast_rows(input) -%}
{{ tallyvec._build_column_name(input.name, 'cast_rows') }} as (

    select
        {%- for field in input.fields.values() %}
        {%- if field.uncast_alias %}
        {{ tallyvec._get_uncast_value(field) }} as {{ field.uncast_alias }},
        {%- endif %}
        {%- set value = tallyvec._cast_field(field) | trim %}
        {% if value != field.alias %}{{ value }} as {% endif %}{{ field.alias }},
        {%- endfor %}
        {%- for field in tallyvec._get_flagged_fields(input) %}
        {{ tallyvec._is_date_only(field.uncast_alias, field.type, field.time_format) }} as {{ field.date_flag }},
        {%- endfor %}
        {%- if input.is_spine %}
        {#- As text, cutoffs would be compared lexicographically in `fit_where`. #}
        {%- set cutoff = input.time_field %}
        {%- set local_cutoff = tallyvec._convert_to_local(tallyvec._cast_field(cutoff) | trim, input.time_zone) %}
        {{ cutoff.uncast_alias if cutoff.type.startswith(('date', 'timestamp')) else local_cutoff }} as _cutoff,
        {%- endif %}
        {%- if input.needs_written_key %}
        xxhash64({% for key in input.key_fields %}string({{ key.sql }}){{ ', ' if not loop.last }}{% endfor %}) as _written_key,
        {%- endif %}
        '{{ input.name }}' as _input
    from {{ tallyvec._get_relation(input['from']) }}

)
{%- endmacro %}


{# Returns the expression that casts `field` for its role, with whitespace around it. #}
{% macro _cast_field(field) %}
  {% if field.role == 'level' %}
    {{ tallyvec._cast_to_levels(field) }}
  {% elif field.role == 'key' and field.matches_as_text %}
    {{ tallyvec._cast_to_text(tallyvec._cast_to_key(field), field.type) }}
  {% elif field.role in ['key', 'kept'] %}
    {{ tallyvec._cast_to_key(field) }}
  {% elif field.role == 'number' %}
    {{ tallyvec._cast_to_number(field.uncast_alias or tallyvec._trim_and_nullify(field), field.type, field.decimal) }}
  {% elif field.role == 'numbers' %}
    transform({{ field.uncast_alias }}, item -> {{ tallyvec._cast_to_number('item', 'string') }})
  {% elif field.role in ['time', 'date'] %}
    {{ tallyvec._cast_to_utc(field.uncast_alias, field.type, field.time_format, field.time_zone) }}
  {% elif field.role == 'label' and field.uncast_alias %}
    cast({{ tallyvec._cast_to_number(field.uncast_alias, 'string', field.decimal) }} as {{ field.cast_type }})
  {% elif field.role == 'order' and field.type == 'string' %}
    {# The rule `max` orders numeric text by its value, so that 10 is above 9. Other text is above all numbers. #}
    coalesce({{ tallyvec._cast_to_number(tallyvec._trim_and_nullify(field), 'string', field.decimal) }}, double('inf'))
  {% elif field.role == 'value' %}
    {{ tallyvec._nullify_missing(field.sql, field.type, field.null_values) }}
  {% else %}
    {{ tallyvec._trim_and_nullify(field) }}
  {% endif %}
{% endmacro %}


{# Returns the source's value of `field`, whose cast can fail. Except in a key, a missing value is null. #}
{% macro _get_uncast_value(field) -%}
  {%- if field.role == 'key' -%}
    {{ field.sql }}
  {%- elif field.role in ['time', 'date'] -%}
    {{ tallyvec._trim_and_nullify(field) }}
  {%- elif field.role == 'numbers' -%}
    {%- set item_text -%}
      cast({% if field.options.position is none %}item{% else %}get(item, {{ field.options.position }}){% endif %}
      {%- if field.options.field %}[{{ tallyvec._quote_literal(field.options.field) }}]{% endif %} as string)
    {%- endset -%}
    transform({{ field.sql }}, item -> {{ tallyvec._nullify_missing_number(dict(field, sql=item_text, type='string')) }})
  {%- else -%}
    {{ tallyvec._nullify_missing_number(field) }}
  {%- endif -%}
{%- endmacro %}


{#
  Returns whether `feature_set` stores `_written_key`, a hash of the key as the source writes it, such as 17850.0.
  A pinned model in format 1 derives an entity's fold for target encoding from it.
#}
{% macro _needs_written_key(feature_set) %}
  {{ return(feature_set.model is not none and 'target' in feature_set.attributes | map(attribute='encoding')) }}
{% endmacro %}
