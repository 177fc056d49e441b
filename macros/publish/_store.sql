{# Writes the model's rows to a new table in the store, the schema `<schema>__tallyvec`, and returns that table. #}
{% macro _write_version(feature_set, version) %}
  {% set data = api.Relation.create(schema=tallyvec._get_store_schema(), identifier=this.identifier | lower ~ '__' ~ version, type='table') %}
  {% if config.get('location_root') %}
    {% do tallyvec._raise_config_error(feature_set.name, 'with `location_root`, each build would overwrite the last good one. Remove it, '
      ~ 'and give the schema `' ~ data.schema ~ '` a location instead.') %}
  {% endif %}

  {# The table is registered empty and then filled, so that dropping it removes every file that a crash leaves. #}
  {% call statement('register') -%}
    create table if not exists {{ data }}
    using {{ config.get('file_format') or 'parquet' }}
    {{ options_clause() | trim or tallyvec._build_writer_options(feature_set) }}
    {{ tblproperties_clause() }}
    {{ partition_cols(label='partitioned by') }}
    {{ clustered_cols(label='clustered by') }}
    as select * from (
      {{ sql }}
    ) limit 0
  {%- endcall %}
  {# A partitioned table has its columns in another order. #}
  {% set column_names = run_query('describe query ' ~ sql) | map('first') | list if config.get('partition_by') else [] %}
  {% call statement('main') -%}
    insert overwrite {{ data }}{% if column_names %} ({{ tallyvec._quote_identifiers(column_names) }}){% endif %}
    {{ sql }}
  {%- endcall %}
  {{ return(data) }}
{% endmacro %}


{#
  Returns the options clause for the stored table of `feature_set`, which is empty except for `__collected` in Parquet.
  Parquet's statistics take up to a quarter of the time to write it, and only those of its key skip any rows.
#}
{% macro _build_writer_options(feature_set) -%}
  {%- if model.config.meta.tallyvec.table == 'collected' and (config.get('file_format') or 'parquet') == 'parquet' -%}
    options (
        {%- for name in feature_set.key if modules.re.fullmatch('[A-Za-z0-9_]{1,100}', name) %}
        {{ tallyvec._quote_literal('parquet.column.statistics.enabled#' ~ name) }} 'true',
        {%- endfor %}
        'parquet.column.statistics.enabled' 'false',
        'parquet.size.statistics.enabled' 'false'
    )
  {%- endif -%}
{%- endmacro %}


{# Returns the name of the schema that has the stored tables of the model's schema. #}
{% macro _get_store_schema() %}
  {{ return(tallyvec._split_relation_name(this.schema) | join('.') ~ '__tallyvec') }}
{% endmacro %}


{# Creates the store on the same file system as the model's schema, unless it exists. #}
{% macro _create_store() %}
  {% set location = tallyvec._get_schema_location(this.schema) %}
  {% call statement('schema') -%}
    create schema if not exists {{ tallyvec._get_store_schema() }}
    {%- if location %} location {{ tallyvec._quote_literal(tallyvec._derive_store_location(this.schema | lower, location)) }}{% endif %}
  {%- endcall %}
{% endmacro %}


{# Returns the location of `schema` as a `location` clause takes it, or none if its catalog gives it none. #}
{% macro _get_schema_location(schema) %}
  {% set describe_query %}describe schema {{ schema }}{% endset %}
  {% for name, value in run_query(describe_query) if name == 'Location' and value %}
    {# It is percent-encoded. `url_decode` would also turn a plus sign into a space. #}
    {% set decode_query %}select url_decode({{ tallyvec._quote_literal(value | replace('+', '%2B')) }}){% endset %}
    {{ return(run_query(decode_query)[0][0] if '%' in value else value) }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}


{# Returns the URI for the store of `schema`, which is at `schema_location`. `derive_store_location` in Python gives the reasons. #}
{% macro _derive_store_location(schema, schema_location) %}
  {% set location = schema_location.rstrip('/') %}
  {% if schema == 'default' or modules.re.fullmatch('[^/]*(//[^/]*)?', location) %}
    {{ return(location ~ '/' ~ schema ~ '__tallyvec.db') }}
  {% elif location.endswith('.db') %}
    {{ return(location.removesuffix('.db') ~ '__tallyvec.db') }}
  {% endif %}
  {{ return(location ~ '__tallyvec') }}
{% endmacro %}
