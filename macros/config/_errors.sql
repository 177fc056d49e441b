{# Stops with `message`, as an error in the feature set `set_name`. #}
{% macro _raise_config_error(set_name, message) %}
  {% do exceptions.raise_compiler_error('tallyvec: feature set `' ~ set_name ~ '`: ' ~ message) %}
{% endmacro %}


{# Returns the one of `choices` that is most like `word`, by the Jaccard similarity of their character bigrams. #}
{% macro _find_nearest_choice(word, choices) %}
  {% set find_bigrams = modules.re.compile('(?=(..))').findall %}
  {% set word_bigrams = set(find_bigrams('^' ~ word | lower ~ '$')) %}
  {% set scored_choices = [] %}
  {% for choice in choices %}
    {% set choice_bigrams = set(find_bigrams('^' ~ choice | lower ~ '$')) %}
    {% set similarity = word_bigrams.intersection(choice_bigrams) | length / word_bigrams.union(choice_bigrams) | length %}
    {% do scored_choices.append((similarity, choice)) %}
  {% endfor %}
  {{ return(scored_choices | max | last) }}
{% endmacro %}
