{# Returns the aggregate for the entropy in bits, over rows that each have the `count` of one class. abs prevents a rounded -4e-16. #}
{% macro entropy(count) -%}
  abs(log2(sum({{ count }})) - try_divide(sum(({{ count }}) * log2({{ count }})), sum({{ count }})))
{%- endmacro %}


{# Returns the aggregate for the Gini impurity, over rows that each have the `count` of one class. #}
{% macro gini(count) -%}
  (1 - try_divide(sum(pow({{ count }}, 2)), pow(sum({{ count }}), 2)))
{%- endmacro %}


{# Returns the aggregate for the share outside the largest class, over rows that each have the `count` of one class. #}
{% macro misclassification_error(count) -%}
  (1 - try_divide(double(max({{ count }})), sum({{ count }})))
{%- endmacro %}
