{{ tallyvec.level_labels('households') }}
