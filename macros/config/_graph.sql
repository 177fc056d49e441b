{# Returns the node of dbt's graph that `declared_from`, an input's `from`, names, followed by all of its ancestors. #}
{% macro _list_upstream_nodes(declared_from) %}
  {% if declared_from is string %}
    {% set nodes = graph.nodes.values() | selectattr('name', 'eq', declared_from) | list %}
  {% else %}
    {% set nodes = graph.sources.values()
      | selectattr('source_name', 'eq', declared_from.source) | selectattr('name', 'eq', declared_from.table) | list %}
  {% endif %}
  {# The loop also visits the parents that it appends. #}
  {% for node in nodes %}
    {% for parent_id in node.get('depends_on', {}).get('nodes', []) %}
      {% set parent = graph.nodes.get(parent_id) or graph.sources.get(parent_id) %}
      {% if parent and parent not in nodes %}
        {% do nodes.append(parent) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(nodes) }}
{% endmacro %}


{# Returns `meta.tallyvec` of the graph's `node`. It is empty unless the node is a file source or one of a set's models. #}
{% macro _get_node_meta(node) %}
  {{ return((node.config.get('meta') or node.get('meta') or {}).get('tallyvec') or {}) }}
{% endmacro %}
