{#
  Returns the query of `__settings` for the set `name`: all that the job knows of it.
  It is built after the tables that it describes.
#}
{% macro settings(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'settings', materialized='tallyvec_view') -%}
{%- do tallyvec._configure_view(may_copy=false) -%}
{%- set tables = {} -%}
{%- for table in ['collected', 'levels'] -%}
  {%- set relation = ref(name ~ '__' ~ table) -%}
  {%- do tables.update({table: relation.schema ~ '.' ~ relation.identifier}) -%}
{%- endfor -%}

{#- Where the project's sources expect the job's tables, and where a model of another set is kept, and its id. -#}
{%- set sources = {} -%}
{%- set pin_details = {} -%}
{%- if execute -%}
  {%- for table in graph.sources.values() if table.name.startswith(name ~ '__') -%}
    {%- do sources.update({table.name[name | length + 2:]: table.schema ~ '.' ~ table.identifier}) -%}
  {%- endfor -%}
  {%- for node in graph.nodes.values() if feature_set.model and node.name == feature_set.model.set ~ '__settings' -%}
    {%- do pin_details.update({'schema': node.schema}) -%}
  {%- endfor -%}
  {%- set get_pinned_ids = feature_set.model and not feature_set.model.file and (context.get(project_name) or {}).get('tallyvec_pins') -%}
  {%- if get_pinned_ids -%}
    {%- do pin_details.update({'id': get_pinned_ids().get(feature_set.model.set, {}).get(feature_set.model.version | string)}) -%}
  {%- endif -%}
{%- endif -%}
{%- set resolved = dict(feature_set, tables=tables, sources=sources, grants=tallyvec._build_job_grants(feature_set.name),
  model=feature_set.model and dict(feature_set.model, **pin_details)) -%}

select
    {{ tallyvec._quote_literal(name) }} as feature_set,
    2 as format_version,
    {{ tallyvec._quote_literal(tojson(resolved)) }} as settings
{%- endmacro %}
