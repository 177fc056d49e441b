{# On the source `__drift`: returns the columns that have drifted past a threshold, from the fit or from the last run. #}
{% test drift_below(model, psi=0.25, unseen_share=0.05) %}

select *
from {{ model }}
where greatest(psi, psi_since_last_fit) > {{ psi | float }}
    or greatest(unseen_share, unseen_share_since_last_fit) > {{ unseen_share | float }}
{% endtest %}
