{{ tallyvec.entity_levels('households') }}
