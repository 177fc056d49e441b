{# Returns whether `relation` can be queried: not while dbt parses, in a unit test, or before its first build. #}
{% macro _is_built(relation) %}
  {% if not execute or relation.is_cte %}
    {{ return(false) }}
  {% elif '.' not in relation.schema %}
    {{ return(adapter.get_relation(none, relation.schema, relation.identifier)) }}
  {% endif %}
  {# dbt-spark knows no catalogs, so a source has its catalog in its schema, where dbt's own listing fails. #}
  {% set schema = relation.schema | replace('`', '') | lower %}
  {% set schemas_query %}show namespaces in {{ relation.schema.rpartition('.')[0] }}{% endset %}
  {% set tables_query %}show tables in {{ relation.schema }}{% endset %}
  {{ return(schema.partition('.')[2] in run_query(schemas_query) | map('first') | map('replace', '`', '') | map('lower')
    and relation.identifier.strip('`') | lower in run_query(tables_query) | map(attribute=1) | map('lower')) }}
{% endmacro %}


{# Returns the metastore's current description of `relation`, or none if it does not exist. #}
{% macro _describe_relation(relation) %}
  {% set query %}show table extended in {{ relation.schema }} like {{ tallyvec._quote_literal(relation.identifier) }}{% endset %}
  {% set rows = run_query(query) %}
  {{ return(rows[0][3] if rows else none) }}
{% endmacro %}


{#
  Returns the metadata in the metastore's `description` of a view, or none if tallyvec did not create it.
  It is JSON in a comment at the start of the view's text, so that it switches together with the data.
#}
{% macro _parse_view_metadata(description) %}
  {% set match = modules.re.search('\\nView Text: select /\\* tallyvec (\\{.*?\\}) \\*/', description or '') %}
  {{ return(fromjson(match.group(1)) if match else none) }}
{% endmacro %}


{# Returns the metadata of `relation`, one of a set's views. It is empty if that is not built. #}
{% macro _read_view_metadata(relation) %}
  {{ return((tallyvec._is_built(relation) and tallyvec._parse_view_metadata(tallyvec._describe_relation(relation))) or {}) }}
{% endmacro %}


{# Returns the row counts of the input `input_name` in the `metadata` of `__collected`. Format 1 has one input, counted at the top level. #}
{% macro _get_input_counts(metadata, input_name) %}
  {{ return(dict({'left_out': {}}, **metadata.get('inputs', {'': metadata}).get(input_name, {}))) }}
{% endmacro %}
