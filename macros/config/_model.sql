{# Configures the dbt model of `table` in the set `set_name`, and returns the resolved set. Each table macro calls it first. #}
{% macro _configure_model(set_name, table, materialized='tallyvec_table') %}
  {% set feature_set = tallyvec._resolve_feature_set(set_name) %}
  {# The command line reads the manifest. It finds a set's configuration on the model `__settings`, and tells by the
     digest whether the options of another model have changed. #}
  {% set metadata = {'set': set_name, 'table': table, 'digest': tallyvec._compute_digest(feature_set)} %}
  {% if table == 'settings' %}
    {% do metadata.update(settings=feature_set) %}
  {% elif feature_set.names and table in ['levels', 'level_labels', 'entity_levels', 'entity_profiles'] %}
    {% do metadata.update(names=feature_set.names, has_all_names=tallyvec._keeps_all_names(feature_set)) %}
  {% endif %}
  {% do config(materialized=materialized, meta={'tallyvec': metadata}) %}

  {% set is_demo_in_other_project = model.package_name == 'tallyvec' and project_name != 'tallyvec' %}
  {% if is_demo_in_other_project %}
    {% do config(enabled=false) %}
  {% endif %}
  {% if execute and table in ['entity_labels', 'level_labels'] and not feature_set.has_label %}
    {% do tallyvec._raise_config_error(set_name, 'the model `' ~ set_name ~ '__' ~ table
      ~ '` needs a label. Delete its file, or add one. Example: label: readmitted') %}
  {% endif %}
  {{ return(feature_set) }}
{% endmacro %}


{# Returns the relation for `reference`, the value of a `from`. The placeholder of an undeclared set has none. #}
{% macro _get_relation(reference) %}
  {% if reference != '(none)' %}
    {{ return(ref(reference) if reference is string else source(reference.source, reference.table)) }}
  {% endif %}
{% endmacro %}
