{#
  The rule for times. Returns `value`, of the Spark type `type`, as a timestamp_ntz in UTC, or null if it is no time.
  Text is parsed by the `time_format` `format`, and failing that in any unambiguous format.
  A value with no zone is read in `zone`, or else in UTC, so no result depends on the session's time zone.
#}
{% macro _cast_to_utc(value, type, format=none, zone=none) -%}
  {%- if type == 'timestamp' -%}
    (timestamp_ntz '1970-01-01' + unix_micros({{ value }}) * interval '0.000001' second)
  {%- elif type in ['date', 'timestamp_ntz'] -%}
    {%- set local_time %}cast({{ value }} as timestamp_ntz){% endset -%}
    {{ tallyvec._convert_to_utc(local_time, zone) }}
  {%- else -%}
    {%- set text %}trim({{ tallyvec._cast_to_text(value, type) }}){% endset -%}
    {%- set local_time %}try_cast({{ text }} as timestamp_ntz){% endset -%}
    {#- Spark reads a zone only after seconds. -#}
    {%- set zoned_time %}try_cast(regexp_replace({{ text }}, '(?<=[T ]\\d\\d:\\d\\d)(?!:)', ':00') as timestamp){% endset -%}
    coalesce(
        {%- if format %}
        {{ tallyvec._parse_by_format(text, format, zone) }},
        {%- endif %}
        case
            when {{ text }} rlike '^\\d{4}-\\d\\d?-\\d\\d?([T ][0-9:.]+)?$'
                then {{ tallyvec._convert_to_utc(local_time, zone) }}
            when {{ text }} rlike '^\\d{4}-\\d\\d?-\\d\\d?[T ][0-9:.]+ ?(Z|UTC|[+-][0-9:]+)$'
                then {{ tallyvec._cast_to_utc(zoned_time, 'timestamp') }}
            {#- The other formats that are unambiguous. 01/02/2026 is not among them. #}
            {%- for prefix_pattern, date_format in [
              ('\\\\d{8}$', 'yyyyMMdd'), ('\\\\d{4}[/.]', 'yyyy[/][.]M[/][.]d'), ('\\\\d\\\\d?[.]', 'd.M.yyyy'),
              ('\\\\d\\\\d?[ -][A-Za-z]', 'd[ ][-][MMMM][MMM][ ][-]yyyy'), ('[A-Za-z]', '[MMMM][MMM] d[,] yyyy'),
            ] %}
            {%- set clock_format = '' if loop.first else '[ h:mm[:ss] a][ H:mm[:ss]]' %}
            when {{ text }} rlike '^{{ prefix_pattern }}'
                then {{ tallyvec._convert_to_utc(tallyvec._parse_time(text, date_format ~ clock_format, has_zone=false), zone) }}
            {%- endfor %}
        end{{ ', null' if not format }}
    )
  {%- endif -%}
{%- endmacro %}


{# Returns a condition: whether `value` of `type`, which `_cast_to_utc` parses as text by `format`, is a date with no time of day. #}
{% macro _is_date_only(value, type, format=none) -%}
  {%- set text %}trim({{ tallyvec._cast_to_text(value, type) }}){% endset -%}
  {%- set has_no_clock %}not contains({{ text }}, ':') and {{ text }} not rlike '^\\d{4}-\\d\\d?-\\d\\d?[T ]\\d'{% endset -%}
  {%- if format -%}
    {%- set parsed = tallyvec._parse_by_format(text, format, none) -%}
    {%- set clock = tallyvec._describe_time_format(format).clock -%}
    {%- if clock == 'optional' -%}
      ({{ has_no_clock }} and coalesce({{ parsed }} = cast(date({{ parsed }}) as timestamp_ntz), true))
    {%- elif clock == 'never' -%}
      ({{ has_no_clock }} or {{ parsed }} is not null)
    {%- else -%}
      ({{ has_no_clock }} and {{ parsed }} is null)
    {%- endif -%}
  {%- else -%}
    ({{ has_no_clock }})
  {%- endif -%}
{%- endmacro %}


{#
  Returns what the values of the `time_format` `format` contain:
    clock, zone     whether they have a time of day, and a zone: always, never or optional
    has_zone_name   whether the zone is parsed by the letter z
    period          the span that a value with no time of day covers: day, month or year
#}
{% macro _describe_time_format(format) %}
  {% set letters_by_name = {'epoch_seconds': 'dHX', 'epoch_millis': 'dHX', 'excel_days': 'd[H]', 'sas_days': 'd[H]'} %}
  {% set letters = letters_by_name.get(format) or modules.re.sub("'[^']*'", '', format or 'd[H]') %}
  {% set mandatory_letters = [] %}
  {% for letter in letters %}
    {% set preceding = letters[:loop.index0] %}
    {% if preceding.count('[') == preceding.count(']') %}
      {% do mandatory_letters.append(letter) %}
    {% endif %}
  {% endfor %}
  {% set description = {
    'has_zone_name': 'z' in letters,
    'period': 'day' if 'd' in letters | lower else 'month' if modules.re.search('[ML]', letters) else 'year'} %}
  {% for key, pattern in [('clock', '[HhKk]'), ('zone', '[VzOXxZ]')] %}
    {% set is_mandatory = modules.re.search(pattern, mandatory_letters | join) %}
    {% do description.update({key: 'always' if is_mandatory else 'optional' if modules.re.search(pattern, letters) else 'never'}) %}
  {% endfor %}
  {{ return(description) }}
{% endmacro %}


{# Returns `text` as a time in UTC, or null if it does not match `format`. `zone` applies to a value that has none. #}
{% macro _parse_by_format(text, format, zone) -%}
  {%- set description = tallyvec._describe_time_format(format) -%}
  {%- if format in ['epoch_seconds', 'epoch_millis'] -%}
    {{ tallyvec._parse_epoch_time(text, format) }}
  {%- elif format in ['excel_days', 'sas_days'] -%}
    {{ tallyvec._convert_to_utc(tallyvec._parse_day_count(text, format), zone) }}
  {%- elif description.zone == 'never' -%}
    {{ tallyvec._convert_to_utc(tallyvec._parse_time(text, format, has_zone=false), zone) }}
  {%- else -%}
    {#- The lookahead matches only outside quotes. Java would guess the zone of an ambiguous name, and VV reads no such name. -#}
    {%- set outside_quotes = "(?=[^']*(?:'[^']*'[^']*)*$)" -%}
    {%- set zoned_text = tallyvec._replace_zone_abbreviation(text) if description.has_zone_name else text -%}
    {%- set zoned_time = tallyvec._parse_time(zoned_text, modules.re.sub('z+' ~ outside_quotes, 'VV', format), has_zone=true) -%}
    {%- if description.zone == 'optional' -%}
      {#- No text has a ~ for its zone, so the optional section that holds the zone never matches. -#}
      {%- set local_format = modules.re.sub('[VzOXxZ]+' ~ outside_quotes, '~', format) -%}
      coalesce({{ tallyvec._convert_to_utc(tallyvec._parse_time(text, local_format, has_zone=false), zone) }}, {{ zoned_time }})
    {%- else -%}
      {{ zoned_time }}
    {%- endif -%}
  {%- endif -%}
{%- endmacro %}


{# Returns `text` parsed by the Java pattern `format`. The result is in UTC if the text `has_zone`, and otherwise in its local time. #}
{% macro _parse_time(text, format, has_zone) -%}
  {#- A zone is always parsed, UTC if the text has none: the session's zone would shift a time in a daylight-saving gap. -#}
  {%- set parsed %}try_to_timestamp({{ text }}{{ " || '|Z'" if not has_zone }}, {{ tallyvec._quote_literal(format ~ ('|X' if not has_zone)) }}){% endset -%}
  {%- set time = tallyvec._cast_to_utc(parsed, 'timestamp') -%}
  {%- if modules.re.search('(?<!y)yy(?!y)', format) -%}
    {#- Spark puts every year of two digits after 2000. As in POSIX, 69 to 99 are before it. -#}
    ({{ time }} - make_ym_interval(if(year({{ time }}) >= 2069, 100, 0)))
  {%- else -%}
    {{ time }}
  {%- endif -%}
{%- endmacro %}


{#
  Returns `text`, a count since 1970 in the unit of `format`, as a time.
  A count in the other unit would give a year near 1970 or 50000, so it gives null.
#}
{% macro _parse_epoch_time(text, format) -%}
  {%- set digits = '\\\\d{1,11}' if format == 'epoch_seconds' else '(\\\\d{1,8}|\\\\d{11,14})' -%}
  {%- set micros_per_unit = 1000000 if format == 'epoch_seconds' else 1000 -%}
  if({{ text }} rlike '^-?{{ digits }}([.,]\\d+)?$', timestamp_ntz '1970-01-01'
            + bigint(try_cast(replace({{ text }}, ',', '.') as decimal(24, 6)) * {{ micros_per_unit }}) * interval '0.000001' second, null)
{%- endmacro %}


{#
  Returns `text`, a count of days since the origin of `format`, as a time. Its fraction is the time of day, rounded to
  milliseconds, since 0.333333333 means 08:00. Excel counts a nonexistent 29 February 1900, so its counts up to 60 give null.
#}
{% macro _parse_day_count(text, format) -%}
  {%- set origin = '1899-12-30' if format == 'excel_days' else '1960-01-01' -%}
  {%- set prefix = '(?!0*([1-5]?\\\\d|60)([.,]|$))' if format == 'excel_days' else '-?' -%}
  if({{ text }} rlike '^{{ prefix }}\\d{1,6}([.,]\\d+)?$', timestamp_ntz '{{ origin }}'
            + bigint(round(try_cast(replace({{ text }}, ',', '.') as decimal(19, 12)) * 86400000)) * interval '0.001' second, null)
{%- endmacro %}


{# Returns the check for a value of `field` that is not missing, but whose cast to a time gave null. #}
{% macro _build_time_check(field) -%}
  {%- set format_mismatch = 'does not fit the `time_format` "' ~ field.time_format ~ '"' -%}
  when {{ field.alias }} is null and {{ field.uncast_alias }} is not null
                then case
                    {%- for digit_count, meaning, formats in [
                      ('{9,10}', 'a count since 1970', 'epoch_seconds'), ('{12,13}', 'a count since 1970', 'epoch_millis'),
                      ('{5}', 'a count of days', 'excel_days (since 1900) or time_format: sas_days (since 1960)'),
                    ] %}
                    when {{ tallyvec._cast_to_text(field.uncast_alias, field.type) }} rlike '^[0-9]{{ digit_count }}([.,][0-9]+)?$'
                        then {{ tallyvec._build_value_message(field, 'which looks like ' ~ meaning ~ '. If it is, set time_format: ' ~ formats) }}
                    {%- endfor %}
                    {%- if tallyvec._describe_time_format(field.time_format).has_zone_name %}
                    else {{ tallyvec._build_value_message(field, 'which ' ~ format_mismatch ~ ', or whose zone name is ambiguous, as BST, CST and IST are. '
                      ~ 'Write the zone as an offset or as a name such as Europe/London, or put the abbreviation in quotes in '
                      ~ '`time_format` and set `time_zone`.') }}
                    {%- else %}
                    else {{ tallyvec._build_value_message(field, 'which ' ~ (format_mismatch if field.time_format else 'is not a time in a spelling that has only one meaning')
                      ~ '. Give its pattern, as in time_format: "M/d/yyyy H:mm", or list it in `null_values`.') }}
                    {%- endif %}
                end
{%- endmacro %}
