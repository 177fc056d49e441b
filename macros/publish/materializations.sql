{# A view over data that is written once, beside the old data. The view switches only when that has succeeded. #}
{% materialization tallyvec_table, adapter='spark' %}
  {{ return(tallyvec._publish_model(is_stored=true)) }}
{% endmaterialization %}


{# Unlike dbt's view, this one is replaced in one step and never takes the place of someone else's table. #}
{% materialization tallyvec_view, adapter='spark' %}
  {{ return(tallyvec._publish_model(is_stored=false)) }}
{% endmaterialization %}
