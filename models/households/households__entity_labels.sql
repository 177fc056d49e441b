{{ tallyvec.entity_labels('households') }}
