{#
  Returns whether `input` needs `static: true` before `feature_set` can have a cutoff: it has no time, and its values
  reach a feature or an aggregate. An input that gives only the label, kept columns or the population does not need it.
#}
{% macro _needs_static(feature_set, input) %}
  {% set value_aggregates = feature_set.aggregates | rejectattr('kind', 'eq', 'events') | list %}
  {% set columns = feature_set.categorical + feature_set.attributes + feature_set.numeric + value_aggregates %}
  {% set gives_values = input.name in columns | map(attribute='input') %}
  {{ return(tallyvec._has_time(feature_set) and gives_values and not input.time and not input.static) }}
{% endmacro %}


{# Stops if the rows of an input with no time would reach a cutoff of `feature_set` that may precede them. #}
{% macro _check_static(feature_set) %}
  {% set is_overridden = var('tallyvec_as_of', none) and not feature_set.spine %}
  {% set cutoff_option = 'spine' if feature_set.spine else 'tallyvec_as_of' if is_overridden else 'as_of' %}
  {# The var applies to every set that dbt parses, but must stop only those that run. #}
  {% set has_cutoff = feature_set.spine or (feature_set.as_of and (execute or not is_overridden)) %}
  {% for input in tallyvec._get_event_inputs(feature_set) %}
    {% set subject = 'the input `' ~ input.name ~ '`' if input.name else 'the table in `from`' %}
    {% if input.static and input.time %}
      {% do tallyvec._raise_config_error(feature_set.name,
        subject ~ ' has both `time` and `static: true`, which is for rows with no time. Remove `static`.') %}
    {% elif input.needs_static and has_cutoff %}
      {% do tallyvec._raise_config_error(feature_set.name,
        subject ~ ' has no `time`, so rows that were written after the cutoff of `' ~ cutoff_option
        ~ '` would reach the features. Set `time` to the column that says when each row became known. '
        ~ 'If its values were known from the start and never change, set `static: true`.') %}
    {% endif %}
  {% endfor %}
{% endmacro %}
