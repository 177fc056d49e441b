{{ tallyvec.entity_profiles('households') }}
