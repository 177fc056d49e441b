{#
  The body of both materializations: writes the rows, checks them, switches the view, and only then deletes old data.
  Without `is_stored` the view holds the model's query itself.
#}
{% macro _publish_model(is_stored) %}
  {% set model_meta = model.config.meta.tallyvec %}
  {% set feature_set = tallyvec._resolve_feature_set(model_meta.set) %}
  {% set view = this.incorporate(type='view') %}
  {% set version = modules.datetime.datetime.now(modules.pytz.utc).strftime('%Y%m%d%H%M%S%f') %}
  {% set initial_metadata = tallyvec._read_replaceable_metadata(feature_set.name, view) %}

  {{ run_hooks(pre_hooks) }}
  {% do tallyvec._check_contract() %}
  {% set metadata = tallyvec._build_view_metadata(feature_set, model_meta, version) %}

  {% set needs_own_copy = tallyvec._get_view_config().may_copy
    and tallyvec._has_own_readers(feature_set.name, tallyvec._list_parent_tables(feature_set.name)) %}
  {% set data = none %}
  {% set replaced_metadata = initial_metadata %}
  {% if is_stored or needs_own_copy %}
    {% if not initial_metadata.get('data') %}
      {% do tallyvec._create_store() %}
    {% endif %}
    {% set data = tallyvec._write_version(feature_set, version) %}
    {% do metadata.update(data=data | string) %}
  {% endif %}

  {% if model_meta.table == 'collected' %}
    {% do metadata.update(tallyvec._inspect_collected(feature_set, data, metadata.is_dry_run)) %}
  {% endif %}
  {% set view_query = tallyvec._build_view_query(data) %}
  {% do tallyvec._check_constraints(feature_set.name, view_query, data) %}

  {% if data %}
    {% do apply_grants(data, config.get('grants'), should_revoke=false) %}
    {# dbt takes no lock, so another build may have switched the view during the write. #}
    {% set replaced_metadata = tallyvec._read_replaceable_metadata(feature_set.name, view) %}
    {% if replaced_metadata.get('data') and replaced_metadata != initial_metadata %}
      {% do tallyvec._check_not_superseded(feature_set.name, data, replaced_metadata.data) %}
    {% endif %}
    {% do metadata.update(replaced=replaced_metadata.get('data')) %}
  {% endif %}
  {% set view_exists = replaced_metadata != {} %}
  {% do tallyvec._switch_view(view, metadata, view_query, view_exists) %}
  {% do apply_grants(view, config.get('grants'), should_revoke=view_exists) %}

  {% if replaced_metadata.get('data') %}
    {% do tallyvec._drop_superseded_versions(replaced_metadata.data, data) %}
    {% if data and config.get('grants') %}
      {% do tallyvec._revoke_stale_grants(tallyvec._parse_table_name(replaced_metadata.data)) %}
    {% endif %}
  {% endif %}
  {{ run_hooks(post_hooks) }}
  {{ return({'relations': [view]}) }}
{% endmacro %}


{# Returns the metadata of `view`, which is empty if there is no such relation. Fails if tallyvec did not create it. #}
{% macro _read_replaceable_metadata(set_name, view) %}
  {% set description = tallyvec._describe_relation(view) %}
  {% set metadata = tallyvec._parse_view_metadata(description) %}
  {% if description and not metadata %}
    {% do tallyvec._raise_config_error(set_name, '`' ~ view.schema ~ '.' ~ view.identifier ~ '` exists, and tallyvec did not make it. '
      ~ 'It is untouched. Rename or drop it, or give the model an alias.') %}
  {% endif %}
  {{ return(metadata or {}) }}
{% endmacro %}


{# Returns the part of the view's metadata that is known before the rows of `version` are written. #}
{% macro _build_view_metadata(feature_set, model_meta, version) %}
  {% set metadata = {'set': feature_set.name, 'table': model_meta.table, 'digest': model_meta.digest} %}
  {% if invocation_args_dict.get('empty') or invocation_args_dict.get('sample') %}
    {% do metadata.update(is_dry_run=true) %}
  {% endif %}
  {% if feature_set.names %}
    {% do metadata.update(names=local_md5(tojson(feature_set.names))) %}
  {% endif %}
  {% set file_sources = tallyvec._find_file_sources() %}
  {% if file_sources %}
    {% do metadata.update(sources=file_sources) %}
  {% endif %}
  {% if model_meta.table == 'collected' %}
    {% do metadata.update(build=version, source_rows={}) %}
    {% for input in tallyvec._get_event_inputs(feature_set) %}
      {% do metadata.source_rows.update({input.name: tallyvec._check_entity_size(feature_set, input)}) %}
    {% endfor %}
  {% elif model_meta.table == 'levels' %}
    {% set collected = tallyvec._read_view_metadata(ref(feature_set.name ~ '__collected')) %}
    {% do metadata.update(build=collected.get('build'), by_label=tallyvec._counts_by_label(feature_set, collected)) %}
  {% endif %}
  {{ return(metadata) }}
{% endmacro %}


{# Returns the relation of each file source that the model reads, so that `tallyvec drop` needs no declaration of it. #}
{% macro _find_file_sources() %}
  {% set relations = {} %}
  {% for node_id in model.depends_on.nodes if node_id in graph.sources %}
    {% set node = graph.sources[node_id] %}
    {% if tallyvec._get_node_meta(node) %}
      {% do relations.update({node.source_name ~ '.' ~ node.name: node.schema ~ '.' ~ node.identifier}) %}
    {% endif %}
  {% endfor %}
  {{ return(relations) }}
{% endmacro %}
