{#
  The rule for numbers. Returns `value`, of the Spark type `type`, as a finite number, or null if it is none.
  `separator` is the decimal separator of text. By default it is the point, but 1,234 is ambiguous and gives null.
  If it is `unknown`, so does 1.234.
#}
{% macro _cast_to_number(value, type, separator=none) -%}
  {%- if tallyvec._is_integer_type(type) or type.startswith('decimal') -%}
    {{ value }}
  {%- elif tallyvec._is_duration_type(type) -%}
    {{ tallyvec._convert_to_seconds(value) }}
  {%- elif type == 'boolean' -%}
    cast({{ value }} as int)
  {%- elif type in ['double', 'float'] -%}
    if(abs({{ value }}) < double('inf'), {{ value }}, null)
  {%- else -%}
    case
        when {{ tallyvec._is_plain_number(value, separator) }} then double({% if separator == ',' %}replace({{ value }}, ',', '.'){% else %}{{ value }}{% endif %})
        {%- if separator not in ['.', ','] %}
        when {{ value }} rlike {{ tallyvec._quote_number_pattern('doubtful', ',') }} then null
        {%- endif %}
        {%- if separator == 'unknown' %}
        when {{ value }} rlike {{ tallyvec._quote_number_pattern('doubtful', '.') }} then null
        {%- endif %}
        when {{ value }} rlike {{ tallyvec._quote_number_pattern('number', separator) }}
            then double(replace(regexp_replace({{ value }}, {{ tallyvec._quote_number_pattern('noise', separator) }}, ''), ',', '.'))
                * if({{ value }} rlike {{ tallyvec._quote_number_pattern('negative') }}, -1, 1)
    end
  {%- endif -%}
{%- endmacro %}


{#
  Returns a condition: whether `text` has only a sign, digits and the decimal `separator`.
  That is true of most numbers, and several times faster to test than the whole grammar.
#}
{% macro _is_plain_number(text, separator) -%}
  {{ text }} rlike '^-?[0-9]{1,30}([{{ ',' if separator == ',' else '.' }}][0-9]{{ '{1,2}' if separator == 'unknown' else '+' }})?$'
{%- endmacro %}


{# Returns the currency in `text`, a number with the decimal `separator`, or null if it has none. #}
{% macro _extract_currency(text, separator) -%}
  if({{ tallyvec._is_plain_number(text, separator) }}, null, nullif(regexp_extract({{ text }}, {{ tallyvec._quote_number_pattern('currency') }}, 0), ''))
{%- endmacro %}


{# Returns `part` of `_build_number_pattern` as an SQL string. Any `separator` but the comma means the point. #}
{% macro _quote_number_pattern(part, separator=none) %}
  {{ return(tallyvec._quote_literal(tallyvec._build_number_pattern(part, ',' if separator == ',' else '.'))) }}
{% endmacro %}


{# Returns `_trim_and_nullify` of `field`, which should hold numbers, with the text NaN as null too. #}
{% macro _nullify_missing_number(field) -%}
  {%- if field.type == 'string' -%}
    if({{ field.sql }} in ('NaN', 'nan'), null, {{ tallyvec._trim_and_nullify(field) }})
  {%- else -%}
    {{ tallyvec._trim_and_nullify(field) }}
  {%- endif -%}
{%- endmacro %}


{# Returns the checks for a value of `field` that is not missing, but whose cast to a number gave null. #}
{% macro _build_number_checks(field) -%}
  {%- set separator = ',' if field.decimal == ',' else '.' -%}
  {%- set remedy = '`decimal` to "." or "," in the source of the file, or else in the set.' -%}
  {%- if field.type == 'string' %}
            when {{ field.alias }} is null and {{ field.uncast_alias }} rlike {{ tallyvec._quote_number_pattern('number', separator) }}
                then {{ tallyvec._build_value_message(field, 'where the mark could be for thousands or for decimals. Set ' ~ remedy) }}
            when {{ field.alias }} is null and {{ field.uncast_alias }} rlike {{ tallyvec._quote_number_pattern('number', '.' if separator == ',' else ',') }}
                then {{ tallyvec._build_value_message(field, 'but its decimal mark is "' ~ separator ~ '". Write the value with that mark, or set ' ~ remedy) }}
  {%- endif %}
            when {{ field.alias }} is null and {{ field.uncast_alias }} is not null
                then {{ tallyvec._build_value_message(field, 'which is no number. If it stands for a missing value, list it in `null_values`.') }}
{%- endmacro %}
