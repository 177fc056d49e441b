{# Returns the length of `span`, such as 30d, in hours. It is none for the window `all`, and for no span. #}
{% macro _parse_hours(span) %}
  {% if not span or span == 'all' %}
    {{ return(none) }}
  {% endif %}
  {{ return(span[:-1] | int * {'h': 1, 'd': 24, 'w': 168}[span[-1]]) }}
{% endmacro %}


{# Returns the longest of `windows`, or none if there are none. Vocabularies and the analysts' tables count its events. #}
{% macro _get_widest_window(windows) %}
  {% if 'all' in windows %}
    {{ return('all') }}
  {% endif %}
  {% set sized_windows = [] %}
  {% for window in windows %}
    {% do sized_windows.append((tallyvec._parse_hours(window), window)) %}
  {% endfor %}
  {{ return((sized_windows | max)[1] if sized_windows else none) }}
{% endmacro %}


{# Returns the expression for the fractional number of days from `time` to the cutoff. #}
{% macro _compute_age_in_days(time) -%}
  (double(cast(_as_of - {{ time }} as decimal(18, 6))) / 86400)
{%- endmacro %}


{# Returns whether a result of `feature_set` depends on the exact cutoff, and not only on which events precede it. #}
{% macro _measures_from_cutoff(feature_set) %}
  {% set limited_windows = feature_set.windows | reject('eq', 'all') | list %}
  {% set decayed_columns = feature_set.categorical | selectattr('half_life') | list %}
  {% set ages = feature_set.aggregates | selectattr('kind', 'in', ['days_since', 'days_since_first', 'days_since_last']) | list %}
  {{ return(limited_windows + decayed_columns + ages != []) }}
{% endmacro %}
