{# Each stored table is named `<prefix>__<version>`, where the version is the UTC time at which its build started. #}

{# Returns the lowercase, unquoted parts of the dotted SQL name `name`. dbt's `quoting` decides whether it has backticks. #}
{% macro _split_relation_name(name) %}
  {% set parts = [] %}
  {% for quoted, plain in modules.re.findall('`((?:[^`]|``)*)`|([^.`]+)', name | string | lower) %}
    {% do parts.append(quoted | replace('``', '`') or plain) %}
  {% endfor %}
  {{ return(parts) }}
{% endmacro %}


{# Returns the relation of the table with the dotted SQL name `name`. #}
{% macro _parse_table_name(name) %}
  {% set parts = tallyvec._split_relation_name(name) %}
  {{ return(api.Relation.create(schema=parts[-2], identifier=parts[-1], type='table')) }}
{% endmacro %}


{# Returns the `prefix` and the `version` of the table `name`, ignoring its schema; none if it has no version. #}
{% macro _parse_versioned_name(name) %}
  {% set match = modules.re.fullmatch('(.+)__(\\d{20})', tallyvec._split_relation_name(name)[-1]) %}
  {{ return({'prefix': match.group(1), 'version': match.group(2)} if match else none) }}
{% endmacro %}


{#
  Whether the table `name` can be dropped after the view has switched from the table `replaced` to `published`.
  `replaced` stays, so that a running query can finish, and a newer table may belong to a concurrent build.
  If the view now reads no table, `published` is none and `replaced` goes too: no later build would learn of it.
#}
{% macro _is_superseded(name, replaced, published) %}
  {% set candidate = tallyvec._parse_versioned_name(name) %}
  {% set replaced_name = tallyvec._parse_versioned_name(replaced) %}
  {% if not candidate or not replaced_name or candidate.prefix != replaced_name.prefix %}
    {{ return(false) }}
  {% elif not published %}
    {{ return(candidate.version <= replaced_name.version) }}
  {% endif %}
  {# `replaced` is the newer one if it was written on a machine whose clock is ahead. #}
  {{ return(candidate.version < [replaced_name.version, tallyvec._parse_versioned_name(published).version] | min) }}
{% endmacro %}


{# Drops the tables of this model that its switch from the table `replaced` to `published` has superseded. #}
{% macro _drop_superseded_versions(replaced, published) %}
  {% set store_schema = tallyvec._get_store_schema() %}
  {# The metadata of a view that was copied from another target names that target's table. #}
  {% if tallyvec._split_relation_name(replaced)[-2] == store_schema %}
    {% set pattern = this.identifier | lower ~ '__*' %}
    {% set query %}show table extended in {{ store_schema }} like {{ tallyvec._quote_literal(pattern) }}{% endset %}
    {% for row in run_query(query) if tallyvec._is_superseded(row[1], replaced, published) %}
      {% do tallyvec._drop_table(api.Relation.create(schema=store_schema, identifier=row[1]), row[3]) %}
    {% endfor %}
  {% endif %}
{% endmacro %}


{# Fails, and drops the new table `data`, if the table `published` comes from a build that started later. #}
{% macro _check_not_superseded(set_name, data, published) %}
  {% if tallyvec._parse_versioned_name(published).version > tallyvec._parse_versioned_name(data).version %}
    {% do tallyvec._drop_table(data, tallyvec._describe_relation(data)) %}
    {% do tallyvec._raise_config_error(set_name, 'another build of `' ~ model.name ~ '` started after this one and has '
      ~ 'already published. Its table is kept. Run one build of a set at a time.') %}
  {% endif %}
{% endmacro %}


{# Drops `table`, whose metastore `description` tells whether it is Iceberg's. Only that needs `purge` to delete its files. #}
{% macro _drop_table(table, description) %}
  {% call statement('drop') -%}
    drop table if exists {{ table }}{{ ' purge' if modules.re.search('(?i)(Provider: |table_type=)iceberg', description or '') }}
  {%- endcall %}
{% endmacro %}
