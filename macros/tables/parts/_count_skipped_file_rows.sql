{#
  Returns the number of rows that the file loader skipped, by reason, over every file source upstream of `declared_from`,
  an input's `from`. The loader records its counts in the metadata of the source's view.
#}
{% macro _count_skipped_file_rows(declared_from) %}
  {% set counts = {} %}
  {% set nodes = tallyvec._list_upstream_nodes(declared_from) if execute else [] %}
  {% for node in nodes if node.resource_type == 'source' and tallyvec._get_node_meta(node) %}
    {% set relation = api.Relation.create(schema=node.schema, identifier=node.identifier) %}
    {% for reason, row_count in tallyvec._read_view_metadata(relation).get('skipped_rows', {}).items() %}
      {% do counts.update({reason: counts.get(reason, 0) + row_count}) %}
    {% endfor %}
  {% endfor %}
  {{ return(counts) }}
{% endmacro %}
