{# The rule for keys. Returns the value of `field`; text loses surrounding spaces and the .0 of a whole number. #}
{% macro _cast_to_key(field) -%}
  {%- set key = tallyvec._trim_and_nullify(field) -%}
  {%- if field.type == 'string' -%}
    {%- set pattern = '^(-?(0|[1-9][0-9]*))' ~ tallyvec._get_zero_fraction_pattern() ~ '$' -%}
    if(contains({{ field.sql }}, '.0') or contains({{ field.sql }}, ',0'), regexp_replace({{ key }}, '{{ pattern }}', '$1'), {{ key }})
  {%- else -%}
    {{ key }}
  {%- endif -%}
{%- endmacro %}


{# Returns the check for a key of `field` that a spreadsheet has rounded, and so merged with others. #}
{% macro _build_key_checks(field) -%}
  when contains({{ field.uncast_alias }}, '+') and {{ field.uncast_alias }} rlike '^ *[1-9][.,][0-9]+[eE][+][0-9]+ *$'
                then {{ tallyvec._build_value_message(field, 'an id that was rounded as a number, so it may stand for several entities. '
                  ~ 'Export the column again, as text.') }}
{%- endmacro %}


{# Returns the check for a key of `field` such as 007, which would not match the number 7 of another input. #}
{% macro _build_leading_zero_check(field) -%}
  when startswith({{ field.alias }}, '0') and {{ field.alias }} rlike '^0[0-9]+$'
                then {{ tallyvec._build_value_message(field, 'a key with leading zeros, but another input has numbers for keys. '
                  ~ 'Cast one of them in a staging model.', value=field.alias) }}
{%- endmacro %}
