{# Stops the set `set_name` on an unsupported Spark, which would otherwise fail on an unknown function with no hint. #}
{% macro _check_spark_version(set_name) %}
  {% if execute and flags.WHICH in ['run', 'build'] %}
    {% set version = run_query('select version()')[0][0].split() | first %}
    {% if version.split('.')[:2] | map('int') | list < [3, 5] %}
      {% do tallyvec._raise_config_error(set_name, 'tallyvec needs Spark 3.5 or later, and this is ' ~ version ~ '.') %}
    {% endif %}
  {% endif %}
{% endmacro %}
