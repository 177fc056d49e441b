{# Returns the grants of the table `table` of the set `set_name`, as pairs of a privilege and a grantee. #}
{% macro _get_table_grants(set_name, table) %}
  {% for node in (graph.nodes.values() if execute else []) %}
    {% set model_meta = tallyvec._get_node_meta(node) %}
    {% if (model_meta.set, model_meta.table) == (set_name, table) %}
      {{ return(tallyvec._list_grant_pairs(node.config.grants)) }}
    {% endif %}
  {% endfor %}
  {{ return([]) }}
{% endmacro %}


{# Returns the tables of the set `set_name` that the model refers to. #}
{% macro _list_parent_tables(set_name) %}
  {% set tables = [] %}
  {% for node_id in model.depends_on.nodes if node_id in graph.nodes %}
    {% set parent_meta = tallyvec._get_node_meta(graph.nodes[node_id]) %}
    {% if parent_meta.set == set_name %}
      {% do tables.append(parent_meta.table) %}
    {% endif %}
  {% endfor %}
  {{ return(tables) }}
{% endmacro %}


{# Returns dbt's configuration `grants` as pairs of a privilege and a grantee. #}
{% macro _list_grant_pairs(grants) %}
  {% set pairs = [] %}
  {% for privilege, grantees in (grants or {}).items() %}
    {% for grantee in ([grantees] if grantees is string else grantees) %}{% do pairs.append((privilege, grantee)) %}{% endfor %}
  {% endfor %}
  {{ return(pairs) }}
{% endmacro %}


{#
  Returns whether the model has a grantee who may not read all `tables` of the set `set_name`. Spark reads a view with
  the reader's own privileges, so such a model stores its rows, and no hidden columns with them.
#}
{% macro _has_own_readers(set_name, tables) %}
  {% set model_grants = tallyvec._list_grant_pairs(config.get('grants')) %}
  {% for table in tables if model_grants and not set(model_grants).issubset(tallyvec._get_table_grants(set_name, table)) %}
    {{ return(true) }}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# Revokes from the replaced table `data`, which stays until the next build, the grants that the model no longer has. #}
{% macro _revoke_stale_grants(data) %}
  {% if tallyvec._describe_relation(data) %}
    {% set current_grants = adapter.standardize_grants_dict(run_query(get_show_grant_sql(data))) %}
    {% do call_dcl_statements(get_dcl_statement_list(data, diff_of_two_dicts(current_grants, config.get('grants')), get_revoke_sql)) %}
  {% endif %}
{% endmacro %}


{# Returns, for the job, the statements that grant and revoke each privilege of `__collected`, on a placeholder table. #}
{% macro _build_job_grants(set_name) %}
  {% set statements = [] %}
  {% for privilege, grantee in tallyvec._get_table_grants(set_name, 'collected') %}
    {% set table = api.Relation.create(schema='__schema__', identifier='__table__', type='table') %}
    {% do statements.append([get_grant_sql(table, privilege, [grantee]) | trim, get_revoke_sql(table, privilege, [grantee]) | trim]) %}
  {% endfor %}
  {{ return(statements) }}
{% endmacro %}
