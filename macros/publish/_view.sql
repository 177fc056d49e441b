{#
  Called by a table macro to configure its view, which shows `columns` (default: all) of the rows that meet `condition`.
  Unless `may_copy` is false, a view with a reader who may not read its parents is backed by a table of its own.
#}
{% macro _configure_view(columns=none, condition=none, may_copy=true) %}
  {% do config(meta={'tallyvec_view': {'columns': columns, 'condition': condition, 'may_copy': may_copy}}) %}
{% endmacro %}


{# Returns the arguments of the model's call to `_configure_view`, or their defaults. #}
{% macro _get_view_config() %}
  {{ return(model.config.meta.get('tallyvec_view', {'may_copy': true})) }}
{% endmacro %}


{# Returns the query of the model's view. It reads the stored table `data`, or without one the model's own query. #}
{% macro _build_view_query(data=none) -%}
  {%- set view_config = tallyvec._get_view_config() -%}
  select {{ tallyvec._quote_identifiers(view_config.columns) if view_config.columns else '*' }} from {% if data %}{{ data }}{% else %}(
    {{ sql }}
  ){% endif %}
  {%- if view_config.condition %} where {{ view_config.condition }}{% endif %}
{%- endmacro %}


{# Defines `view` as `query` with `metadata`. `create or replace view` would drop it first, while `alter view` is atomic. #}
{% macro _switch_view(view, metadata, query, exists) %}
  {# With `*` and `$` escaped, no value can end the comment, nest another or be substituted by Spark. #}
  {% set comment = tojson(metadata) | replace('*', '\\u002a') | replace('$', '\\u0024') %}
  {% set documented_query = tallyvec._add_column_comments(query) if config.persist_column_docs() else query %}
  {% call statement('switch' if metadata.data else 'main') -%}
    {{ 'alter' if exists else 'create' }} view {{ view }} as select /* tallyvec {{ comment }} */ * from ({{ documented_query }})
  {%- endcall %}
  {% if config.persist_relation_docs() %}
    {% call statement('describe') %}alter view {{ view }} set tblproperties ('comment' = {{ tallyvec._quote_literal(model.description) }}){% endcall %}
  {% endif %}
{% endmacro %}


{# Returns `query` with the model's column descriptions. `alter view` takes no comments, but a union has those of its first branch. #}
{% macro _add_column_comments(query) -%}
  {%- set descriptions = {} -%}
  {%- for column in model.columns.values() %}{% do descriptions.update({column.name | lower: column.description}) %}{% endfor -%}
  {%- set describe_query %}describe query {{ query }}{% endset -%}
  select inline(cast(array() as array<struct<
    {%- for name, type, _ in run_query(describe_query) -%}
      {{ tallyvec._quote_identifier(name) }}: {{ type }}
      {%- if descriptions.get(name | lower) %} comment {{ tallyvec._quote_literal(descriptions[name | lower]) }}{% endif %}{{ ', ' if not loop.last }}
    {%- endfor -%}
  > >)) where false
  union all {{ query }}
{%- endmacro %}
