{#
  The rule for labels. Returns the type to which the label `column` of the table `declared_from` is cast.
  Text is a number if every value is one, and the cast merges no two codes: 0 and 1 are numbers, while 01 and 02,
  or 250.1 and 250.10, stay text. This scans the column.
#}
{% macro _infer_label_type(declared_from, column) %}
  {% if column.type != 'string' or not tallyvec._is_built(tallyvec._get_relation(declared_from)) %}
    {{ return(column.type) }}
  {% endif %}
  {% set label_text = tallyvec._nullify_missing_number(column) %}
  {% set query %}
    with distinct_labels as (
        select {{ label_text }} as text, {{ tallyvec._cast_to_number(label_text, 'string', column.decimal) }} as number
        from (select distinct {{ column.sql }} as {{ tallyvec._quote_identifier(column.name) }} from {{ tallyvec._get_relation(declared_from) }})
    )
    select case
        when not coalesce(bool_and(number is not null and text not rlike '^[+-]?0[0-9]|^[0-9]{16,}$'), false) then 'string'
        when bool_and(text rlike '^[+-]?[0-9]{1,15}$') then 'bigint'
        when bool_and(number = rint(number)) or count(distinct number) = count(distinct text) then 'double'
        else 'string'
    end
    from distinct_labels
    where text is not null
  {% endset %}
  {{ return(run_query(query)[0][0]) }}
{% endmacro %}
