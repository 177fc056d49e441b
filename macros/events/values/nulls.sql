{#
  The rule for nulls. Returns `value` in its own `type`, or null if it is NaN or one of `null_values`.
  Spaces around text are ignored, and a listed number matches by value: -999 matches -999.0 too.
#}
{% macro _nullify_missing(value, type, null_values) -%}
  {%- set is_float = type in ['double', 'float'] -%}
  {%- set without_nan %}{% if is_float %}nanvl({{ value }}, cast(null as {{ type }})){% else %}{{ value }}{% endif %}{% endset -%}
  {%- if not null_values or tallyvec._is_nested_type(type) -%}
    {{ without_nan }}
  {%- else -%}
    {%- set literals = [] -%}
    {%- set number_patterns = [] -%}
    {%- for null_value in null_values | map('trim') -%}
      {%- do literals.append(tallyvec._quote_literal(null_value)) -%}
      {%- if modules.re.fullmatch('\\d{4}-\\d\\d-\\d\\d', null_value) -%}
        {%- do literals.append(tallyvec._quote_literal(null_value ~ ' 00:00:00')) -%}
      {%- endif -%}
      {%- set number = modules.re.fullmatch('(-?(?:0|[1-9]\\d*))(?:\\.(\\d*?)0*)?', null_value) -%}
      {%- if number and number.group(2) -%}
        {%- do number_patterns.append(number.group(1) ~ '([.]|,(?![0-9]{3}$))' ~ number.group(2) ~ '0*') -%}
      {%- elif number -%}
        {%- do number_patterns.append(number.group(1) ~ '(' ~ tallyvec._get_zero_fraction_pattern() ~ ')?') -%}
      {%- endif -%}
    {%- endfor -%}
    {%- if is_float -%}
      if({{ value }} in (
        {%- for literal in literals %}try_cast({{ literal }} as {{ type }}){{ ', ' if not loop.last }}{% endfor -%}
      ), null, {{ without_nan }})
    {%- else -%}
      {%- set text %}trim({{ tallyvec._cast_to_text(value, type) }}){% endset -%}
      if({{ text }} in ({{ literals | join(', ') }})
        {%- if number_patterns %} or {{ text }} rlike {{ tallyvec._quote_literal('^(' ~ number_patterns | join('|') ~ ')$') }}{% endif -%}
      , null, {{ without_nan }})
    {%- endif -%}
  {%- endif -%}
{%- endmacro %}


{# Returns `_nullify_missing` of `field`, a key, a number, a time or a label. Its text is trimmed, and blank text is null too. #}
{% macro _trim_and_nullify(field) -%}
  {%- set trimmed %}nullif(btrim({{ field.sql }}, ' \t\u00a0'), ''){% endset -%}
  {{ tallyvec._nullify_missing(trimmed if field.type == 'string' else field.sql, field.type, field.null_values) }}
{%- endmacro %}


{# Returns the regular expression for the .0 of a whole number. It excludes three zeros, which may be thousands. #}
{% macro _get_zero_fraction_pattern() %}
  {{ return('[.,](00?|0{4,})') }}
{% endmacro %}
