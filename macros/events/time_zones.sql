{# Returns `time`, a timestamp_ntz in `zone`, in UTC. With no `zone` it is in UTC already. #}
{% macro _convert_to_utc(time, zone) -%}
  {% if zone %}convert_timezone({{ tallyvec._quote_literal(zone) }}, 'UTC', {{ time }}){% else %}{{ time }}{% endif %}
{%- endmacro %}


{# Returns `time`, a timestamp_ntz in UTC, in `zone`. It is the inverse of `_convert_to_utc`. #}
{% macro _convert_to_local(time, zone) -%}
  {% if zone %}convert_timezone('UTC', {{ tallyvec._quote_literal(zone) }}, {{ time }}){% else %}{{ time }}{% endif %}
{%- endmacro %}


{#
  Returns `text` with a zone abbreviation replaced by its offset, if it has only one. BST, CST, IST and the like have several.
  The Python counterpart of the table is `ZONE_ABBREVIATIONS`.
#}
{% macro _replace_zone_abbreviation(text) -%}
  {%- set offsets = {
    'HST': -10, 'AKST': -9, 'AKDT': -8, 'PST': -8, 'PDT': -7, 'MST': -7, 'MDT': -6, 'EST': -5, 'EDT': -4, 'WET': 0, 'WEST': 1,
    'CET': 1, 'CEST': 2, 'EET': 2, 'EEST': 3, 'HKT': 8, 'JST': 9, 'KST': 9, 'AEST': 10, 'AEDT': 11, 'NZST': 12, 'NZDT': 13,
  } -%}
  {%- set pattern = tallyvec._quote_literal('(?i)(?<![a-z/_])(' ~ offsets | join('|') ~ ')(?![a-z0-9/_])') -%}
  regexp_replace({{ text }}, {{ pattern }}, coalesce(try_element_at(map(
    {%- for name, hours in offsets.items() %}'{{ name }}', '{{ '{:+03d}:00'.format(hours) }}'{{ ', ' if not loop.last }}{% endfor -%}
  ), upper(regexp_extract({{ text }}, {{ pattern }}))), ''))
{%- endmacro %}


{#
  Returns the check for a time with no zone that is compared with a column of type timestamp, in a session outside UTC.
  The time is that of `field`, or the set's `as_of` if `field` is such a column. The result is empty where neither can occur.
  Such a warehouse displays both in local time, so reading one as UTC would let hours of later events pass the cutoff.
#}
{% macro _build_zone_check(feature_set, field) -%}
  {%- set timestamp_fields = [] -%}
  {%- for input in feature_set.inputs.values() -%}
    {%- do timestamp_fields.extend(input.fields.values() | selectattr('role', 'in', ['time', 'date']) | selectattr('type', 'eq', 'timestamp')) -%}
  {%- endfor -%}
  {%- set is_timestamp = field.type == 'timestamp' -%}
  {%- set has_local_cutoff = feature_set.as_of and not feature_set.time_zone
    and not modules.re.search('(Z|[+-]\\d\\d:\\d\\d)$', feature_set.as_of) -%}
  {%- if (is_timestamp and has_local_cutoff) or (timestamp_fields and not is_timestamp and not field.time_zone) -%}
    {%- set subject = '`as_of`' if is_timestamp else 'the column `' ~ field.output_name ~ '`' -%}
    {%- set timestamp_field = field if is_timestamp else timestamp_fields[0] -%}
    when (cast(timestamp_ntz '2026-01-01' as timestamp) != timestamp '2026-01-01 00:00:00Z'
                or cast(timestamp_ntz '2026-07-01' as timestamp) != timestamp '2026-07-01 00:00:00Z')
                {#- Only a value with no zone is another instant when it is read in another zone. #}
                {%- if not is_timestamp %}
                and {{ field.alias }} != {{ tallyvec._cast_to_utc(field.uncast_alias, field.type, field.time_format, '+01:00') }}
                {%- endif %}
                then concat({{ tallyvec._quote_literal(subject ~ ' has no time zone, but is compared with the timestamp column `'
                  ~ timestamp_field.output_name ~ '` in a session whose zone is ') }}, current_timezone(),
                  '. Set `time_zone` to the zone of the times that have none, such as time_zone: ', current_timezone(), ' or time_zone: UTC.')
  {%- endif -%}
{%- endmacro %}
