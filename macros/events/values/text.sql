{#
  Returns `value`, of the Spark type `type`, as text. The result is the same for 17850, 17850.0 and 17850.00.
  NaN gives null, and a duration its seconds.
#}
{% macro _cast_to_text(value, type) -%}
  {%- if type in ['double', 'float'] -%}
    {#- A cast alone writes 1.2345678E7. A decimal has no exponent, and these two scales lose no digit. -#}
    case
        when isnan({{ value }}) then null
        when abs({{ value }}) < 1e15 and {{ value }} = rint({{ value }}) then cast(cast({{ value }} as bigint) as string)
        {%- for low, high, scale in [('1e-12', '1e7', 30), ('1e7', '1e27', 10)] %}
        when abs({{ value }}) between {{ low }} and {{ high }}
            then rtrim('.', rtrim('0', try_cast(cast(cast({{ value }} as string) as decimal(38, {{ scale }})) as string)))
        {%- endfor %}
        else cast({{ value }} as string)
    end
  {%- elif type.startswith('decimal') and not type.endswith(',0)') -%}
    {#- try_cast writes plain digits whether ANSI mode is on or off. -#}
    rtrim('.', rtrim('0', try_cast({{ value }} as string)))
  {%- elif type == 'timestamp' -%}
    cast({{ tallyvec._cast_to_utc(value, type) }} as string)
  {%- elif type == 'binary' -%}
    {#- Binary is text if it is UTF-8 with no control character. Spark 3.5 has no function that checks UTF-8. -#}
    {%- set characters = [
      '0[9AD]', '[2-6].', '7[^F]', '(?:C[2-F]|D.)[89AB].', '(?:E0[AB]|ED[89]|E[1-CEF][89AB]).[89AB].',
      '(?:F0[9AB]|F[1-3][89AB]|F48).(?:[89AB].){2}',
    ] -%}
    if(hex({{ value }}) rlike '^(?:{{ characters | join('|') }})*+$', cast({{ value }} as string), hex({{ value }}))
  {%- elif tallyvec._is_duration_type(type) -%}
    {{ tallyvec._cast_to_text(tallyvec._convert_to_seconds(value), 'decimal(31,6)') }}
  {%- elif type == 'string' -%}
    {{ value }}
  {%- else -%}
    cast({{ value }} as string)
  {%- endif -%}
{%- endmacro %}


{# Returns the day-time interval `value` as a decimal number of seconds. #}
{% macro _convert_to_seconds(value) -%}
  cast(cast({{ value }} as interval day to second) as decimal(31, 6))
{%- endmacro %}
