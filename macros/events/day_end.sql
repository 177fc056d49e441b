{#
  A date with no time of day can mean any instant of that day, so it precedes a cutoff only once the day has ended.
  Its value stays the start of the day, from which ages are measured.
#}

{#
  Returns whether a date precedes the cutoff of `feature_set` only after its day has ended. That is not so for an inferred
  cutoff, which every row precedes, nor for an `as_of` that repeats one, as its fraction of one microsecond shows.
#}
{% macro _waits_for_day_end(feature_set) %}
  {% set has_explicit_cutoff = feature_set.as_of is not none and not modules.re.search('[.]000001(?!\\d)', feature_set.as_of) %}
  {{ return(feature_set.spine is not none or has_explicit_cutoff) }}
{% endmacro %}


{# Returns a condition on the cast rows: whether `field` has a date with no time of day. For text it is a column. #}
{% macro _get_date_flag(field) %}
  {{ return('true' if field.type == 'date' else tallyvec._quote_identifier('_is_date_' ~ field.option ~ '_' ~ field.output_name)) }}
{% endmacro %}


{# Returns the fields of `input` whose date flag is a column, since their text may have a time of day in some rows only. #}
{% macro _get_flagged_fields(input) %}
  {{ return(input.fields.values() | selectattr('date_flag') | rejectattr('type', 'eq', 'date') | list) }}
{% endmacro %}


{# Returns the instant of `field` that is compared with the cutoff: a date's last one if `field.waits_for_day_end`, else its value. #}
{% macro _get_last_instant(field) -%}
  {%- if field.waits_for_day_end -%}
    {%- set period = tallyvec._describe_time_format(field.time_format if field.type != 'date' else none).period -%}
    {%- set next_start %}{{ tallyvec._convert_to_local(field.alias, field.time_zone) }} + interval '1' {{ period }}{% endset -%}
    if({{ field.date_flag }}, {{ tallyvec._convert_to_utc(next_start, field.time_zone) }} - interval '0.000001' second, {{ field.alias }})
  {%- else -%}
    {{ field.alias }}
  {%- endif -%}
{%- endmacro %}


{# Returns whether the rows of `inputs` need the column `_usable_from`. Without a date among the times, it would only repeat them. #}
{% macro _has_usable_from(inputs) %}
  {% for input in inputs %}
    {% for field in input.fields.values() if field.role == 'time' and field.waits_for_day_end %}
      {{ return(true) }}
    {% endfor %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# Returns those of `inputs` that have a window of limited length, and whose `time` can be a date. #}
{% macro _get_date_windowed_inputs(inputs) %}
  {% set windowed_inputs = [] %}
  {% for input in inputs if input.windows | reject('eq', 'all') | list and input.time_field.date_flag %}
    {% do windowed_inputs.append(input) %}
  {% endfor %}
  {{ return(windowed_inputs) }}
{% endmacro %}


{#
  Returns the time by which a row enters a window. In `date_windowed_inputs`, a date's age is measured on the local calendar,
  to the start of the cutoff's day. So a window of 7d has seven whole days at any time of day, and across a change of offset.
#}
{% macro _get_window_time(date_windowed_inputs) -%}
  case
            {%- for input in date_windowed_inputs %}
            {%- set local_cutoff = tallyvec._convert_to_local('_as_of', input.time_zone) %}
            {%- set day_start %}cast(date({{ local_cutoff }}) as timestamp_ntz){% endset %}
            {%- set window_end = day_start if input.time_field.waits_for_day_end else local_cutoff %}
            when _input = '{{ input.name }}' and {{ input.time_field.date_flag }}
                then _as_of - ({{ window_end }} - {{ tallyvec._convert_to_local('_time', input.time_zone) }})
            {%- endfor %}
            else _time
        end
{%- endmacro %}
