{# Runs dbt's check of column names and types on the query of the model's view. #}
{% macro _check_contract() %}
  {% if config.get('contract').enforced %}
    {% do get_assert_columns_equivalent(tallyvec._build_view_query()) %}
  {% endif %}
{% endmacro %}


{# Tests the rows of `view_query`, since Parquet enforces no constraints. On a violation it drops the new table `data`. #}
{% macro _check_constraints(set_name, view_query, data) %}
  {% set rules = model.constraints | list %}
  {% for column in model.columns.values() %}
    {% for rule in column.constraints %}{% do rules.append(dict(rule, columns=[column.name])) %}{% endfor %}
  {% endfor %}
  {% for rule in rules if config.get('contract').enforced and rule.type in ['not_null', 'check'] %}
    {% set condition -%}
      {%- if rule.type == 'check' -%}
        {{ rule.expression }}
      {%- else -%}
        {% for name in rule.columns %}{{ tallyvec._quote_identifier(name) }} is not null{{ ' and ' if not loop.last }}{% endfor %}
      {%- endif -%}
    {%- endset %}
    {% set query %}select 1 from ({{ view_query }}) where not ({{ condition }}) limit 1{% endset %}
    {% if run_query(query) %}
      {% if data %}
        {% do tallyvec._drop_table(data, tallyvec._describe_relation(data)) %}
      {% endif %}
      {% do tallyvec._raise_config_error(set_name, 'a row of `' ~ model.name ~ '` breaks its contract, which says ' ~ condition
        ~ '. The last good table is kept. Fix the source, or the constraint.') %}
    {% endif %}
  {% endfor %}
{% endmacro %}
